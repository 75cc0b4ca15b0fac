"""Functions of each element. Those of floats follow C at their edges."""

import math
from collections.abc import Callable

from luminal.graph.elements import Element
from luminal.graph.value import Operand, Value, broadcast_shapes, call, emit_elementwise, emit_pointwise, unify

Unary = Callable[[Value], Value]


def _emit(op: str, *values: Value) -> Value:
    return emit_elementwise(values, values[0].element, lambda xs, to: f"{op} {', '.join(x.name for x in xs)} : {to}")


def _op(name: str) -> Unary:
    return lambda x: _emit(name, x)


def _library(function: str) -> Unary:
    return lambda x: call(function, x)


exp2, log2, sin, recip, sqrt = (_op(f"luminal.{name}") for name in ("exp2", "log2", "sin", "recip", "sqrt"))
exp, expm1, log, log1p, rsqrt = map(_library, ("exp", "expm1", "log", "log1p", "rsqrt"))
cos, tan, tanh, erf, erfc = map(_library, ("cos", "tan", "tanh", "erf", "erfc"))
floor, ceil, trunc, round_away, round_even = map(_library, ("floor", "ceil", "trunc", "round", "round_even"))
asin, acos, atan, sinh, cosh = (_op(f"math.{name}") for name in ("asin", "acos", "atan", "sinh", "cosh"))
asinh, acosh, atanh, cbrt, log10 = (_op(f"math.{name}") for name in ("asinh", "acosh", "atanh", "cbrt", "log10"))


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` or `b` must be a `Value`."""
    values = [condition, *unify(a, b)]
    shape = broadcast_shapes(*(value.shape for value in values))
    return emit_pointwise("luminal.call select({})", [x.broadcast_to(shape) for x in values], values[1].element)


def equal(a: Operand, b: Operand) -> Value:
    return call("equal", a, b, result=Element.BOOL)


def maximum(a: Operand, b: Operand) -> Value:
    """NaN if either is."""
    return call("max", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return call("min", a, b)


def atan2(y: Operand, x: Operand) -> Value:
    return call("atan2", y, x)


def copy_sign(magnitude: Operand, sign: Operand) -> Value:
    return call("copy_sign", magnitude, sign)


def bitcast(x: Value, element: Element) -> Value:
    return x if element is x.element else call("bitcast", x, result=element)


def is_nan(x: Value) -> Value:
    return ~equal(x, x) if x.element.is_float else x.graph.full(x.shape, False, Element.BOOL)


def is_inf(x: Value) -> Value:
    return equal(abs(x), math.inf) if x.element.is_float else x.graph.full(x.shape, False, Element.BOOL)


def power(base: Operand, exponent: Operand) -> Value:
    """Integers wrap."""
    x, y = unify(base, exponent)
    if x.element.is_float:
        return _emit("math.powf", x, y)
    return _emit("math.ipowi", x.cast(Element.I64), y.cast(Element.I64)).cast(x.element)


def quotient(a: Operand, b: Operand) -> Value:
    """Of integers, rounded toward zero."""
    return call("quotient", a, b)


def floor_mod(a: Operand, b: Operand) -> Value:
    """Python's `%`."""
    x, y = unify(a, b)
    rest = x % y
    return where(_opposes(rest, y), rest + y, rest)


def floor_divide(a: Operand, b: Operand) -> Value:
    """Of integers."""
    x, y = unify(a, b)
    whole = quotient(x, y)
    return where(_opposes(x % y, y), whole - 1, whole)


def _opposes(rest: Value, divisor: Value) -> Value:
    return where(divisor < 0, rest > 0, rest < 0)


def sigmoid(x: Value) -> Value:
    return (1 / (1 + exp(-x.widened()))).cast(x.element)


def stored(x: Value) -> Value:
    """Computed once and kept in memory, which rules out fusing it with its readers."""
    return _op("luminal.contiguous")(x)
