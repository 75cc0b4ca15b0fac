"""Saves programs, and runs them through the C example."""

import shutil

import numpy as np

from harness import mismatch, widened, write
from tools import BUILD, ROOT, RUNNER, run

RUN_PROGRAM = BUILD / "bin/run_program"
TOY = BUILD / "lib/ToyDevice.so"
CLANG = shutil.which("clang-22") or "clang"
MATMUL = ROOT / "examples/matmul.mlir"
MATMUL_INPUTS = ["--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1 0 0 1 1 1"]
MATMUL_RESULT = "2x2xf32=[4 5][10 11]\n"


def save(source, folder, *options):
    """Saves the cost model's pick, and gives the file's path."""
    path = folder / "saved.luminal"
    assert run(RUNNER, source, "--budget=0", f"--save={path}", *options).stdout == ""
    return path


def check_in_c(case, folder, *options, command=(RUN_PROGRAM,)):
    """Saves the case, runs the file through the C example, and checks its results."""
    path = save(write(case, folder)[0], folder, *options)
    files = [folder / f"{i}.bin" for i in range(len(case.inputs) + len(case.answers))]
    for file, value in zip(files, case.inputs, strict=False):
        file.write_bytes(value.tobytes())
    run(*command, path, *files)
    for file, want, dtype in zip(files[len(case.inputs) :], case.answers, case.result_types, strict=True):
        assert mismatch(case, widened(np.fromfile(file, dtype).reshape(want.shape)), widened(want)) is None
    return path
