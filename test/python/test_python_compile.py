"""`luminal.compile`: its sources, options, parameters and errors."""

import gc
import json
import re
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import luminal
from small_programs import binary, compile_product, product, whole_numbers
from tools import BUILD, OPT, ROOT, RUNNER, rules, run

MATMUL = ROOT / "examples/matmul.mlir"
A, B = whole_numbers(2, 3), whole_numbers(3, 2, seed=1)


def refuses(message):
    return pytest.raises(luminal.Error, match=re.escape(message))


def test_sources(tmp_path):
    bytecode = tmp_path / "{a}.mlirbc"
    run(OPT, MATMUL, "--emit-bytecode", "-o", bytecode)
    for source in (MATMUL, str(MATMUL), MATMUL.read_text(), str(bytecode), bytecode.read_bytes()):
        assert_array_equal(luminal.compile(source, budget=0)(A, B)[0], A @ B)


@pytest.mark.parametrize("device", ["cpu", "reference", "vulkan"])
def test_devices(device):
    program, expected = compile_product(8, device=device)
    x, out = whole_numbers(8, 8), np.empty((8, 8), np.float32)
    assert program.device == device
    assert_array_equal(program(x)[0], expected(x))
    program.set_parameters({"w": np.eye(8, dtype=np.float32), "b": x})
    program.run([x], [out])
    assert_array_equal(out, 2 * x)


def test_signature():
    program = luminal.compile(binary("add", weight=True), parameters={"w": A}, budget=0)
    assert program.inputs == (((2, 3), "float32", "x"),)
    assert program.parameters == (((2, 3), "float32", "w"),)
    assert program.results == (((2, 3), "float32", ""),)
    assert repr(program) == "<luminal.Program (float32[2, 3]) -> (float32[2, 3]) on cpu>"


def test_report_is_the_runners(tmp_path):
    options = {"budget": 0, "no_cache": True, "disable_rule": rules()[:2], "threads": 1}
    program = luminal.compile(MATMUL, report=tmp_path / "ours.json", **options)
    disabled = [f"--disable-rule={rule}" for rule in options["disable_rule"]]
    inputs = ["--input=2x3xf32", "--input=3x2xf32"]
    run(RUNNER, MATMUL, *inputs, *disabled, "--budget=0", "--no-cache", "--threads=1", f"--report={tmp_path}/its.json")
    assert program.report == json.loads((tmp_path / "ours.json").read_text())
    assert program.report | {"compile_s": 0} == json.loads((tmp_path / "its.json").read_text()) | {"compile_s": 0}


def test_the_search_fills_the_runners_cache(tmp_path):
    with refuses("is not in the cache"):
        luminal.compile(MATMUL, cache_dir=tmp_path, cache_only=True)
    assert luminal.compile(MATMUL, cache_dir=tmp_path, budget=0.5).report["candidates_measured"] > 0
    run(RUNNER, MATMUL, f"--cache-dir={tmp_path}", "--cache-only", "--input=2x3xf32", "--input=3x2xf32")


@pytest.mark.full
def test_explain_and_benchmark(capsys, tmp_path):
    program = luminal.compile(MATMUL, budget=0, explain=True, benchmark=True, html_report=tmp_path / "a.html")
    assert program.report["median_ms"] > 0
    assert "kernel 0" in capsys.readouterr().out
    assert "<svg" in (tmp_path / "a.html").read_text()


def test_lists():
    assert list(luminal.list_rules()) == rules()
    # In this process, other tests have loaded the simulator of CUDA.
    devices = run(sys.executable, "-c", "import luminal; print(*luminal.list_devices())").stdout.split()
    assert devices == [line.split()[0] for line in run(RUNNER, "--list-devices").stdout.splitlines()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgte": 1}, "unknown option 'budgte': did you mean budget?"),
        ({"optimization": 3}, "unknown option 'optimization': the options are function, device, "),
        ({"optimization": None}, "unknown option 'optimization'"),
        ({"budget": -1}, "budget needs a number from 0 up, not '-1'"),
        ({"budget": float("nan")}, "budget needs a number from 0 up, not 'nan'"),
        ({"budget": [1, 2]}, "budget takes only one value"),
        ({"budget": {}}, "budget needs a string, a path, a number or a bool, not a dict"),
        ({"threads": 1.5}, "threads needs a whole number above 0, not '1.5'"),
        ({"no_cache": "yes"}, "no_cache needs true or false, not 'yes'"),
        ({"no_cache": True, "cache_only": True}, "no_cache and cache_only exclude each other"),
        ({"cache_dir": "a\0b"}, "holds a null character"),
        ({"emit": "asm"}, "emit is an option of luminal-runner alone"),
        ({"device": "tpu"}, "'tpu'"),
        ({"disable_rule": "nothing"}, "'nothing'"),
        ({"function": "other"}, "has no function 'other': give function one of main"),
        ({"report": "/no/folder/a.json"}, "there is no folder '/no/folder'"),
        ({"load_plugin": "/no/plugin.so"}, "/no/plugin.so"),
        ({"parameters": [A]}, "parameters needs a mapping of tensors or a path, not a list"),
    ],
)
def test_bad_options(options, message, capfd):
    with refuses(message):
        luminal.compile(MATMUL, **options)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.mlir", "cannot read 'missing.mlir'"),
        ("missing\udcff.mlir", "cannot read 'missing\\xff.mlir'"),
        (3, "should be a path or MLIR, not a int"),
        (binary("frobnicate"), "<text>:2:"),
        ("module {" * 2000, "brackets nest deeper than the limit"),
        (binary("add", weight=True), "no tensor for argument 1 ('w') of @main"),
    ],
    ids=range(6),
)
def test_bad_sources(source, message, capfd):
    with refuses(message):
        luminal.compile(source, budget=0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:30] + b"\xff" * 8 + data[38:]])
