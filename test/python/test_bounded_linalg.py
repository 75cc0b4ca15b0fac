"""MLIR with `?` dimensions, in Python and in the runner."""

import json
import re

import numpy as np
import pytest

import luminal
from luminal.bounded import BoundedProgram, live_part
from tools import RUNNER, run

rng = np.random.default_rng(0)


def rand(*shape):
    return rng.standard_normal(shape, np.float32)


def function(arguments, results, body):
    """`<2x?>` stands for a tensor of `f32`. The body names the results `%r0`, `%r1`, ..."""
    names = ", ".join(f"%r{i}" for i in range(results.count(",") + 1))
    text = f"""func.func @main({arguments}) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0.0 : f32
      {body}
      return {names} : {results}
    }}"""
    return re.sub(r"(?<=[ (])<([?\dx]+)>", r"tensor<\1xf32>", text)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


ATTEND = function(
    '%x: <?x4> {luminal.name = "x"}, %v: <?x4>',
    "<?x4>, <4>",
    """%n = tensor.dim %x, %c0 : <?x4>
    %wide = tensor.empty(%n) : <4x?>
    %keys = linalg.transpose ins(%x : <?x4>) outs(%wide : <4x?>) permutation = [1, 0]
    %square = tensor.splat %zero[%n, %n] : <?x?>
    %scores = linalg.matmul ins(%x, %keys : <?x4>, <4x?>) outs(%square : <?x?>) -> <?x?>
    %weights = linalg.softmax dimension(1) ins(%scores : <?x?>) outs(%square : <?x?>) -> <?x?>
    %rows = tensor.splat %zero[%n] : <?x4>
    %r0 = linalg.matmul ins(%weights, %v : <?x?>, <?x4>) outs(%rows : <?x4>) -> <?x4>
    %row = tensor.splat %zero : <4>
    %sum = linalg.reduce { arith.addf } ins(%r0 : <?x4>) outs(%row : <4>) dimensions = [0]
    %count = arith.index_cast %n : index to i64
    %divisor = arith.sitofp %count : i64 to f32
    %divisors = tensor.splat %divisor : <4>
    %r1 = arith.divf %sum, %divisors : <4>""",
)


def attend(x, v):
    y = softmax(x @ x.T) @ v
    return y, y.mean(0)


EXTREMES = function(
    "%x: <?x?>",
    "tensor<f32>, tensor<i64>, tensor<f32>, tensor<f32>, tensor<f32>",
    """%inf = arith.constant dense<0x7F800000> : tensor<f32>
    %none = arith.constant dense<-1> : tensor<i64>
    %one = arith.constant dense<1.0> : tensor<f32>
    %r0, %r1 = linalg.generic {iterator_types = ["reduction", "reduction"],
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> ()>]}
        ins(%x : <?x?>) outs(%inf, %none : tensor<f32>, tensor<i64>) {
    ^bb0(%next: f32, %best: f32, %at: i64):
      %j = linalg.index 1 : index
      %column = arith.index_cast %j : index to i64
      %least = arith.minimumf %next, %best : f32
      %wins = arith.cmpf olt, %next, %best : f32
      %place = arith.select %wins, %column, %at : i64
      linalg.yield %least, %place : f32, i64
    } -> (tensor<f32>, tensor<i64>)
    %r2 = linalg.reduce { arith.mulf } ins(%x : <?x?>) outs(%one : tensor<f32>) dimensions = [0, 1]
    %r3 = linalg.reduce ins(%x : <?x?>) outs(%one : tensor<f32>) dimensions = [0, 1] (%next: f32, %state: f32) {
      %difference = arith.subf %next, %state : f32
      linalg.yield %difference : f32
    }
    %r4 = linalg.reduce ins(%x : <?x?>) outs(%one : tensor<f32>) dimensions = [0, 1] (%next: f32, %state: f32) {
      linalg.yield %next : f32
    }""",
)


def extremes(x):
    state = 1
    for element in x.flat:
        state = element - state
    return x.min(), x.argmin() % x.shape[1], x.prod(), state, x[-1, -1]


