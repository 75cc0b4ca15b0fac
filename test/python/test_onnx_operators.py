"""What ONNX's node tests leave out: old opsets, rare attributes and edges, against ONNX Runtime or exact values."""

import numpy as np
import pytest

import luminal

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from luminal.graph import Graph
from luminal.onnx.source import Source

pytestmark = pytest.mark.full

random = np.random.default_rng(0)


def f(*shape):
    return random.standard_normal(shape, np.float32)


def i(*values):
    return np.array(values, np.int64)


def s(*values):
    return np.array(values, np.float32)


def q(dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def case(op, opset, *inputs, outputs=1, **attributes):
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], **attributes)
    declared = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feeds.items()
    ]
    graph = helper.make_graph([node], op, declared, [helper.make_empty_tensor_value_info(name) for name in node.output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds


def run(model, feeds):
    return luminal.onnx.compile(model, budget=0, threads=1, no_cache=True)(feeds)


LENGTHS = np.array([3, 1], np.int32)
LSTM = f(3, 2, 4), f(2, 12, 4), f(2, 12, 3), f(2, 24), LENGTHS, f(2, 2, 3), f(2, 2, 3), f(2, 9)
GRU = f(3, 2, 4), f(2, 9, 4), f(2, 9, 3), f(2, 18), LENGTHS, f(2, 2, 3)
ROIS = f(2, 3, 8, 9), s([0, 0, 8.5, 7], [-3, 2, 3, 12], [2, 2, 2, 2]), i(1, 0, 1)
BOXES = np.abs(f(2, 12, 4)), f(2, 3, 12)
SCALE = np.float32(0.02)
CASES = [
    case("Softmax", 11, f(2, 3, 4), axis=1),
    case("LogSoftmax", 11, f(2, 3, 4)),
    case("Hardmax", 11, f(2, 3, 4)),
    case("Clip", 7, f(9), min=-0.5),
    case("Slice", 9, f(4, 5), starts=[1, -9], ends=[100, -1], axes=[1, 0]),
    case("Slice", 13, f(5), i(-9), i(-(2**63)), i(0), i(-1)),
    case("Slice", 13, f(5), i(2**63 - 1), i(-100), i(0), i(-2)),
    case("Pad", 7, f(3, 4), pads=[1, 0, -1, 2], value=2.5),
    case("Pad", 19, f(3, 6), i(0, -2, 2, 3), mode="reflect"),
    case("Split", 11, f(2, 6), outputs=2, axis=-1, split=[1, 5]),
    case("Squeeze", 11, f(1, 3, 1)),
    case("Unsqueeze", 11, f(3), axes=[-1, 0]),
    case("TopK", 9, f(3, 7), outputs=2, k=3),
    case("ReduceMean", 11, q(np.int32, 3, 4) // 8, axes=[-1]),
    case("ReduceLogSumExp", 13, s([1000, 1000], [-1000, -1001]), axes=[1]),
    case("Softplus", 7, s(-100, -20, 0, 20, 100)),
    case("Pow", 15, s(-2, -1, 0, 3), i(3, 4, 0, -2)),
    case("Pow", 15, i(2, 3, 10, 7), s(3, 4, 2, 0.5)),
    case("Range", 11, *map(np.int64, (9, -2, -4))),
    case("Range", 11, *map(np.float32, (1, 0, 0.5))),
    case("Range", 11, *map(np.float32, (0, 0.3, 0.1))),
    case("LayerNormalization", 17, f(3, 64) + 300, f(64), f(64)),
    case("BatchNormalization", 9, f(2, 3, 4), f(3), f(3), f(3), f(3) ** 2),
    case("LRN", 13, f(1, 6, 2, 2), size=3, alpha=0.5),
    case("Gemm", 9, f(4, 3), f(5, 4), f(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Einsum", 12, f(2, 3, 4), f(4, 5), f(2, 5), equation="bij,jk,bk->ib"),
    case("Einsum", 12, f(2, 1, 3, 4), f(1, 5, 4, 2), equation="...ij,...ja"),
    case("Det", 11, f(3, 5, 5)),
    case("Conv", 11, f(1, 4, 7, 6), f(6, 2, 3, 2), f(6), group=2, strides=[2, 3], auto_pad="SAME_LOWER"),
    case("Conv", 11, f(2, 3, 9), f(3, 1, 3), group=3, dilations=[2], pads=[3, 1]),
    case("ConvTranspose", 11, f(1, 4, 3), f(4, 3, 3), f(6), group=2, strides=[3], pads=[1, 0], output_padding=[2]),
    case("ConvTranspose", 11, f(1, 2, 4, 4), f(2, 1, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", 11, f(1, 2, 4, 4), f(2, 1, 3, 3), strides=[2, 2], output_shape=[8, 6]),
    case("MaxPool", 12, f(2, 2, 5, 6), outputs=2, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1),
    case("MaxPool", 12, f(2, 2, 4, 5), outputs=2, kernel_shape=[2, 2], storage_order=1),
    case("AveragePool", 19, f(1, 2, 6, 7), kernel_shape=[3, 3], strides=[2, 3], pads=[1, 1, 1, 0], ceil_mode=1),
    case("Upsample", 7, f(1, 1, 2, 3), scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 9, f(1, 1, 2, 3), s(1, 1, 2, 2), mode="linear"),
    case("Resize", 10, f(1, 1, 5, 4), s(1, 1, 0.6, 0.6)),
    case("Resize", 11, f(1, 2, 4, 5), s(), s(), i(1, 2, 7, 3), mode="cubic"),
    case("GridSample", 16, f(2, 2, 4, 5), f(2, 3, 3, 2) * 2, padding_mode="reflection"),
    case("GridSample", 20, f(2, 2, 4, 5), f(2, 3, 3, 2) * 2, mode="cubic", padding_mode="reflection", align_corners=1),
    case("RoiAlign", 10, *ROIS, output_height=2, output_width=3),
    case("RoiAlign", 16, *ROIS, output_height=2, output_width=3, spatial_scale=0.5),
    case("LSTM", 14, *LSTM, outputs=3, hidden_size=3, direction="bidirectional"),
    case("LSTM", 7, *LSTM, outputs=3, hidden_size=3, direction="bidirectional", clip=0.5, input_forget=1),
    case("GRU", 14, *GRU, outputs=2, hidden_size=3, direction="bidirectional", linear_before_reset=1),
    case(
        "RNN", 14, f(3, 2, 4), f(1, 3, 4), f(1, 3, 3), hidden_size=3, activations=["LeakyRelu"], activation_alpha=[0.3]
    ),
    case("MatMulInteger", 10, q(np.uint8, 3, 8), q(np.uint8, 8, 4), np.uint8(7), q(np.uint8, 4)),
    case("DequantizeLinear", 21, q(np.int8, 2, 5), f(2, 3), q(np.int8, 2, 3), axis=1, block_size=2),
    case("QuantizeLinear", 13, s(-1e30, -0.03, 0.01, 0.05, 1e30), SCALE, np.int8(-3)),
    case("ScatterND", 18, f(3, 4, 2), i([-1, 0], [2, -4], [0, 3]), f(3, 2), reduction="add"),
    case("GatherND", 13, f(2, 3, 4), i([[-1], [0]], [[1], [1]]), batch_dims=1),
    case("NonZero", 13, f(3, 11, 2) > 0.5),
    case("NonZero", 13, np.zeros((2, 3), np.float32)),
    case("Compress", 11, f(3, 8), f(8) > 0, axis=-1),
    case("Unique", 11, q(np.int8, 12, 2) // 100, outputs=4, axis=0, sorted=0),
    case("NonMaxSuppression", 11, *BOXES, i(5), s(0.2), s(-0.5)),
    case("NonMaxSuppression", 11, *BOXES, i(2**63 - 1), s(0.1), center_point_box=1),
    case("DFT", 17, f(2, 5, 3, 2), np.int64(8), inverse=1),
]


@pytest.mark.parametrize(
    ("model", "feeds"), CASES, ids=[f"{m.graph.name}-{m.opset_import[0].version}" for m, _ in CASES]
)
def test_against_onnx_runtime(model, feeds):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    # Both lose the digits that the mean of 300 takes.
    tolerance = 3e-4 if model.graph.name == "LayerNormalization" else 1e-5
    for output, wanted in zip(run(model, feeds), expected, strict=True):
        np.testing.assert_allclose(output, wanted, rtol=tolerance, atol=tolerance, strict=True)


SEVENS, TWOS = i(7, -7, 7, -7), i(2, 2, -2, -2)


@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        case("Div", 14, SEVENS, TWOS),
        case("Div", 14, s(1, -1, 0), s(3, 0, 0)),
        case("Mod", 13, SEVENS, TWOS),
        case("Mod", 13, SEVENS, TWOS, fmod=1),
        case("Max", 13, SEVENS, TWOS, i(3)),
        case("ReduceProd", 13, q(np.int32, 2, 3), axes=[-1]),
        case("Unsqueeze", 11, np.int64(8), axes=[0]),
        case("Expand", 13, TWOS, i(2, 1)),
        case("Transpose", 13, f(2, 3, 4)),
        case("Gather", 13, f(2, 3), np.int64(-1), axis=1),
        case("Slice", 13, SEVENS, i(-9), i(-(2**63)), i(0), i(-1)),
        case("Split", 18, f(2, 7), outputs=3, axis=-1, num_outputs=3),
        case("Range", 11, *map(np.int32, (9, -2, -4))),
        case("Cast", 13, s(-2.9, 0.5, 3e9), to=TensorProto.INT64),
    ],
)
def test_folding_gives_what_a_program_gives(model, feeds):
    expected = run(model, feeds)
    del model.graph.input[:]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feeds.items())
    outputs, _ = Source(model).convert(Graph(), [], decide=None)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output.constant, wanted, strict=True)


def test_broadcast_by_attribute():
    a, b = f(2, 3, 3), f(3)
    np.testing.assert_array_equal(run(*case("Sub", 6, a, b, broadcast=1, axis=1))[0], a - b[:, None])


@pytest.mark.parametrize(
    "name", ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1", "FLOAT6E2M3"]
)
def test_every_half_rounds_to_a_narrow_float(name):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    code = TensorProto.DataType.Value(name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    x = x if "8" in name else x[~np.isnan(x)]
    (narrow,) = run(*case("Cast", 28, x, to=code, saturate=0))
    (back,) = run(*case("Cast", 28, narrow, to=TensorProto.FLOAT))
    with np.errstate(all="ignore"):
        expected = x.astype(np.float32).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(back, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(back[back == 0]), np.signbit(expected[back == 0]))


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (case("Gather", 13, f(4, 2), i(0, 4)), r"Gather 'y0': an index lies outside \[-4, 3\]"),
        (case("GatherND", 13, f(4, 2), i([0, -3])), r"an index lies outside \[-2, 1\]"),
        (case("ScatterElements", 18, f(4), i(9), f(1)), r"an index lies outside \[-4, 3\]"),
        (case("ReverseSequence", 10, f(3, 2), i(1, 4)), r"a length lies outside \[0, 3\]"),
        (case("Add", 14, f(2), i(1, 2)), r"Add 'y0': its input 'B' is a tensor\(int64\)"),
        (case("Add", 14, f(2), f(3)), "Add 'y0': shape mismatch"),
        (case("Add", 14, f(2)), "cannot have 1 inputs"),
        (case("Sqrt", 13, i(4)), r"cannot be a tensor\(int64\)"),
        (case("Relu", 14, f(2), alpha=0.5), "has no attribute 'alpha'"),
        (case("Softmax", 13, f(2), axis=0.5), "'axis' must be of type INT"),
        (case("Softmax", 13, f(2), axis=3), "has no axis 3"),
        (case("Concat", 13, f(2)), "lacks the attribute 'axis'"),
        (case("Reshape", 14, f(6), i(4, -1)), r"cannot reshape \(6,\) to \(4, -1\)"),
        (case("Resize", 13, f(4), None, s(2), mode="area"), "its mode is 'area', not one of"),
        (case("Conv", 11, f(1, 3, 4), f(2, 2, 3)), "cannot convolve"),
        (case("Range", 11, *map(np.int64, (0, 5, 0))), "its delta is zero"),
        (case("ConstantOfShape", 9, i(2**30, 2**30)), r"the limit is 2\^40 elements"),
        (case("RNN", 14, f(2000, 1, 1), f(1, 1, 1), f(1, 1, 1)), "at most 1024 are unrolled"),
        (case("Attention", 23, f(1, 2, 8), f(1, 2, 8), f(1, 2, 8)), "Attention 'y0': "),
        (
            case("AveragePool", 19, f(1, 1, 5), kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1),
            "different counts",
        ),
        (case("Dropout", 13, f(2), np.float32(0.5), np.True_), "random numbers are not supported"),
        (case("RandomNormalLike", 22, f(2)), "RandomNormalLike 'y0': this operator is not supported"),
        (case("Gelu", 13, f(2)), "opset 13 has no such operator"),
        (case("Relu", 999, f(2)), "the model has opset 999"),
        (case("Identity", 13, np.ones(2, np.complex64)), "input 'x0': elements of type complex64 are not supported"),
    ],
)
def test_refusal(example, message):
    with pytest.raises(luminal.Error, match=message):
        run(*example)
