"""Softmax and the norms, in the forms from which the rules derive one pass."""

import math
from collections.abc import Sequence
from typing import Any

from luminal import graph as g
from luminal.graph import Value
from luminal.torch.aten.registry import Call, lowers, with_axis


@lowers("_softmax")
def softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return g.softmax(with_axis(call.operand(x)), dim)


@lowers("_log_softmax")
def log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return g.log_softmax(with_axis(call.operand(x)), dim)


@lowers("_safe_softmax")
def safe_softmax(call: Call, x: Value, dim: int, dtype: Any) -> Value:
    """A row of -inf gives zeros."""
    x = with_axis(call.operand(x))
    return g.where(g.equal(g.reduce_max(x, dim, keep=True), -math.inf), 0, g.softmax(x, dim))


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """Also the mean, and the reciprocal of the deviation."""
    mean = g.reduce_mean(x, axes, keep=True)
    centred = x - mean
    scale = g.rsqrt(g.reduce_mean(centred * centred, axes, keep=True) + epsilon)
    return centred * scale, mean, scale


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight.cast(x.element)
    return x if bias is None else x + bias.cast(x.element)


def _per_channel(x: Value, vector: Value | None) -> Value | None:
    return None if vector is None else vector.cast(x.element).reshape((-1,) + (1,) * (x.rank - 2))


@lowers("native_layer_norm")
def layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    result, mean, scale = _standardized(x.widened(), range(-len(shape), 0), epsilon)
    return _affine(result, weight, bias), mean if x.size else mean.graph.full(mean.shape, 0, mean.element), scale


@lowers("native_group_norm")
def group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: int,
    channels: int,
    space: int,
    groups: int,
    epsilon: float,
) -> tuple[Value, Value, Value]:
    grouped = x.widened().reshape((batch, groups, channels // groups, *x.shape[2:]))
    result, mean, scale = _standardized(grouped, range(2, grouped.rank), epsilon)
    result = result.reshape(x.shape)
    return _affine(result, _per_channel(result, weight), _per_channel(result, bias)), mean, scale


@lowers("_native_batch_norm_legit_no_training _batch_norm_no_update")
def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> tuple[Value, Value, Value]:
    """One factor and one term for each channel, as in eager. They depend on weights alone."""
    x = x.widened()
    mean, scale = mean.cast(x.element), g.rsqrt(variance.cast(x.element) + epsilon)
    factor = _affine(scale, weight, None)
    term = _affine(-(mean * factor), None, bias)
    return _affine(x, _per_channel(x, factor), _per_channel(x, term)), mean, scale
