"""The rows of data/h100_schedules.csv as Luminal kernels. docs/gpu-cost-model.md says what the rows are."""

import csv
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).parent / "data/h100_schedules.csv"
FIRST_RESULT_COLUMN = "threads"
CORES = 132
HEAD = 128


@dataclass(frozen=True)
class Row:
    parameters: dict[str, str]
    results: dict[str, str]

    def __getitem__(self, name: str) -> int:
        return int(self.parameters[name])

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.parameters.items() if value)

    @property
    def kind(self) -> str:
        return self.parameters["kernel"]

    @property
    def shape(self) -> list[int]:
        return [int(size) for size in self.parameters["shape"].split("x")]

    @property
    def problem(self) -> str:
        """What is computed, whichever instructions do it."""
        causal = "causal" if self.parameters["causal"] == "1" else ""
        words = [self.kind.split("_")[0], self.parameters["shape"], self.parameters["b_layout"], causal]
        return " ".join(word for word in words if word)

    @property
    def microseconds(self) -> float:
        return float(self.results["us"])

    @property
    def is_held_out(self) -> bool:
        """Decided by the parameters alone, so that no time has a say."""
        return hashlib.sha256(",".join(self.parameters.values()).encode()).digest()[0] % 2 == 1


def read_table() -> list[Row]:
    names, *lines = csv.reader(TABLE.read_text().splitlines())
    count = names.index(FIRST_RESULT_COLUMN)
    cells = [list(zip(names, line, strict=True)) for line in lines]
    return [Row(dict(pairs[:count]), dict(pairs[count:])) for pairs in cells]


def missing_knobs(row: Row) -> Iterator[str]:
    """The choices of a row that a Luminal kernel cannot make."""
    only = {
        "ballast": ("unused shared memory", {"0"}),
        "index_bits": ("64-bit indices", {"32"}),
        "cluster": ("clusters", {"1"}),
        "specialised": ("bulk copies without a producer", {"1"}),
        "in_flight": ("a wait for each step's products", {"1"}),
        "persistent": ("fewer persistent workgroups than cores", {"0", str(CORES)}),
        "overlap": ("a forced order of softmax and product", {"0"}),
        "take_turns": ("groups of subgroups that take turns", {"0"}),
        "aligned": ("accesses of unknown alignment", {"1"}),
    }
    yield from (why for name, (why, values) in only.items() if row.parameters[name] not in {"", *values})
    if row.kind == "matmul_mma" and (row["width"] != 8 or not row["coalesced"]):
        yield "narrow or uncoalesced copies"
    # The lowering shares out the registers. That matters only where a thread needs more than an even share.
    if row.kind.endswith("wgmma"):
        needs_more = row.kind == "attention_wgmma" and row["tile_m"] > 64
        if bool(row["consumer_registers"]) != needs_more:
            yield "another share of the registers"
    if row.kind in ("softmax", "matvec") and not row["coalesced"]:
        own = row.shape[1] // row["threads_per_row"]
        if row["width"] != min(8, own):
            yield "narrow accesses within a thread's run"
        elif row.kind == "matvec" and row["width"] * row["unroll"] != own:
            yield "a serial loop within a thread's run"


@dataclass(frozen=True)
class Term:
    name: str
    element: str
    digits: frozenset[str]

    @property
    def type(self) -> str:
        return f"!luminal.term<{', '.join([self.element, *sorted(self.digits)])}>"


def tensor(*shape: int) -> str:
    return f"tensor<{'x'.join(map(str, shape))}xbf16>"


def digits_of(*terms: Term) -> frozenset[str]:
    """A whole axis includes its first digit."""
    digits = frozenset[str]().union(*(term.digits for term in terms))
    return digits - {f"{digit}.0" for digit in digits}


