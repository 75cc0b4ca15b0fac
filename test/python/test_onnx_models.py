"""Calling ONNX models: arguments, specialisation, functions, files, the backend and export."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import luminal
from tools import RUNNER, run

pytest.importorskip("onnx")

import onnx
from onnx import helper, numpy_helper

from luminal.onnx import Backend
from luminal.onnx.model import MAX_PROGRAMS

pytestmark = pytest.mark.full

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHT = np.linspace(-1, 1, 3 * 40, dtype=np.float32).reshape(3, 40)
equal = np.testing.assert_array_equal


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "local": 1]> {text}')


def build(model, **options):
    return luminal.onnx.compile(parse(model) if isinstance(model, str) else model, budget=0, threads=1, **options)


def dense():
    model = parse("dense (float[n, 3] x) => (float[n, 40] y) { y = MatMul(x, weight) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "weight"))
    return model


def check_dense(model, x=X):
    np.testing.assert_allclose(model(x)[0], x @ WEIGHT, atol=1e-5)


@pytest.fixture(scope="module")
def difference():
    return luminal.onnx.compile(
        parse("g (float[n, 3] a, float[3] b) => (float[n, 3] y) { y = Sub(a, b) }"), budget=0, no_cache=True
    )


def test_arguments_by_position_and_name(difference):
    for outputs in difference(X, X[1]), difference(X, b=X[1]), difference(b=X[1], a=X), difference({"a": X, "b": X[1]}):
        equal(outputs[0], X - X[1])
        assert outputs["y"] is outputs.y is outputs[0]
    assert [(port.name, port.shape) for port in difference.inputs] == [("a", ("n", 3)), ("b", (3,))]


def test_strided_and_foreign_tensors(difference):
    class Bare:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    equal(difference(Bare(), X[0, ::-1].astype(">f4"))[0], X - X[0, ::-1])
    torch = pytest.importorskip("torch")
    (y,) = difference.call_dlpack(torch.tensor(X.T.copy()).T, torch.ones(3))
    equal(torch.from_dlpack(y).numpy(), X - 1)


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([X], {}, "input 'b' is missing; the model's inputs are 'a', 'b'"),
        ([X, X[0], X], {}, "3 inputs are given"),
        ([X, X[0]], {"a": X}, "input 'a' is given twice"),
        ([X, X[0]], {"c": X}, "there is no input 'c'"),
        ([X.T, X[0]], {}, r"input 'a' is float32\[3, 2\], but should be float32\[n, 3\]"),
        ([X, X], {}, r"input 'b' is float32\[2, 3\], but should be float32\[3\]"),
        ([X, np.ones(3)], {}, r"input 'b' is float64\[3\]"),
        ([X, [1, 2, 3]], {}, "input 'b' should be a NumPy array or a DLPack tensor, not a list"),
    ],
)
def test_wrong_arguments(difference, positional, named, message):
    with pytest.raises(luminal.Error, match=message):
        difference(*positional, **named)


def test_each_shape_is_compiled_once():
    model = build(dense(), bound=False)
    assert model.programs == []
    for rows in 2, 1, 0, 2, 1:
        check_dense(model, X[:rows])
    assert [program.inputs[0].shape[0] for program in model.programs] == [0, 2, 1]
    assert [parameter.name for parameter in model.programs[-1].parameters] == ["weight"]


def test_threads_share_a_bounded_set_of_programs():
    model = build("g (float[n] x) => (float[n] y) { y = Neg(x) }", bound=False)
    inputs = [np.arange(1 + index % (MAX_PROGRAMS + 2), dtype=np.float32) for index in range(24)]
    with ThreadPoolExecutor(3) as pool:
        for x, (y,) in zip(inputs, pool.map(model, inputs), strict=True):
            equal(y, -x)
    assert len(model.programs) == MAX_PROGRAMS


def test_shape_arithmetic_leaves_one_kernel():
    model = build("""g (float[n, m] x) => (float[?] y) {
        shape = Shape(x) size = ReduceProd(shape) flat = Reshape(x, size)
        count = Cast<to = 1>(size) root = Sqrt(count) y = Div(flat, root) }""")
    np.testing.assert_allclose(model(X)[0], X.ravel() / np.sqrt(6), rtol=1e-6)
    assert model.programs[0].report["kernels"] == 1


def test_what_shapes_alone_decide_needs_no_inputs():
    """Neither `Round` nor `NonZero` is folded. Old exporters write a range as the latter."""
    model = build("""g (float[2, 3] x) => (int64[1, ?] y) {
        shape = Shape<start = 1>(x) wide = Cast<to = 1>(shape) whole = Round(wide) size = Cast<to = 7>(whole)
        ones = ConstantOfShape<value = float[1] {1}>(size) y = NonZero(ones) }""")
    assert len(model.programs) == 1
    equal(model(X)[0], [[0, 1, 2]])


def test_an_input_that_decides_an_axis():
    model = build("g (float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    axes = np.zeros(1, np.int64)
    for scale, axis in enumerate([0, 1, 0, 1]):
        axes[0] = axis
        equal(model(X * scale, axes)[0], (X * scale).sum(axis))
    assert len(model.programs) == 2


def test_computed_values_that_decide_a_branch_and_a_length():
    model = build("""g (float[4] x) => (float[?] y) {
        zero = Constant<value_float = 0.0>() total = ReduceSum<keepdims = 0>(x) positive = Greater(total, zero)
        y = If(positive) <then_branch = t () => (float[?] a) { keep = Greater(x, zero) a = Compress(x, keep) },
                          else_branch = e () => (float[?] b) { b = Neg(x) }> }""")
    for x in [1, -1, 2, 0], [-5, 1, 1, 1], [0, 7, -1, 3], [1, 2, 3, 4], [-1, -2, 0, 0]:
        values = np.float32(x)
        equal(model(values)[0], values[values > 0] if values.sum() > 0 else -values)
    assert len(model.programs) == 3


def test_a_constant_range_is_counted_in_double():
    model = build(
        """g (float x) => (float[?] y) { a = Constant<value_float = 0.0>() b = Constant<value_float = 0.3>()
        c = Constant<value_float = 0.1>() r = Range(a, b, c) y = Add(r, x) }"""
    )
    np.testing.assert_allclose(model(np.float32(1))[0], [1, 1.1, 1.2, 1.3], rtol=1e-6)


def test_a_moving_range_shares_a_program():
    model = build("g (int64 a, int64 b) => (int64[?] y) { one = Constant<value_int = 1>() y = Range(a, b, one) }")
    for start in 0, 5, -9:
        equal(model(np.int64(start), np.int64(start + 3))[0], np.arange(start, start + 3))
    assert len(model.programs) == 1


def test_a_loop_whose_data_ends_it():
    model = build("""g (float x) => (float last, float[?] all) {
        ten = Constant<value_float = 10.0>() go = Less(x, ten)
        last, all = Loop("", go, x) <body = b (int64 i, bool c, float a) => (bool d, float next, float seen) {
            next = Add(a, a) d = Less(next, ten) seen = Identity(a) }> }""")
    for x, last, seen in (2, 16, [2, 4, 8]), (11, 11, []), (1.5, 12, [1.5, 3, 6]):
        outputs = model(np.float32(x))
        assert (outputs.last, outputs.all.tolist()) == (last, seen)


def test_a_bad_index_fails_that_call_alone():
    model = build("g (float[2, 3] x, int64 row) => (float[3] y) { y = Gather(x, row) }")
    with pytest.raises(luminal.Error, match=r"Gather 'y': an index lies outside \[-2, 1\]"):
        model.call_dlpack(X, np.int64(2))
    equal(model(X, np.int64(-1))[0], X[1])
    assert len(model.programs) == 1


def test_an_initializer_is_the_default_of_its_input():
    model = build("g (float[2, 3] x, float k = {2.0}) => (float[2, 3] y, float[2, 3] x) { y = Mul(x, k) }")
    equal(model(X, k=np.float32(3)), [3 * X, X])
    equal(model(X), [2 * X, X])


def test_functions_of_the_model():
    model = build("""g (float[2, 3] x) => (float[2, 3] y) { a = local.Leak(x) y = local.Leak<slope = 0.25>(a) }
        <domain: "local", opset_import: ["": 21]>
        Leak <slope: float = 0.5> (x) => (y) { a = Neg(x) y = LeakyRelu<alpha: float = @slope>(a) }""")
    equal(model(X)[0], X / 2)
    equal(model(-X)[0], -X / 4)


def test_a_graph_inside_a_definition_keeps_its_outer_names():
    """`SequenceMap` is defined with a formal input that has the name of this model's tensor."""
    model = build("""g (seq(float[?]) xs, float[1] input_sequence) => (seq(float[?]) ys) {
        ys = SequenceMap(xs) <body = b (float[?] x) => (float[?] y) { y = Add(x, input_sequence) }> }""")
    assert [y.tolist() for y in model([X[0], X[1, :1]], np.float32([10]))[0]] == [[10, 11, 12], [13]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = local.Magic(x) }", "local.Magic 'y': this operator is not supported"),
        ("y = Neg(z) }", "Neg 'y': no input, initializer or earlier node gives 'z'"),
        ("z = Neg(x) }", "no input, initializer or earlier node gives 'y'"),
        ("y = Cast<to = 7>(x) }", "output 'y' is declared as float32, but is int64"),
        ('y = local.F(x) } <domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }', "64 deep"),
    ],
)
def test_invalid_graphs(text, message):
    with pytest.raises(luminal.Error, match=message):
        build("g (float[2] x) => (float[2] y) { " + text)


