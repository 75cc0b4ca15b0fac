"""Writes GPU_KERNELS as linalg, through torch-mlir, without allocating their tensors.

    python3 -m benchmarks.export FOLDER [NAME ...] [--small] [--dtype=float16]

The arguments of FOLDER/NAME.mlir are the workload's inputs and then `weights_of(module)`, which are marked as
parameters: luminal-runner binds them by name with --parameters.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_mlir import fx, ir

from benchmarks.workloads import GPU_KERNELS, SMALL_GPU_KERNELS, weights_of


class WeightsAsArguments(nn.Module):
    def __init__(self, module: nn.Module):
        super().__init__()
        # In a tuple the module is no child, so the export holds none of its tensors.
        self.hidden, self.names = (module,), list(weights_of(module))

    def forward(self, inputs: tuple[Tensor, ...], weights: tuple[Tensor, ...]) -> Tensor:
        result: Tensor = torch.func.functional_call(self.hidden[0], dict(zip(self.names, weights, strict=True)), inputs)
        return result


def to_linalg(module: nn.Module, inputs: Sequence[Tensor]) -> str:
    """Only the shapes and types of the tensors are read, so they may be on the device "meta"."""
    weights = weights_of(module)
    with torch._subclasses.FakeTensorMode():
        arguments = [tuple(torch.empty(x.shape, dtype=x.dtype) for x in xs) for xs in (inputs, weights.values())]
    exported = fx.export_and_import(WeightsAsArguments(module), *arguments, output_type="linalg-on-tensors")
    [main] = (op for op in exported.body.operations if op.operation.name == "func.func")
    with exported.context:
        marks: list[dict[str, object]] = [{}] * len(inputs)
        marks += [{"luminal.parameter": ir.StringAttr.get(name)} for name in weights]
        main.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(mark) for mark in marks])
    return str(exported)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--small", action="store_true", help="sizes that a simulator can run")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    options = parser.parse_args()
    workloads = SMALL_GPU_KERNELS if options.small else GPU_KERNELS
    if unknown := [name for name in options.names if name not in workloads]:
        parser.error(f"unknown workload {unknown[0]!r}; the workloads are {', '.join(workloads)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or workloads:
        case = workloads[name].build_in(getattr(torch, options.dtype), "meta")
        (options.folder / f"{name}.mlir").write_text(to_linalg(*case))


if __name__ == "__main__":
    main()
