"""Linalg and TOSA that no frontend at hand writes: odd reduction bodies, rare ops, and the limits."""

import itertools
import operator
import time
from math import inf, nan

import numpy as np
import pytest

from harness import f32
from tools import OPT, RUNNER, run

DEVICES = ["--device=reference", pytest.param("--budget=0", marks=pytest.mark.full)]


def results(folder, device, text, count, *inputs):
    arguments = []
    for i, value in enumerate(inputs):
        np.save(folder / f"in{i}.npy", value)
        arguments.append(f"--input=@{folder}/in{i}.npy")
    run(RUNNER, "-", device, *arguments, *(f"--output=@{folder}/out{i}.npy" for i in range(count)), input=text)
    return [np.load(folder / f"out{i}.npy") for i in range(count)]


def compare(predicate, a, b):
    unordered = np.isnan(a) | np.isnan(b)
    return np.where(unordered, predicate[0] == "u", getattr(operator, predicate[1:])(a, b))


ORDERS = [kind + order for kind in "ou" for order in ("gt", "ge", "lt", "le")]
ROWS = np.array(list(itertools.product([-inf, 1, 2, inf, nan], repeat=4)), np.float32)
KEEPS = {
    "arith.select %take, %x, %best": np.where,
    "arith.maximumf %x, %best": lambda _, x, best: np.maximum(x, best),
    "arith.minnumf %x, %best": lambda _, x, best: np.fmin(x, best),
}
GUARDS = {
    "arith.andi %order, %order": lambda order, x, best: order,
    "arith.andi %order, %number": lambda order, x, best: order & ~np.isnan(best),
    "arith.ori %order, %nan": lambda order, x, best: order | np.isnan(x),
}


@pytest.mark.parametrize("start", ["0xFF800000", "0x3F800000", "0x7F800000", "0x7FC00000"])
def test_every_way_to_keep_the_best_matches_its_loop(start, tmp_path):
    bodies = list(itertools.product(ORDERS, KEEPS, GUARDS))
    keys, tags = f"tensor<{len(ROWS)}xf32>", f"tensor<{len(ROWS)}xi32>"
    nests = [
        f"""%r{n}:2 = linalg.reduce ins(%rows, %iota : !rows, !iota) outs(%keys, %tags : {keys}, {tags})
              dimensions = [1] (%x: f32, %i: i32, %best: f32, %at: i32) {{
            %order = arith.cmpf {order}, %x, %best : f32
            %number = arith.cmpf ord, %best, %best : f32
            %nan = arith.cmpf uno, %x, %x : f32
            %take = {guard} : i1
            %key = {keep} : f32
            %tag = arith.select %take, %i, %at : i32
            linalg.yield %key, %tag : f32, i32
        }}"""
        for n, (order, keep, guard) in enumerate(bodies)
    ]
    types = ", ".join([keys, tags] * len(bodies))
    text = f"""!rows = tensor<{len(ROWS)}x4xf32>
        !iota = tensor<{len(ROWS)}x4xi32>
        func.func @main(%rows: !rows, %iota: !iota) -> ({types}) {{
            %keys = arith.constant dense<{start}> : {keys}
            %tags = arith.constant dense<-1> : {tags}
            {" ".join(nests)}
            return {", ".join(f"%r{n}#0, %r{n}#1" for n in range(len(bodies)))} : {types}
        }}"""
    iota = np.arange(ROWS.size, dtype=np.int32).reshape(ROWS.shape)
    got = results(tmp_path, "--device=reference", text, 2 * len(bodies), ROWS, iota)
    for n, (order, keep, guard) in enumerate(bodies):
        best, at = np.full(len(ROWS), int(start, 16), np.uint32).view(np.float32), np.full(len(ROWS), -1)
        for x, i in zip(ROWS.T, iota.T, strict=True):
            take = GUARDS[guard](compare(order, x, best), x, best)
            best, at = KEEPS[keep](take, x, best), np.where(take, i, at)
        np.testing.assert_array_equal(got[2 * n], best, f"{order}, {keep}, {guard}")
        np.testing.assert_array_equal(got[2 * n + 1], at, f"{order}, {keep}, {guard}")