def test_names_stay_text():
    model, name = dense(), 'a"\\\n) {%0} é'
    model.graph.node[0].name = model.graph.node[0].input[1] = model.graph.initializer[0].name = name
    check_dense(build(model))


def test_files_that_are_no_model(tmp_path):
    path, whole = tmp_path / "model.onnx", dense().SerializeToString()
    with pytest.raises(luminal.Error, match=r"model\.onnx: cannot read it: No such file"):
        luminal.compile(path)
    tensor = numpy_helper.from_array(WEIGHT).SerializeToString()
    # The last opset, of 11 bytes, is not used.
    for data in [*(whole[:size] for size in range(len(whole) - 11)), b"PK\3\4" * 9, b"version https://git-lfs", tensor]:
        path.write_bytes(data)
        with pytest.raises(luminal.Error, match=r"model\.onnx: this is no ONNX model"):
            luminal.compile(path)


def test_a_tensor_that_claims_more_than_it_holds():
    model = dense()
    model.graph.initializer[0].dims[0] = 1 << 30
    with pytest.raises(luminal.Error, match="tensor 'weight': "):
        build(model)


def external(folder, location="weights.bin", offset=0, length=WEIGHT.nbytes):
    """Writes a model whose weight lies at `location`, and that weight to weights.bin."""
    folder.mkdir()
    (folder / "weights.bin").write_bytes(bytes(3) + WEIGHT.tobytes() if offset == 3 else WEIGHT.tobytes())
    model = dense()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], str(location), offset, length)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data(tmp_path, offset):
    check_dense(luminal.compile(external(tmp_path / "model", offset=offset), budget=0))


