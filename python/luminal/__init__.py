"""Luminal searches for fast tensor kernels. PyTorch, JAX and ONNX are imported only when they are used."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, overload

from luminal._native import Array, Error, Resident, list_devices, list_rules
from luminal._native import version as __version__
from luminal.program import Device, Program, StrPath, TensorSpec, compile_text, load

if TYPE_CHECKING:
    from luminal.jax_jit import Function

__all__ = [
    "Array",
    "Device",
    "Error",
    "Program",
    "Resident",
    "TensorSpec",
    "__version__",
    "compile",
    "compile_text",
    "export",
    "grad",
    "jit",
    "list_devices",
    "list_rules",
    "load",
    "value_and_grad",
]


def compile(source: Any, **options: Any) -> Any:
    """Compiles an ONNX or MLIR file, a `ModelProto` or MLIR itself, to a callable on NumPy arrays or DLPack tensors.

    A string with a `{` is MLIR unless a file has that name. The options are those of `luminal-runner`.
    MLIR whose arguments have `?` dimensions gives a `BoundedProgram`.
    """
    if _is_onnx(source):
        return _frontend("onnx", "onnx").compile(source, **options)
    if not isinstance(source, str | bytes | os.PathLike):
        raise Error(f"the source should be a path or MLIR, not a {type(source).__name__}")
    mlir = importlib.import_module("luminal.mlir")
    if isinstance(source, bytes) or (isinstance(source, str) and "{" in source and not os.path.exists(source)):  # noqa: PTH110
        return mlir.compile_text(source, **options)
    return mlir.compile_file(source, **options)


def export(model: Any, example_inputs: Any, path: StrPath, **options: Any) -> Any:
    """Compiles a PyTorch or ONNX model for inputs like these, and writes a file that `load` and the C runtime read."""
    name = "onnx" if _is_onnx(model) else "torch"
    return _frontend(name, name).export(model, example_inputs, path, **options)


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> "Function": ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], "Function"]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    **options: Any,
) -> Any:
    """Stands in for `jax.jit`, also as a decorator with or without arguments."""
    if function is None:
        return functools.partial(jit, static_argnums=static_argnums, static_argnames=static_argnames, **options)
    return _frontend("jax_jit", "jax").Function(function, static_argnums, static_argnames, options)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> "Function":
    """Stands in for `jax.jit(jax.grad(function))`, also within `jit` or another `grad`. The options are `jit`'s."""
    compiled: Function = _frontend("jax_grad", "jax").gradient_function(function, argnums, has_aux, False, **options)
    return compiled


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> "Function":
    """As `grad`, but gives a pair of what the function returns and the gradients."""
    compiled: Function = _frontend("jax_grad", "jax").gradient_function(function, argnums, has_aux, True, **options)
    return compiled


def _is_onnx(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(".onnx")
    return isinstance(source, getattr(sys.modules.get("onnx"), "ModelProto", ()))


def _frontend(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(f"luminal.{module}")
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise Error(f"this needs the package {package}, which is not installed") from error


def __getattr__(name: str) -> ModuleType:
    if name in ("llm", "onnx", "torch", "training"):
        return importlib.import_module(f"luminal.{name}")
    raise AttributeError(f"module 'luminal' has no attribute {name!r}")
