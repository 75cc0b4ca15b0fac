"""Code for other processors than this one gives the right answers."""

import json
import platform
import shutil

import numpy as np
import pytest

from harness import check, mismatch, write
from programs import dtypes, edges, models, named, shapes
from tools import ROOT, RUNNER, run

ALL = edges.CASES + shapes.CASES + dtypes.CASES + models.CASES
SAMPLE = named(
    ALL, "matmul_67x521x65", "attend_rising", "gather_clamped", "int8_matmul", "round_to_half", "near_zero", "convnet"
)
SAMPLED = {case.name for case in SAMPLE}
SAMPLE_THEN_ALL = [
    pytest.param(case, id=case.name, marks=[] if case.name in SAMPLED else [pytest.mark.full]) for case in ALL
]
CLANG = shutil.which("clang-22") or "clang"


def check_emitted(case, folder, target, emit, link=(), launcher=()):
    """Links the emitted code with host.c, runs it, and checks its results."""
    code = folder / {"asm": "code.s", "llvm": "code.ll"}[emit]
    run(RUNNER, write(case, folder)[0], "--budget=0", f"--target={target}", f"--emit={emit}", "-o", code)

    blanks = [np.full(want.shape, 77, dtype) for want, dtype in zip(case.answers, case.result_types, strict=True)]
    files = [folder / f"{i}.bin" for i in range(len(case.inputs) + len(blanks))]
    for path, value in zip(files, [*case.inputs, *blanks], strict=True):
        path.write_bytes(value.tobytes())
    macros = []
    for name, count in (("LOAD", len(case.inputs)), ("RUN", len(files))):
        macros.append(f"-D{name}={''.join(f'tensors[{i}],' for i in range(count))}arena")
        macros.append(f"-D{name}_TYPES={'void*,' * count}void*")
    run(CLANG, ROOT / "test/python/host.c", code, *macros, *link, "-fuse-ld=lld", "-lm", "-o", folder / "host")
    run(*launcher, folder / "host", *files)

    for path, blank, want in zip(files[len(case.inputs) :], blanks, case.answers, strict=True):
        assert mismatch(case, np.fromfile(path, blank.dtype).reshape(blank.shape), want) is None


@pytest.mark.parametrize("case", SAMPLE_THEN_ALL)
def test_neon_under_qemu(case, tmp_path):
    check_emitted(case, tmp_path, "cpu:aarch64", "asm", ["--target=aarch64-linux-gnu", "-static"], ["qemu-aarch64"])


@pytest.mark.parametrize("case", named(ALL, "matmul_67x521x65", "many_results", "no_inputs"), ids=str)
def test_emitted_llvm_runs_here(case, tmp_path):
    check_emitted(case, tmp_path, "cpu", "llvm")


@pytest.mark.parametrize("case", SAMPLE_THEN_ALL)
def test_sixteen_lanes(case, tmp_path):
    """The schedules of AVX-512, in whatever instructions this machine has."""
    description = json.loads(run(RUNNER, "--print-target").stdout) | {"vector_bytes": 64, "vector_registers": 32}
    (tmp_path / "wide.json").write_text(json.dumps(description))
    check(case, tmp_path, "--budget=0", f"--target=@{tmp_path}/wide.json")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
@pytest.mark.parametrize("case", named(ALL, "round_to_half", "round_to_bfloat", "half_matmul", "near_zero"), ids=str)
def test_oldest_x86_64(case, tmp_path):
    """It has no instruction for halves, rounding or multiply-adds, so its code calls helpers."""
    check(case, tmp_path, "--budget=0", "--target=cpu:x86-64")


def test_foreign_code_is_not_run():
    target = "cpu:aarch64" if platform.machine() == "x86_64" else "cpu:x86-64"
    done = run(RUNNER, ROOT / "examples/matmul.mlir", f"--target={target}", "--benchmark", status=1)
    assert f"this machine cannot run code for '{target}'" in done.stderr


def test_target_without_floats_is_refused(tmp_path):
    description = json.loads(run(RUNNER, "--print-target", "--target=cpu:x86-64").stdout) | {"features": "-sse2"}
    (tmp_path / "target.json").write_text(json.dumps(description))
    options = ["--budget=0", "--emit=asm", f"--target=@{tmp_path}/target.json"]
    assert "features must include" in run(RUNNER, ROOT / "examples/matmul.mlir", *options, status=1).stderr