MOVES = function(
    "%x: <2x?>, %y: <?>",
    "<?>, <?x2>, <?>, <?>, <?>, <?>, <2x?>",
    """%n = tensor.dim %x, %c1 : <2x?>
    %r0 = tensor.collapse_shape %x [[0, 1]] : <2x?> into <?>
    %r1 = tensor.expand_shape %r0 [[0, 1]] output_shape [%n, 2] : <?> into <?x2>
    %r2 = tensor.concat dim(0) %y, %r0, %y : (<?>, <?>, <?>) -> <?>
    %r3 = tensor.pad %y low[2] high[%n] { ^bb0(%i: index): tensor.yield %zero : f32 } : <?> to <?>
    %half = arith.ceildivsi %n, %c2 : index
    %r4 = tensor.extract_slice %x[1, 0] [1, %half] [1, 2] : <2x?> to <?>
    %last = arith.subi %n, %c1 : index
    %r5 = tensor.generate %n {
    ^bb0(%i: index):
      %mirrored = arith.subi %last, %i : index
      %element = tensor.extract %x[%c0, %mirrored] : <2x?>
      tensor.yield %element : f32
    } : <?>
    %r6 = tensor.insert_slice %r4 into %x[0, 0] [1, %half] [1, 2] : <?> into <2x?>""",
)


def moves(x, y):
    changed = x.copy()
    changed[0, ::2] = x[1, ::2]
    joined = np.concatenate([y, x.ravel(), y])
    return x.ravel(), x.reshape(-1, 2), joined, np.pad(y, (2, x.shape[1])), x[1, ::2], x[0, ::-1], changed


CONVOLVE = function(
    "%x: <?>, %w: <3>",
    "<?>",
    """%n = tensor.dim %x, %c0 : <?>
    %m = arith.subi %n, %c2 : index
    %start = tensor.splat %zero[%m] : <?>
    %r0 = linalg.conv_1d ins(%x, %w : <?>, <3>) outs(%start : <?>) -> <?>""",
)

CONTROL = function(
    "%x: <?>",
    "<?>",
    """%n = tensor.dim %x, %c0 : <?>
    %long = arith.cmpi sgt, %n, %c2 : index
    %r0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%state = %x) -> <?> {
      %next = scf.if %long -> <?> {
        %doubled = func.call @double(%state) : (<?>) -> <?>
        scf.yield %doubled : <?>
      } else {
        scf.yield %state : <?>
      }
      scf.yield %next : <?>
    }""",
) + function("%x: <?>", "<?>", "%r0 = arith.addf %x, %x : <?>").replace("@main", "private @double")

TOSA = function(
    "%x: <?x4>, %y: <?x4>",
    "tensor<1x4xf32>",
    """%sum = tosa.add %x, %y : (<?x4>, <?x4>) -> <?x4>
    %r0 = tosa.reduce_max %sum {axis = 0 : i32} : (<?x4>) -> tensor<1x4xf32>""",
)

JOIN = function(
    "%past: <?>, %new: <?>, %mask: <?>",
    "<?>",
    """%all = tensor.concat dim(0) %past, %new : (<?>, <?>) -> <?>
    %r0 = arith.mulf %all, %mask : <?>""",
)