class Kernel:
    """Prints the ops of a kernel, with their types."""

    def __init__(self, head: str) -> None:
        self.head = head
        self.inputs: list[str] = []
        self.lines: list[str] = []

    def define(self, text: str, element: str, digits: frozenset[str], *operands: Term) -> Term:
        term = Term(f"%{len(self.lines)}", element, digits)
        types = ", ".join(operand.type for operand in operands)
        self.lines.append(f"{term.name} = luminal.{text.format(operands=types, result=term.type)}")
        return term

    def load(self, shape: list[int], subscripts: str) -> Term:
        self.inputs.append(tensor(*shape))
        text = f"load %in{len(self.inputs) - 1}[{subscripts}] : {self.inputs[-1]} -> {{result}}"
        return self.define(text, "bf16", frozenset(filter(str.isalpha, subscripts)))

    def constant(self, literal: str) -> Term:
        return self.define(f"constant {literal} : f32", "f32", frozenset())

    def index(self, axis: str) -> Term:
        return self.define(f"index [{axis}] : {{result}}", "i32", frozenset(axis))

    def cast(self, x: Term, element: str = "f32") -> Term:
        return self.define(f"cast {x.name} : {x.type} -> {{result}}", element, x.digits)

    def apply(self, op: str, *operands: Term) -> Term:
        names = ", ".join(operand.name for operand in operands)
        text = f"call {op}({names})" if op in ("sub", "max", "select") else f"{op} {names}"
        element = "i1" if op == "less_than" else operands[-1].element
        signature = "({operands}) -> {result}" if len(operands) > 1 else "{result}"
        return self.define(f"{text} : {signature}", element, digits_of(*operands), *operands)

    def keep(self, x: Term, where: str, op: str = "contiguous") -> Term:
        return self.define(f"{op} {x.name} {where} : {x.type}", x.element, x.digits)

    def reduce(self, op: str, x: Term, over: str, where: str, repair: Term | None = None) -> Term:
        axis = over[0]
        digits = x.digits - {axis, f"{axis}.0"} | (set() if f"{axis}.0" in over else {f"{axis}.0"})
        repaired = f"repair({repair.name} : {repair.type}) " if repair else ""
        return self.define(f"{op} {x.name} {repaired}over [{over}] {where} : {x.type} -> {{result}}", "f32", digits)

    def product(self, left: Term, right: Term, over: str, where: str) -> Term:
        return self.reduce("sum_reduce", self.apply("mul", self.cast(left), self.cast(right)), over, where)

    def finish(self, x: Term, shape: list[int], subscripts: str, where: str) -> str:
        x, result = self.cast(x, "bf16"), tensor(*shape)
        outer = ", ".join(f"%arg{i}" for i in range(len(self.inputs)))
        inner = ", ".join(f"%in{i}: {kind}" for i, kind in enumerate(self.inputs))
        lines = [
            "module { luminal.region @schedule axes() constants [] {",
            f"^bb0({inner.replace('%in', '%arg')}):",
            f"%kernel = luminal.kernel({outer}) {self.head} : ({', '.join(self.inputs)}) -> {result} {{",
            f"^bb0({inner}):",
            *self.lines,
            f"%out = luminal.store {x.name} to [{subscripts}] {where} : {x.type} -> {result}",
            f"luminal.yield %out : {result} }}",
            f"luminal.yield %kernel : {result} }} }}",
        ]
        return "\n".join(lines) + "\n"


def in_fragments(down: int, across: int) -> str:
    return f"threads [{4 * across}, {8 * down}, 1] lanes [4, 8, 1] runs [2, 1, 1] spans [1024, 2, 1]"


def in_threads(x: int, y: int, run_x: int, run_y: int = 1) -> str:
    lanes = min(32, x)
    return f"threads [{x}, {y}, 1] lanes [{lanes}, {min(y, 32 // lanes)}, 1] runs [{run_x}, {run_y}, 1]"


def word(text: str, is_set: object) -> str:
    return f" {text}" if is_set else ""


def factors(kernel: Kernel, row: Row) -> tuple[Term, Term]:
    m, n, k = row.shape
    left = kernel.load([m, k], "i, k")
    return left, kernel.load([k, n], "k, j") if row.parameters["b_layout"] == "kn" else kernel.load([n, k], "j, k")


