"""Axes whose size is known only at run time: masks in, bounded loops out, on each device."""

import re

import numpy as np
import pytest

import luminal
from luminal import graph
from luminal.graph import Element, Graph
from tools import OPT, RUNNER, run

BOUND = 300
SIZES = [7, 1, 300, 7, 129]


def masked(x, axis, size, identity=0):
    return graph.where(x.graph.position(x.shape, axis, Element.I32) < size, x, identity)


def product(g, n):
    x, w = g.input([BOUND, 24], Element.F32), g.input([24, 40], Element.F32)
    return graph.matmul(x, w), [0], lambda x, w, n: x[:n] @ w


def deep_product(g, n):
    x, w = g.input([20, BOUND], Element.F32), g.input([BOUND, 40], Element.F32)
    return graph.reduce_sum(masked(x.unsqueeze(-1) * w, 1, n), 1), [], lambda x, w, n: x[:, :n] @ w[:n]


def half_product(g, n):
    x, w = g.input([32, BOUND], Element.F16), g.input([BOUND, 32], Element.F16)
    y = graph.reduce_sum(masked(x.unsqueeze(-1) * w, 1, n), 1)
    return y, [], lambda x, w, n: x[:, :n].astype(np.float32) @ w[:n].astype(np.float32)


def variance(g, n):
    x, count = g.input([5, BOUND], Element.F32), n.cast(Element.F32)
    centred = x - graph.reduce_sum(masked(x, 1, n), 1, keep=True) / count
    return graph.reduce_sum(masked(centred * centred, 1, n), 1) / count, [], lambda x, n: x[:, :n].var(1)


def attention(g, n):
    x = g.input([BOUND, 16], Element.F32)
    scores = graph.matmul(x, x.permute([1, 0]))
    weights = graph.exp(scores - graph.reduce_max(masked(scores, 1, n, -np.inf), 1, keep=True))
    weights /= graph.reduce_sum(masked(weights, 1, n), 1, keep=True)

    def expected(x, n):
        p = np.exp((s := x[:n] @ x[:n].T) - s.max(1, keepdims=True))
        return p / p.sum(1, keepdims=True) @ x[:n]

    return graph.reduce_sum(masked(weights.unsqueeze(-1) * x, 1, n), 1), [0], expected


def last_row(g, n):
    y = graph.stored(graph.exp(g.input([BOUND, 24], Element.F32)))
    return graph.take(y, n - 1, 0) + y.select(0, 0), [], lambda x, n: np.exp(x[n - 1]) + np.exp(x[0])


CASES = [product, deep_product, half_product, variance, attention, last_row]


def build(case):
    g = Graph()
    y, live, expected = case(g, g.input([], Element.I32))
    sizes = ", ".join("0" if axis in live else "-1" for axis in range(y.rank))
    return (
        g,
        g.text([y]).replace(f"-> ({y.type})", f"-> ({y.type} {{luminal.live = array<i64: {sizes}>}})", 1),
        expected,
    )


def check(case, **options):
    g, text, expected = build(case)
    program = luminal.compile_text(text, **options)
    assert program.report["candidates_rejected"] == 0
    random = np.random.default_rng(0)
    for n in SIZES:
        inputs = [random.normal(size=x.shape).astype(x.element.numpy_name) for x in g.inputs[1:]]
        for x in inputs:
            if BOUND in x.shape:
                np.moveaxis(x, x.shape.index(BOUND), 0)[n:] = np.nan
        wanted = expected(*inputs, n)
        (got,) = program(np.int32(n), *inputs)
        tolerance = 2e-2 if got.dtype == np.float16 else 2e-4
        np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("case", CASES)
def test_masks_become_sizes(case):
    text = run(OPT, "--convert-linalg-to-luminal", "--luminal-partition", input=build(case)[1]).stdout
    assert f"= {BOUND}" not in text.replace(f"<= {BOUND}", "")
    assert f"? <= {BOUND}" in text
    assert "select" not in text


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("case", CASES)
def test_each_size_is_right_without_recompiling(case, device):
    check(case, device=device, budget=0)


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_searched_programs_are_right(case):
    check(case, budget=2)


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])
@pytest.mark.parametrize("case", CASES)
def test_random_candidates_agree_with_the_reference(case, device, simulated_cuda):
    run(RUNNER, "-", f"--device={device}", "--budget=0", "--check-candidates=8", input=build(case)[1])


def test_an_axis_that_another_reader_needs_whole_stays_whole():
    g = Graph()
    n, x = g.input([], Element.I32), g.input([BOUND], Element.F32)
    y = graph.stored(graph.exp(x))
    program = luminal.compile_text(g.text([graph.reduce_sum(masked(y, 0, n)), y.slice(0, step=-1)]), budget=0)
    part, whole = program(np.int32(3), np.zeros(BOUND, np.float32))
    assert part == 3
    assert (whole == 1).all()


@pytest.mark.parametrize(("size", "total"), [(-5, 0), (0, 0), (BOUND + 1, BOUND), (2**31 - 1, BOUND)])
def test_a_size_out_of_range_means_what_its_mask_does(size, total):
    g = Graph()
    n, x = g.input([], Element.I32), g.input([BOUND], Element.F32)
    program = luminal.compile_text(g.text([graph.reduce_sum(masked(x, 0, n))]), budget=0)
    assert program(np.int32(size), np.ones(BOUND, np.float32)) == (total,)


@pytest.mark.parametrize("sizes", ["array<i64: 1, -1>", "array<i64: 0>", "array<i64: 9, -1>", "7"])
def test_a_wrong_live_attribute_is_refused(sizes):
    text = re.sub(r"array<i64: .*?>", sizes, build(product)[1])
    with pytest.raises(luminal.Error, match=r"luminal\.live of result 0 must be"):
        luminal.compile_text(text, budget=0)
