"""The activations whose decompositions would be longer than their textbook forms."""

import math

from luminal import graph as g
from luminal.graph import Value
from luminal.torch.aten.functions import unary
from luminal.torch.aten.registry import Call, lowers

unary("relu", lambda x: g.maximum(x, 0))
unary("sigmoid", g.sigmoid)
unary("silu", lambda x: x / (1 + g.exp(-x)))


@lowers("gelu")
def gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    x = call.operand(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + g.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + g.erf(x * math.sqrt(0.5)))


@lowers("native_dropout")
def native_dropout(call: Call, x: Value, probability: float, train: bool | None) -> tuple[Value, Value]:
    if train is not False and probability:
        raise g.Unsupported("it draws random numbers")
    return x, call.graph.full(x.shape, True, g.Element.BOOL)
