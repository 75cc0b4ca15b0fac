"""Activation functions, as nodes and inside recurrent layers."""

import math
from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule

# Each takes the input, and then the attributes that are listed with it.
ACTIVATIONS: dict[str, tuple[Callable[..., Value], dict[str, float]]] = {
    "Elu": (lambda x, alpha: g.where(x < 0, alpha * g.expm1(x), x), {"alpha": 1.0}),
    "HardSigmoid": (lambda x, alpha, beta: g.minimum(g.maximum(alpha * x + beta, 0), 1), {"alpha": 0.2, "beta": 0.5}),
    "LeakyRelu": (lambda x, alpha: g.where(x < 0, alpha * x, x), {"alpha": 0.01}),
    "Relu": (lambda x: g.maximum(x, 0), {}),
    "Sigmoid": (g.sigmoid, {}),
    "Softplus": (lambda x: g.maximum(x, 0) + g.log1p(g.exp(-abs(x))), {}),
    "Softsign": (lambda x: x / (1 + abs(x)), {}),
    "ThresholdedRelu": (lambda x, alpha: g.where(x > alpha, x, 0), {"alpha": 1.0}),
}


@rule(*ACTIVATIONS)
def _activation(node: Node) -> Value:
    x, (function, attributes) = node.input(0), ACTIVATIONS[node.op]
    return function(x.widened(), *(node[name] for name in attributes)).cast(x.element)


@rule("Selu")
def _selu(node: Node) -> Value:
    x = node.input(0)
    return (ACTIVATIONS["Elu"][0](x.widened(), node["alpha"]) * float(node["gamma"])).cast(x.element)


@rule("Gelu")
def _gelu(node: Node) -> Value:
    x = node.input(0).widened()
    if node.one_of("approximate", "none", "tanh") == "none":
        y = 0.5 * x * (1 + g.erf(x * math.sqrt(0.5)))
    else:
        # This is (1 + tanh(u)) / 2, without the cancellation where u is negative.
        y = x * g.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return y.cast(node.input(0).element)


@rule("PRelu")
def _prelu(node: Node) -> Value:
    x, slope = node.inputs()
    if node.version < 7 and x.rank > 1 and slope.shape == x.shape[1:2]:
        slope = slope.reshape(slope.shape + (1,) * (x.rank - 2))
    return g.where(x < 0, slope.broadcast_to(x.shape) * x, x)


@rule("Dropout")
def _dropout(node: Node) -> tuple[Value, Value]:
    x = node.input(0)
    training = not node["is_test"] if node.version < 7 else node.integer("training_mode")
    if training and node.numbers("ratio", 1) != [0]:
        raise Unsupported("random numbers are not supported")
    return x, node.graph.full(x.shape, 1, x.element if node.version < 10 else Element.BOOL)
