"""Graphs with dynamic extents give NumPy's answers at every size, whatever the padding holds."""

import itertools
import operator
import random

import numpy as np
import pytest
import scipy.signal
import scipy.special

from luminal import graph as g
from luminal.bounded import describe, live_part, live_shape
from luminal.program import compile_text

B, S = g.dimension("b", 1, 4), g.dimension("s", 1, 7)
SIZES = [{"b": b, "s": s} for b, s in [(1, 1), (1, 5), (3, 1), (2, 2), (3, 4), (4, 7)]]
TABLE = np.arange(30, dtype=np.float32).reshape(10, 3)


def check(function, device):
    """`function` takes a graph's `x`, and gives each value with the function of NumPy's `x` that it should equal."""
    graph = g.Graph()
    values, oracles = zip(*function(graph.input((B, S, 3), g.Element.F32)), strict=True)
    text, signature = describe(graph, values)
    program = compile_text(text, graph.parameters, device=device, budget=0, no_cache=True)
    for sizes, garbage in itertools.product(SIZES, (np.nan, 1e30, -np.inf)):
        x = np.random.default_rng(0).standard_normal((sizes["b"], sizes["s"], 3), np.float32)
        padded = np.full((4, 7, 3), garbage, np.float32)
        padded[live_part(x.shape)] = x
        results = program(padded, *(np.int32(g.evaluate(size, sizes)) for size in signature.sizes))
        for position, (array, result, oracle) in enumerate(zip(results, signature.results, oracles, strict=True)):
            got, want = (
                array[live_part(live_shape(result.stored, sizes))].reshape(live_shape(result.shape, sizes)),
                oracle(x),
            )
            assert got.shape == np.shape(want), (position, sizes)
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, err_msg=f"result {position} at {sizes}")


def rows(x):
    return x.reshape((-1, 3))


def convolved(x):
    padded = np.pad(x, [(0, 0), (1, 1), (0, 0)])
    return scipy.signal.correlate(padded, TABLE[None, :3], "valid")[:, ::2].transpose(0, 2, 1)


