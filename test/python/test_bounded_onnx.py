"""ONNX models with symbolic dimensions give ONNX Runtime's answers from few programs."""

import logging

import numpy as np
import pytest

import luminal

pytestmark = pytest.mark.full
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(0)
# Each case has these besides `x`, and gives `y`.
PRELUDE = """
    zero = Constant<value_ints = [0]>() one = Constant<value_ints = [1]>() two = Constant<value_ints = [2]>()
    last = Constant<value_ints = [-1]>() end = Constant<value_ints = [9223372036854775807]>()
    i0 = Constant<value_int = 0>() i1 = Constant<value_int = 1>()
    shape = Shape(x) b = Gather(shape, zero) s = Gather(shape, one) length = Gather(shape, i1)
    t = Transpose<perm = [0, 2, 1]>(x)"""
WEIGHTS = {"table": (20, 4), "kernel": (3, 4, 3), "gain": (4,)}
BOUNDED = {
    "reductions": "m = ReduceMean(x, one) a = ReduceMax(x, zero) l = ReduceLogSumExp(x) y = Sum(m, a, l)",
    "arg_max": "y = ArgMax<axis = 1>(x)",
    "norms": "n = LayerNormalization(x, gain) m = LogSoftmax<axis = 0>(n) y = LpNormalization<axis = 1>(m)",
    "scans": "y = CumSum<reverse = 1, exclusive = 1>(x, i1)",
    "top": "v, y = TopK<axis = 1>(x, one)",
    "attention": "p = MatMul(x, t) q = Trilu(p) w = Softmax(q) y = MatMul(w, x)",
    "einsum": 'y = Einsum<equation = "bsd,bse->de">(x, x)',
    "heads": "to = Concat<axis = 0>(b, s, two, last) h = Reshape(x, to) y = Transpose<perm = [0, 2, 1, 3]>(h)",
    "rows": "n = Mul(b, s) to = Concat<axis = 0>(n, last) r = Reshape(x, to) y = Gemm<transB = 1>(r, table)",
    "positions": "p = Slice(table, zero, s, zero) r = Range(i0, length, i1) q = Gather(table, r) y = Sum(x, p, q)",
    "expand": """ones = ConstantOfShape<value = int64[1] {1}>(two) to = Concat<axis = 0>(s, last)
        open = Equal(to, last) wide = Where(open, ones, to) y = Expand(gain, wide)""",
    "size_as_a_number": "n = Cast<to = 1>(length) r = Sqrt(n) y = Div(x, r)",
    "size_as_an_output": "n = Size(x) h = Div(n, two) m = Min(s, two) y = Concat<axis = 0>(shape, h, m)",
    "ends": "f = Gather<axis = 1>(x, i0) n = Sub(length, i1) l = Gather<axis = 1>(x, n) y = Sub(f, l)",
    "slices": "a = Slice(x, one, end, one) z = Slice(x, last, end, one) y = Concat<axis = 1>(x, a, z)",
    "squeeze": "u = Unsqueeze(x, one) v = Squeeze(u, one) y = Flatten(v)",
    "tile": "n = Concat<axis = 0>(two, b, one) y = Tile(x, n)",
    "convolution": "c = Conv<pads = [1, 1], strides = [2]>(t, kernel) y = GlobalAveragePool(c)",
    "pad": "p = Constant<value_ints = [0, 2, 0, 1, 1, 0]>() y = Pad(x, p)",
}
PER_SHAPE = {
    "data_decides": "p = Greater(x, gain) y = NonZero(p)",
    "size_decides": """long = Greater(s, two) y = If(long) <then_branch = a () => (float[?, ?, ?] p) { p = Neg(x) },
        else_branch = e () => (float[?, ?, ?] q) { q = Abs(x) }>""",
    "squeeze_whatever_is_1": "a = Slice(x, one, end, one) y = Squeeze(a)",
    "pool": "y = AveragePool<kernel_shape = [2]>(t)",
}


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')


def case(body):
    model = parse(f"g (float[batch, sequence, 4] x) => (y) {{ {PRELUDE} {body} }}")
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(RANDOM.standard_normal(shape, np.float32), name))
    return model


def build(model, **options):
    return luminal.compile(model, budget=0, no_cache=True, **options)


