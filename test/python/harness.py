"""Exports JAX functions to linalg, runs them through luminal-runner and checks the results.

    check(Case("double", lambda x: x + x, [rand(3, 5)]), tmp_path, "--budget=0")

A failing test leaves its .mlir and .npy files in its `tmp_path`.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from comparison import allowance, difference
from tools import RUNNER, run

TO_LINALG = "builtin.module(inline,func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg,canonicalize)"
stablehlo.register_stablehlo_passes()
generator = np.random.default_rng(0)


def seed(number):
    """Restarts the random inputs, so that a module's do not depend on which were imported before it."""
    generator.bit_generator.state = np.random.default_rng(number).bit_generator.state


def rand(*shape):
    return generator.standard_normal(shape).astype(np.float32)


def weight(*shape):
    return rand(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5)


def indices(bound, *shape):
    return generator.integers(bound, size=shape, dtype=np.int32)


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def widened(x):
    """Floats of any type, `bfloat16` among them, as f64."""
    return x.astype(np.float64) if jax.dtypes.issubdtype(x.dtype, np.floating) else x


def export(fn, inputs):
    """The linalg that JAX writes for `fn`."""
    text = jax.jit(fn, keep_unused=True).lower(*inputs).as_text()
    with make_ir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(TO_LINALG).run(module.operation)
        return str(module)


@dataclass
class Case:
    """A program, its inputs and what it must give. JAX is slow, so what it derives is computed once."""

    name: str
    fn: Callable[..., Any]
    inputs: Sequence[np.ndarray]
    expected: Any = None  # default: fn evaluated in f64
    tolerance: float = 2e-5
    per_element: bool = False  # error relative to each element, not to its row's largest
    kernels: int | None = None  # most launches allowed
    arena_mb: float | None = None  # most memory allowed for intermediates

    def __str__(self):
        return self.name

    def _has_wide_input(self):
        return any(x.dtype.itemsize == 8 for x in self.inputs)

    @cached_property
    def linalg(self):
        with jax.enable_x64(self._has_wide_input()):
            return export(self.fn, self.inputs)

    @cached_property
    def result_types(self):
        with jax.enable_x64(self._has_wide_input()):
            return [t.dtype for t in jax.tree.leaves(jax.eval_shape(self.fn, *self.inputs))]

    @cached_property
    def answers(self):
        results = self.expected
        if results is None:
            with jax.enable_x64(True):
                results = jax.jit(self.fn)(*map(widened, self.inputs))
        return [np.asarray(r) for r in (results if isinstance(results, tuple) else (results,))]


def mismatch(case, got, want):
    """How `got` differs from `want` by more than the case allows, or None."""
    return difference(got, want, allowance(want, case.tolerance, case.per_element))


def write(case, folder: Path, program=None):
    """Writes the case's program (or `program`) and inputs; returns the runner's arguments for them."""
    path = folder / f"{case.name}.mlir"
    path.write_text(program or case.linalg)
    arguments = [path]
    for i, value in enumerate(case.inputs):
        np.save(folder / f"in{i}.npy", value)
        arguments.append(f"--input=@{folder}/in{i}.npy")
    return arguments


def check(case, folder: Path, *options, program=None, limits=True):
    """Runs the case and checks its results and, if `limits`, its kernels and memory; returns the report."""
    outputs = [folder / f"out{i}.npy" for i in range(len(case.answers))]
    report_path = folder / "report.json"
    for stale in (*outputs, report_path):
        stale.unlink(missing_ok=True)
    arguments = write(case, folder, program)
    done = run(RUNNER, *arguments, *(f"--output=@{path}" for path in outputs), f"--report={report_path}", *options)

    for i, (path, want, dtype) in enumerate(zip(outputs, case.answers, case.result_types, strict=True)):
        got = np.load(path)
        if got.dtype == "V2":
            got = got.view(jax.dtypes.bfloat16)
        assert got.dtype == dtype, f"result {i}: {got.dtype}, expected {dtype}"
        problem = mismatch(case, widened(got), widened(want))
        assert problem is None, f"result {i} of {arguments[0]}: {problem}"

    report = json.loads(report_path.read_text())
    assert not report.get("candidates_rejected"), done.stderr
    if limits and case.kernels is not None:
        assert report["kernels"] <= case.kernels, report
    if limits and case.arena_mb is not None:
        assert report["arena_bytes"] <= case.arena_mb * 2**20, report
    return report