CASES = {
    "reductions": lambda x: [
        (g.reduce_sum(x), np.sum),
        (g.reduce_mean(x, [0, 1]), lambda x: x.mean((0, 1))),
        (g.reduce_min(rows(x), 0, keep=True), lambda x: rows(x).min(0, keepdims=True)),
        (g.reduce_product(x, 1), lambda x: x.prod(1)),
        (g.reduce_max(x > 1, 1), lambda x: (x > 1).any(1)),
        (g.reduce_sum(x.slice(1, 1), 1), lambda x: x[:, 1:].sum(1)),
        (g.reduce_sum(x.graph.full((B, S), 2, x.element), 1), lambda x: np.full(len(x), 2 * x.shape[1])),
        (g.arg_max(rows(x), 0), lambda x: rows(x).argmax(0)),
        (g.softmax(x, 1), lambda x: scipy.special.softmax(x, 1)),
        (g.cumulative_sum(rows(x), 0), lambda x: rows(x).cumsum(0)),
        (g.sort(x, 1)[0], lambda x: np.sort(x, 1)),
        (g.sort(rows(x), 0, descending=True)[1], lambda x: np.argsort(-rows(x), 0)),
    ],
    "views": lambda x: [
        (x.select(1, 0) - x.select(1, -1), lambda x: x[:, 0] - x[:, -1]),
        (x.slice(1, step=-2), lambda x: x[:, ::-2]),
        (x.slice(1, -3), lambda x: x[:, -3:]),
        (x.slice(1, 1, 4), lambda x: x[:, 1:4]),
        (x + x.graph.constant(TABLE).slice(0, 0, S), lambda x: x + TABLE[: x.shape[1]]),
        (x.graph.constant(TABLE).slice(0, B, B + 2), lambda x: TABLE[len(x) : len(x) + 2]),
        (g.pad(x, [(0, 1), (B, 2), (0, 0)], 5), lambda x: np.pad(x, [(0, 1), (len(x), 2), (0, 0)], constant_values=5)),
        (g.pad_border(x, [(0, 0), (2, 3), (0, 0)], "edge"), lambda x: np.pad(x, [(0, 0), (2, 3), (0, 0)], "edge")),
        (g.concatenate([x, x.slice(1, 0, 1), -x], 1), lambda x: np.concatenate([x, x[:, :1], -x], 1)),
        (g.concatenate([x.graph.constant(TABLE), rows(x)], 0), lambda x: np.concatenate([TABLE, rows(x)])),
        (g.take(x, x.graph.position((9,)) - 1, 1), lambda x: x.take(np.arange(9) - 1, 1, mode="clip")),
    ],
    "reshapes": lambda x: [
        (x.reshape((S, B, 3)), lambda x: x.reshape(x.shape[1], -1, 3)),
        (x.reshape((B, 3, S)), lambda x: x.reshape(len(x), 3, -1)),
        (rows(x) - rows(x.move_axis(0, 1)), lambda x: rows(x) - rows(x.swapaxes(0, 1))),
        (rows(x) + x.graph.position((B * S, 1)).cast(x.element), lambda x: rows(x) + np.arange(x.size // 3)[:, None]),
        (g.exp(rows(x) + 1).reshape(x.shape), lambda x: np.exp(x + 1)),
        (rows(x).slice(0, 1), lambda x: rows(x)[1:]),
    ],
    "products": lambda x: [
        (g.matmul(rows(x), x.graph.constant(TABLE.T)), lambda x: rows(x) @ TABLE.T),
        (g.matmul(rows(x).permute([1, 0]), rows(x)), lambda x: rows(x).T @ rows(x)),
        (
            g.matmul(g.softmax(g.matmul(x, x.move_axis(1, 2)), -1), x),
            lambda x: scipy.special.softmax(x @ x.swapaxes(1, 2), -1) @ x,
        ),
        (g.convolution(x.move_axis(1, 2), x.graph.constant(TABLE[:3].T[None]), [2], [1], [(1, 1)]), convolved),
    ],
}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_numpy(case, device):
    check(CASES[case], device)


def test_attention_on_vulkan():
    check(lambda x: CASES["products"](x)[2:3], "vulkan")


def random_step(choose, x):
    """A function of a value, and the same of an array."""
    axis, order = choose.randrange(x.rank), choose.sample(range(x.rank), x.rank)
    ends = choose.choice([None, 1, -2]), choose.choice([None, 3, -1]), choose.choice([1, 2, -1])
    widths = [(1, 2) if each == axis else (0, 0) for each in range(x.rank)]

    def merged(shape):
        return (*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :]) if axis else (1, *shape)

    def shuffled(shape):
        return [shape[each] for each in order]

    return choose.choice(
        [
            (lambda x: x.permute(order), lambda x: x.transpose(order)),
            *[(lambda x: x.reshape(merged(x.shape)), lambda x: x.reshape(merged(x.shape)))] * 3,
            (lambda x: x.reshape(shuffled(x.shape)), lambda x: x.reshape(shuffled(x.shape))),
            (lambda x: x - x.permute(order).reshape(x.shape), lambda x: x - x.transpose(order).reshape(x.shape)),
            (lambda x: x.slice(axis, *ends), lambda x: x[(slice(None),) * axis + (slice(*ends),)]),
            (lambda x: g.pad(x, widths, 2), lambda x: np.pad(x, widths, constant_values=2)),
            (lambda x: g.concatenate([x, x + 1], axis), lambda x: np.concatenate([x, x + 1], axis)),
            (lambda x: x - g.reduce_sum(x, axis, keep=True), lambda x: x - x.sum(axis, keepdims=True)),
            (lambda x: g.cumulative_sum(x, axis), lambda x: x.cumsum(axis)),
            (lambda x: x.broadcast_to((B, *x.shape)) if x.rank < 3 else x, None),
        ]
    )


def random_chain(x, seed):
    choose, steps = random.Random(seed), []
    for _ in range(5):
        of_value, of_array = random_step(choose, x)
        try:
            x = of_value(x)
        except g.NotBounded:
            continue
        steps.append(of_array)

    def oracle(array):
        batch, array = len(array), array.astype(np.float64)
        for step in steps:
            array = step(array) if step else np.broadcast_to(array, (batch, *array.shape)) if array.ndim < 3 else array
        return array

    assert steps
    return x, oracle


@pytest.mark.parametrize("first", [0, 20])
def test_random_chains_of_ops(first):
    check(lambda x: [random_chain(x, seed) for seed in range(first, first + 20)], "reference")


def test_arithmetic_on_sizes_is_that_of_integers():
    choose = random.Random(0)
    operations = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, g.least, g.greatest]
    points = [{"b": b, "s": s} for b in range(1, 5) for s in range(1, 8)]
    decided = 0
    for _ in range(60):
        known = [(B, [at["b"] for at in points]), (S, [at["s"] for at in points])]
        known += [(number, [number] * len(points)) for number in (-3, 2, 4, 6)]
        for _ in range(8):
            (a, left), (b, right), operation = choose.choice(known), choose.choice(known), choose.choice(operations)
            try:
                size, want = operation(a, b), list(map(operation, left, right))
            except (g.NotBounded, ZeroDivisionError):
                continue
            assert [g.evaluate(size, at) for at in points] == want, (a, operation, b)
            assert g.lower(size) <= min(want) <= max(want) <= g.upper(size)
            known.append((size, want))
            for compare in (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge):
                try:
                    answer = compare(size, a)
                except g.NotBounded:
                    continue
                assert set(map(compare, want, left)) == {answer}, (size, compare, a)
                decided += g.is_dynamic(size)
    assert decided > 100


