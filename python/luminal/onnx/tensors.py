"""What an ONNX name stands for while a graph is converted, and the types of its elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from luminal.graph import Element, Graph, Shape, Unsupported, Value, concatenate, is_dynamic, lower, upper

if TYPE_CHECKING:
    from luminal.onnx.node import Node

Array = NDArray[Any]
DType = np.dtype[Any]

# A constant of at most so many elements is a literal and may be folded. A larger one is a parameter.
SMALL = 64


def is_small(shape: Sequence[int]) -> bool:
    return not is_dynamic(*shape) and math.prod(shape) <= SMALL


def fit(sizes: Array, dtype: DType) -> bool:
    """Whether the type holds every value that they may have, so that arithmetic on sizes need not wrap."""
    if dtype.kind not in "iu":
        return dtype.kind == "b" and not is_dynamic(*sizes.flat)
    return all(np.iinfo(dtype).min <= lower(each) and upper(each) <= np.iinfo(dtype).max for each in sizes.flat)


def type_name(code: int) -> str:
    """As ONNX's schemas spell it."""
    if code == TensorProto.UNDEFINED or code not in TensorProto.DataType.values():
        raise ValueError(f"{code} is no element type")
    return str(TensorProto.DataType.Name(code)).lower()


def dtype_of(code: int) -> DType:
    name = type_name(code)
    if name.startswith(("string", "complex")):
        raise Unsupported(f"elements of type {name} are not supported")
    dtype: DType = helper.tensor_dtype_to_np_dtype(code)
    return dtype


def code_of(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def is_narrow(dtype: DType) -> bool:
    """The dialect lacks floats of 8 bits or fewer and integers below 8 bits. Programs hold each in a byte."""
    return Element.named(dtype.name) is None


def storage_element(dtype: DType) -> Element:
    return Element.named(dtype.name) or Element.U8


def storage_array(array: Array) -> Array:
    return array.view(np.uint8) if is_narrow(array.dtype) else array


def element_of(code: int) -> Element:
    dtype = dtype_of(code)
    if is_narrow(dtype):
        raise Unsupported(f"it cannot compute in {type_name(code)}")
    return storage_element(dtype)


_DTYPES = {
    Element.named(dtype.name): dtype
    for dtype in map(helper.tensor_dtype_to_np_dtype, helper.get_all_tensor_dtypes())
    if not is_narrow(dtype)
}


def dtype_of_element(element: Element) -> DType:
    dtype: DType = _DTYPES[element]
    return dtype


@dataclass(eq=False)
class Tensor:
    """Unless it `varies`, it follows from the model and the shapes of its inputs, and may be known as `constant`.

    `decided` has the elements that a probe has found. `sizes` has them as objects, if some are a `Size`.
    """

    graph: Graph
    shape: Shape
    dtype: DType
    constant: Array | None = None
    decided: Array | None = None
    sizes: Array | None = None
    varies: bool = True
    name: str = ""
    producer: "Node | None" = None
    _value: Value | None = None

    @staticmethod
    def computed(value: Value, dtype: DType | None = None, producer: "Node | None" = None) -> "Tensor":
        dtype = dtype_of_element(value.element) if dtype is None else dtype
        return Tensor(value.graph, value.shape, dtype, producer=producer, _value=value)

    @staticmethod
    def known(graph: Graph, array: Array, name: str = "") -> "Tensor":
        return Tensor(graph, array.shape, array.dtype, constant=array, varies=False, name=name)

    @staticmethod
    def of_sizes(graph: Graph, numbers: Any, dtype: DType) -> "Tensor":
        """A constant, unless one of the `numbers` is dynamic."""
        array = np.array(numbers, object)
        if not is_dynamic(*array.flat):
            return Tensor.known(graph, array.astype(dtype))
        return Tensor(graph, array.shape, dtype, sizes=array, varies=False)

    @property
    def value(self) -> Value:
        """A constant enters the program when it is first computed with."""
        if self._value is None and self.sizes is not None:
            numbers = [self.graph.full((1,), each, storage_element(self.dtype)) for each in self.sizes.flat]
            self._value = concatenate(numbers, 0).reshape(self.shape)
        if self._value is None:
            assert self.constant is not None
            data = storage_array(self.constant)
            if data.size <= SMALL:
                self._value = self.graph.constant(data)
            else:
                name = self.name if self.name and self.name not in self.graph.parameters else None
                self._value = self.graph.parameter(self.shape, storage_element(self.dtype), data, name)
        return self._value


# A list is a sequence. None is an omitted operand, or an optional without an element.
Item = Tensor | list[Tensor] | None