def matmul_in_fragments(row: Row) -> str:
    m, n, k = row.shape
    if row.kind == "matmul_wgmma":
        depth, copies = 64, f"swizzled stages {row['stages']} bulk"
        workgroup = in_fragments(4 * row["consumers"], 1) + " group_matrix" + word("persistent", row["persistent"])
    else:
        layout = {"xor": "swizzled", "pad": "padding [8, 0]", "plain": ""}[row.parameters["shared_layout"]]
        depth, copies = row["tile_k"], f"{layout} stages {row['stages']}"
        workgroup = in_fragments(row["warps_m"], row["warps_n"]) + word("prefetched", row["prefetch"])
    kernel = Kernel(
        f"axes(i = {m} by [{row['group']}, {row['tile_m']}], j = {n} by [1, {row['tile_n']}], "
        f"k = {k} by [1, {depth}]) {workgroup}"
    )
    left, right = factors(kernel, row)
    first, second = tuple(row.parameters["b_layout"].replace("n", "j"))
    left = kernel.keep(left, f"tile [i.2 dealt, k.2 dealt] in shared {copies}")
    right = kernel.keep(right, f"tile [{first}.2 dealt, {second}.2 dealt] in shared {copies}")
    own = "i.2 threads_y, j.2 threads_x"
    sums = kernel.product(left, right, "k.0, k.1, k.2 matrix", f"tile [{own}] in register")
    loops = f"tile [i.0 cores, j.0 cores, i.1 cores, {own}]" + word("staged", row["staged_output"])
    return kernel.finish(sums, [m, n], "i, j", loops)


def matmul_in_threads(row: Row) -> str:
    m, n, k = row.shape
    rows, columns = row["tile_m"] // row["thread_m"], row["tile_n"] // row["thread_n"]
    if row["coalesced"]:
        workgroup, own = in_threads(columns, rows, row["thread_n"], row["thread_m"]), "i.2 threads_y, j.2 threads_x"
    else:
        workgroup, own = in_threads(rows, columns, row["thread_m"], row["thread_n"]), "i.2 threads_x, j.2 threads_y"
    kernel = Kernel(
        f"axes(i = {m} by [1, {row['tile_m']}], j = {n} by [1, {row['tile_n']}], "
        f"k = {k} by [1, {row['width']}]) {workgroup}"
    )
    sums = kernel.product(*factors(kernel, row), "k.0, k.1, k.2 unrolled", f"tile [{own}] in register")
    return kernel.finish(sums, [m, n], "i, j", f"tile [i.0 cores, j.0 cores, {own}]")


