"""Which variants a bounded program compiles, and what a call does with its tensors."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import luminal
from luminal import graph as g
from luminal.bounded import BoundedProgram, Variant
from luminal.variants import MAX_VARIANTS, Dimension, Variants, parse_bounds

RANDOM = np.random.default_rng(0)


def attention(compiled, **options):
    """Appends the greatest size of each variant to `compiled`."""

    def compile_at(extents, options):
        compiled.append(g.upper(extents["n"]))
        graph = g.Graph()
        x = graph.input((extents["n"], 4), g.Element.F32)
        y = g.matmul(g.softmax(g.matmul(x, x.permute([1, 0])), 1), x)
        return Variant.of_graph(graph, [y, g.reduce_mean(y, 0)], options)

    return BoundedProgram([("n", 4)], compile_at, budget=0, no_cache=True, **options)


def check(program, size):
    x = RANDOM.standard_normal((size, 4), np.float32)
    (y, mean), want = program(x), scipy.special.softmax(x @ x.T, 1) @ x
    np.testing.assert_allclose(y, want, rtol=1e-4, atol=1e-5, strict=True)
    np.testing.assert_allclose(mean, want.mean(0), rtol=1e-4, atol=1e-5)
    return y, want


@pytest.fixture(scope="module")
def declared():
    compiled = []
    program = attention(compiled, bound="n=300")
    program.compile_ahead()
    return program, compiled


def test_a_bounded_dimension_goes_7_1_300_7(declared):
    program, compiled = declared
    assert compiled == [300, 1, 32]
    for size, bound in (7, 32), (1, 1), (300, 300), (7, 32):
        check(program, size)
        assert program.programs[-1].inputs[0].shape == (bound, 4)
    assert len(compiled) == 3
    with pytest.raises(luminal.Error, match="the dimension 'n' has the size 301, and its bound is 300"):
        check(program, 301)


def test_nan_in_the_padding_reaches_no_result(declared):
    for longer, size in (31, 7), (299, 40):
        assert np.isnan(declared[0](np.full((longer, 4), np.nan, np.float32))[0]).all()
        check(declared[0], size)


def test_threads_keep_their_own_results(declared):
    with ThreadPoolExecutor(4) as pool:
        for got, want in list(pool.map(lambda size: check(declared[0], size), [5, 32, 9, 300, 1, 70] * 10)):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "takes 1 inputs, not 0"),
        ([np.ones((3, 1), np.float32)], r"input 0 has the shape \[3, 1\], but should have \[n, 4\]"),
        ([np.ones((3, 4))], "input 0 has elements of type float64, but should have float32"),
        ([[1.0]], "should be a NumPy array or a DLPack tensor, not a list"),
    ],
)
def test_wrong_inputs(declared, inputs, message):
    with pytest.raises(luminal.Error, match=message):
        declared[0](*inputs)


def test_without_a_bound_it_doubles():
    compiled = []
    program = attention(compiled)
    for size in 3, 4, 7, 2, 8:
        check(program, size)
    assert compiled == [4, 8]
    assert len(program.programs) == 1


def planner(*dimensions, **options):
    """Its variants are their ranges."""
    compiled = []

    def compile_at(extents, options):
        compiled.append(options["budget"])
        return [(g.lower(extent), g.upper(extent)) for extent in extents.values()]

    return Variants(dimensions, compile_at, options), compiled


def test_declared_variants_cover_all_sizes_and_share_the_budget():
    variants, budgets = planner(Dimension("a", 3), Dimension("b", 40), Dimension("c", 2), budget=6)
    variants.compile_ahead()
    for sizes in np.ndindex(3, 40, 2):
        ranges = variants.find([size + 1 for size in sizes])
        assert all(low <= size + 1 <= high for (low, high), size in zip(ranges, sizes, strict=True))
    assert budgets == [1.5] * 4


def test_what_the_frontend_knows_narrows_a_range():
    variants, _ = planner(Dimension("n", None, least=5, most=77))
    assert [variants.find([size]) for size in (6, 70)] == [[(5, 8)], [(33, 77)]]


def test_an_empty_axis_is_static():
    variants, _ = planner(Dimension("past", 100), Dimension("n"))
    assert variants.find([0, 5]) == [(0, 0), (2, 8)]


def test_few_variants_are_kept():
    variants, compiled = planner(Dimension("a"), Dimension("b"))
    for step in range(12):
        variants.find([64 << step, 64 << 12 - step])
        variants.find([2, 2])
    assert (len(variants.kept), len(compiled)) == (MAX_VARIANTS, 13)


def test_a_refusal_is_explained_once(caplog):
    def compile_at(extents, options):
        return int(extents["n"])

    variants = Variants([Dimension("n", 20)], compile_at, {})
    with caplog.at_level(logging.INFO, "luminal"), pytest.warns(RuntimeWarning, match="n from 2 to 20") as caught:
        assert variants.find([1]) == 1
        for _ in range(2):
            with pytest.raises(g.NotBounded, match="n is needed as a number"):
                variants.find([5])
    assert len(caught) == len(caplog.records) == 1


def test_the_forms_of_the_option():
    assert parse_bounds({"a": np.int64(3)}) == parse_bounds("a=3") == {"a": 3}
    assert parse_bounds(["a=3", "b=c=4"]) == {"a": 3, "b=c": 4}


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        (300, "bound should be like"),
        ("n=many", "the bound of 'n' should be an integer from 1 to 2147483647, not 'many'"),
        ({"n": 0}, "should be an integer from 1"),
        ({"n": 2.5}, "should be an integer from 1"),
        ("=3", "needs the name of a dimension"),
        (["n=3", "n=4"], "has two bounds"),
        ({"m": 3}, "'m' has a bound, but is no dynamic dimension: they are 'n'"),
    ],
)
def test_wrong_bounds(bound, message):
    with pytest.raises(luminal.Error, match=message):
        attention([], bound=bound)
