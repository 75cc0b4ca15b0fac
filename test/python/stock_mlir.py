"""Runs a function on tensors with nothing but the stock mlir-opt and mlir-runner."""

from pathlib import Path

import numpy as np

from tools import LLVM_TOOLS, run

TO_LLVM = [
    "--buffer-deallocation-pipeline",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-vector-to-llvm",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def shape_text(shape, dtype):
    dtype = np.dtype(dtype)
    named = {"bool": "i1", "bfloat16": "bf16"}.get(dtype.name)
    element = named or {"f": "f", "i": "i", "u": "ui"}[dtype.kind] + str(8 * dtype.itemsize)
    return "".join(f"{size}x" for size in shape) + element


def transfer(function, descriptor, buffer, shape, dtype):
    """Calls `read` or `write` of the C library on all of a buffer."""
    return f"""
      {buffer}_at = memref.extract_aligned_pointer_as_index {buffer} : memref<{shape_text(shape, dtype)}> -> index
      {buffer}_file = arith.constant {descriptor} : i32
      {buffer}_size = arith.constant {int(np.prod(shape)) * np.dtype(dtype).itemsize} : index
      call @{function}({buffer}_file, {buffer}_at, {buffer}_size) : (i32, index, index) -> index"""


def entry(function, inputs, results):
    """A function that reads the inputs from standard input, and writes the results to standard output."""
    body = ""
    for i, x in enumerate(inputs):
        text = shape_text(x.shape, x.dtype)
        body += f"\n%in{i} = memref.alloc() {{bufferization.manual_deallocation}} : memref<{text}>"
        body += transfer("read", 0, f"%in{i}", x.shape, x.dtype)
        body += f"\n%x{i} = bufferization.to_tensor %in{i} restrict writable : memref<{text}> to tensor<{text}>"
    operands = ", ".join(f"%x{i}" for i in range(len(inputs)))
    takes = ", ".join(f"tensor<{shape_text(x.shape, x.dtype)}>" for x in inputs)
    gives = ", ".join(f"tensor<{shape_text(*result)}>" for result in results)
    body += f"\n%y:{len(results)} = call @{function}({operands}) : ({takes}) -> ({gives})"
    for i, result in enumerate(results):
        text = shape_text(*result)
        body += f"""
      %out{i} = memref.alloc() {{bufferization.manual_deallocation}} : memref<{text}>
      bufferization.materialize_in_destination %y#{i} in writable %out{i} : (tensor<{text}>, memref<{text}>) -> ()"""
        body += transfer("write", 1, f"%out{i}", *result)
    declarations = "".join(f"func.func private @{name}(i32, index, index) -> index\n" for name in ("read", "write"))
    return f"{declarations}func.func @entry() {{{body}\nreturn\n}}\n"


def execute(module: str, inputs, results, folder: Path, function="main", in_place=False):
    """The values of `function` in the printed `module`. `results` gives the shape and dtype of each.

    With `in_place`, bufferization fails unless each loop yields the buffers that it was given.
    """
    end = module.index("\n}\n", module.index("module"))
    (folder / "whole.mlir").write_text(f"{module[:end]}\n{entry(function, inputs, results)}{module[end:]}")
    (folder / "inputs").write_bytes(b"".join(x.tobytes() for x in inputs))
    options = f"bufferize-function-boundaries allow-return-allocs-from-loops={int(not in_place)}"
    bufferize = ["--convert-elementwise-to-linalg", f"--one-shot-bufferize={options}"]
    run(LLVM_TOOLS / "mlir-opt", folder / "whole.mlir", *bufferize, *TO_LLVM, "-o", folder / "lowered.mlir")
    runner = f"{LLVM_TOOLS}/mlir-runner lowered.mlir -e entry --entry-point-result=void"
    run(
        "sh", "-c", f"{runner} --shared-libs={LLVM_TOOLS}/../lib/libmlir_c_runner_utils.so <inputs >results", cwd=folder
    )
    with (folder / "results").open("rb") as file:
        return [
            np.frombuffer(file.read(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)
            for shape, dtype in results
        ]
