"""The plugin `luminal-autodiff` against finite differences in the reference interpreter."""

import math
import random
import re

import numpy as np
import pytest

import luminal
from luminal import graph as g
from luminal.autodiff import differentiate
from luminal.graph import Element
from tools import BUILD, LLVM_TOOLS, OPT, ROOT, run

LOAD = f"--load-pass-plugin={BUILD / 'lib/LuminalAutodiff.so'}"


def positive(x):
    return x * x + 0.5


def small(x):
    return g.tanh(x) * 0.9


UNARY = [
    *(g.sin, g.cos, g.tanh, g.erf, g.erfc, g.atan, g.asinh, g.sigmoid, g.stored, g.floor, abs, lambda x: -x),
    *(lambda x, f=f: f(small(x)) for f in (g.exp, g.exp2, g.expm1, g.log1p, g.tan, g.asin, g.acos, g.atanh, g.sinh)),
    *(lambda x, f=f: f(positive(x)) for f in (g.log, g.log2, g.sqrt, g.rsqrt, g.recip, g.cbrt)),
    lambda x: g.log1p(g.exp(small(x))),
    lambda x: g.log2(g.exp2(small(x)) + 3),
    lambda x: g.recip(2 + g.exp(small(x))),
]
BINARY = [
    *(g.maximum, g.minimum, lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b),
    lambda a, b: a / positive(b),
    lambda a, b: (a * 3 + 0.123) % positive(b),
    lambda a, b: g.atan2(a, positive(b)),
    lambda a, b: g.power(positive(a), small(b)),
    lambda a, b: g.copy_sign(a, b + 0.123),
    lambda a, b: g.where(a < 0.123, g.sin(b), a),
]


def random_index(rng, at, depth=2):
    index = sum((each * rng.choice([0, 1, 1, 1, -1, 2, 3]) for each in at), at[0] * 0) + rng.randint(-1, 2)
    if depth and rng.random() < 0.5:
        inner, divisor = random_index(rng, at, depth - 1), rng.randint(2, 5)
        index = rng.choice([index, 0]) + rng.choice([inner // divisor, inner % divisor])
    return index


def random_view(rng, x):
    shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 3))]
    tests = {
        name: lambda at: [random_index(rng, at) % 2 if name == "where_zero" else random_index(rng, at)]  # noqa: B023
        for name in rng.sample(["where_zero", "where_non_negative", None, None, None, None], 1)
        if name
    }
    return x.view(shape, lambda at: [random_index(rng, at) for _ in x.shape], rng.choice([0, 0.5]), **tests)