def assert_close(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        assert got.shape == np.shape(wanted)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_sizes_within_a_bound_need_no_compilation():
    model = luminal.compile(ATTEND, bound={"x.0": 300}, budget=0)
    assert isinstance(model, BoundedProgram)
    programs = set(model.programs)
    assert sorted(program.inputs[0].shape[0] for program in programs) == [1, 32, 300]
    for n in (7, 1, 300, 7):
        x, v = rand(n, 4), rand(n, 4)
        assert_close(model(x, v), attend(x, v))
    assert set(model.programs) == programs
    for inputs, message in [
        ((rand(301, 4), rand(301, 4)), "the dimension 'x.0' has the size 301, and its bound is 300"),
        ((rand(3, 4), rand(5, 4)), "the dimensions 'x.0' and 'arg1.0' must be equal, but have the sizes 3 and 5"),
        ((rand(3, 4), rand(3, 5)), "input 1 has the shape [3, 5], but should have [?, 4]"),
        ((rand(3, 4),), "the program takes 2 inputs, not 1"),
    ]:
        with pytest.raises(luminal.Error, match=re.escape(message)):
            model(*inputs)


def test_bounds_double_as_needed():
    model = luminal.compile(ATTEND, device="reference")
    assert model.programs == []
    for n, kept in [(3, [4]), (7, [8]), (5, [8]), (40, [8, 64])]:
        x, v = rand(n, 4), rand(n, 4)
        assert_close(model(x, v), attend(x, v))
        assert [program.inputs[0].shape[0] for program in model.programs] == kept


CASES = {
    "attend": (ATTEND, attend, lambda n: [(n, 4), (n, 4)]),
    "extremes": (EXTREMES, extremes, lambda n: [(n, 7 - n)]),
    "moves": (MOVES, moves, lambda n: [(2, n), (7 - n,)]),
    "convolve": (CONVOLVE, lambda x, w: [np.correlate(x, w)], lambda n: [(max(n, 3),), (3,)]),
    "control": (CONTROL, lambda x: [x * 4 if len(x) > 2 else x], lambda n: [(n,)]),
    "tosa": (TOSA, lambda x, y: [(x + y).max(0, keepdims=True)], lambda n: [(n, 4), (n, 4)]),
    "join": (JOIN, lambda a, b, c: [np.concatenate([a, b]) * c], lambda n: [(max(n - 2, 1),), (2,), (max(n, 3),)]),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("padding", [np.nan, -1e30])
def test_the_padding_may_hold_anything(name, device, padding):
    text, reference, shapes = CASES[name]
    bound = [f"arg{i}=6" for i, (a, b) in enumerate(zip(shapes(1), shapes(6), strict=True)) if a != b or name == "join"]
    program = luminal.compile_text(text, bound=bound, device=device, budget=0)
    for n in (3, 1, 6, 2):
        inputs = [rand(*shape) for shape in shapes(n)]
        sizes = [size_called(spec.name, inputs) for spec in program.inputs[len(inputs) :]]
        padded = [np.full(spec.shape, padding, np.float32) for spec in program.inputs[: len(inputs)]]
        for buffer, x in zip(padded, inputs, strict=True):
            buffer[live_part(x.shape)] = x
        expected = reference(*inputs)
        pairs = zip(program(*padded, *sizes), expected, strict=True)
        assert_close([np.asarray(got[live_part(np.shape(wanted))]) for got, wanted in pairs], expected)


def size_called(name, inputs):
    """A size argument's name is its formula."""
    formula = re.sub(r"(?:x|arg(\d))\.(\d)", lambda at: str(inputs[int(at[1] or 0)].shape[int(at[2])]), name)
    return np.int32(eval(formula, {"floordiv": lambda a, b: a // b}))


@pytest.mark.parametrize("name", CASES)
def test_results_have_their_live_shapes(name):
    text, reference, shapes = CASES[name]
    model = luminal.compile(text, device="reference")
    for n in (5, 1, 2):
        inputs = [rand(*shape) for shape in shapes(n)]
        assert_close(model(*inputs), reference(*inputs))


def test_empty_dimensions():
    x, y = rand(2, 0), rand(3)
    body = """%flat = tensor.collapse_shape %x [[0, 1]] : <2x?> into <?>
    %r0 = tensor.concat dim(0) %y, %flat : (<?>, <?>) -> <?>"""
    text = function("%x: <2x?>, %y: <?>", "<?>", body)
    assert_close(luminal.compile(text, bound="arg0=4", device="reference")(x, y), [y])
    assert luminal.compile(CONVOLVE, bound="arg0=9", budget=0)(rand(2), rand(3))[0].shape == (0,)


def test_a_sum_that_turns_out_empty_ignores_its_divisor():
    body = """%n = tensor.dim %x, %c0 : <?x4>
    %m = arith.subi %n, %c2 : index
    %z = tensor.extract_slice %x[2, 0] [%m, 4] [1, 1] : <?x4> to <?x4>
    %start = arith.constant dense<0.0> : <4>
    %total = linalg.reduce { arith.addf } ins(%z : <?x4>) outs(%start : <4>) dimensions = [0]
    %wide = linalg.broadcast ins(%total : <4>) outs(%z : <?x4>) dimensions = [0]
    %shares = arith.divf %z, %wide : <?x4>
    %r0 = linalg.reduce { arith.addf } ins(%shares : <?x4>) outs(%start : <4>) dimensions = [0]"""
    program = luminal.compile(function("%x: <?x4>", "<4>", body), bound="arg0=40", budget=0)
    for rows, expected in ((2, 0), (5, 1)):
        assert_close(program(np.ones((rows, 4), np.float32)), [np.full(4, expected)])


REDUCTIONS = """func.func @main(%x: tensor<?xf32>, %k: tensor<?xi32>)
    -> (tensor<f32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %nan = arith.constant dense<0x7FC00000> : tensor<f32>
  %start = arith.constant dense<127> : tensor<i32>
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %m = arith.subi %n, %c1 : index
  %rest = tensor.extract_slice %x[1] [%m] [1] : tensor<?xf32> to tensor<?xf32>
  %largest = linalg.reduce { arith.maxnumf } ins(%rest : tensor<?xf32>) outs(%nan : tensor<f32>) dimensions = [0]
  %least = linalg.reduce { arith.minsi } ins(%k : tensor<?xi32>) outs(%start : tensor<i32>) dimensions = [0]
  %common = linalg.reduce { arith.andi } ins(%k : tensor<?xi32>) outs(%start : tensor<i32>) dimensions = [0]
  %ones = arith.divsi %k, %k : tensor<?xi32>
  %count = linalg.reduce { arith.addi } ins(%ones : tensor<?xi32>) outs(%start : tensor<i32>) dimensions = [0]
  %twice = arith.addi %n, %m : index
  %zeros = tensor.splat %zero[%twice] : tensor<?xf32>
  %exp = math.exp %x : tensor<?xf32>
  %overlap = linalg.generic {iterator_types = ["reduction", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i + j)>]}
      ins(%exp, %exp : tensor<?xf32>, tensor<?xf32>) outs(%zeros : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  return %largest, %least, %common, %count, %overlap : tensor<f32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<?xf32>
}"""


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_reductions_ignore_the_padding(device):
    program = luminal.compile_text(REDUCTIONS, bound={"arg0=9", "arg1=9"}, device=device, budget=0)
    for n in (4, 1, 9):
        x, k = -np.abs(rand(n)), rng.integers(64, 127, n, np.int32)
        sizes = [size_called(spec.name, [x, k]) for spec in program.inputs[2:]]
        *scalars, overlap = program(np.pad(x, (0, 9 - n)), np.pad(k, (0, 9 - n)), *sizes)
        assert_close(scalars, [x[1:].max() if n > 1 else np.nan, k.min(), np.bitwise_and.reduce(k), 127 + n])
        assert_close([overlap[: 2 * n - 1]], [np.convolve(np.exp(x), np.exp(x))])


def test_calls_check_what_holds_for_only_some_sizes():
    with pytest.raises(
        luminal.Error, match=r"'arith.mulf' at <text>:7:\d+ needs the sizes arg0.0 \+ arg1.0 and arg2.0"
    ):
        luminal.compile(JOIN, device="reference")(rand(3), rand(3), rand(7))
    with pytest.raises(luminal.Error, match=r"'tensor.splat': it needs the size -1 to be 0 or more"):
        luminal.compile(CONVOLVE, bound="arg0=9", device="reference")(rand(1), rand(3))
    fixed = luminal.compile(function("%x: <?>", "<4>", "%r0 = tensor.cast %x : <?> to <4>"), device="reference")
    assert fixed(rand(4))[0].shape == (4,)
    with pytest.raises(luminal.Error, match=r"the dimension 'arg0\.0' has the size 3, and the function needs 4"):
        fixed(rand(3))


def test_what_cannot_be_bounded_is_an_error_at_once():
    text = function("%x: <?>, %n: index", "<?>", "%r0 = tensor.empty(%n) : <?>")
    with pytest.raises(luminal.Error, match=r"<text>:6:\d+: error: cannot convert 'tensor.empty'"):
        luminal.compile(text, bound="arg0=4", budget=0)


def test_parameters_are_not_inputs(tmp_path):
    path = tmp_path / "convolve.mlir"
    path.write_text(CONVOLVE.replace("%w: tensor<3xf32>", '%w: tensor<3xf32> {luminal.name = "w"}'))
    x, w = rand(6), rand(3)
    model = luminal.compile(path, parameters={"w": w}, budget=0)
    path.unlink()
    assert_close(model(x), [np.correlate(x, w)])
    with pytest.raises(luminal.Error, match="is a parameter, so it cannot have a"):
        luminal.compile(ATTEND, parameters={"x": rand(3, 4)})


def runner(*arguments, text=ATTEND, **options):
    return run(RUNNER, "-", "--budget=0", *arguments, input=text, **options)


def values(folder, n):
    x, v = rand(n, 4), rand(n, 4)
    options = []
    for i, tensor in enumerate([x, v, *attend(x, v)]):
        np.save(folder / f"{i}.npy", tensor)
        options.append(f"--{'input' if i < 2 else 'expected-output'}=@{folder}/{i}.npy")
    return options


def test_runner_shares_the_variants_of_python(tmp_path):
    luminal.compile(ATTEND, bound="x=300", budget=0.03, cache_dir=tmp_path / "cache")
    for n in (7, 1, 300, 7, 20):
        done = runner("--bound=x=300", f"--cache-dir={tmp_path}/cache", "--cache-only", *values(tmp_path, n))
        assert "all results are as expected" in done.stdout


def test_runner_without_a_bound():
    inputs = "--input=5xf32=1 2 3 4 5", "--input=3xf32=1"
    assert runner("--device=reference", *inputs, text=CONVOLVE).stdout == "3xf32=6 9 12\n"


def test_runner_benchmarks_at_the_bound(tmp_path):
    runner("--bound=arg1.0=40", "--benchmark", f"--report={tmp_path}/report.json")
    assert json.loads((tmp_path / "report.json").read_text())["median_ms"] > 0


def test_runner_writes_the_bounded_function(tmp_path):
    text = ATTEND.replace('luminal.name = "x"', "luminal.bound = 50")
    emitted = runner("--emit=mlir", text=text).stdout
    assert "tensor<50x4xf32>" in emitted
    assert "luminal.call select" not in emitted, "the loops should end at the size, and need no mask"
    assert "tensor<60x4xf32>" in runner("--emit=mlir", "--bound=arg1=60", text=text).stdout
    runner("--bound=arg0=5", f"--save={tmp_path}/p.luminal", text=CONVOLVE)
    done = run(RUNNER, tmp_path / "p.luminal", "--input=5xf32=1 2 3 4 nan", "--input=3xf32=1", "--input=i32=2")
    assert done.stdout.startswith("3xf32=6 9 ")
    assert "--bound needs its source" in run(RUNNER, tmp_path / "p.luminal", "--bound=arg0=5", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bound=x=3 --input=4x4xf32 --input=4x4xf32", "the dimension 'x.0' has the size 4, and its bound is 3"),
        ("--input=4x4xf32 --input=5x4xf32", "'x.0' and 'arg1.0' must be equal, but have the sizes 4 and 5"),
        ("--input=4xf32 --input=4x4xf32", "is 4xf32, and should be tensor<?x4xf32>"),
        ("--input=3x4xf64 --input=3x4xf32", "is 3x4xf64, and should be 3x4xf32"),
        ("--input=3x4xf32", "@main takes 2 inputs, and --input gives 1"),
        ("--input=3x4xf32 --input=3x4xf32 --expected-output=4x4xf32 --expected-output=4xf32", "should be 3x4xf32"),
        ("--bound=y=3", "'y' has a bound, but is no dynamic dimension: they are 'x.0', 'arg1.0'"),
        ("--bound=x=0", "a bound should be NAME=N, with N from 1 to 2147483647, not 'x=0'"),
        ("--bound=x.0=3 --bound=arg0.0=4", "the dimension 'x.0' has two bounds"),
        ("--benchmark", "the dimension 'x.0' of @main needs --input or a bound: give --bound=x.0=N"),
        ("--emit=mlir", "the dimension 'x.0' of @main needs a bound"),
    ],
)
def test_runner_errors(options, message):
    assert message in runner(*options.split(), status=1).stderr
