"""The tools on the device `cuda`: its errors, its timing, and searches that meet faults. All on the simulator."""

import json
import os
import re
from itertools import groupby
from pathlib import Path

import pytest

from tools import OPT, ROOT, RUNNER, SIMULATOR, run

MATMUL = RUNNER, ROOT / "examples/matmul.mlir", "--device=cuda", "--budget=0"
INPUTS = "--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1"
SEARCHED = ROOT / "test/Search/Inputs/matmul.mlir"


def use_library(monkeypatch, folder):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)


def test_no_driver_is_an_error(monkeypatch, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    use_library(monkeypatch, tmp_path)
    error = run(*MATMUL, *INPUTS, status=1).stderr
    assert "device 'cuda' is not available: no NVIDIA driver is installed" in error
    assert "cuda" not in run(RUNNER, "--list-devices").stdout


def test_an_old_driver_is_an_error(monkeypatch, tmp_path):
    source = "int cuDriverGetVersion(int *version) { *version = 11080; return 0; }"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1", input=source)
    use_library(monkeypatch, tmp_path)
    assert "supports CUDA 11.8, and 12.0 is needed" in run(*MATMUL, *INPUTS, status=1).stderr


@pytest.mark.usefixtures("simulated_cuda")
def test_the_device_is_listed_and_runs():
    assert re.search(r"^cuda +.*, sm_90, 132 SMs, CUDA 1\d\.\d$", run(RUNNER, "--list-devices").stdout, re.MULTILINE)
    assert run(*MATMUL, *INPUTS).stdout == "2x2xf32=[6 6][15 15]\n"
    assert "the last CUDA device has the number 0" in run(*MATMUL, *INPUTS, "--device=cuda:1", status=1).stderr


@pytest.mark.usefixtures("simulated_cuda")
def test_benchmarks_read_the_devices_clock(tmp_path):
    """The simulator's clock counts work, so unlike the host's it gives each run the same time."""
    lines = run(*MATMUL, *INPUTS, "--output=", "--benchmark-on-request", input="3\n").stdout.splitlines()
    [milliseconds] = {float(word) for word in lines[1].split()}
    run(*MATMUL, "--benchmark", f"--report={tmp_path}/report.json")
    assert json.loads((tmp_path / "report.json").read_text())["median_ms"] == pytest.approx(milliseconds, rel=0.01)


@pytest.fixture
def events(monkeypatch, tmp_path):
    """Puts faulty_cuda.c before the simulator. Gives a function that lists what each process asked of it."""
    library = ["gcc", "-shared", "-fPIC", "-o"]
    # The simulator's own name is libcuda.so.1, so an empty library stands in for it while linking.
    run(*library, tmp_path / "libsimulator.so", "-xc", "-", input="")
    source = Path(__file__).with_name("faulty_cuda.c")
    run(*library, tmp_path / "libcuda.so.1", source, f"-L{tmp_path}", "-Wl,--no-as-needed", "-lsimulator")
    (tmp_path / "libsimulator.so").unlink()
    (tmp_path / "libsimulator.so").symlink_to(SIMULATOR)
    use_library(monkeypatch, tmp_path)
    for name in ("LOG", "FIRST", "VICTIM"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def read():
        lines = [line.split() for line in (tmp_path / "LOG").read_text().splitlines()]
        return ["".join(event[0] for _, event in group) for _, group in groupby(lines, lambda line: line[0])]

    return read


def search(candidates):
    options = f"--luminal-profile=device=cuda max-candidates={candidates} remarks"
    return run(OPT, SEARCHED, "--luminal-partition", options).stderr


def test_candidates_are_compiled_together_before_any_is_timed(events):
    assert re.search(r"4 measured, candidate . wins", search(4))
    [worker] = events()
    assert re.fullmatch(r"c+l+c{3,}l+", worker)


@pytest.mark.parametrize(
    ("fault", "reason", "workers"),
    [
        ("trap;", "a kernel failed with CUDA_ERROR_.*, after which this process cannot use the device", 2),
        ("{ .reg .b32 %x; ld.global.b32 %x, [0]; }", "a kernel failed with CUDA_ERROR_ILLEGAL_ADDRESS", 2),
        ("ret;", "result 0 at .* was never written", 2),
        ("frobnicate;", "cannot compile the kernel .*: CUDA_ERROR_INVALID_PTX", 2),
        pytest.param("$forever: bra $forever;", "it hung", 3, marks=pytest.mark.full),
    ],
    ids=["trap", "null", "idle", "refused", "hang"],
)
def test_a_faulty_candidate_alone_is_lost(events, monkeypatch, fault, reason, workers):
    monkeypatch.setenv("FAULT", fault)
    remarks = search(4)
    assert re.search(f"rejected candidate [1-3] of @region0: .*{reason}", remarks)
    assert remarks.count("rejected candidate") == 1
    assert re.search(r"4 measured, candidate . wins", remarks)
    assert len(events()) >= workers


def test_check_candidates_passes_or_names_the_faulty_one(events, monkeypatch):
    command = RUNNER, SEARCHED, "--device=cuda", "--budget=0", "--check-candidates=3"
    assert run(*command).stderr == "checked 3 candidates against the reference\n"
    assert re.fullmatch(r"c+l+c{2,}l+", events()[0])
    monkeypatch.setenv("FAULT", "trap;")
    errors = run(*command, status=1).stderr
    assert re.search(r"candidate [1-3] of @region0 disagrees with the reference: .*a kernel failed with", errors)
    assert errors.count("disagrees") == 1
