"""Mathematical functions of one operand."""

import math
import operator

from luminal import graph as g
from luminal.graph import Element, Unary, Value
from luminal.torch.aten.logic import has_sign_bit
from luminal.torch.aten.registry import Call, lowers


def unary(names: str, function: Unary) -> None:
    @lowers(names)
    def lowering(call: Call, x: Value) -> Value:
        return function(call.operand(x))


def _of_floats(function: Unary) -> Unary:
    return lambda x: function(x) if x.element.is_float else x


def _sign(x: Value) -> Value:
    """0 for NaN."""
    return x if x.element is Element.BOOL else (x > 0).cast(x.element) - (x < 0).cast(x.element)


_FUNCTIONS: dict[str, Unary] = {
    "abs": abs,
    "acos": g.acos,
    "acosh": g.acosh,
    "asin": g.asin,
    "asinh": g.asinh,
    "atan": g.atan,
    "atanh": g.atanh,
    "ceil": _of_floats(g.ceil),
    "cos": g.cos,
    "cosh": g.cosh,
    "erf": g.erf,
    "erfc": g.erfc,
    "exp": g.exp,
    "exp2": g.exp2,
    "expm1": g.expm1,
    "floor": _of_floats(g.floor),
    "log": g.log,
    "log10": g.log10,
    "log1p": g.log1p,
    "log2": g.log2,
    "neg": operator.neg,
    "reciprocal": g.recip,
    "round": _of_floats(g.round_even),
    "rsqrt": g.rsqrt,
    "sign": _sign,
    "sin": g.sin,
    "sinh": g.sinh,
    "sqrt": g.sqrt,
    "tan": g.tan,
    "tanh": g.tanh,
    "trunc": _of_floats(g.trunc),
}
for _name, _function in _FUNCTIONS.items():
    unary(f"{_name} prims::{_name}", _function)
unary("sgn", _sign)
unary("frac", lambda x: x - g.trunc(x))
unary("angle", lambda x: g.where(g.is_nan(x), x, has_sign_bit(x).cast(x.element) * math.pi))


@lowers("round.decimals")
def round_decimals(call: Call, x: Value, decimals: int) -> Value:
    x = call.operand(x)
    if not x.element.is_float or abs(decimals) > 308:
        raise g.Unsupported(f"it rounds {x.element.numpy_name} to {decimals} decimals")
    scale = 10.0 ** abs(decimals)
    return g.round_even(x / scale) * scale if decimals < 0 else g.round_even(x * scale) / scale