def test_damaged_bytecode(damage, tmp_path):
    run(OPT, MATMUL, "--emit-bytecode", "-o", tmp_path / "a.mlirbc")
    with pytest.raises(luminal.Error, match=r"is damaged|as bytecode"):
        luminal.compile(damage((tmp_path / "a.mlirbc").read_bytes()), budget=0)


def test_plugins():
    """In another process, since a plugin stays."""
    script = f"""
import luminal, numpy as np
x = np.random.default_rng(0).standard_normal((4, 65536), np.float32) - 4
for _ in range(2):
    program = luminal.compile("{ROOT}/examples/max_of_tanh.mlir", budget=0, load_plugin="{BUILD}/lib/HoistMonotone.so")
    assert "hoist-monotone" in program.report["rules_used"]
    assert np.allclose(program(x)[0], np.tanh(x).max(1))
toy = luminal.compile("{MATMUL}", budget=0, device="toy", load_plugin="{BUILD}/lib/ToyDevice.so")
assert np.allclose(toy(x[:2, :3], x[:3, :2])[0], x[:2, :3] @ x[:3, :2])
"""
    run(sys.executable, "-c", script)


def test_parameters_from_a_file(tmp_path):
    save_file({"w": A}, tmp_path / "w.safetensors")
    program = luminal.compile(binary("mul"), parameters=tmp_path / "w.safetensors", budget=0)
    assert_array_equal(program(A + 1)[0], (A + 1) * A)


def test_set_parameters_replaces_some_or_none():
    x, w, b = (whole_numbers(32, 32, seed=seed) for seed in range(3))
    program = luminal.compile(product(32), parameters={"w": w, "b": b}, budget=0)
    program.set_parameters({"w": w.T})
    assert_array_equal(program(x)[0], x @ w.T + b)
    with refuses("parameter 'w' is float32[2, 3], and should be float32[32, 32]"):
        program.set_parameters({"b": x, "w": A})
    with refuses("the program has no parameter 'v'"):
        program.set_parameters({"b": x, "v": w})
    assert_array_equal(program(x)[0], x @ w.T + b)


def test_with_parameters_leaves_the_first_program():
    first = luminal.compile(binary("add", weight=True), parameters={"w": A}, budget=0)
    second = first.with_parameters({"w": 2 * A})
    assert_array_equal([first(A)[0], second(A)[0]], [2 * A, 3 * A])


def test_parameters_live_as_long_as_they_are_used():
    w = A.copy()
    held = weakref.ref(w)
    program = luminal.compile(binary("add", weight=True), parameters={"w": w}, budget=0)
    del w
    gc.collect()
    assert held() is not None
    assert_array_equal(program(A)[0], 2 * A)
    program.set_parameters({"w": A})
    assert held() is None


def test_constants_outlive_the_ir():
    values = np.arange(2000, dtype=np.float32)
    kind = "tensor<2000xf32>"
    text = f"""func.func @main(%x: {kind}, %w: {kind} {{luminal.parameter = "w"}}) -> {kind} {{
      %c = luminal.constant dense<"0x{values.tobytes().hex()}"> : {kind}
      %y = luminal.mul %x, %w : {kind}
      %z = luminal.add %y, %c : {kind}
      return %z : {kind}
    }}"""
    program = luminal.compile(text, parameters={"w": values}, budget=0)
    luminal.compile(text.replace("0x0000", "0xffff"), parameters={"w": values}, budget=0)
    program.set_parameters({"w": np.ones_like(values)})
    assert_array_equal(program(values)[0], 2 * values)


def test_import_brings_no_framework():
    run(sys.executable, "-c", "import luminal, sys; assert not {'jax', 'onnx', 'torch'} & set(sys.modules)")


def test_a_missing_framework_is_named():
    script = "import luminal, sys; sys.modules['jax'] = None; luminal.jit(abs)"
    assert "luminal.Error: this needs the package jax" in run(sys.executable, "-c", script, status=1).stderr


def test_entry_point():
    script = "from importlib.metadata import *; print(entry_points(group='torch_dynamo_backends')['luminal'].value)"
    assert run(sys.executable, "-c", script).stdout == "luminal.torch:backend\n"