def attention(row: Row) -> str:
    """i and j are the key head and the query head within it, k the query and l the key."""
    heads, key_heads, length = row.shape
    is_group = row.kind == "attention_wgmma"
    if is_group:
        workgroup = in_fragments(row["tile_m"] // 16, 1) + " group_matrix" + word("persistent", row["persistent"])
    else:
        workgroup = in_fragments(row["warps"], 1)
    kernel = Kernel(
        f"axes(i = {key_heads}, j = {heads // key_heads}, k = {length} by [1, {row['tile_m']}], "
        f"l = {length} by [1, {row['tile_n']}], m = {HEAD} by [1, {HEAD}], n = {HEAD} by [1, {HEAD}]) "
        f"{workgroup} shared_loops{word('narrowed', row['causal'])}"
    )
    head = f"i * {heads // key_heads} + j"

    def copy(count: int, subscripts: str, stages: int) -> Term:
        _, down, across = subscripts.split(", ")
        where = f"tile [{down}.2 dealt, {across}.2 dealt] in shared swizzled stages {stages}{word('bulk', is_group)}"
        return kernel.keep(kernel.load([count, length, HEAD], subscripts), where)

    def held(axis: str = "") -> str:
        return f"tile [k.2 threads_y{f', {axis}.2 threads_x' if axis else ''}] in register"

    scale = kernel.constant(repr(math.log2(math.e) / math.sqrt(HEAD)))

    def weigh(x: Term, top: Term) -> Term:
        return kernel.apply("exp2", kernel.apply("mul", kernel.apply("sub", x, top), scale))

    queries = copy(heads, f"{head}, k, n", 1)
    if not is_group and row["keep_queries"]:
        queries = kernel.keep(queries, held("n"))
    scores = kernel.product(queries, copy(key_heads, "i, l, n", row["stages"]), "n.0, n.1, n.2 matrix", held("l"))
    if row["causal"]:
        is_later = kernel.apply("less_than", kernel.index("k"), kernel.index("l"))
        scores = kernel.keep(kernel.apply("select", is_later, kernel.constant("0xFF800000"), scores), held("l"))
    top = kernel.reduce("max_reduce", scores, "l.1, l.2 threads_x", held())
    top = kernel.define(f"scan max {top.name} over [l.0] {held()} : {top.type} -> {top.type}", "f32", top.digits)
    top = kernel.keep(kernel.apply("max", top, kernel.constant("-3.0e+38")), held())
    repair = kernel.keep(weigh(kernel.keep(top, f"over [l.0] {held()}", "previous"), top), held())
    weights = kernel.keep(weigh(scores, top), held("l"))
    total = kernel.reduce("sum_reduce", weights, "l.1, l.2 threads_x", held())
    total = kernel.reduce("sum_reduce", total, "l.0", held(), repair)
    where = held("l")
    if is_group and not row["weights_in_registers"]:
        where = where.replace("register", "shared swizzled")
    weights = kernel.keep(kernel.cast(weights, "bf16"), where)
    sums = kernel.product(weights, copy(key_heads, "i, l, m", row["stages"]), "l.1, l.2 matrix", held("m"))
    sums = kernel.reduce("sum_reduce", sums, "l.0", held("m"), repair)
    result = kernel.apply("mul", sums, kernel.keep(kernel.apply("recip", total), held()))
    order = ", ".join(f"{axis}.0 cores" for axis in ("kij" if row["heads_first"] else "ijk"))
    loops = f"tile [{order}, k.2 threads_y, m.2 threads_x]" + word("staged", not is_group or row["staged_output"])
    return kernel.finish(result, [heads, length, HEAD], f"{head}, k, m", loops)


def by_rows(row: Row, step: int) -> Kernel:
    rows, columns = row.shape
    run = row["width"] if row["coalesced"] else columns // row["threads_per_row"]
    workgroup = in_threads(row["threads_per_row"], row["rows_per_block"], run)
    return Kernel(f"axes(i = {rows} by [1, {row['rows_per_block']}], j = {columns} by [1, {step}]) {workgroup}")


def softmax(row: Row) -> str:
    kernel = by_rows(row, row.shape[1])
    own, over, per_row = "i.2 threads_y, j.2 threads_x", "j.0, j.1, j.2 threads_x", "tile [i.2 threads_y] in register"
    x = kernel.keep(kernel.cast(kernel.load(row.shape, "i, j")), f"tile [{own}] in register")
    below = kernel.apply("sub", x, kernel.reduce("max_reduce", x, over, per_row))
    weights = kernel.apply("exp2", kernel.apply("mul", below, kernel.constant(repr(math.log2(math.e)))))
    weights = kernel.keep(weights, f"tile [{own}] in register")
    scale = kernel.apply("recip", kernel.reduce("sum_reduce", weights, over, per_row))
    return kernel.finish(kernel.apply("mul", weights, scale), row.shape, "i, j", f"tile [i.0 cores, {own}]")


def matvec(row: Row) -> str:
    rows, columns = row.shape
    kernel = by_rows(row, row["threads_per_row"] * row["width"] * row["unroll"])
    matrix, vector = kernel.load(row.shape, "i, j"), kernel.load([columns], "j")
    sums = kernel.product(matrix, vector, "j.0, j.1, j.2 threads_x", "tile [i.2 threads_y] in register")
    return kernel.finish(sums, [rows], "i", "tile [i.0 cores, i.2 threads_y]")


KINDS: dict[str, Callable[[Row], str]] = {
    "matmul_mma": matmul_in_fragments,
    "matmul_wgmma": matmul_in_fragments,
    "matmul_fma": matmul_in_threads,
    "attention_mma": attention,
    "attention_wgmma": attention,
    "softmax": softmax,
    "matvec": matvec,
}


def express(row: Row) -> str:
    """A module with the row's kernel."""
    return KINDS[row.kind](row)
