"""Softmax and the norms. A variance is the mean of squared deviations, which ONNX's definitions do not all use."""

from collections.abc import Sequence

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.ops.products import per_channel
from luminal.onnx.ops.reductions import log_sum_shifted
from luminal.onnx.tensors import element_of


def _rows(node: Node, x: Value) -> list[int]:
    """Before opset 13, a row takes in all later axes."""
    axis = x.axis(node["axis"])
    return [axis] if node.version >= 13 else list(range(axis, x.rank))


@rule("Softmax")
def _softmax(node: Node) -> Value:
    return g.softmax(node.input(0), _rows(node, node.input(0)))


@rule("LogSoftmax")
def _log_softmax(node: Node) -> Value:
    x = node.input(0)
    axes, wide = _rows(node, x), x.widened()
    shifted = wide - g.reduce_max(wide, axes, keep=True)
    return (shifted - log_sum_shifted(shifted, axes, keep=True)).cast(x.element)


@rule("Hardmax")
def _hardmax(node: Node) -> Value:
    x = node.input(0)
    axis = x.axis(node["axis"])
    rows = x if node.version >= 13 or not x.size else x.reshape((*x.shape[:axis], -1))
    first = g.equal(node.graph.position(rows.shape, axis), g.arg_max(rows, axis, keep=True))
    return first.cast(x.element).reshape(x.shape)


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """The mean, each deviation from it, and the variance."""
    mean = g.reduce_mean(x, axes, keep=True)
    deviation = x - mean
    return mean, deviation, g.reduce_mean(deviation * deviation, axes, keep=True)


def _standardized(node: Node, x: Value, axes: Sequence[int]) -> Value:
    _, deviation, variance = _moments(x, axes)
    return deviation * g.rsqrt(variance + node["epsilon"])


def _stashed(node: Node) -> Value:
    """The first input, in at least the precision that the node asks for."""
    x = node.input(0)
    return x.cast(Element.F64) if element_of(node["stash_type"] or 1) is Element.F64 else x.widened()


def _scaled(node: Node, y: Value) -> Value:
    """By the second and third inputs, which have a number for each channel."""
    scale, bias = (per_channel(node.input(index).cast(y.element), y) for index in (1, 2))
    return y * scale + bias


@rule("LayerNormalization")
def _layer_norm(node: Node) -> tuple[Value, ...]:
    x, stash = _stashed(node), element_of(node["stash_type"])
    mean, deviation, variance = _moments(x, range(x.axis(node["axis"]), x.rank))
    inverse = g.rsqrt(variance + node["epsilon"])
    y = deviation * inverse * node.input(1).cast(x.element).broadcast_to(x.shape)
    y = y + node.input(2).cast(x.element).broadcast_to(x.shape) if node.has(2) else y
    return y.cast(node.input(0).element), mean.cast(stash), inverse.cast(stash)


@rule("RMSNormalization")
def _rms_norm(node: Node) -> Value:
    x, scale = _stashed(node), node.input(1)
    power = g.reduce_mean(x * x, range(x.axis(node["axis"]), x.rank), keep=True)
    return (x * g.rsqrt(power + node["epsilon"]) * scale.cast(x.element).broadcast_to(x.shape)).cast(scale.element)


@rule("InstanceNormalization")
def _instance_norm(node: Node) -> Value:
    x = node.input(0, least_rank=2)
    return _scaled(node, _standardized(node, x.widened(), range(2, x.rank))).cast(x.element)


@rule("GroupNormalization")
def _group_norm(node: Node) -> Value:
    x, groups = node.input(0, least_rank=2), node.integer("num_groups", least=1)
    if x.shape[1] % groups:
        raise ValueError(f"{x.shape[1]} channels do not make {groups} groups")
    grouped = _stashed(node).reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y = _standardized(node, grouped, range(2, grouped.rank))
    # In opset 18, each group has one scale and one bias.
    return _scaled(node, y if node.version == 18 else y.reshape(x.shape)).reshape(x.shape).cast(x.element)


@rule("BatchNormalization")
def _batch_norm(node: Node) -> tuple[Value, ...]:
    data = node.input(0, least_rank=1)
    x = data.widened() if data.rank > 1 else data.widened().unsqueeze(1)
    if node.version < 14 and (any(node.outputs[1:]) or node["spatial"] == 0):
        raise Unsupported("before opset 14, only spatial inference is supported")
    mean, variance = (per_channel(node.input(index).cast(x.element), x) for index in (3, 4))
    deviation, running = x - mean, []
    if node["training_mode"]:
        new_mean, deviation, new_variance = _moments(x, [0, *range(2, x.rank)])
        for old, new in (mean, new_mean), (variance, new_variance):
            blend = old * float(node["momentum"]) + new * (1 - node["momentum"])
            running.append(blend.reshape(x.shape[1:2]).cast(node.input(3).element))
        variance = new_variance
    scale, bias = (per_channel(node.input(index).cast(x.element), x) for index in (1, 2))
    y = deviation * (scale * g.rsqrt(variance + node["epsilon"])) + bias
    return (y.reshape(data.shape).cast(data.element), *running)


@rule("MeanVarianceNormalization")
def _mean_variance_norm(node: Node) -> Value:
    x = node.input(0)
    _, deviation, variance = _moments(x.widened(), node.axes(x.rank) or range(x.rank))
    return (deviation / (g.sqrt(variance) + (1e-9 if node["epsilon"] is None else node["epsilon"]))).cast(x.element)


@rule("LpNormalization")
def _lp_norm(node: Node) -> Value:
    x, axis = node.input(0), node["axis"]
    # Relative to the largest, squares neither overflow nor vanish.
    largest = g.reduce_max(abs(x.widened()), axis, keep=True)
    y = x.widened() / g.where(g.equal(largest, 0) | g.is_inf(largest) | g.is_nan(largest), 1, largest)
    norm = g.reduce_sum(abs(y), axis, True) if node.one_of("p", 1, 2) == 1 else g.sqrt(g.reduce_sum(y * y, axis, True))
    return (y / g.where(g.equal(norm, 0), 1, norm)).cast(x.element)


@rule("LRN")
def _local_response_norm(node: Node) -> Value:
    data, size = node.input(0, least_rank=2), node.integer("size", least=1)
    x = data.widened()
    near = g.windows((x * x).move_axis(1, -1), [size], [1], [1], [((size - 1) // 2, size // 2)])
    energy = g.reduce_sum(near, -1).move_axis(-1, 1)
    return (x * g.power(energy * (node["alpha"] / size) + node["bias"], -node["beta"])).cast(data.element)
