"""The frontends' graph builder, against NumPy."""

import numpy as np
import pytest
import scipy.signal
import scipy.special

from luminal import graph as g
from luminal.program import compile_text

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 4, 5)).astype(np.float32)
Y = RANDOM.standard_normal((5, 6)).astype(np.float32)
N = RANDOM.integers(-9, 9, (3, 4, 5))
ROWS = np.array([2, 0, 2, 1])


def scattered(combine):
    result = X.copy()
    combine(result, ROWS, np.arange(4, dtype=np.float32)[:, None, None])
    return result


def scatter_rows(x, rows, combine):
    return g.scatter(x, [rows], x.graph.position((4, 1, 1)).cast(x.element), combine)


CASES = {
    "views": lambda x, y, n, rows: [
        (x.permute([2, 0, 1]).reshape((10, -1)), X.transpose(2, 0, 1).reshape(10, -1)),
        (x.slice(2, None, None, -2).select(0, -1), X[-1, :, ::-2]),
        (x.slice(1, 3, 1), X[:, 3:1]),
        (
            g.pad(x, [(0, 0), (2, -1), (0, 1)], -np.inf),
            np.pad(X[:, :3], [(0, 0), (2, 0), (0, 1)], constant_values=-np.inf),
        ),
        *(
            (g.pad_border(y, [(6, 1), (0, 7)], mode), np.pad(Y, [(6, 1), (0, 7)], mode))
            for mode in ("reflect", "edge", "wrap")
        ),
        (g.concatenate([x, x.slice(1, 0, 0), -x], 1), np.concatenate([X, -X], 1)),
    ],
    "integers": lambda x, y, n, rows: [
        (g.floor_divide(n, -4), N // -4),
        (g.floor_mod(n, 4), N % 4),
        (g.power(n, 3), N**3),
        ((n * (1 << 40)).cast(g.Element.I32), np.zeros_like(N, np.int32)),
        (-(x.graph.position((300,)) * 3).cast(g.Element.I8), -(np.arange(300) * 3).astype(np.int8)),
        (n.cast(g.Element.U8) <= 7, N.astype(np.uint8) <= 7),
        ((n < 0) | g.equal(n, 3), (N < 0) | (N == 3)),
    ],
    "reductions": lambda x, y, n, rows: [
        (g.reduce_sum(y.broadcast_to((7, 5, 6)), [0, 2]), 7 * Y.sum(1)),
        (g.reduce_min(n, 1, keep=True), N.min(1, keepdims=True)),
        (g.reduce_max(x.slice(1, 0, 0), 1), np.full((3, 5), -np.inf, np.float32)),
        (g.reduce_product(x, [0, 2]), X.prod((0, 2))),
        (g.arg_max(n, 2), N.argmax(2)),
        (g.softmax(x * 100, 1), scipy.special.softmax(X * 100, 1)),
        (g.cumulative_sum(x, 1), X.cumsum(1)),
        (g.scan(n, 2, g.maximum), np.maximum.accumulate(N, 2)),
        (g.sort(n, 2, descending=True)[1], np.argsort(-N, 2, stable=True)),
    ],
    "indexing": lambda x, y, n, rows: [
        (g.take(x, rows, 1), X[:, ROWS]),
        (g.take(y, x.graph.position((9,)) - 2, 0), Y[np.clip(np.arange(9) - 2, 0, 4)]),
        (g.take_along(x, n, 2), np.take_along_axis(X, np.clip(N, 0, 4), 2)),
        (scatter_rows(x, rows, "replace"), scattered(np.ndarray.__setitem__)),
        (scatter_rows(x, rows, "add"), scattered(np.add.at)),
        (scatter_rows(x, rows, "max"), scattered(np.maximum.at)),
    ],
    "products": lambda x, y, n, rows: [
        (g.matmul(x, y), X @ Y),
        (g.matmul(x.select(0, 0).select(0, 0), y), X[0, 0] @ Y),
        (
            g.convolution(
                y.reshape((1, 1, 5, 6)), x.select(0, 0).reshape((1, 1, 4, 5)), [2, 1], [1, 1], [(1, 2), (0, 1)]
            ),
            scipy.signal.correlate2d(np.pad(Y, [(1, 2), (0, 1)]), X[0], "valid")[None, None, ::2],
        ),
        (
            g.transposed_convolution(y.reshape((1, 1, 30)), x.reshape((1, 1, 60)), [2], [1], [(0, 0)]),
            scipy.signal.upfirdn(X.ravel(), Y.ravel(), 2)[None, None],
        ),
    ],
}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_numpy(case, device):
    graph = g.Graph()
    arguments = [graph.input(array.shape, g.Element.named(array.dtype.name)) for array in (X, N, ROWS)]
    x, n, rows = arguments
    values, wanted = zip(*CASES[case](x, graph.parameter(Y.shape, g.Element.F32, Y), n, rows), strict=True)
    program = compile_text(graph.text(values), graph.parameters, device=device, budget=0, no_cache=True)
    for got, want in zip(program(X, N, ROWS), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_names_stay_text():
    graph, name = g.Graph(), 'a"} %0 = \\ é\n'
    with graph.at(name):
        value = graph.parameter(Y.shape, g.Element.F32, Y, name) + 1
    [got] = compile_text(graph.text([value]), graph.parameters, budget=0, no_cache=True)()
    np.testing.assert_array_equal(got, Y + 1)


def test_limits_are_refused_by_name():
    with pytest.raises(g.Unsupported, match="rank 17"):
        g.Graph().input((1,) * 17, g.Element.F32)
    with pytest.raises(g.Unsupported, match=r"2\^40"):
        g.Graph().full((1 << 21, 1 << 20), 0, g.Element.F32)