@pytest.mark.parametrize(
    "use",
    [
        lambda x: range(S),
        lambda x: S * 0.5,
        lambda x: S == 1,
        lambda x: x + x.move_axis(0, 1),
        lambda x: x.select(1, 2),
        lambda x: x.reshape((B, S // 2, 6)),
        lambda x: x + x.graph.constant(TABLE[:5]).slice(0, 0, S),
        lambda x: x * (S * 2**31),
    ],
)
def test_what_is_not_right_for_every_size_is_refused(use):
    with pytest.raises(g.NotBounded):
        use(g.Graph().input((B, S, 3), g.Element.F32))


def test_the_text_has_the_forms_that_the_compiler_bounds_loops_by():
    graph = g.Graph()
    x = graph.input((B, S, 3), g.Element.F32)
    lines = [line.strip() for line in graph.text([g.reduce_sum(x, 1)]).splitlines()]
    assert list(map(str, graph.sizes)) == ["s", "b"]
    assert "-> (tensor<4x3xf32> {luminal.live = array<i64: 2, -1>})" in lines[0]
    assert [line.partition(" : ")[0] for line in lines[1:-2]] == [
        "%2 = luminal.iota affine_map<(d0, d1, d2) -> (d1)>",
        "%4 = luminal.view %3 affine_map<(d0, d1, d2) -> ()>",
        "%5 = luminal.less_than %2, %4",
        "%6 = luminal.constant dense<0.00000000000000000e+00>",
        "%7 = luminal.call select(%5, %1, %6)",
        "%8 = luminal.sum_reduce %7 dims [1]",
    ]


def test_merging_and_splitting_moves_nothing():
    graph = g.Graph()
    x = graph.input((B, S, 6), g.Element.F32)
    heads = (x.reshape((-1, 6)) + 1).reshape((B, S, 2, 3)).move_axis(2, 1).reshape((B * 2, S, 3))
    assert "gather" not in describe(graph, [heads, heads.reshape((-1, 3))])[0]


def test_a_result_may_update_an_input():
    graph = g.Graph()
    step, state = graph.input((), g.Element.F32), graph.input((S,), g.Element.F32)
    assert "luminal.updates = 1 : i64})" in graph.text([step, state + step], updates={1: state})
    with pytest.raises(ValueError, match="can only update an input of that type"):
        graph.text([step], updates={0: state})
