"""Luminal and its peers, each prepared to run one workload and time itself."""

import copy
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch_mlir import fx

from benchmarks.workloads import Function

BIN = Path(__file__).resolve().parents[1] / "build/bin"


class ContenderError(Exception):
    """A contender could not run, or gave a wrong answer."""


@dataclass(frozen=True)
class Contender:
    output: NDArray[Any]
    run: Callable[[int], list[float]]  # runs that many times; gives each run's milliseconds


def in_process(call: Callable[[], Any]) -> Contender:
    def run(count: int) -> list[float]:
        times = []
        for _ in range(count):
            start = time.perf_counter()
            call()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    return Contender(np.array(np.asarray(call())), run)


def eager(module: nn.Module, inputs: Sequence[Tensor]) -> Contender:
    return in_process(lambda: module(*inputs))


def fused(function: Function, module: nn.Module, inputs: Sequence[Tensor]) -> Contender:
    arguments = [*inputs, *module.weights]
    return in_process(lambda: function(*arguments))


def torch_compile(module: nn.Module, inputs: Sequence[Tensor]) -> Contender:
    # Freezing is decided while Dynamo traces, so it cannot be one of `compile`'s options.
    with torch._inductor.config.patch(freezing=True, max_autotune=True, compile_threads=1):
        return eager(torch.compile(module, fullgraph=True, dynamic=False), inputs)


def luminal_backend(module: nn.Module, inputs: Sequence[Tensor], options: Mapping[str, Any]) -> Contender:
    """It gets weights of its own, since it checks those that a peer could have written to."""
    if (package := str(BIN.parent / "python")) not in sys.path:
        sys.path.insert(0, package)
    backend = importlib.import_module("luminal.torch").backend
    options = {**options, "fallback": False}
    return eager(
        torch.compile(copy.deepcopy(module), backend=backend, fullgraph=True, dynamic=False, options=options), inputs
    )


def onnx_runtime(module: nn.Module, inputs: Sequence[Tensor], path: Path, threads: int) -> Contender:
    write_once(path, lambda to: torch.onnx.export(module, tuple(inputs), to, external_data=False, verbose=False))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {argument.name: value.numpy() for argument, value in zip(session.get_inputs(), inputs, strict=True)}
    # Like Luminal, it writes to an output that is allocated once.
    [output] = session.run(None, feed)
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)

    def call() -> Any:
        session.run_with_iobinding(binding)
        return output

    return in_process(call)


def write_once(path: Path, write: Callable[[Path], object]) -> None:
    """Makes `path` unless it exists. An interrupted export leaves nothing that a later run would trust."""
    if not path.exists():
        partial = path.with_stem("partial")
        write(partial)
        partial.replace(path)


def export_linalg(module: nn.Module, inputs: Sequence[Tensor], path: Path) -> None:
    """torch-mlir is built on a newer MLIR, whose bytecode MLIR 22 cannot read, so this goes through text."""
    text = str(fx.export_and_import(module, *inputs, output_type="linalg-on-tensors"))
    command = [f"{BIN}/luminal-opt", "--emit-bytecode", "-o", str(path)]
    if subprocess.run(command, input=text, text=True, check=False).returncode:
        raise ContenderError("luminal-opt cannot read torch-mlir's export")


@contextmanager
def luminal(module: nn.Module, inputs: Sequence[Tensor], folder: Path, options: Sequence[str]) -> Iterator[Contender]:
    """A luminal-runner that has compiled the module and waits for requests. It leaves report.json in `folder`."""
    program, output = folder / "program.mlirbc", folder / "output.npy"
    write_once(program, lambda to: export_linalg(module, inputs, to))
    output.unlink(missing_ok=True)
    command = [f"{BIN}/luminal-runner", str(program), f"--output=@{output}", f"--report={folder}/report.json"]
    for i, value in enumerate(inputs):
        np.save(folder / f"input{i}.npy", value.numpy())
        command.append(f"--input=@{folder}/input{i}.npy")
    command += ["--benchmark-on-request", *options]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(request: str) -> str:
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            if reply := process.stdout.readline():
                return str(reply).strip()
            raise ContenderError(f"luminal-runner exited with status {process.wait()}")

        if (greeting := ask("")) != "ready":
            raise ContenderError(f"luminal-runner printed {greeting!r}, not 'ready'")
        yield Contender(np.load(output), lambda count: [float(ms) for ms in ask(f"{count}\n").split()])
    if process.returncode:
        raise ContenderError(f"luminal-runner exited with status {process.returncode}")


@dataclass(frozen=True)
class Limits:
    flops_per_s: float
    bytes_per_s: float

    @staticmethod
    def measure(threads: int) -> "Limits":
        return Limits(**json.loads(subprocess.check_output([BIN / "luminal-machine-limits", str(threads)])))
