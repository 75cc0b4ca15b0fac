"""PyTorch's element types, and how its operators convert between them."""

from functools import cache

import torch

from luminal.graph import Element, Operand, Size, Unsupported, Value


@cache
def to_element(dtype: torch.dtype) -> Element:
    """Raises `Unsupported` for complex, quantized and 8-bit float types."""
    element = Element.named(str(dtype).removeprefix("torch."))
    if element is None:
        raise Unsupported(f"elements of type {dtype} are not supported")
    return element


def to_dtype(element: Element) -> torch.dtype:
    return getattr(torch, element.numpy_name)


def computed_in(element: Element) -> Element:
    """The type of an operator's intermediate values."""
    return Element.F32 if element in (Element.F16, Element.BF16) else element


def convert(x: Value, element: Element) -> Value:
    """As `Tensor.to`: a float that does not fit a short integer wraps."""
    if x.element.is_float and element.is_integer and (element.bits < 32 or element is Element.U32):
        x = x.cast(Element.I64)
    return x.cast(element)


def promoted(a: Operand, b: Operand) -> Element:
    """`torch.result_type`, by which numbers and tensors of rank 0 yield to other tensors of their kind."""
    return to_element(torch.result_type(_stand_in(a), _stand_in(b)))


def _stand_in(x: Operand) -> object:
    if isinstance(x, Value):
        return torch.empty((1,) * min(x.rank, 1), dtype=to_dtype(x.element), device="meta")
    return 1 if isinstance(x, Size) else x