def check(ours, model, shapes):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    for shape in shapes:
        x = RANDOM.standard_normal((*shape, 4), np.float32)
        np.testing.assert_allclose(ours(x).y, session.run(None, {"x": x})[0], rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", BOUNDED)
def test_ops_that_stay_bounded(name, caplog):
    model = case(BOUNDED[name])
    ours = build(model)
    with caplog.at_level(logging.INFO, "luminal"):
        ours(np.full((7, 15, 4), np.nan, np.float32))
        check(ours, model, [(3, 9), (2, 2), (8, 16), (5, 6)])
    assert caplog.messages == []
    assert [program.inputs[0].shape for program in ours.programs] == [(8, 16, 4)]


@pytest.mark.parametrize("name", PER_SHAPE)
def test_ops_that_are_compiled_for_each_shape(name, caplog):
    model = case(PER_SHAPE[name])
    ours = build(model)
    with caplog.at_level(logging.INFO, "luminal"):
        check(ours, model, [(2, 3), (2, 4)])
    assert [program.inputs[0].shape for program in ours.programs] == [(2, 3, 4), (2, 4, 4)]
    assert ["compiles for each shape" in message for message in caplog.messages] == [True]


def test_attention_to_nothing_is_zero():
    model = case("z = Slice(x, two, end, one) k = Transpose<perm = [0, 2, 1]>(z) w = Softmax(k) y = MatMul(w, z)")
    ours = build(model, bound={"batch": 2, "sequence": 40})
    assert not ours(np.ones((2, 2, 4), np.float32)).y.any()
    check(ours, model, [(2, 3), (2, 9)])


def test_a_bounded_dimension_goes_7_1_300_7():
    model = case(BOUNDED["attention"])
    ours = build(model, bound={"batch": 2, "sequence": 300})
    ahead = set(ours.programs)
    check(ours, model, [(2, 7), (2, 1), (1, 300), (1, 7), (1, 1), (2, 300)])
    assert set(ours.programs) == ahead
    assert len(ahead) == 4
    for call in ours, ours.call_dlpack:
        with pytest.raises(luminal.Error, match="the dimension 'sequence' has the size 301, and its bound is 300"):
            call(np.zeros((1, 301, 4), np.float32))


def test_a_cache_grows_from_nothing():
    ours = build(parse("g (float[past, 2] c, float[1, 2] x) => (y) { y = Concat<axis = 0>(c, x) }"), bound="past=9")
    cache, rows = np.zeros((0, 2), np.float32), RANDOM.standard_normal((10, 2), np.float32)
    for row in rows:
        (cache,) = ours(cache, row[None])
    np.testing.assert_array_equal(cache, rows)
    assert len(ours.programs) == 3


def test_an_index_is_checked_against_the_live_size():
    ours = build(parse("g (float[?] x, int64[?] i) => (y) { y = Gather(x, i) }"), bound=["x.0=8", "i.0=4"])
    x = np.arange(7, dtype=np.float32)
    assert ours(x, np.array([6, -7, 6])).y.tolist() == [6, 0, 6]
    assert ours(x[:3], np.array([-1, 1])).y.tolist() == [2, 1], "the padding has an index out of range"
    with pytest.raises(luminal.Error, match="an index lies outside"):
        ours(x[:3], np.array([0, 3]))


@pytest.mark.parametrize("second", ["n", "m"])
def test_a_dimension_may_still_broadcast(second):
    ours = build(parse(f"g (float[n] a, float[{second}] b) => (y) {{ y = Add(a, b) }}"))
    a = np.arange(3, dtype=np.float32)
    assert ours(a, a).y.tolist() == [0, 2, 4]
    assert ours(a, a[2:]).y.tolist() == [2, 3, 4]
    with pytest.raises(luminal.Error, match="Add"):
        ours(a, a[1:])


def test_wrong_bounds(tmp_path):
    model = case("y = Neg(x)")
    with pytest.raises(luminal.Error, match="'length' has a bound, but is no dynamic dimension: they are 'batch', 's"):
        build(model, bound={"length": 8})
    with pytest.raises(luminal.Error, match="a program file has fixed shapes"):
        luminal.export(model, np.ones((1, 1, 4), np.float32), tmp_path / "model.luminal", bound="batch=2")


def test_minilm_is_compiled_once():
    path = pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours = build(path, bound={"batch_size": 1, "sequence_length": 300})
    ahead, session = set(ours.programs), onnxruntime.InferenceSession(path)
    for length in 7, 1, 300, 7:
        ids = RANDOM.integers(1000, 20000, (1, length))
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        np.testing.assert_allclose(ours(feeds)[0], session.run(None, feeds)[0], rtol=0, atol=1e-4, strict=True)
    assert set(ours.programs) == ahead
    assert len(ahead) == 3
