"""RNN, GRU and LSTM, unrolled. The products with the inputs of all steps are one product."""

from collections.abc import Callable
from dataclasses import dataclass

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule, unrolled
from luminal.onnx.ops.activations import ACTIVATIONS
from luminal.onnx.ops.shapes import split

_FUNCTIONS: dict[str, tuple[Callable[..., Value], dict[str, float]]] = {
    **{name.lower(): entry for name, entry in ACTIVATIONS.items()},
    "tanh": (g.tanh, {}),
    "affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (lambda x, alpha, beta: alpha * g.tanh(beta * x), {"alpha": 1.0, "beta": 1.0}),
}


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. Each step maps the weighted input and the state to the next state."""

    node: Node
    weight: Value
    bias: Value
    peepholes: Value | None
    activations: list[g.Unary]

    def gate(self, index: int, x: Value) -> Value:
        clip = self.node["clip"]
        return self.activations[index](x if clip is None else g.minimum(g.maximum(x, -clip), clip))

    def recur(self, h: Value, first: int, last: int) -> Value:
        start, stop = first * h.shape[1], last * h.shape[1]
        return g.matmul(h, self.weight.slice(0, start, stop).permute([1, 0])) + self.bias.slice(0, start, stop)

    def rnn(self, x: Value, h: Value) -> list[Value]:
        return [self.gate(0, x + self.recur(h, 0, 1))]

    def gru(self, x: Value, h: Value) -> list[Value]:
        size = h.shape[1]
        update, reset = split(self.gate(0, x.slice(1, 0, 2 * size) + self.recur(h, 0, 2)), 1, [size] * 2)
        past = reset * self.recur(h, 2, 3) if self.node["linear_before_reset"] else self.recur(reset * h, 2, 3)
        return [(1 - update) * self.gate(1, x.slice(1, 2 * size) + past) + update * h]

    def lstm(self, x: Value, h: Value, c: Value) -> list[Value]:
        def peeping(gate: Value, index: int, cell: Value) -> Value:
            return self.gate(0, gate if self.peepholes is None else gate + self.peepholes.select(0, index) * cell)

        enter, leave, forget, new = split(x + self.recur(h, 0, 4), 1, [h.shape[1]] * 4)
        enter = peeping(enter, 0, c)
        c = (1 - enter if self.node["input_forget"] else peeping(forget, 2, c)) * c + enter * self.gate(1, new)
        return [peeping(leave, 1, c) * self.activations[2](c), c]


# The step, the number of gates and the default activations.
_KINDS: dict[str, tuple[Callable[..., list[Value]], int, list[str]]] = {
    "RNN": (_Cell.rnn, 1, ["Tanh"]),
    "GRU": (_Cell.gru, 3, ["Sigmoid", "Tanh"]),
    "LSTM": (_Cell.lstm, 4, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: Node, defaults: list[str]) -> list[g.Unary]:
    """Each takes the next alpha and beta if it has any."""
    given = {name: iter(node[f"activation_{name}"] or []) for name in ("alpha", "beta")}

    def bound(name: str) -> g.Unary:
        if name.lower() not in _FUNCTIONS:
            raise ValueError(f"{name!r} is no activation")
        function, attributes = _FUNCTIONS[name.lower()]
        numbers = [next(given[attribute], default) for attribute, default in attributes.items()]
        return lambda x: function(x, *numbers)

    names = node["activations"] or defaults
    if len(names) < len(defaults):
        raise ValueError(f"it needs {len(defaults)} activations, not {len(names)}")
    return [bound(name) for name in names]


def _operand(node: Node, index: int, *shape: int) -> Value:
    """Zeros if it is omitted."""
    value = node.input(index) if node.has(index) else node.graph.full(shape, 0, node.input(0).element)
    if value.shape != shape:
        raise ValueError(f"its input {node.schema.input_names[index]} must have the shape {shape}, not {value.shape}")
    return value.widened()


def _stacked(parts: list[Value], axis: int) -> Value:
    return g.concatenate([part.unsqueeze(axis) for part in parts], axis)


@rule(*_KINDS)
def _recurrent(node: Node) -> tuple[Value, ...]:
    step, gates, defaults = _KINDS[node.op]
    # The default of the first GRU is misspelt.
    orders = node.choice("direction", {"forward": [1], "foward": [1], "reverse": [-1], "bidirectional": [1, -1]})
    data, batch_first = node.input(0, rank=3), node.choice("layout", {None: False, 0: False, 1: True})
    x = data.widened().move_axis(int(batch_first), 0)
    (steps, batch, width), ways = x.shape, len(orders)
    size = node.integer("hidden_size", node.input(2, rank=3).shape[2])
    inward, around = _operand(node, 1, ways, gates * size, width), _operand(node, 2, ways, gates * size, size)
    bias = _operand(node, 3, ways, 2 * gates * size).reshape((ways, 2, gates * size))
    lengths = _operand(node, 4, batch).cast(Element.I64).unsqueeze(1) if node.has(4) else None
    if lengths is not None:
        node.require_range("a length", lengths, 0, steps)
    state_shape = (batch, ways, size) if batch_first else (ways, batch, size)
    initial = [_operand(node, index, *state_shape) for index in ([5, 6] if node.op == "LSTM" else [5])]
    activations, histories, finals = _activations(node, defaults * ways), [], []
    for way, order in enumerate(orders):
        peepholes = _operand(node, 7, ways, 3 * size).select(0, way).reshape((3, size)) if node.has(7) else None
        own = activations[way * len(defaults) :]
        cell = _Cell(node, around.select(0, way), bias.select(0, way).select(0, 1), peepholes, own)
        weighted = g.matmul(x, inward.select(0, way).permute([1, 0])) + bias.select(0, way).select(0, 0)
        state, history = [each.select(int(batch_first), way) for each in initial], []
        for time in unrolled(steps)[::order]:
            new = step(cell, weighted.select(0, time), *state)
            history.append(new[0] if lengths is None else g.where(lengths > time, new[0], 0))
            state = (
                new if lengths is None else [g.where(lengths > time, *pair) for pair in zip(new, state, strict=True)]
            )
        histories.append(_stacked(history[::order], 0) if steps else node.graph.full((0, batch, size), 0, x.element))
        finals.append(state)
    y = _stacked(histories, 1)
    states = [_stacked(list(each), int(batch_first)) for each in zip(*finals, strict=True)]
    return tuple(each.cast(data.element) for each in (y.move_axis(2, 0) if batch_first else y, *states))
