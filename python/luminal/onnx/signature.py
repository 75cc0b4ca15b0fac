"""The inputs that a model declares, and the checks of a call against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from luminal import Error
from luminal.graph import Shape, Unsupported
from luminal.onnx.tensors import DType, dtype_of, storage_array

# The shape of each tensor of an argument, or None for an optional without an element.
Layout = tuple[Shape, ...] | None


@dataclass(frozen=True)
class Port:
    """An input or an output. In `shape`, a string or None is an extent that each call chooses.

    `shape` is None if the rank is open too, and `dtype` if an output has no declared type.
    """

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool = False
    is_optional: bool = False

    @staticmethod
    def read(info: ValueInfoProto, is_input: bool) -> "Port":
        declared = info.type
        if is_optional := declared.HasField("optional_type"):
            declared = declared.optional_type.elem_type
        if is_sequence := declared.HasField("sequence_type"):
            declared = declared.sequence_type.elem_type
        kind, tensor = declared.WhichOneof("value"), declared.tensor_type
        try:
            if kind not in (None, "tensor_type"):
                raise Unsupported(f"a {kind.removesuffix('_type').replace('_', ' ')} is not supported here")
            dtype = dtype_of(tensor.elem_type) if tensor.elem_type or is_input else None
        except (Unsupported, ValueError) as error:
            raise type(error)(f"{'input' if is_input else 'output'} {info.name!r}: {error}") from None
        shape = tuple(
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
            for dim in tensor.shape.dim
        )
        return Port(info.name, dtype, shape if tensor.HasField("shape") else None, is_sequence, is_optional)

    @property
    def fixed_shape(self) -> Shape | None:
        if self.shape is None or self.is_sequence or self.is_optional:
            return None
        extents = tuple(extent for extent in self.shape if isinstance(extent, int))
        return extents if extents == self.shape else None

    @property
    def named_shape(self) -> tuple[int | str, ...]:
        """An open extent without a name is called after its input and axis, as `x.0`."""
        return tuple(f"{self.name}.{axis}" if each is None else each for axis, each in enumerate(self.shape or ()))

    def take(self, given: Any, tensors: list[Any]) -> Layout:
        """Appends the tensors of an argument."""
        if given is None and self.is_optional:
            return None
        if not self.is_sequence:
            return (self._take_tensor(given, tensors),)
        if not isinstance(given, list | tuple):
            raise Error(f"input {self.name!r} should be a list of tensors, not a {type(given).__name__}")
        return tuple(self._take_tensor(each, tensors) for each in given)

    def _take_tensor(self, tensor: Any, tensors: list[Any]) -> Shape:
        if isinstance(tensor, np.ndarray | np.generic):
            tensor = np.asarray(tensor)
        elif not hasattr(tensor, "__dlpack__"):
            raise Error(
                f"input {self.name!r} should be a NumPy array or a DLPack tensor, not a {type(tensor).__name__}"
            )
        elif not hasattr(tensor, "shape") or not hasattr(tensor, "dtype"):
            try:
                tensor = np.from_dlpack(tensor)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise Error(f"input {self.name!r} has no shape and dtype, and NumPy cannot read it: {error}") from None
        assert self.dtype is not None
        shape, is_array = tuple(tensor.shape), isinstance(tensor, np.ndarray)
        found = tensor.dtype.name if is_array else str(tensor.dtype).rpartition(".")[2]
        if found != self.dtype.name or not self._allows(shape):
            extents = "" if self.shape is None else f"[{', '.join('?' if n is None else str(n) for n in self.shape)}]"
            raise Error(f"input {self.name!r} is {found}{list(shape)}, but should be {self.dtype.name}{extents}")
        tensors.append(storage_array(tensor) if is_array else tensor)
        return shape

    def _allows(self, shape: Shape) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(a == b for a, b in pairs if isinstance(a, int))


def match(
    required: Sequence[Port], defaulted: Sequence[Port], positional: Sequence[Any], named: Mapping[str, Any]
) -> list[tuple[Port, Any]]:
    """In the model's order. An input that has an initializer is given by name or not at all."""
    given = {port.name: argument for port, argument in zip(required, positional, strict=False)}
    ports = {port.name: port for port in (*required, *defaulted)}

    def refusal(cause: str) -> Error:
        return Error(f"{cause}; the model's inputs are {', '.join(repr(port.name) for port in required) or 'none'}")

    if len(positional) > len(required):
        raise refusal(f"{len(positional)} inputs are given")
    for name in named:
        if name in given or name not in ports:
            raise refusal(f"input {name!r} is given twice" if name in given else f"there is no input {name!r}")
    given.update(named)
    for port in required:
        if port.name not in given and not port.is_optional:
            raise refusal(f"input {port.name!r} is missing")
    return [(port, given.get(port.name)) for port in (*required, *(each for each in defaulted if each.name in given))]
