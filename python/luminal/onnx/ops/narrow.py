"""Converts to and from the types of at most 8 bits that the dialect lacks. A program holds each element in a byte."""

import ml_dtypes
import numpy as np

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.tensors import DType, Tensor, is_narrow, storage_element

_EXPONENT_ONLY = "float8_e8m0fnu"


def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def decode(tensor: Tensor) -> Value:
    """The same numbers in a type of the dialect."""
    codes, dtype = tensor.value, tensor.dtype
    if not is_narrow(dtype):
        return codes
    if is_integer(dtype):
        info = ml_dtypes.iinfo(dtype)
        sign, mask = -int(info.min), (1 << int(info.bits)) - 1
        return ((codes.cast(Element.I8) & mask) ^ sign) - sign
    with np.errstate(invalid="ignore"):
        table = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    return g.gather(codes.graph.constant(table), [codes.cast(Element.I32)])


def encode(x: Value, dtype: DType, saturate: bool = True, rounding: str = "up", keep_inf: bool = False) -> Tensor:
    """As Cast does. With `keep_inf`, an infinity does not saturate."""
    if not is_narrow(dtype):
        return Tensor.computed(x.cast(storage_element(dtype)))
    if is_integer(dtype):
        info, whole = ml_dtypes.iinfo(dtype), x.cast(Element.I32)
        if x.element.is_float:
            # ONNX leaves a float out of range undefined, and its tests expect 0.
            whole = g.where((whole < int(info.min)) | (whole > int(info.max)), 0, whole)
        codes = whole & (1 << info.bits) - 1
    else:
        x = x if x.element is Element.F64 else x.cast(Element.F32)
        exponent_only = dtype.name == _EXPONENT_ONLY
        codes = _power_of_two(x, saturate, rounding) if exponent_only else _float(x, dtype, saturate, keep_inf)
    return Tensor.computed(codes.cast(Element.U8), dtype)


def _layout(x: Value) -> tuple[Element, int, int]:
    """The integer of its width, its bits of fraction and the bias of its exponent."""
    return (Element.I64, 52, 1023) if x.element is Element.F64 else (Element.I32, 23, 127)


def _float(x: Value, dtype: DType, saturate: bool, keep_inf: bool) -> Value:
    def code(number: float) -> int:
        with np.errstate(all="ignore"):
            return int(np.array(number, np.float32).astype(dtype).view(np.uint8))

    info, (integer, fraction, bias) = ml_dtypes.finfo(dtype), _layout(x)
    largest = float(info.max)
    size = g.minimum(abs(x), 2 * largest)
    exponent = g.maximum((g.bitcast(size, integer) >> fraction) - bias, info.minexp)
    steps = g.round_even(size * g.bitcast((bias + info.nmant - exponent) << fraction, x.element))
    # A carry out of the fraction, and the leading one of a normal number, both land in the exponent.
    codes = ((exponent - info.minexp) << info.nmant) + steps.cast(integer)
    codes = g.where(codes > code(largest), code(largest if saturate else np.inf), codes)
    codes = g.where(g.is_inf(x), code(np.inf), codes) if keep_inf else codes
    negative = g.bitcast(x, integer) < 0
    negative = negative if code(-0.0) else negative & (codes > 0)
    return g.where(g.is_nan(x), code(np.nan), g.where(negative, codes | 1 << info.bits - 1, codes))


def _power_of_two(x: Value, saturate: bool, rounding: str) -> Value:
    integer, fraction, bias = _layout(x)
    size, least, largest = abs(x), 2.0**-127, 2.0**127
    # The least power is subnormal in f32, and normal once doubled.
    doubled = size < 1
    bits = g.bitcast(g.minimum(g.maximum(g.where(doubled, size * 2, size), 2 * least), largest), integer)
    carry = {"up": (1 << fraction) - 1, "nearest": 1 << fraction - 1, "down": 0}[rounding]
    codes = ((bits + carry) >> fraction) - doubled.cast(integer) + (127 - bias)
    return g.where(g.is_nan(x) if saturate else ~((size >= least) & (size <= largest)), 255, codes)