def random_reshape(rng, x):
    for _ in range(rng.randint(1, 3)):
        shape, rest = [], x.size
        for _ in range(rng.randint(0, 3)):
            shape.append(rng.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        x = x.reshape([*shape, rest])
        x = x.permute(rng.sample(range(x.rank), x.rank))
    return x


def random_indices(rng, graph, shape, extent):
    return graph.constant(np.array([rng.randint(-1, extent) for _ in range(math.prod(shape))], np.int32).reshape(shape))


def random_scatter(rng, x):
    index = random_indices(rng, x.graph, x.shape, 4)
    op = f"luminal.scatter {x.name}[{index.name}] : ({x.type}, {index.type})"
    return x.graph.emit([4], x.element, lambda to: f"{op} -> {to}")


def random_convolution(rng, x):
    image = x.reshape([1, 1, -1])
    weight = g.sin(x.reshape([-1])).view([2, 1, 3], lambda at: [(at[0] * 3 + at[2]) % x.size])
    convolve = rng.choice([g.convolution, lambda a, b, *rest: g.transposed_convolution(a, b.permute([1, 0, 2]), *rest)])
    widths = (2, 2) if convolve is g.convolution else (1, 0)
    return convolve(image, weight, [rng.randint(1, 3)], [rng.randint(1, 2)], [widths])


MOVES = [
    random_view,
    random_reshape,
    random_scatter,
    random_convolution,
    lambda rng, x: g.pad(x, [(rng.randint(0, 2), rng.randint(0, 1)) for _ in x.shape], 0.25),
    lambda rng, x: x.slice(0, step=rng.choice([-1, 2, -2])),
    lambda rng, x: g.concatenate([x, g.cos(x)], rng.randrange(x.rank)),
    lambda rng, x: g.reduce_max(g.windows(x, [2], [rng.randint(1, 3)], [1], [(1, 0)], -math.inf), -1),
    lambda rng, x: g.take(x, random_indices(rng, x.graph, [3], x.shape[-1]), -1),
    lambda rng, x: g.take_along(x, random_indices(rng, x.graph, x.shape, x.shape[0]), 0),
    lambda rng, x: rng.choice([g.reduce_sum, g.reduce_max, g.reduce_min])(x, rng.randrange(x.rank), keep=True),
    lambda rng, x: rng.choice([g.softmax, g.log_softmax, g.cumulative_sum])(x, rng.randrange(x.rank)),
    lambda rng, x: x - g.reduce_max(x, 0, keep=True) * rng.choice([1, 0.5]),
    lambda rng, x: g.matmul(x.reshape([-1, x.shape[-1]]).permute([1, 0]), small(x).reshape([-1, x.shape[-1]])),
]


def wrapped(x, shape):
    return x.reshape([-1]).view(shape, lambda at: [g.flatten_index(at, shape) % x.size])


def random_program(seed):
    rng, graph = random.Random(seed), g.Graph()
    values = [graph.input([rng.randint(1, 4) for _ in range(rng.randint(1, 3))], Element.F64) for _ in range(2)]
    for _ in range(rng.randint(4, 10)):
        x, kind = rng.choice(values[-2:]), rng.random()
        if kind < 0.3:
            values.append(rng.choice(UNARY)(x))
        elif kind < 0.55:
            values.append(rng.choice(BINARY)(x, wrapped(rng.choice(values), x.shape) * 1.1 + 0.01))
        else:
            moved = rng.choice(MOVES)(rng, x)
            values.append(moved if moved.size <= 200 else wrapped(moved, [7, 5]))
    return graph, values[-2:]


def weighed(graph, values):
    """A sum in which no two elements count alike."""
    return sum(g.reduce_sum(x * graph.constant(np.sin(np.arange(1.0, x.size + 1)).reshape(x.shape))) for x in values)


def with_gradients(text, inputs):
    """A graph whose values are the first result of `text`, which is a scalar, and its gradients."""
    graph = g.Graph()
    given = [graph.input(x.shape, x.element) for x in inputs]
    types = [((), given[0].element), *((x.shape, x.element) for x in given)]
    return graph, graph.call(differentiate(text, range(len(given))), given, types)


def assert_gradients(graph, loss, seed):
    """Gives the graph of the gradients."""
    text = graph.text([loss])
    outer, values = with_gradients(text, graph.inputs)
    function, both = (luminal.compile(each, device="reference") for each in (text, outer.text(values)))
    rng = np.random.default_rng(seed)
    point = [rng.standard_normal(x.shape) for x in graph.inputs]
    value, *gradients = both(*point)
    np.testing.assert_allclose(value, function(*point)[0], rtol=1e-12, atol=1e-12)
    for x, gradient in zip(point, gradients, strict=True):
        for at in np.ndindex(x.shape):
            middle, ends = x[at], []
            for step in (1e-6, -1e-6):
                x[at] = middle + step
                ends.append(function(*point)[0])
            x[at] = middle
            assert gradient[at] == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-7 * (1 + abs(value)))
    return outer, values[1:]


def seeds(quick, full):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(quick, full))]


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_random_programs_twice(seed):
    graph, values = random_program(seed)
    outer, gradients = assert_gradients(graph, weighed(graph, values), seed)
    assert_gradients(outer, weighed(outer, gradients), seed)


@pytest.mark.parametrize("seed", seeds(3, 30))
def test_random_views(seed):
    rng, graph = random.Random(seed), g.Graph()
    inputs = [graph.input([rng.randint(1, 6) for _ in range(rng.randint(1, 3))], Element.F64) for _ in range(8)]
    assert_gradients(graph, weighed(graph, [move(rng, x) for x in inputs for move in MOVES[:2]]), seed)


def test_every_function():
    graph = g.Graph()
    x, y = (graph.input([len(UNARY) + len(BINARY), 2], Element.F64) for _ in range(2))
    values = [f(x.select(0, i)) for i, f in enumerate(UNARY)]
    values += [f(x.select(0, i), y.select(0, i)) for i, f in enumerate(BINARY, len(UNARY))]
    assert_gradients(graph, weighed(graph, values), 0)


def gradient_of(function, *arrays, order=1, **options):
    """That of the sum of `function`, for the first array."""
    graph = g.Graph()
    inputs = [graph.input(array.shape, Element.named(array.dtype.name)) for array in arrays]
    result = function(*inputs)
    for _ in range(order):
        graph, (_, result, *_) = with_gradients(graph.text([g.reduce_sum(result)]), inputs)
    return luminal.compile(graph.text([result]), budget=0, **options)(*arrays)[0]


def f32(*values):
    return np.array(values, np.float32)


WIDE = f32(-1000, -100, -20, 0, 20, 100, 1000)
SIGMOID = np.exp(-np.logaddexp(0, -WIDE.astype(float)))
BELL = SIGMOID * SIGMOID[::-1]


