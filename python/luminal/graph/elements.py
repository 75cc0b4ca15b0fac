"""The element types of the dialect, and their literals."""

import math
from enum import Enum

Scalar = bool | int | float


class Element(Enum):
    """Each has MLIR's name as its value."""

    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    BOOL = "i1"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "ui8"
    U16 = "ui16"
    U32 = "ui32"
    U64 = "ui64"

    @property
    def bits(self) -> int:
        return int(self.value.lstrip("bfui"))

    @property
    def is_float(self) -> bool:
        return "f" in self.value

    @property
    def is_unsigned(self) -> bool:
        return self.value[0] == "u"

    @property
    def is_integer(self) -> bool:
        """False for `BOOL`."""
        return not self.is_float and self is not Element.BOOL

    @property
    def lowest(self) -> Scalar:
        if self.is_float:
            return -math.inf
        return -(1 << self.bits - 1) if self.is_integer and not self.is_unsigned else 0

    @property
    def highest(self) -> Scalar:
        return math.inf if self.is_float else (1 << self.bits) - 1 + self.lowest

    @property
    def numpy_name(self) -> str:
        """PyTorch and JAX name their types alike."""
        if self in (Element.BOOL, Element.BF16):
            return "bool" if self is Element.BOOL else "bfloat16"
        return ("float" if self.is_float else "uint" if self.is_unsigned else "int") + str(self.bits)

    @staticmethod
    def named(numpy_name: str) -> "Element | None":
        return _BY_NUMPY_NAME.get(numpy_name)

    def literal(self, value: Scalar) -> str:
        """Floats round, integers wrap, and a float becomes an integer as it does in a cast."""
        if self is Element.BOOL:
            return "true" if value else "false"
        if self.is_integer:
            if isinstance(value, float):
                value = 0 if math.isnan(value) else min(max(value, self.lowest), self.highest)
            return str((int(value) - int(self.lowest)) % (1 << self.bits) + int(self.lowest))
        if math.isfinite(value):
            return f"{value:.17e}"
        fraction = _FRACTION_BITS[self]
        infinity = (1 << self.bits - 1) - (1 << fraction)
        return hex(infinity | (1 << fraction - 1 if math.isnan(value) else (value < 0) << self.bits - 1))


_BY_NUMPY_NAME = {element.numpy_name: element for element in Element}
_FRACTION_BITS = {Element.F16: 10, Element.BF16: 7, Element.F32: 23, Element.F64: 52}
