"""The C interfaces: the runtime through ctypes, and the compiler through its example."""

import ctypes
import json
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from safetensors.numpy import save_file

from deployment import CLANG, MATMUL, MATMUL_INPUTS, MATMUL_RESULT, RUN_PROGRAM, TOY, save
from tools import BUILD, ROOT, RUNNER, SIMULATOR, run

LIBRARY = BUILD / "lib/libluminal-runtime.so"
COMPILE_MODULE = BUILD / "bin/compile_module"
SOURCE = ROOT / "test/python/saved/source.mlir"
X = np.arange(1, 7, dtype=np.float32)
Y = [0, 4, 1, -2, 4, 0, 3, -2.75]


class Options(Structure):
    _fields_ = (("device", c_char_p), ("threads", c_int64), ("trusts_weights", c_bool))


class Info(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("element", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


class Data(Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t))


def function(name, result=c_void_p):
    found = getattr(ctypes.CDLL(str(LIBRARY)), f"luminal{name}")
    found.restype = result
    return found


def attempt(name, *arguments):
    """The message of the call's error, or None."""
    error = c_void_p(function(name)(*arguments))
    message = function("ErrorGetMessage", c_char_p)(error).decode() if error else None
    function("ErrorDestroy")(error)
    return message


def load(path, options=None):
    program = c_void_p()
    assert attempt("ProgramLoad", bytes(path), options and byref(options), byref(program)) is None
    return program


def listed(tensors):
    entries = [Data(t.ctypes.data, t.nbytes) if isinstance(t, np.ndarray) else t for t in tensors]
    return (Data * len(entries))(*entries), c_size_t(len(entries))


def call(program, inputs, results):
    return attempt("ProgramRun", program, *listed(inputs), *listed(results))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save(SOURCE, tmp_path_factory.mktemp("c"), "--no-cache")


@pytest.fixture
def program(path):
    loaded = load(path, Options(threads=2))
    yield loaded
    function("ProgramDestroy")(loaded)


def test_runtime_has_no_llvm_and_exports_only_its_header():
    for binary in (LIBRARY, RUN_PROGRAM):
        libraries = run("ldd", binary).stdout
        assert "libc.so" in libraries
        assert not re.search("lib(LLVM|MLIR|clang)", libraries)
    assert not re.search("llvm|mlir", run("nm", LIBRARY).stdout, re.IGNORECASE)
    declared = re.findall(r"^[^/\n]*\b(luminal\w+)\(", (ROOT / "include/luminal-c/Runtime.h").read_text(), re.MULTILINE)
    assert run("nm", "-Dj", "--defined-only", LIBRARY).stdout.split() == sorted(declared)
    assert LIBRARY.stat().st_size < 2 << 20
    assert LIBRARY.with_suffix(f".so.{function('GetAbiVersion', c_int)()}").exists()


@pytest.mark.parametrize("header", ["Runtime", "Device"])
def test_headers_are_c99(header):
    strict = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only"]
    assert run(CLANG, *strict, f"-I{ROOT}/include", "-xc", ROOT / f"include/luminal-c/{header}.h").stderr == ""


def test_signature_and_metadata(program):
    assert function("ProgramGetNumInputs", c_size_t)(program) == 1
    assert function("ProgramGetNumResults", c_size_t)(program) == 1
    x = function("ProgramGetInput", POINTER(Info))(program, c_size_t(0)).contents
    assert (x.name, x.type, x.element, x.shape[: x.rank], x.bytes) == (b"x", b"2x3xf32", 2, [2, 3], 24)
    assert function("ProgramGetResult", POINTER(Info))(program, c_size_t(0)).contents.type == b"2x4xf32"
    assert not function("ProgramGetResult", POINTER(Info))(program, c_size_t(1))
    assert function("ProgramGetDevice", c_char_p)(program) == b"cpu"
    size = c_size_t()
    report = function("ProgramGetMetadata", c_char_p)(program, b"report", byref(size))
    assert (json.loads(report)["kernels"], size.value) == (1, len(report))
    assert function("ProgramGetMetadata", c_char_p)(program, b"absent", None) is None


def test_threads_share_a_program(program):
    def work(scale):
        y = np.zeros(8, np.float32)
        for _ in range(50):
            assert call(program, [X * scale], [y]) is None
            np.testing.assert_array_equal(y, np.fmod(np.array([14, 32, 50, -2, 32, 77, 122, -2.75]) * scale, 7))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_wrong_calls(program):
    y = np.full(8, 9, np.float32)
    assert call(program, [], [y]) == "the call has 0 inputs, and should have 1"
    assert call(program, [X], [y, y]) == "the call has 2 results, and should have 1"
    assert call(program, [X[:5]], [y]) == "input 0 ('x') has 20 bytes, and should have the 24 of 2x3xf32"
    assert call(program, [X], [Data(None, 32)]) == "result 0 is null"
    assert "multiple of 4 bytes" in call(program, [Data(y.ctypes.data + 1, 24)], [y])
    assert call(program, [y[:6]], [y]) == "result 0 overlaps another buffer of the call"
    assert call(None, [X], [y]) == "the argument 'program' is null"
    assert "has no streams" in attempt("ProgramEnqueue", program, None, *listed([X]), *listed([y]))
    assert y.tolist() == [9] * 8


def test_wrong_loads(path):
    program = c_void_p(1)
    assert attempt("ProgramLoad", None, None, byref(program)) == "the argument 'path' is null"
    assert not program
    assert attempt("ProgramLoad", bytes(path), None, None) == "the argument 'program' is null"
    assert "cannot be negative" in attempt("ProgramLoad", bytes(path), byref(Options(threads=-1)), byref(program))
    assert "'npu' is not available" in attempt("ProgramLoad", bytes(path), byref(Options(b"npu")), byref(program))


def test_saving_over_the_mapped_file(path, tmp_path):
    copy = tmp_path / "copy"
    copy.write_bytes(path.read_bytes())
    program, y = load(copy), np.zeros(8, np.float32)
    assert attempt("ProgramSave", program, bytes(copy)) is None
    assert copy.read_bytes() == path.read_bytes()
    copy.unlink()
    assert call(program, [X], [y]) is None
    assert y.tolist() == Y
    function("ProgramDestroy")(program)


def test_device_plugin():
    for _ in range(2):
        assert attempt("LoadDevicePlugin", bytes(TOY)) is None
    program, y = load(SOURCE.with_name("v1-toy.luminal")), np.zeros(8, np.float32)
    assert call(program, [X], [y]) is None
    assert y.tolist() == Y
    function("ProgramDestroy")(program)


ENQUEUE = r"""
#include "luminal-c/Runtime.h"
#include <stdio.h>
int cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *), cuMemAlloc_v2(void **, size_t),
    cuMemcpyHtoD_v2(void *, void *, size_t), cuMemcpyDtoH_v2(void *, void *, size_t),
    cuStreamCreate(void **, unsigned), cuStreamSynchronize(void *);
int main(int argc, char **argv) {
  float x[6] = {1, 2, 3, 4, 5, 6}, y[8];
  void *context, *stream, *in, *out;
  LuminalProgram *program;
  if (luminalProgramLoad(argv[1], NULL, &program) || cuDevicePrimaryCtxRetain(&context, 0) ||
      cuCtxSetCurrent(context) || cuStreamCreate(&stream, 0) || cuMemAlloc_v2(&in, 24) || cuMemAlloc_v2(&out, 32) ||
      cuMemcpyHtoD_v2(in, x, 24) ||
      luminalProgramEnqueue(program, stream, &(LuminalInput){in, 24}, 1, &(LuminalResult){out, 32}, 1) ||
      cuStreamSynchronize(stream) || cuMemcpyDtoH_v2(y, out, 32))
    return 1;
  for (int i = 0; i < 8; ++i)
    printf("%g ", y[i]);
}"""


def test_enqueue_on_a_stream(tmp_path, simulated_cuda):
    libraries = [LIBRARY, SIMULATOR, f"-Wl,-rpath,{LIBRARY.parent}"]
    run(CLANG, f"-I{ROOT}/include", "-xc", "-", "-xnone", *libraries, "-o", tmp_path / "host", input=ENQUEUE)
    assert list(map(float, run(tmp_path / "host", SOURCE.with_name("v1-cuda.luminal")).stdout.split())) == Y


def test_compiler_searches_and_saves(tmp_path):
    done = run(COMPILE_MODULE, MATMUL, "m", "budget", "0.3", "report", "r.json", cwd=tmp_path)
    assert done.stdout == "compiled for cpu\n"
    assert json.loads((tmp_path / "r.json").read_text())["candidates_measured"] > 0
    assert run(RUNNER, tmp_path / "m", *MATMUL_INPUTS).stdout == MATMUL_RESULT


def test_program_outlives_its_module_and_may_be_for_an_absent_device(tmp_path, simulated_cuda):
    done = run(COMPILE_MODULE, SOURCE, tmp_path / "m", "budget", "0", "target", "cuda:sm_75")
    assert done.stdout == "compiled for a device that is not here\n"
    X.tofile(tmp_path / "x")
    assert run(RUN_PROGRAM, tmp_path / "m", tmp_path / "x").stdout.endswith(" 0 4 1 -2 4 0 3 -2.75\n")


def test_compiler_takes_parameters(tmp_path):
    (tmp_path / "p.mlir").write_text(MATMUL.read_text().replace("3x2xf32>)", '3x2xf32> {luminal.parameter = "b"})', 1))
    command = [COMPILE_MODULE, "p.mlir", "m", "budget", "0"]
    assert "argument 1 ('b') of @main is a parameter" in run(*command, cwd=tmp_path, status=1).stderr
    save_file({"b": np.array([[1, 0], [0, 1], [1, 1]], np.float32)}, tmp_path / "w")
    run(*command, "parameters", "w", cwd=tmp_path)
    assert run(RUNNER, tmp_path / "m", MATMUL_INPUTS[0]).stdout == MATMUL_RESULT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("budgte 1", "unknown option 'budgte': did you mean budget?"),
        ("function f", "'<module>' has no function 'f'"),
        ("device cuda:9", "device 'cuda:9' is not available"),
        ("explain true", "are not available from C"),
        ("cache_only true", r"matmul.mlir:\d+:\d+: error: .*is not in the cache"),
    ],
)
def test_compiler_errors(options, message, tmp_path):
    errors = run(COMPILE_MODULE, MATMUL, tmp_path / "m", *options.split(), status=1).stderr
    assert errors.startswith("error: ")
    assert re.search(message, errors)
