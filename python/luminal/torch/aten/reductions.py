"""Reductions and running totals. None needs `keepdim`, since a result gains its axes of extent 1 afterwards."""

import math
from collections.abc import Sequence

from luminal import graph as g
from luminal.graph import Element, Scalar, Value
from luminal.torch.aten.arithmetic import log_add_exp
from luminal.torch.aten.elements import computed_in, convert
from luminal.torch.aten.registry import Call, lowers, with_axis

Dims = int | Sequence[int] | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """An empty list means all axes."""
    return g.normalize_axes(x, dims if x.rank and (isinstance(dims, int) or dims) else None)


def _terms(call: Call, x: Value) -> Value:
    """`dtype=` converts the input first."""
    return convert(x, call.element).widened()


@lowers("sum sum.dim_IntList")
def sum_(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return (g.reduce_max if call.element is Element.BOOL else g.reduce_sum)(_terms(call, x), _axes(x, dims))


@lowers("prims::sum")
def prims_sum(call: Call, x: Value, dims: Dims, output_dtype: object) -> Value:
    return sum_(call, x, dims) if dims else x


@lowers("mean mean.dim")
def mean(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return g.reduce_mean(x.cast(computed_in(call.element)), _axes(x, dims))


@lowers("prod prod.dim_int")
def prod(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return g.reduce_product(_terms(call, x), _axes(x, dims))


@lowers("amax max")
def amax(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return g.reduce_max(x, _axes(x, dims))


@lowers("amin min")
def amin(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return g.reduce_min(x, _axes(x, dims))


@lowers("aminmax")
def aminmax(call: Call, x: Value, dim: int | None, keepdim: bool) -> tuple[Value, Value]:
    return amin(call, x, dim), amax(call, x, dim)


@lowers("any any.dim any.dims")
def any_(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    """Here an empty list means no axes."""
    return g.reduce_max(with_axis(x).cast(Element.BOOL), dims)


@lowers("all all.dim all.dims")
def all_(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return g.reduce_min(with_axis(x).cast(Element.BOOL), dims)


@lowers("argmax")
def argmax(call: Call, x: Value, dim: int | None, keepdim: bool = False) -> Value:
    return g.arg_max(x.reshape((-1,)), 0) if dim is None else g.arg_max(with_axis(x), dim)


@lowers("argmin")
def argmin(call: Call, x: Value, dim: int | None, keepdim: bool = False) -> Value:
    return argmax(call, g.reversed_order(x), dim)


@lowers("max.dim")
def max_dim(call: Call, x: Value, dim: int, keepdim: bool) -> tuple[Value, Value]:
    return amax(call, x, dim), argmax(call, x, dim)


@lowers("min.dim")
def min_dim(call: Call, x: Value, dim: int, keepdim: bool) -> tuple[Value, Value]:
    return amin(call, x, dim), argmin(call, x, dim)


@lowers("var_mean.correction var.correction")
def var_mean(call: Call, x: Value, dims: Dims, correction: Scalar | None, keepdim: bool = False) -> tuple[Value, Value]:
    """In two passes, which cancel nothing."""
    x, axes = x.widened(), _axes(x, dims)
    centre = g.reduce_mean(x, axes, keep=True)
    deviation = x - centre
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    return g.reduce_sum(deviation * deviation, axes) / max(freedom, 0), centre


@lowers("std_mean.correction std.correction")
def std_mean(call: Call, x: Value, dims: Dims, correction: Scalar | None, keepdim: bool) -> tuple[Value, Value]:
    variance, centre = var_mean(call, x, dims, correction)
    return g.sqrt(variance), centre


@lowers("logsumexp")
def logsumexp(call: Call, x: Value, dims: Dims, keepdim: bool) -> Value:
    x, axes = call.operand(x), _axes(x, dims)
    top = g.reduce_max(x, axes, keep=True)
    return g.where(g.is_inf(top), top, top + g.log(g.reduce_sum(g.exp(x - top), axes, keep=True)))


def norm(x: Value, order: Scalar, axes: g.Axes) -> Value:
    if order == 2:
        return g.sqrt(g.reduce_sum(x * x, axes))
    if order == 0:
        return g.reduce_sum((~g.equal(x, 0)).cast(x.element), axes)
    if math.isinf(order):
        return g.maximum(g.reduce_max(abs(x), axes), 0) if order > 0 else g.reduce_min(abs(x), axes)
    return g.power(g.reduce_sum(g.power(abs(x), order), axes), 1 / order)


@lowers("linalg_vector_norm")
def vector_norm(call: Call, x: Value, order: Scalar, dims: Dims, keepdim: bool) -> Value:
    x, axes = _terms(call, x), _axes(x, dims)
    if order != 0 and all(x.shape[axis] == 1 for axis in axes):
        return abs(x)
    return norm(x, order, axes)


@lowers("_cdist_forward")
def cdist(call: Call, a: Value, b: Value, order: float, compute_mode: int | None) -> Value:
    return norm(call.operand(a).unsqueeze(-2) - call.operand(b).unsqueeze(-3), order, -1)


@lowers("cumsum")
def cumsum(call: Call, x: Value, dim: int) -> Value:
    return g.cumulative_sum(with_axis(_terms(call, x)), dim)


@lowers("cumprod")
def cumprod(call: Call, x: Value, dim: int) -> Value:
    return g.scan(with_axis(_terms(call, x)), dim, lambda a, b: a * b)


@lowers("logcumsumexp _logcumsumexp")
def logcumsumexp(call: Call, x: Value, dim: int) -> Value:
    return g.scan(with_axis(x.widened()), dim, log_add_exp)


@lowers("cummax")
def cummax(call: Call, x: Value, dim: int) -> tuple[Value, Value]:
    """The last of equal elements counts, and NaN is the largest."""
    x = with_axis(x)
    running = g.scan(x, dim, g.maximum)
    records = g.where(g.equal(x, running) | g.is_nan(x), call.graph.position(x.shape, dim), 0)
    return running, g.scan(records, dim, g.maximum)


@lowers("cummin")
def cummin(call: Call, x: Value, dim: int) -> tuple[Value, Value]:
    running, positions = cummax(call, g.reversed_order(x), dim)
    return g.reversed_order(running), positions
