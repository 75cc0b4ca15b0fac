"""The bundle's `check`, on the simulator."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tools import BUILD, ROOT, RUNNER, run

pytestmark = pytest.mark.usefixtures("simulated_cuda")
LONG_ROW = "shapes.softmax_one_long_row"


def lay_out(top, tool, pattern, workloads):
    """In a process of its own, since it changes the programs' inputs."""
    script = f"""
from pathlib import Path
from benchmarks.cuda.bundle import lay_out
lay_out(Path({str(top)!r}), Path({str(tool)!r}), {pattern!r}, {workloads})
"""
    run(sys.executable, "-c", script, cwd=ROOT, env=os.environ | {"PYTHONPATH": "test/python:utils"})
    return top


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("bundle") / "top", RUNNER, "*.softmax_[ao][ln][le]_*", False)


@pytest.fixture
def bundle(laid_out, tmp_path):
    return shutil.copytree(laid_out, tmp_path / "a bundle", symlinks=True)


def check(bundle, *options, status=0):
    done = run(
        bundle / "check", *options, status=status, cwd=bundle.parent, env=os.environ | {"PYTHON": sys.executable}
    )
    return done.stdout + done.stderr


def results_of(bundle):
    return json.loads((bundle.parent / "luminal-results/results.json").read_text())


def write_script(path: Path, text):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def test_programs_pass(bundle):
    assert "programs: 2 right, 0 failed, 0 out of time\npassed" in check(bundle)
    assert results_of(bundle)["programs"] == {"edges.softmax_all_masked": None, LONG_ROW: None}
    assert (bundle / f"programs/{LONG_ROW}.npz").stat().st_size < 50_000


def test_a_wrong_sample_fails(bundle):
    path = bundle / f"programs/{LONG_ROW}.npz"
    arrays = dict(np.load(path))
    arrays["answer0"][7] += 1e-3
    np.savez(path, **arrays)
    assert f"{LONG_ROW}: result 0: in the sample, 1 wrong" in check(bundle, LONG_ROW, status=1)


def test_one_wrong_element_outside_the_sample_fails(bundle):
    spoil = """for word; do [[ $word == --output=@* ]] && file=${word#*@}; done
        [[ $file && $word == --device=cuda ]] && printf 'ABC?' | dd of=$file bs=1 seek=132 conv=notrunc; true"""
    write_script(bundle / "bin/luminal-runner", f'{RUNNER} "$@" || exit; {spoil}')
    assert "result 0: against the CPU, 1 wrong; at (0, 1)" in check(bundle, LONG_ROW, status=1)


@pytest.mark.full
def test_what_hangs_is_ended_at_the_limit(bundle):
    hang = f'[[ $2 == --print-target ]] && exec {RUNNER} "$@"; echo $$ >> "{bundle}/started"; exec sleep 9999'
    write_script(bundle / "bin/luminal-runner", hang)
    assert "0 right, 0 failed, 2 out of time" in check(bundle, "--limit=20", "--jobs=1", status=1)
    [process] = (bundle / "started").read_text().split()
    assert not Path(f"/proc/{process}").exists()


@pytest.mark.full
def test_a_contest_that_hangs_or_dies_loses_one_workload(bundle):
    for name in ("a_dies", "b_hangs", "c_passes"):
        (bundle / f"kernels/{name}.mlir").touch()
    (bundle / "benchmarks/cuda/contest.py").write_text("""
import json, sys, time
for line in sys.stdin:
    if "dies" in line:
        sys.exit("no memory")
    record = {"us": {"luminal": 2, "eager": 3}, "faults": {}, "contenders": ["luminal", "eager", "compile"]}
    print(json.dumps(record), flush=True)
    time.sleep(9999 if "hangs" in line else 0)
    print('{"done": true}', flush=True)
""")
    printed = check(bundle, "--only=timing", "--limit=40", status=1)
    assert "luminal: PyTorch's process ended: no memory" in printed
    assert "over 2 of 3 workloads: geometric mean 1.50" in printed
    assert "a peer is missing for b_hangs\n" in printed
    assert results_of(bundle)["workloads"]["b_hangs"]["faults"] == {"compile": "out of time"}


def test_the_sanitizers_verdict_counts(bundle, monkeypatch):
    verdict = '[[ $1 == --tool=racecheck ]] && { echo "1 hazard"; exit ${2#*=}; }; exec "${@:3}"'
    write_script(bundle / "bin/compute-sanitizer", verdict)
    monkeypatch.setenv("PATH", str(bundle / "bin"), prepend=os.pathsep)
    assert "1 right" in check(bundle, "edges.*", "--sanitize=memcheck")
    assert "exit status 1: 1 hazard" in check(
        bundle, "edges.*", "--sanitize=memcheck", "--sanitize=racecheck", status=1
    )


def test_bad_requests_are_errors(bundle):
    assert "no program or workload is named 'absent'" in check(bundle, "absent", status=1)
    assert "the last CUDA device has the number 0" in check(bundle, "--device=cuda:3", status=1)
    env = os.environ | {"PYTHON": "false"}
    assert "'false' is no Python 3.10 or later with NumPy" in run(bundle / "check", status=1, env=env).stderr
    assert "--limit: invalid seconds value: 'nan'" in check(bundle, "--limit=nan", status=2)


@pytest.mark.full
def test_the_bundled_tool_needs_no_llvm_and_rehearses(tmp_path):
    if not (BUILD / "bin/luminal-bundled").exists():
        pytest.skip("luminal-bundled is not built: it needs the static libraries of LLVM")
    bundle = lay_out(tmp_path / "top", BUILD / "bin/luminal-bundled", "", True)
    libraries = re.findall(r"(\S+) =>", run("ldd", bundle / "bin/luminal-runner").stdout)
    assert set(libraries) <= {"libc.so.6", "libm.so.6"}
    assert "2 right" in check(bundle, "small_matmul_odd", "small_matvec", "softmax", "--rehearse", "--budget=10")
    record = results_of(bundle)["workloads"]["softmax"]
    assert (set(record["us"]), record["faults"]) == ({"luminal", "eager", "fused", "compile"}, {})
    assert json.loads((tmp_path / "luminal-results/softmax.json").read_text())["candidates_measured"] > 0
