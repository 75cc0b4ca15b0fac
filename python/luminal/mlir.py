"""MLIR as a frontend. A function with `?` dimensions has variants, which the native compiler bounds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from luminal import _native
from luminal.bounded import BoundedProgram, Result, Signature, Sizes, Variant
from luminal.graph import lower, upper
from luminal.program import Parameters, Program, StrPath, compile_variant, encode_path, is_saved, load
from luminal.variants import parse_bounds


def compile_file(path: StrPath, parameters: Parameters = None, **options: Any) -> Program | BoundedProgram:
    if is_saved(path):
        return load(path, parameters=parameters, **options)
    return _compile(encode_path(path), None, parameters, options)


def compile_text(text: str | bytes, parameters: Parameters = None, **options: Any) -> Program | BoundedProgram:
    return _compile(b"<text>", text.encode() if isinstance(text, str) else text, parameters, options)


def _compile(
    path: bytes, text: bytes | None, parameters: Parameters, options: dict[str, Any]
) -> Program | BoundedProgram:
    bound = [f"{name}={number}" for name, number in parse_bounds(options.pop("bound", None)).items()]
    found, _ = compile_variant(path, text, parameters, {**options, "bound": bound}, "ask")
    if isinstance(found, Program):
        return found
    # A variant may be compiled long after this, when the file has changed.
    source = Path(os.fsdecode(path)).read_bytes() if text is None else text
    weights = dict(parameters) if isinstance(parameters, Mapping) else parameters

    def compile_at(extents: dict[str, int], options: dict[str, Any]) -> Variant:
        ranges = [(lower(extent), upper(extent)) for extent in extents.values()]
        program, signature = compile_variant(path, source, weights, {**options, "bound": bound}, ranges)
        assert isinstance(program, Program)
        assert signature is not None

        def signature_at(sizes: Sizes) -> Signature:
            arguments, results = signature.at([sizes[name] for name in extents])
            return Signature(arguments, [Result(tuple(shape), tuple(shape)) for shape in results])

        return Variant(program, signature_at)

    program = _DynamicProgram(found, compile_at, options)
    program.compile_ahead()
    return program


class _DynamicProgram(BoundedProgram):
    _falls_back = False

    def __init__(self, inputs: _native.DynamicInputs, compile_at: Any, options: dict[str, Any]) -> None:
        bounds = {os.fsdecode(name): bound for name, bound in inputs.dimensions}
        declared = {name: bound for name, bound in bounds.items() if bound is not None}
        super().__init__([list(bounds)], compile_at, declared, **options)
        self._inputs = inputs

    def compile_ahead(self) -> None:
        """Also raises what keeps the function from being compiled at its bounds."""
        if len(self._bounds) == len(self._names):
            self._variants.find([self._bounds[name] for name in self._names])

    def _sizes(self, arrays: Sequence[NDArray[Any]]) -> dict[str, int]:
        return dict(zip(self._names, self._inputs.measure([array.shape for array in arrays]), strict=True))
