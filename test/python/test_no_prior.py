"""With the cost prior off, measurement alone chooses among the rewritten programs."""

import sys

import pytest
from jax import nn

from harness import Case, check, export, rand
from tools import OPT, ROOT, run


@pytest.mark.full
def test_measurement_alone_fuses_attention(tmp_path):
    inputs = [rand(4096, 32) / 2, rand(4096, 32) / 2, rand(4096, 32)]
    case = Case("attention", lambda q, k, v: nn.softmax(q @ k.T) @ v, inputs, tolerance=1e-4, kernels=3, arena_mb=8)
    as_written = check(case, tmp_path, "--no-prior", "--budget=0", limits=False)
    assert as_written["arena_bytes"] >= 4096 * 4096 * 4
    check(case, tmp_path, "--no-prior", "--budget=30")


def test_rewritten_arithmetic_cannot_win_without_the_hostile_inputs(tmp_path):
    """Multiplying from the right takes a hundredth of the work."""
    program, worker = tmp_path / "chain.mlir", tmp_path / "worker"
    program.write_text(export(lambda a, b, c: (a @ b) @ c, [rand(1024, 8), rand(8, 1024), rand(1024, 8)]))
    worker.write_text(f"#!/bin/sh\nexec {sys.executable} {ROOT}/test/Search/Inputs/faulty_worker.py slow\n")
    worker.chmod(0o755)

    def winner(options):
        profile = f"--luminal-profile=partition no-prior max-candidates=6 record-timings={tmp_path}/timings {options}"
        return run(OPT, program, "--convert-linalg-to-luminal", profile).stdout

    assert "swap-sums" in winner("")
    assert "swap-sums" not in winner(f"worker={worker}")
    assert "hostile cut-off" in (tmp_path / "timings").read_text()