@pytest.mark.parametrize(
    ("function", "order", "expected"),
    [
        (g.sigmoid, 1, BELL),
        (g.sigmoid, 2, BELL * (SIGMOID[::-1] - SIGMOID)),
        (lambda x: g.recip(1 + g.exp2(x * -math.log2(math.e))), 1, BELL),
        (lambda x: x / (1 + g.exp(-x)), 1, SIGMOID + WIDE * BELL),
        (lambda x: g.log1p(g.exp(x)), 1, SIGMOID),
        (lambda x: g.log(1 + g.exp(x)), 2, BELL),
        (lambda x: g.maximum(x, 0) + g.log1p(g.exp(-abs(x))), 1, SIGMOID),
        (lambda x: g.where(x > 20, x, g.log1p(g.exp(x))), 1, SIGMOID),
        (lambda x: g.where(x > 0, x, g.expm1(x)), 1, np.exp(np.minimum(WIDE, 0))),
        (lambda x: g.where(x > 0, x * g.sqrt(x), 0), 1, 1.5 * np.sqrt(np.maximum(WIDE, 0))),
        (g.asinh, 1, 1 / np.sqrt(1 + WIDE * WIDE)),
    ],
)
def test_smooth_functions_at_large_arguments(function, order, expected):
    np.testing.assert_allclose(gradient_of(function, WIDE, order=order), expected, rtol=1e-5, atol=1e-8)


def test_masked_softmax():
    def function(x, weights):
        return g.softmax(g.where(x.graph.position(x.shape) < 2, x, -math.inf), 0) * weights

    np.testing.assert_allclose(gradient_of(function, f32(100, 100, 1e30), f32(1, 3, 5)), [-0.5, 0.5, 0], atol=1e-6)


def test_ties_are_shared_as_in_pytorch():
    assert gradient_of(g.reduce_max, f32(3, 1, 3, 3, 3)).tolist() == [0.25, 0, 0.25, 0.25, 0.25]
    assert gradient_of(g.maximum, f32(0, 1, 2), f32(1, 1, 1)).tolist() == [0, 0.5, 1]
    assert gradient_of(g.minimum, f32(0, 1, 2), f32(1, 1, 1)).tolist() == [1, 0.5, 0]
    assert gradient_of(abs, f32(-2, 0, 2)).tolist() == [-1, 0, 1]


def test_second_derivative_where_the_first_is_zero():
    assert gradient_of(lambda x: g.expm1(x) * g.expm1(x), f32(0), order=2).tolist() == [2]


def test_half_precision():
    x = np.array([0.5, -2], np.float16)
    gradient = gradient_of(lambda x: g.tanh(x.widened()).cast(Element.F16) * x, x)
    assert gradient.dtype == np.float16
    np.testing.assert_allclose(gradient, np.tanh(x) + x / np.cosh(x) ** 2, rtol=3e-3)


def gradient_text(function, *shapes):
    graph = g.Graph()
    loss = weighed(graph, [function(*(graph.input(shape, Element.F64) for shape in shapes))])
    return differentiate(graph.text([loss]), [0]).text


def test_a_maximum_that_cancels_out_gets_no_gradient():
    assert "equal" not in gradient_text(lambda x: g.softmax(x, 1) + g.log_softmax(x, 0), [3, 4])
    assert "equal" in gradient_text(lambda x: g.exp(x - g.reduce_max(x, 1, keep=True)), [3, 4])


def test_products_that_share_a_factor_are_summed_apart():
    text = gradient_text(lambda w, x: g.matmul(g.sin(g.matmul(x, w)), w), [5, 5], [3, 5])
    assert re.findall(r"luminal.add .*: tensor<(.*)xf64>", text) == ["5x5"]


def test_reshapes_and_slices_need_no_sum():
    text = gradient_text(lambda x: x.reshape([4, 15]).permute([1, 0]).reshape([10, 6]).slice(0, 1, 9, 2), [6, 10])
    assert text.count("sum_reduce") == 1


def test_the_plugin_includes_only_public_headers():
    folder = ROOT / "plugins/autodiff"
    for source in (*folder.glob("*.cpp"), *folder.glob("*.h")):
        for header in re.findall(r'#include "(.*)"', source.read_text()):
            is_own = "/" not in header and (folder / header).exists()
            is_public = ".." not in header and (ROOT / "include" / header).exists()
            assert is_own or is_public or header.startswith(("mlir/", "llvm/", "Autodiff/")), header


def test_in_the_stock_mlir_opt():
    dialect = f"--load-dialect-plugin={BUILD / 'lib/LuminalPlugin.so'}"
    source = ROOT / "examples/matmul.mlir"
    stock = run(LLVM_TOOLS / "mlir-opt", dialect, LOAD, "--pass-pipeline=builtin.module(luminal-autodiff)", source)
    assert stock.stdout == run(OPT, LOAD, "--luminal-autodiff", source).stdout
