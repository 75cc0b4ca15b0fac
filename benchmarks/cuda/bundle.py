"""Packs what a machine with a GPU needs for the check. `make cuda-bundle` runs it."""

import argparse
import importlib
import pkgutil
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cuda.processes import ROOT
from benchmarks.cuda.programs import BFLOAT16, PERIOD, Program, write_index
from comparison import Array

MOST_BYTES = 60_000_000
BFLOAT16_TOLERANCE = 0.05
CHECK = """#!/bin/sh
# Checks this machine's GPU: see --help. PYTHON names a Python that has NumPy and PyTorch.
here=$(dirname "$(readlink -f "$0")") python=${PYTHON:-python3}
if ! "$python" -c 'import sys, numpy; assert sys.version_info >= (3, 10)' 2>/dev/null; then
  echo "check: error: '$python' is no Python 3.10 or later with NumPy; name one in PYTHON" >&2
  exit 1
fi
PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}" exec "$python" -u "$here/benchmarks/cuda/__main__.py" "$@"
"""


class RepeatingGenerator:
    """Stands in for the generator of the test programs' inputs, and repeats itself within a large one."""

    def __init__(self, generator: np.random.Generator):
        self.generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self.generator, name)

    def standard_normal(self, shape: Sequence[int]) -> Array:
        values = self.generator.standard_normal(shape)
        return np.resize(values.ravel()[:PERIOD], shape)


def type_name(dtype: np.dtype[Any]) -> str:
    return BFLOAT16 if dtype.kind == "V" else dtype.str


def store_test_programs(folder: Path, pattern: str) -> Iterator[Program]:
    harness: Any = importlib.import_module("harness")
    harness.generator = RepeatingGenerator(harness.generator)
    for module in pkgutil.iter_modules(importlib.import_module("programs").__path__):
        lists = [
            value for value in vars(importlib.import_module(f"programs.{module.name}")).values() if type(value) is list
        ]
        # Two modules may have a case of one name.
        cases = {f"{module.name}.{case.name}": case for items in lists for case in items if type(case) is harness.Case}
        for name in filter(lambda name: fnmatch(name, pattern), cases):
            case = cases[name]
            inputs = [np.asarray(value) for value in case.inputs]
            answers = [harness.widened(value) for value in case.answers]
            shapes = [[value.shape for value in values] for values in (inputs, answers)]
            types = [type_name(dtype) for dtype in case.result_types]
            program = Program(name, shapes[0], shapes[1], types, case.tolerance, case.per_element)
            program.store(folder, case.linalg, inputs, answers)
            yield program


def store_workloads(top: Path) -> Iterator[Program]:
    """The small sizes are programs too, so that tensor cores are checked without PyTorch and under a sanitizer."""
    import torch

    from benchmarks.export import to_linalg
    from benchmarks.workloads import GPU_KERNELS, SMALL_GPU_KERNELS, weights_of

    torch.set_grad_enabled(False)
    for name, workload in GPU_KERNELS.items():
        (top / f"kernels/{name}.mlir").write_text(to_linalg(*workload.build_in(torch.bfloat16, "meta")))
        torch.manual_seed(0)
        module, inputs = SMALL_GPU_KERNELS[name].build_in(torch.bfloat16)
        text, arrays = to_linalg(module, inputs), []
        for tensor in (*inputs, *weights_of(module).values()):
            tensor.copy_(tensor.flatten()[torch.arange(tensor.numel()) % PERIOD].view_as(tensor))
            is_float = tensor.is_floating_point()
            arrays.append(tensor.view(torch.int16).numpy().view(BFLOAT16).copy() if is_float else tensor.numpy())
        want = module.double()(*(x.double() if x.is_floating_point() else x for x in inputs)).numpy()
        floor = BFLOAT16_TOLERANCE * float(np.sqrt(np.mean(want**2)))
        shapes = [value.shape for value in arrays]
        program = Program(f"small_{name}", shapes, [want.shape], [BFLOAT16], BFLOAT16_TOLERANCE, True, floor)
        program.store(top / "programs", text, arrays, [want])
        yield program


def lay_out(top: Path, tool: Path, pattern: str = "*", workloads: bool = True) -> None:
    """Writes the bundle's files. `pattern` chooses among the test programs."""
    for folder in ("bin", "kernels", "programs"):
        (top / folder).mkdir(parents=True)
    shutil.copy(tool, top / "bin/luminal-runner")
    (top / "bin/luminal-worker").symlink_to("luminal-runner")
    skipped = shutil.ignore_patterns("__pycache__", "bundle.py")
    shutil.copytree(ROOT / "benchmarks/cuda", top / "benchmarks/cuda", ignore=skipped)
    for name in ("__init__.py", "workloads.py"):
        shutil.copy(ROOT / "benchmarks" / name, top / "benchmarks")
    shutil.copy(ROOT / "utils/comparison.py", top)
    (top / "check").write_text(CHECK)
    (top / "check").chmod(0o755)
    small = list(store_workloads(top)) if workloads else []
    write_index(top / "programs", [*small, *store_test_programs(top / "programs", pattern)])


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.xz to write")
    archive = parser.parse_args().archive
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        top, packed = Path(scratch) / "luminal-cuda", Path(scratch) / "packed"
        lay_out(top, ROOT / "build/bin/luminal-bundled")
        with tarfile.open(packed, "w:xz", preset=1) as tar:
            tar.add(top, top.name, filter=without_owner)
        if (size := packed.stat().st_size) >= MOST_BYTES:
            raise SystemExit(f"error: the bundle would take {size} bytes, and must stay under {MOST_BYTES}")
        packed.replace(archive)
    print(f"{archive}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
