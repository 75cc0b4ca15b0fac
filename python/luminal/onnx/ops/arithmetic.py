"""Arithmetic, comparisons, logic and the elementary functions."""

import functools
import operator
from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule

_UNARY: dict[str, g.Unary] = {
    "Abs": lambda x: x if x.element.is_unsigned else abs(x),
    "Acos": g.acos,
    "Acosh": g.acosh,
    "Asin": g.asin,
    "Asinh": g.asinh,
    "Atan": g.atan,
    "Atanh": g.atanh,
    "BitwiseNot": operator.invert,
    "Ceil": g.ceil,
    "Cos": g.cos,
    "Cosh": g.cosh,
    "Erf": lambda x: g.erf(x) if x.element.is_float else g.erf(x.cast(Element.F32)).cast(x.element),
    "Exp": g.exp,
    "Expm1": g.expm1,
    "Floor": g.floor,
    "IsNaN": g.is_nan,
    "Log1p": g.log1p,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": g.recip,
    "Round": g.round_even,
    "Sign": lambda x: g.where(x > 0, 1, g.where(x < 0, -1, x)),
    "Sin": g.sin,
    "Sinh": g.sinh,
    "Sqrt": g.sqrt,
    "Tan": g.tan,
    "Tanh": g.tanh,
}

_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": lambda a, b: a / b if a.element.is_float else g.quotient(a, b),
    "Equal": g.equal,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Xor": operator.xor,
}


def _operands(node: Node) -> tuple[Value, Value]:
    """Before opset 7, an attribute says at which axis of the first the second begins."""
    a, b = node.inputs()
    if node["broadcast"] and node["axis"] is not None and b.size != 1:
        b = b.reshape(b.shape + (1,) * (a.rank - a.axis(node["axis"]) - b.rank))
    return a, b


@rule(*_UNARY)
def _unary(node: Node) -> Value:
    return _UNARY[node.op](node.input(0))


@rule(*_BINARY)
def _binary(node: Node) -> Value:
    return _BINARY[node.op](*_operands(node))


@rule("Max", "Min")
def _extreme(node: Node) -> Value:
    return functools.reduce(g.maximum if node.op == "Max" else g.minimum, node.inputs())


@rule("Sum", "Mean")
def _sum(node: Node) -> Value:
    terms = node.inputs()
    total = functools.reduce(Value.__add__, (term.widened() for term in terms))
    return (total if node.op == "Sum" else total / len(terms)).cast(terms[0].element)


@rule("Where")
def _where(node: Node) -> Value:
    return g.where(*node.inputs())


@rule("IsInf")
def _is_inf(node: Node) -> Value:
    x = node.input(0)
    found = g.is_inf(x)
    found = found if node["detect_negative"] else found & (x > 0)
    return found if node["detect_positive"] else found & (x < 0)


@rule("BitShift")
def _shift(node: Node) -> Value:
    x, count = node.inputs()
    return x << count if node.one_of("direction", "LEFT", "RIGHT") == "LEFT" else x >> count


@rule("Mod")
def _mod(node: Node) -> Value:
    a, b = node.inputs()
    if node.one_of("fmod", 0, 1):
        return a % b
    rest = g.floor_mod(a, b)
    return g.copy_sign(rest, b) if a.element.is_float else rest


@rule("Pow")
def _pow(node: Node) -> Value:
    base, exponent = _operands(node)
    known = node.tensor(1).constant
    if known is not None and known.size == 1 and known.item() in (1, 2, 3):
        x = base.widened().broadcast_to(g.broadcast_shapes(base.shape, exponent.shape))
        return functools.reduce(Value.__mul__, [x] * int(known.item())).cast(base.element)
    if base.element.is_integer and exponent.element.is_integer:
        return g.power(base.cast(Element.I64), exponent.cast(Element.I64)).cast(base.element)
    if exponent.element.is_integer:
        # As a float, a large exponent would lose its parity.
        x = base.widened()
        size = g.power(abs(x), exponent.cast(x.element))
        return g.where(g.equal(exponent & 1, 0), size, g.copy_sign(size, x)).cast(base.element)
    double = base.element.is_integer or Element.F64 in (base.element, exponent.element)
    wide = Element.F64 if double else Element.F32
    return g.power(base.cast(wide), exponent.cast(wide)).cast(base.element)


@rule("Clip")
def _clip(node: Node) -> Value:
    x = node.input(0)
    low = node.single(1) if node.has(1) else node["min"]
    high = node.single(2) if node.has(2) else node["max"]
    x = x if low is None else g.maximum(x, low)
    return x if high is None else g.minimum(x, high)
