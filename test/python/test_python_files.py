"""`Program.save` and `luminal.load`."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luminal
from small_programs import binary, compile_product, whole_numbers
from tools import RUNNER, run

X = whole_numbers(32, 32)


def refuses(message):
    return pytest.raises(luminal.Error, match=re.escape(message))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.luminal"


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_round_trip(device, path):
    program, expected = compile_product(32, device=device)
    program.save(path, {"note": "größe", "raw": b"\0\xff"})
    loaded = luminal.load(path)
    assert (loaded.device, loaded.inputs, loaded.results) == (device, program.inputs, program.results)
    assert (loaded.report, loaded.parameters) == (program.report, ())
    assert (loaded.metadata["note"].decode(), loaded.metadata["raw"]) == ("größe", b"\0\xff")
    assert "note" not in program.metadata
    loaded.save(path)
    for again in (loaded, luminal.compile(path, budget=60, threads=1), luminal.load(path, trust_weights=True)):
        assert_array_equal(again(X)[0], expected(X))


def test_the_runner_reads_the_present_weights(path, tmp_path):
    program, _ = compile_product(32)
    program.set_parameters({"w": X, "b": X.T})
    program.save(path)
    run(RUNNER, path, "--input=32x32xf32=1", f"--output=@{tmp_path}/y.npy")
    assert_array_equal(np.load(tmp_path / "y.npy"), X.sum(0) + X.T)


@pytest.mark.full
def test_a_program_for_an_absent_card_can_only_be_saved(path, tmp_path, simulated_cuda, monkeypatch):
    monkeypatch.setenv("LUMINAL_SIMULATED_GPU", "sm_80")
    program = luminal.compile(binary("mul", X.shape, weight=True), parameters={"w": X}, target="cuda:sm_80")
    with refuses("the program can only be saved here: "):
        program(X)
    program.with_parameters({"w": X + 1}).save(path)
    with pytest.raises(luminal.Error, match="cuda"):
        luminal.load(path, device="cpu")
    run(RUNNER, path, "--input=32x32xf32=2", f"--output=@{tmp_path}/y.npy")
    assert_array_equal(np.load(tmp_path / "y.npy"), 2 * X + 2)


def test_refusals(path):
    program, _ = compile_product(8)
    with refuses(str(path)):
        luminal.load(path)
    with refuses("/no/folder/a.luminal"):
        program.save("/no/folder/a.luminal")
    with refuses("metadata needs strings"):
        program.save(path, {"number": 1})
    with refuses("has no kernels to save"):
        compile_product(8, device="reference")[0].save(path)
    program.save(path)
    with refuses("is a compiled program, and target needs its source"):
        luminal.load(path, target="cuda")
    with refuses("did you mean threads?"):
        luminal.load(path, thread=1)
    with refuses("the program has no parameter 'w'"):
        luminal.load(path).set_parameters({"w": X})
    path.write_bytes(path.read_bytes()[:-1])
    with refuses(str(path)):
        luminal.load(path)
