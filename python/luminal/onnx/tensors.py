"""What an ONNX name stands for while a graph is converted, and the types of its elements."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from luminal.graph import Element, Graph, Shape, Unsupported, Value

if TYPE_CHECKING:
    from luminal.onnx.node import Node

Array = NDArray[Any]
DType = np.dtype[Any]

# A constant of at most so many elements is a literal and may be folded. A larger one is a parameter.
SMALL = 64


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

    `decided` has the elements that a probe has found.
    """

    graph: Graph
    shape: Shape
    dtype: DType
    constant: Array | None = None
    decided: Array | None = None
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

    @property
    def value(self) -> Value:
        """A constant enters the program when it is first computed with."""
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
