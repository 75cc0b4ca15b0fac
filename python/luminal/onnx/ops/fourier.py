"""Discrete Fourier transforms, as products with the whole matrix. A last axis of 2 is a complex number."""

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule

MAX_LENGTH = 1 << 16


def _transform(x: Value, length: int, count: int, inverse: bool) -> Value:
    """The first `count` results, along the axis before the last. Its sums cancel, so `x` is `F64`."""
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"its last axis must have 1 or 2 elements, not {x.shape[-1]}")
    if length > MAX_LENGTH:
        raise Unsupported(f"its length is {length}, and the limit is {MAX_LENGTH}")
    x, graph = x.slice(-2, 0, length), x.graph
    angles = np.arange(length) * (2 if inverse else -2) * np.pi / length
    turn = graph.position([x.shape[-2], count], 0) * graph.position([x.shape[-2], count], 1) % length
    cos, sin = (g.gather(graph.constant(function(angles)), [turn]) for function in (np.cos, np.sin))
    real, imaginary = g.matmul(x.select(-1, 0), cos), g.matmul(x.select(-1, 0), sin)
    if x.shape[-1] == 2:
        real, imaginary = real - g.matmul(x.select(-1, 1), sin), imaginary + g.matmul(x.select(-1, 1), cos)
    y = g.concatenate([real.unsqueeze(-1), imaginary.unsqueeze(-1)], -1)
    return y / length if inverse else y


@rule("DFT")
def _dft(node: Node) -> Value:
    data, inverse, onesided = node.input(0, least_rank=2), bool(node["inverse"]), bool(node["onesided"])
    axis = data.axis(node.integer("axis", -2))
    if axis == data.rank - 1:
        raise ValueError("its last axis holds the parts of a number, and cannot be transformed")
    x, extent = data.cast(Element.F64).move_axis(axis, -2), data.shape[axis]
    length = node.integer("dft_length", 2 * (extent - 1) if inverse and onesided else extent)
    if length < 1:
        raise ValueError(f"its length must be at least 1, not {length}")
    if inverse and onesided:
        # Each frequency but the first and the middle one also stands for its conjugate.
        x = x.slice(-2, 0, length // 2 + 1)
        alone = g.equal(node.graph.position([x.shape[-2], 1]) * 2 % length, 0)
        y = _transform(g.where(alone, x, 2 * x), length, length, inverse).slice(-1, 0, 1)
    else:
        y = _transform(x, length, length // 2 + 1 if onesided else length, inverse)
    return y.move_axis(-2, axis).cast(data.element)


@rule("STFT")
def _stft(node: Node) -> Value:
    data, window = node.input(0, rank=3), node.optional(2)
    length = node.integer("frame_length", data.shape[1] if window is None else window.size)
    if not 1 <= length <= data.shape[1] or (window is not None and window.shape != (length,)):
        raise ValueError(f"frames of {length} samples do not fit its signal or its window")
    signal = data.cast(Element.F64).move_axis(2, 1)
    frames = g.windows(signal, [length], [node.integer("frame_step", least=1)], [1], [(0, 0)])
    frames = frames if window is None else frames * window.cast(Element.F64)
    count = length // 2 + 1 if node["onesided"] else length
    return _transform(frames.move_axis(1, -1), length, count, inverse=False).cast(data.element)
