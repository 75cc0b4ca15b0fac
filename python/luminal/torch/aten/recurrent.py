"""Fused recurrent layers, unrolled."""

from collections.abc import Sequence
from typing import Any

from luminal import graph as g
from luminal.graph import Value
from luminal.torch.aten.products import linear
from luminal.torch.aten.registry import Call, lowers

_ONEDNN_LSTM = 2


def _lstm_cell(gates: Value, cell: Value) -> tuple[Value, Value]:
    size = cell.shape[-1]
    admit, keep, new, emit = (gates.slice(-1, i * size, (i + 1) * size) for i in range(4))
    cell = g.sigmoid(keep) * cell + g.sigmoid(admit) * g.tanh(new)
    return g.sigmoid(emit) * g.tanh(cell), cell


@lowers("mkldnn_rnn_layer")
def lstm_layer(
    call: Call,
    x: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value,
    hidden_bias: Value,
    hidden: Value,
    cell: Value,
    reverse: bool,
    batch_sizes: Sequence[int],
    mode: int,
    hidden_size: int,
    layers: int,
    has_biases: bool,
    *_: Any,
) -> tuple[Value, Value, Value]:
    """One direction of one layer. Time is the first axis."""
    if mode != _ONEDNN_LSTM or batch_sizes:
        raise g.Unsupported("only an LSTM of sequences of one length is supported")
    driven = linear(x, input_weight, None)
    if has_biases:
        driven = driven + (input_bias.widened() + hidden_bias.widened())
    state = (x.shape[1], hidden_size)
    hidden, cell, outputs = hidden.reshape(state), cell.reshape(state).widened(), {}
    for step in range(x.shape[0])[:: -1 if reverse else 1]:
        hidden, cell = _lstm_cell(driven.select(0, step) + linear(hidden, hidden_weight, None), cell)
        hidden = hidden.cast(x.element)
        outputs[step] = hidden.unsqueeze(0)
    return g.concatenate([outputs[step] for step in sorted(outputs)], 0), hidden, cell
