"""Comparisons, selections, and operators on truth values and bits."""

import math
import operator
from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Element, Operand, Value
from luminal.torch.aten.elements import promoted
from luminal.torch.aten.registry import Call, lowers

Binary = Callable[[Value, Value], Value]


def _comparison(name: str, compare: Binary) -> None:
    @lowers(f"{name}.Tensor {name}.Scalar prims::{name}")
    def lowering(call: Call, a: Operand, b: Operand) -> Value:
        element = promoted(a, b)
        return compare(call.tensor(a, element), call.tensor(b, element))


def _in_result_type(names: str, combine: Binary) -> None:
    @lowers(names)
    def lowering(call: Call, a: Operand, b: Operand) -> Value:
        return combine(call.tensor(a, call.element), call.tensor(b, call.element))


def _bitwise(name: str) -> str:
    return f"bitwise_{name}.Tensor bitwise_{name}.Scalar bitwise_{name}.Scalar_Tensor prims::bitwise_{name}"


def _shift(side: str) -> str:
    short, long = f"__{side[0]}shift__", f"bitwise_{side}_shift"
    return f"{short}.Tensor {short}.Scalar {long}.Tensor {long}.Tensor_Scalar {long}.Scalar_Tensor"


_comparison("eq", g.equal)
_comparison("ne", lambda a, b: ~g.equal(a, b))
_comparison("lt", operator.lt)
_comparison("le", operator.le)
_comparison("gt", operator.gt)
_comparison("ge", operator.ge)
_in_result_type(f"logical_and {_bitwise('and')}", operator.and_)
_in_result_type(f"logical_or {_bitwise('or')}", operator.or_)
_in_result_type(f"logical_xor {_bitwise('xor')}", operator.xor)
_in_result_type(_shift("left"), operator.lshift)
_in_result_type(_shift("right"), operator.rshift)


@lowers("logical_not bitwise_not prims::bitwise_not")
def invert(call: Call, x: Value) -> Value:
    return ~x.cast(call.element)


@lowers("where.self prims::where")
def where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return g.where(condition.cast(Element.BOOL), call.tensor(a, call.element), call.tensor(b, call.element))


@lowers("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return where(call, mask, fill, x)


@lowers("isnan")
def isnan(call: Call, x: Value) -> Value:
    return g.is_nan(x)


@lowers("isinf")
def isinf(call: Call, x: Value) -> Value:
    return g.is_inf(x)


@lowers("prims::isfinite")
def isfinite(call: Call, x: Value) -> Value:
    return abs(x) < math.inf if x.element.is_float else call.full(True)


def has_sign_bit(x: Value) -> Value:
    return (g.bitcast(x, Element(f"i{x.element.bits}")) if x.element.is_float else x) < 0


@lowers("signbit prims::signbit")
def signbit(call: Call, x: Value) -> Value:
    return has_sign_bit(x)


@lowers("tril")
def tril(call: Call, x: Value, diagonal: int) -> Value:
    return g.where(_above_diagonal(x) <= diagonal, x, 0)


@lowers("triu")
def triu(call: Call, x: Value, diagonal: int) -> Value:
    return g.where(_above_diagonal(x) >= diagonal, x, 0)


def _above_diagonal(x: Value) -> Value:
    return x.graph.iota(x.shape[-2:], lambda at: at[1] - at[0])