def signed(value, width):
    return (value + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divsi": truncated,
    "arith.remsi": lambda a, b: a - truncated(a, b) * b,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.divui": lambda a, b: (a % 256) // (b % 256),
    "arith.remui": lambda a, b: (a % 256) % (b % 256),
    "arith.ceildivui": lambda a, b: -(-(a % 256) // (b % 256)),
    "arith.maxsi": max,
    "arith.minui": lambda a, b: min(a % 256, b % 256),
    "math.ipowi": lambda a, b: a**b if b > 0 else a**-b * (abs(a) == 1),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("operand", ["%data", "%position"])
@pytest.mark.parametrize("b", [1, 7, -3, 127])
def test_integers_wrap_whether_or_not_they_are_index_expressions(b, operand, device, tmp_path):
    types = ", ".join(["!t"] * len(INTEGER_OPS))
    text = f"""!t = tensor<255xi8>
        func.func @main(%data: !t) -> ({types}) {{
            %position = tensor.generate {{
            ^bb0(%i: index):
                %moved = affine.apply affine_map<(i) -> (i - 127)>(%i)
                %byte = arith.index_cast %moved : index to i8
                tensor.yield %byte : i8
            }} : !t
            %b = arith.constant dense<{b}> : !t
            {" ".join(f"%{n} = {op} {operand}, %b : !t" for n, op in enumerate(INTEGER_OPS))}
            return {", ".join(f"%{n}" for n in range(len(INTEGER_OPS)))} : {types}
        }}"""
    got = results(tmp_path, device, text, len(INTEGER_OPS), np.arange(-127, 128, dtype=np.int8))
    for (name, fn), values in zip(INTEGER_OPS.items(), got, strict=True):
        assert values.tolist() == [signed(fn(a, b), 8) for a in range(-127, 128)], name


X = f32([1, -2, 3], [4, nan, -6])
Y = np.nan_to_num(X)
HEAD = """!x = tensor<2x3xf32>
    !image = tensor<1x2x3x1xf32>
    func.func @main(%x: !x, %y: !x, %n: index) -> {type} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %s = tensor.extract %y[%n, %c0] : !x
        {body}
        return %r : {type}
    }}"""
SHIFT = '%shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>'
ZERO = '%z = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>'


def tosa_shape(name, *sizes):
    n = len(sizes)
    return f"%{name} = tosa.const_shape {{values = dense<{list(sizes)}> : tensor<{n}xindex>}} : () -> !tosa.shape<{n}>"


OPS = {
    "softmax": (
        "%r = linalg.softmax dimension(1) ins(%y : !x) outs(%x : !x) -> !x",
        np.exp(Y) / np.exp(Y).sum(1)[:, None],
    ),
    "map": ("%r = linalg.map { arith.subf } ins(%y, %x : !x, !x) outs(%x : !x)", Y - X),
    "named": ("%r = linalg.elementwise kind=#linalg.elementwise_kind<square> ins(%y : !x) outs(%x : !x) -> !x", Y * Y),
    "accumulate": (
        """%w = arith.constant dense<[[1., 0., 2.], [0., 1., 0.], [3., 0., 1.]]> : tensor<3x3xf32>
           %r = linalg.matmul ins(%y, %w : !x, tensor<3x3xf32>) outs(%x : !x) -> !x""",
        X + Y @ f32([1, 0, 2], [0, 1, 0], [3, 0, 1]),
    ),
    "horner": (
        """%one = arith.constant dense<1.0> : tensor<2xf32>
           %r = linalg.reduce ins(%y : !x) outs(%one : tensor<2xf32>) dimensions = [1] (%e: f32, %a: f32) {
               %t = math.fma %a, %s, %e : f32
               linalg.yield %t : f32 }""",
        64 + Y @ f32(16, 4, 1),
    ),
    "overlapping_output": (
        """%one = arith.constant dense<1.0> : tensor<4xf32>
           %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>],
                iterator_types = ["parallel", "reduction"]} ins(%y : !x) outs(%one : tensor<4xf32>) {
           ^bb0(%e: f32, %a: f32):
               %t = arith.subf %a, %e : f32
               linalg.yield %t : f32 } -> tensor<4xf32>""",
        f32(0, -1, -2, 7),
    ),
    "insert": ("%r = tensor.insert %s into %x[%n, %c1] : !x", f32([1, -2, 3], [4, 4, -6])),
    "insert_backwards": (
        """%row = tensor.extract_slice %y[%n, 0] [1, 3] [1, 1] : !x to tensor<3xf32>
           %r = tensor.insert_slice %row into %x[0, 2] [1, 3] [1, -1] : tensor<3xf32> into !x""",
        f32([-6, 0, 4], [4, nan, -6]),
    ),
    "from_elements": (
        "%t = arith.negf %s : f32 %r = tensor.from_elements %s, %t, %t : tensor<3x1xf32>",
        f32([4], [-4], [-4]),
    ),
    "known_sizes": (
        """%any = tensor.cast %x : !x to tensor<?x?xf32>
           %rows = tensor.dim %any, %c0 : tensor<?x?xf32>
           %sizes = tensor.from_elements %c3, %rows : tensor<2xindex>
           %t = tensor.reshape %any(%sizes) : (tensor<?x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
           %fill = tensor.splat %s[%rows] : tensor<1x?xf32>
           %r = tensor.concat dim(0) %t, %fill : (tensor<?x?xf32>, tensor<1x?xf32>) -> tensor<4x2xf32>""",
        np.r_[X.reshape(3, 2), [f32(4, 4)]],
    ),
    "for": (
        """%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %y) -> !x {
               %e = tensor.extract %a[%c0, %i] : !x
               %b = tensor.insert %e into %a[%c1, %i] : !x
               %c = arith.addf %b, %b : !x
               scf.yield %c : !x }""",
        8 * Y[[0, 0]],
    ),
    "while": (
        """%i, %r = scf.while (%i = %c0, %a = %y) : (index, !x) -> (index, !x) {
               %more = arith.cmpi ne, %i, %c3 : index
               scf.condition(%more) %i, %a : index, !x
           } do { ^bb0(%i: index, %a: !x):
               %next = arith.addi %i, %c1 : index
               %b = arith.addf %a, %y : !x
               scf.yield %next, %b : index, !x }""",
        4 * Y,
    ),
    "switch": (
        """%r = scf.index_switch %n -> !x case 7 { scf.yield %x : !x } case 1 { scf.yield %y : !x }
           default { scf.yield %x : !x }""",
        Y,
    ),
    "signed_bit": (
        "%p = arith.cmpf one, %x, %y : !x %q = arith.cmpf ueq, %x, %y : !x %t = arith.subi %p, %q : tensor<2x3xi1>"
        "%r = arith.sitofp %t : tensor<2x3xi1> to !x",
        -np.ones_like(X),
    ),
    "tosa_pointwise": (
        f"""{SHIFT} %t = tosa.mul %y, %y, %shift : (!x, !x, tensor<1xi8>) -> !x
            %u = tosa.clamp %t {{min_val = 2.0 : f32, max_val = 9.0 : f32}} : (!x) -> !x
            %r = tosa.sigmoid %u : (!x) -> !x""",
        1 / (1 + np.exp(-(Y * Y).clip(2, 9))),
    ),
    "tosa_argmax": ("%r = tosa.argmax %x {axis = 1 : i32} : (!x) -> tensor<2xi32>", np.array([2, 1], np.int32)),
    "tosa_reduce": (
        "%r = tosa.reduce_max %x {axis = 1 : i32, nan_mode = IGNORE} : (!x) -> tensor<2x1xf32>",
        f32([3], [4]),
    ),
    "tosa_matmul": (
        f"""{ZERO} {tosa_shape("shape", 1, 2, 3)}
            %a = tosa.reshape %y, %shape : (!x, !tosa.shape<3>) -> tensor<1x2x3xf32>
            %b = tosa.transpose %a {{perms = array<i32: 0, 2, 1>}} : (tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
            %r = tosa.matmul %a, %b, %z, %z
                : (tensor<1x2x3xf32>, tensor<1x3x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>""",
        (Y @ Y.T)[None],
    ),
    "tosa_windows": (
        f"""{ZERO} {tosa_shape("shape", 1, 2, 3, 1)}
            %a = tosa.reshape %y, %shape : (!x, !tosa.shape<4>) -> !image
            %b = tosa.conv2d %a, %a, %z, %z, %z {{acc_type = f32, dilation = array<i64: 1, 1>,
                pad = array<i64: 0, 0, 1, 0>, stride = array<i64: 1, 1>}}
                : (!image, !image, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x2x1xf32>
            %r = tosa.avg_pool2d %b, %z, %z {{acc_type = f32, kernel = array<i64: 1, 2>, pad = array<i64: 0, 0, 0, 1>,
                stride = array<i64: 1, 1>}}
                : (tensor<1x1x2x1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x2x1xf32>
        """,
        f32(29, 66).reshape(1, 1, 2, 1),
    ),
    "tosa_transposed": (
        f"""{ZERO} {tosa_shape("shape", 1, 1, 6, 1)}
            %a = tosa.reshape %y, %shape : (!x, !tosa.shape<4>) -> tensor<1x1x6x1xf32>
            %w = "tosa.const"() <{{values = dense<[[[[1.0], [10.0]]]]> : tensor<1x1x2x1xf32>}}>
                : () -> tensor<1x1x2x1xf32>
            %r = tosa.transpose_conv2d %a, %w, %z, %z, %z
                {{acc_type = f32, out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 2>}}
                : (tensor<1x1x6x1xf32>, tensor<1x1x2x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>)
                -> tensor<1x1x12x1xf32>""",
        np.outer(Y, f32(1, 10)).reshape(1, 1, 12, 1),
    ),
    "tosa_moves": (
        f"""{ZERO} {tosa_shape("pads", 1, 0, 0, 0)}
            %a = tosa.pad %y, %pads, %z : (!x, !tosa.shape<4>, tensor<1xf32>) -> tensor<3x3xf32>
            %b = tosa.reverse %a {{axis = 1 : i32}} : (tensor<3x3xf32>) -> tensor<3x3xf32>
            %r = tosa.concat %b, %x {{axis = 0 : i32}} : (tensor<3x3xf32>, !x) -> tensor<5x3xf32>""",
        np.r_[[f32(0, 0, 0)], Y[:, ::-1], X],
    ),
    "tosa_rescale": (
        """%q = tosa.cast %y : (!x) -> tensor<2x3xi32>
           %m = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
           %by = "tosa.const"() <{values = dense<25> : tensor<1xi8>}> : () -> tensor<1xi8>
           %in = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
           %out = "tosa.const"() <{values = dense<1> : tensor<1xi8>}> : () -> tensor<1xi8>
           %r = tosa.rescale %q, %m, %by, %in, %out {scale32 = true, rounding_mode = SINGLE_ROUND,
               per_channel = false, input_unsigned = false, output_unsigned = false}
               : (tensor<2x3xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<2x3xi8>""",
        (Y * 32 + 1).clip(-128, 127).astype(np.int8),
    ),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", OPS)
def test_op(name, device, tmp_path):
    body, want = OPS[name]
    element = f"{want.dtype.kind}{8 * want.itemsize}"
    text = HEAD.format(body=body, type=f"tensor<{'x'.join([*map(str, want.shape), element])}>")
    [got] = results(tmp_path, device, text, 1, X, Y, np.int64(1))
    np.testing.assert_allclose(got, want, rtol=1e-5)


def chain_of_calls(depth, second_argument):
    functions = [
        f"""func.func private @f{n}(%x: !t) -> !t {{
            %a = call @f{n + 1}(%x) : (!t) -> !t
            %b = call @f{n + 1}({second_argument}) : (!t) -> !t
            %c = arith.addf %a, %b : !t
            return %c : !t }}"""
        for n in range(depth)
    ]
    return f"""!t = tensor<4xf32> {" ".join(functions)}
        func.func private @f{depth}(%x: !t) -> !t {{ return %x : !t }}
        func.func @main(%x: !t) -> !t {{ %y = call @f0(%x) : (!t) -> !t return %y : !t }}"""


def test_shared_calls_are_inlined_once():
    assert run(OPT, "--luminal-import", input=chain_of_calls(40, "%x")).stdout.count("luminal.add") == 40


@pytest.mark.parametrize(
    ("text", "message"),
    [(chain_of_calls(40, "%a"), "limit of 500000 operations"), (chain_of_calls(5000, "%x"), "limit of 256")],
    ids=["operations", "depth"],
)
def test_calls_past_a_limit_are_refused_quickly(text, message):
    start = time.monotonic()
    assert message in run(OPT, "--luminal-import", input=text, status=1).stderr
    assert time.monotonic() - start < 20


def test_long_chain_of_reshapes_stays_small(tmp_path):
    steps = [
        f"""%t{n} = linalg.transpose ins(%v{n} : tensor<6x35xf32>) outs(%e : tensor<35x6xf32>) permutation = [1, 0]
            %f{n} = tensor.collapse_shape %t{n} [[0, 1]] : tensor<35x6xf32> into tensor<210xf32>
            %v{n + 1} = tensor.expand_shape %f{n} [[0, 1]] output_shape [6, 35]
                : tensor<210xf32> into tensor<6x35xf32>"""
        for n in range(100)
    ]
    text = f"""func.func @main(%v0: tensor<6x35xf32>) -> tensor<6x35xf32> {{
        %e = tensor.empty() : tensor<35x6xf32> {" ".join(steps)} return %v100 : tensor<6x35xf32> }}"""
    want = x = np.arange(210, dtype=np.float32).reshape(6, 35)
    for _ in steps:
        want = want.T.reshape(6, 35)
    assert len(run(OPT, "--luminal-import", input=text).stdout) < 10 * len(text)
    np.testing.assert_array_equal(results(tmp_path, "--device=reference", text, 1, x)[0], want)
