"""What goes into a `luminal.Program` and what comes out, on the host."""

import gc
import re
import resource

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luminal
from luminal import _native
from luminal.graph import Element
from small_programs import binary, tensor, whole_numbers

X = whole_numbers(2, 3)


def compiled(*arguments):
    return luminal.compile(binary(*arguments), budget=0, no_cache=True)


@pytest.fixture(scope="module")
def add():
    return compiled("add")


def address(array):
    return array.__array_interface__["data"][0]


class OldProducer:
    """A library from before DLPack 1."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


def test_every_element_type():
    kinds = [tensor((5,), element.value) for element in Element]
    names = [f"%{i}" for i in range(len(kinds))]
    arguments = ", ".join(f"{name}: {kind}" for name, kind in zip(names, kinds, strict=True))
    text = f"func.func @main({arguments}) -> ({', '.join(kinds)}) {{ return {', '.join(names)} : {', '.join(kinds)} }}"
    program = luminal.compile(text, budget=0)
    inputs = [np.arange(5).astype(element.numpy_name) for element in Element]
    written = [np.zeros_like(x) for x in inputs]
    program.run(program.call_dlpack(*inputs), written)
    for x, spec, called, out in zip(inputs, program.results, program(*inputs), written, strict=True):
        assert spec.dtype == x.dtype.name
        assert_array_equal(called, x, strict=True)
        assert_array_equal(out, x)


def test_strided_bf16():
    x = whole_numbers(3, 2).astype(ml_dtypes.bfloat16).T
    assert_array_equal(compiled("mul", (2, 3), "bf16")(x, x)[0], x * x, strict=True)


def test_scalars_and_empty_tensors():
    assert_array_equal(compiled("add", ())(np.float32(2), np.array(3, np.float32))[0], np.float32(5), strict=True)
    empty = np.empty((0, 3), np.float32)
    assert_array_equal(compiled("add", (0, 3))(empty, empty)[0], empty, strict=True)


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def in_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1, ::-1],
        whole_numbers(4, 9)[1::2, 2:5],
        np.broadcast_to(X[0], (2, 3)),
        X.astype(">f4"),
        unaligned(X),
        in_records(X),
    ],
    ids=["fortran", "reversed", "sliced", "broadcast", "big-endian", "unaligned", "records"],
)
def test_any_layout_is_read(add, x):
    assert_array_equal(add(x, X)[0], x + X)


def test_dlpack_before_version_1(add):
    out = np.empty_like(X)
    add.run([OldProducer(X), X], [OldProducer(out)])
    assert_array_equal(out, 2 * X)
    assert_array_equal(np.from_dlpack(OldProducer(add.call_dlpack(X, X)[0])), 2 * X)


def test_results_are_shared_unless_a_copy_is_asked_for(add):
    (result,) = add.call_dlpack(X, X)
    assert (result.shape, result.dtype, result.__dlpack_device__()) == ((2, 3), "float32", (1, 0))
    shared, copied = np.from_dlpack(result), np.from_dlpack(result, copy=True)
    assert address(shared) == address(result.numpy()) != address(copied)
    assert shared.flags.writeable
    assert_array_equal(copied, 2 * X)
    with pytest.raises(BufferError):
        result.__dlpack__(dl_device=(2, 0))


def test_results_are_held_and_fed_back():
    program = compiled("add")
    results = [X]
    for _ in range(6):
        program(X, X)
        results += program(results[-1], X)
    del program
    gc.collect()
    assert_array_equal(results, [X * n for n in range(1, 8)])


def test_large_calls_neither_copy_nor_fault():
    # Beyond 32 MB, the C library maps each block anew.
    x = np.ones(10 << 20, np.float32)
    program = compiled("add", x.shape)
    blocks = [address(result) for (result,) in [program(x, x), program(x, x)]]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        (result,) = program(x, x)
        assert address(result) in blocks
    # A new block in huge pages would take 20.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100
    assert (result == 2).all()


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("inputs", "results", "message"),
    [
        ([X], None, "has 2 inputs, and the call gives 1: input 1 ('w') is missing, and should be float32[2, 3]"),
        ([X] * 3, None, "has 2 inputs, and the call gives 3"),
        ([X, X.T], None, "input 1 ('w') is float32[3, 2], and should be float32[2, 3]"),
        ([X.astype(float), X], None, "input 0 ('x') is float64[2, 3], and should be float32[2, 3]"),
        ([X.astype(np.complex64), X], None, "input 0 ('x') has elements that no program takes"),
        ([X.astype(object), X], None, "input 0 ('x') cannot be used"),
        ([X.tolist(), X], None, "input 0 ('x') cannot be used: it is a list, and not a NumPy array or a DLPack"),
        ([None, X], None, "it is a NoneType"),
        (X, None, "the inputs should be a list or a tuple, not a ndarray"),
        ([X, X], [], "has 1 result, and the call gives 0"),
        ([X, X], [np.empty((3, 2), np.float32).T], "result 0 is not contiguous"),
        ([X, X], [np.empty((2, 3), ">f4")], "result 0 cannot be used"),
        ([X, X], [read_only(X.copy())], "result 0 is read-only"),
        ([X, X], [X], "result 0 overlaps another buffer of the call"),
    ],
)
def test_bad_calls(add, inputs, results, message):
    with pytest.raises(luminal.Error, match=re.escape(message)):
        add.run(inputs, [np.empty_like(X)] if results is None else results)


def test_digest_follows_the_elements():
    changed = X.copy()
    changed[-1, -1] += 1
    assert _native.digest(X) == _native.digest(np.asfortranarray(X)) != _native.digest(changed)


def test_a_cpu_has_no_streams(add):
    with pytest.raises(luminal.Error, match="a stream is given, and the program is for cpu"):
        add.run([X, X], [np.empty_like(X)], stream=0)