def test_external_data_as_onnx_writes_it_and_as_a_hub_cache_links_it(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    onnx.save(dense(), blobs / "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    for name, blob in ("model.onnx", "1"), ("data", "2"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    check_dense(build(snapshot / "model.onnx"))


def test_external_data_that_is_refused(tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(WEIGHT.tobytes())
    examples = [
        ({"location": "../outside.bin"}, "lies outside the model's folder"),
        ({"location": outside}, "lies outside the model's folder"),
        ({"location": "link"}, "lies outside the model's folder"),
        ({"location": "missing"}, "'missing' is no file"),
        ({"offset": 8}, "bytes 8 to 488 of 'weights.bin', which has 480"),
        ({"length": 12}, "needs 480 bytes, but its external data has 12"),
    ]
    for index, (keywords, message) in enumerate(examples):
        path = external(tmp_path / str(index), **keywords)
        (path.parent / "link").symlink_to(outside)
        with pytest.raises(luminal.Error, match=f"tensor 'weight': .*{message}"):
            build(path)
    with pytest.raises(luminal.Error, match="pass the model's path"):
        build(onnx.load(path, load_external_data=False))


def test_backend():
    assert issubclass(Backend, onnx.backend.base.Backend)
    assert Backend.supports_device("CPU")
    assert not Backend.supports_device("CUDA:99")
    assert Backend.is_compatible(dense())
    assert not Backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }"))
    prepared = Backend.prepare(dense(), budget=0)
    for inputs in X, [X], {"x": X}:
        np.testing.assert_allclose(prepared.run(inputs)["y"], X @ WEIGHT, atol=1e-5)
    np.testing.assert_allclose(Backend.run_model(dense(), [X], budget=0)[0], X @ WEIGHT, atol=1e-5)
    equal(
        Backend.run_node(helper.make_node("Clip", ["x", "", "max"], ["y"]), [X, np.float32(2)], budget=0).y,
        X.clip(max=2),
    )
    equal(
        Backend.run_node(helper.make_node("Clip", ["x"], ["y"], max=2.0), [X], opset_version=6, budget=0).y,
        X.clip(max=2),
    )


def test_export(tmp_path):
    onnx.save(dense(), tmp_path / "dense.onnx")
    luminal.export(tmp_path / "dense.onnx", [X], tmp_path / "dense.luminal", budget=0)
    check_dense(luminal.load(tmp_path / "dense.luminal"))
    np.save(tmp_path / "x.npy", X)
    run(RUNNER, "dense.luminal", "--input=@x.npy", "--output=@y.npy", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), X @ WEIGHT, atol=1e-5)


def test_export_refuses_a_shape_that_an_input_decides(tmp_path):
    model = parse("g (float[2, 3] x, int64[1] shape) => (float[?] y) { y = Reshape(x, shape) }")
    with pytest.raises(luminal.Error, match="Reshape 'y': the elements of an input decide a shape"):
        luminal.export(model, [X, np.int64([6])], tmp_path / "model.luminal", budget=0)
    assert not (tmp_path / "model.luminal").exists()
