"""Runs ONNX models. docs/onnx.md says what is supported."""

from typing import Any

from onnx import ModelProto

from luminal.onnx.backend import Backend
from luminal.onnx.model import Model
from luminal.onnx.signature import Port
from luminal.program import Program, StrPath

__all__ = ["Backend", "Model", "Port", "compile", "export"]


def compile(model: ModelProto | StrPath, **options: Any) -> Model:
    """Compiles now if the model fixes or `bound` limits all its shapes, and otherwise as calls need it."""
    compiled = Model(model, options)
    compiled.compile_ahead()
    return compiled


def export(model: ModelProto | StrPath, example_inputs: Any, path: StrPath, **options: Any) -> Program:
    """Writes a program file for the shapes of `example_inputs`: a list, a mapping by name, or the only input."""
    inputs = example_inputs if isinstance(example_inputs, list | tuple) else [example_inputs]
    program = Model(model, options).standalone(*inputs)
    program.save(path)
    return program
