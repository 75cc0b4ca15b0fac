"""Arithmetic of two or more operands, which broadcast and promote."""

import math

from luminal import graph as g
from luminal.graph import Element, Operand, Scalar, Value
from luminal.torch.aten.registry import Call, lowers


def scaled(x: Value, factor: Scalar) -> Value:
    return x if factor == 1 else x * factor


@lowers("add.Tensor add.Scalar prims::add")
def add(call: Call, a: Operand, b: Operand, alpha: Scalar = 1) -> Value:
    return call.operand(a) + scaled(call.operand(b), alpha)


@lowers("sub.Tensor sub.Scalar prims::sub")
def sub(call: Call, a: Operand, b: Operand, alpha: Scalar = 1) -> Value:
    return call.operand(a) - scaled(call.operand(b), alpha)


@lowers("rsub.Tensor rsub.Scalar")
def rsub(call: Call, a: Operand, b: Operand, alpha: Scalar = 1) -> Value:
    return sub(call, b, a, alpha)


@lowers("mul.Tensor mul.Scalar prims::mul")
def mul(call: Call, a: Operand, b: Operand) -> Value:
    return call.operand(a) * call.operand(b)


@lowers("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode prims::div")
def div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(call, a, b)
    x, y = call.operand(a), call.operand(b)
    if not x.element.is_float:
        return g.quotient(x, y)
    return g.trunc((x / y).cast(call.element)) if rounding_mode else x / y


@lowers("floor_divide floor_divide.Scalar")
def floor_divide(call: Call, a: Operand, b: Operand) -> Value:
    x, y = call.operand(a), call.operand(b)
    if not x.element.is_float:
        return g.floor_divide(x, y)
    # The floor of the rounded quotient would make 1 // 0.1 ten, not nine.
    rest = x % y
    whole = (x - rest) / y
    whole = g.where(g.where(y < 0, rest > 0, rest < 0), whole - 1, whole)
    below = g.floor(whole)
    nearest = g.where(whole - below > 0.5, below + 1, below)
    return g.where(g.equal(y, 0), x / y, g.where(g.equal(whole, 0), g.copy_sign(0, x / y), nearest))


@lowers("fmod.Tensor fmod.Scalar prims::fmod")
def fmod(call: Call, a: Operand, b: Operand) -> Value:
    return call.tensor(a, call.element) % call.tensor(b, call.element)


@lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor prims::remainder")
def remainder(call: Call, a: Operand, b: Operand) -> Value:
    return g.floor_mod(call.tensor(a, call.element), call.tensor(b, call.element))


@lowers("pow.Tensor_Tensor pow.Scalar prims::pow")
def power(call: Call, base: Operand, exponent: Operand) -> Value:
    return g.power(call.operand(base), call.operand(exponent))


@lowers("pow.Tensor_Scalar")
def constant_power(call: Call, base: Value, exponent: Scalar) -> Value:
    """The importer turns small whole powers into products. Eager's roots differ from C's `pow` at -0 and -inf."""
    x = call.operand(base)
    if exponent in (0.5, -0.5):
        return g.sqrt(x) if exponent > 0 else g.rsqrt(x)
    if exponent in (-1, -2) and x.element.is_float:
        return 1 / g.power(x, -exponent)
    return g.power(x, exponent)


@lowers("addcmul")
def addcmul(call: Call, x: Value, a: Value, b: Value, value: Scalar) -> Value:
    return call.operand(x) + scaled(call.operand(a), value) * call.operand(b)


@lowers("addcdiv")
def addcdiv(call: Call, x: Value, a: Value, b: Value, value: Scalar) -> Value:
    return call.operand(x) + scaled(call.operand(a), value) / call.operand(b)


@lowers("maximum max.other prims::maximum")
def maximum(call: Call, a: Operand, b: Operand) -> Value:
    return g.maximum(call.operand(a), call.operand(b))


@lowers("minimum min.other prims::minimum")
def minimum(call: Call, a: Operand, b: Operand) -> Value:
    return g.minimum(call.operand(a), call.operand(b))


@lowers("fmax prims::fmax")
def fmax(call: Call, a: Operand, b: Operand) -> Value:
    x, y = call.operand(a), call.operand(b)
    return g.where(g.is_nan(x) | (x < y), y, x)


@lowers("fmin prims::fmin")
def fmin(call: Call, a: Operand, b: Operand) -> Value:
    x, y = call.operand(a), call.operand(b)
    return g.where(g.is_nan(x) | (y < x), y, x)


@lowers("clamp clamp.Tensor clamp_min clamp_min.Tensor hardtanh")
def clamp(call: Call, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    x = call.operand(x)
    if isinstance(low, Value) or (low is not None and not low <= x.element.lowest):
        x = g.maximum(x, call.operand(low))
    if isinstance(high, Value) or (high is not None and not high >= x.element.highest):
        x = g.minimum(x, call.operand(high))
    return x


@lowers("clamp_max clamp_max.Tensor")
def clamp_max(call: Call, x: Value, high: Operand) -> Value:
    return clamp(call, x, None, high)


@lowers("atan2 prims::atan2")
def atan2(call: Call, y: Operand, x: Operand) -> Value:
    return g.atan2(call.operand(y), call.operand(x))


@lowers("copysign.Tensor copysign.Scalar")
def copysign(call: Call, magnitude: Operand, sign: Operand) -> Value:
    return g.copy_sign(call.operand(magnitude), call.operand(sign))


@lowers("hypot prims::hypot")
def hypot(call: Call, a: Value, b: Value) -> Value:
    """Squares neither side, which could overflow."""
    x, y = abs(call.operand(a)), abs(call.operand(b))
    long = g.maximum(x, y)
    ratio = g.minimum(x, y) / long
    length = g.where(g.equal(long, 0), 0, long * g.sqrt(1 + ratio * ratio))
    return g.where(g.is_inf(x) | g.is_inf(y), math.inf, length)


def log_add_exp(x: Value, y: Value) -> Value:
    return g.where(g.is_inf(x) & g.equal(x, y), x, g.maximum(x, y) + g.log1p(g.exp(-abs(x - y))))


@lowers("logaddexp")
def logaddexp(call: Call, a: Value, b: Value) -> Value:
    return log_add_exp(call.operand(a), call.operand(b))


@lowers("logaddexp2")
def logaddexp2(call: Call, a: Value, b: Value) -> Value:
    x, y = call.operand(a), call.operand(b)
    return g.where(g.is_inf(x) & g.equal(x, y), x, g.maximum(x, y) + g.log1p(g.exp2(-abs(x - y))) / math.log(2))


@lowers("nextafter prims::nextafter")
def nextafter(call: Call, a: Value, b: Value) -> Value:
    x, y = g.unify(a.cast(call.element), b.cast(call.element))
    bits = g.bitcast(x, Element(f"i{x.element.bits}"))
    least = g.bitcast(call.graph.full((), 1, bits.element), x.element)
    neighbour = g.bitcast(g.where((x < y) ^ (x < 0), bits + 1, bits - 1), x.element)
    neighbour = g.where(g.equal(x, 0), g.copy_sign(least, y), neighbour)
    return g.where(g.is_nan(x) | g.is_nan(y), math.nan, g.where(g.equal(x, y), y, neighbour))
