"""Pools, as reductions of windows. In their gradients each element sums over the windows that hold it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Index, Subscript, Value
from luminal.torch.aten.registry import Call, lowers, per_axis, window_widths

Numbers = Sequence[int]


class _Windows:
    """The windows of a pool over the last `count` axes. There are as many as `pooled` has, whatever `ceil_mode`."""

    def __init__(
        self, pooled: g.Shape, x: Value, count: int, size: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers
    ) -> None:
        self.sizes, self.strides = per_axis(size, count), per_axis(stride or size, count)
        self.pads, self.dilations = per_axis(padding, count), per_axis(dilation, count)
        self.extents, self.counts = x.shape[-count:], pooled[-count:]
        self.axes = range(-count, 0)
        widths = window_widths(self.extents, self.counts, self.sizes, self.strides, self.dilations, self.pads)
        self.widths = [(before, max(after, 0)) for before, after in widths]

    def of(self, x: Value, fill: g.Scalar) -> Value:
        return g.windows(x, self.sizes, self.strides, self.dilations, self.widths, fill)

    def around(self, pooled: Value, fill: g.Scalar) -> Value:
        """For each element, along new last axes, `pooled` of the windows that begin at or before it and reach it."""
        kept, rank = pooled.rank - len(self.sizes), pooled.rank
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]
        overlaps = [-(-span // stride) for span, stride in zip(spans, self.strides, strict=True)]

        def subscripts(at: list[Index]) -> list[Subscript]:
            steps = zip(at[kept:rank], self.pads, self.strides, at[rank:], strict=True)
            return [*at[:kept], *((i + pad) // stride - back for i, pad, stride, back in steps)]

        def slack(at: list[Index]) -> list[Subscript]:
            steps = zip(at[kept:rank], self.pads, self.strides, at[rank:], spans, strict=True)
            return [span - 1 - (i + pad) % step - back * step for i, pad, step, back, span in steps if span % step]

        return pooled.view((*pooled.shape[:kept], *self.extents, *overlaps), subscripts, fill, where_non_negative=slack)


def _offsets(x: Value, count: int) -> Value:
    """Of each element within its last `count` axes. They wait for the backward pass, so their type is narrow."""
    extents = x.shape[-count:]
    element = next(each for each in (Element.I16, Element.I32, Element.I64) if math.prod(extents) <= each.highest)
    return x.graph.iota(extents, lambda at: g.flatten_index(at, extents)).cast(element)


def _largest(call: Call, windows: Value, offsets: Value, axes: Sequence[int]) -> tuple[Value, Value | None]:
    """The maximum, and the offset of the last NaN or else of the first maximum. Padding has a negative offset."""
    top = g.reduce_max(windows, axes, keep=True)
    if len(call.node.target._schema.returns) == 1 or not call.needs(1):
        return top, None
    hit = g.equal(windows, top) & (offsets >= 0)
    first = g.reduce_min(g.where(hit, offsets, offsets.element.highest), axes, keep=True)
    last_nan = g.reduce_max(g.where(g.is_nan(windows), offsets, -1), axes, keep=True)
    return top, g.where(last_nan < 0, first, last_nan).cast(Element.I64)


def _routed(x: Value, gradient: Value, winners: Value, count: int, around: Callable[[Value, int], Value]) -> Value:
    """Each element of `x` gets the gradients of those of the windows `around` it in which it has won."""
    own = _offsets(x, count).reshape(x.shape[-count:] + (1,) * count)
    has_won = g.equal(around(winners.cast(own.element), -1), own)
    return g.reduce_sum(g.where(has_won, around(gradient, 0), 0), range(-count, 0))


def _adaptive_windows(x: Value, counts: Numbers, fill: g.Scalar) -> Value:
    """Like `windows`. They may differ in size, and the short ones end in `fill`.

    Those from a pooled tensor back to the extents of its source are the windows that hold each element.
    """
    first = x.rank - len(counts)
    for axis, count in enumerate(counts, first):
        extent = x.shape[axis]
        if extent % count == 0:
            x = x.reshape((*x.shape[:axis], count, extent // count, *x.shape[axis + 1 :])).move_axis(axis + 1, -1)
            continue
        longest = max(-(-(i + 1) * extent // count) - i * extent // count for i in range(count))
        x = _uneven_windows(x, axis, count, longest, fill)
    return x


def _uneven_windows(x: Value, axis: int, count: int, longest: int, fill: g.Scalar) -> Value:
    extent = x.shape[axis]
    return x.view(
        (*g.replaced(x.shape, axis, count), longest),
        lambda at: [*at[:axis], at[axis] * extent // count + at[-1], *at[axis + 1 : -1]],
        fill,
        where_non_negative=lambda at: [((at[axis] + 1) * extent - 1) // count - at[axis] * extent // count - at[-1]],
    )


def _adaptive_terms(x: Value, counts: Numbers) -> Value:
    """How many elements each window has."""
    ones = x.graph.full(x.shape[-len(counts) :], 1, x.element)
    return g.reduce_sum(_adaptive_windows(ones, counts, 0), range(-len(counts), 0))


def _register(count: int) -> None:
    @lowers(f"max_pool{count}d max_pool{count}d_with_indices")
    def max_pool(
        call: Call, x: Value, size: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers, ceil_mode: bool
    ) -> tuple[Value, Value | None]:
        windows = _Windows(call.shape, x, count, size, stride, padding, dilation)
        return _largest(call, windows.of(x, x.element.lowest), windows.of(_offsets(x, count), -1), windows.axes)

    @lowers(f"avg_pool{count}d")
    def avg_pool(
        call: Call,
        x: Value,
        size: Numbers,
        stride: Numbers,
        padding: Numbers,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Value:
        x = x.widened()
        windows = _Windows(call.shape, x, count, size, stride, padding, [1])
        total = g.reduce_sum(windows.of(x, 0), windows.axes)
        terms = _divisors(call, windows, count_padding, divisor).cast(x.element)
        return total / terms if x.element.is_float else g.quotient(total, terms)

    @lowers(f"_adaptive_avg_pool{count}d")
    def adaptive_avg_pool(call: Call, x: Value, size: Numbers) -> Value:
        x, counts, axes = x.widened(), call.shape[-count:], range(-count, 0)
        windows = _adaptive_windows(x, counts, 0)
        if math.prod(windows.shape) == x.size:
            return g.reduce_mean(windows, axes)
        return g.reduce_sum(windows, axes) / _adaptive_terms(x, counts)

    @lowers(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(call: Call, x: Value, size: Numbers) -> tuple[Value, Value | None]:
        counts = call.shape[-count:]
        offsets = _adaptive_windows(_offsets(x, count), counts, -1)
        return _largest(call, _adaptive_windows(x, counts, x.element.lowest), offsets, range(-count, 0))


def _register_gradients(count: int) -> None:
    @lowers(f"max_pool{count}d_with_indices_backward")
    def max_pool(
        call: Call,
        gradient: Value,
        x: Value,
        size: Numbers,
        stride: Numbers,
        padding: Numbers,
        dilation: Numbers,
        ceil_mode: bool,
        winners: Value,
    ) -> Value:
        windows = _Windows(gradient.shape, x, count, size, stride, padding, dilation)
        return _routed(x, gradient, winners, count, windows.around)

    @lowers(f"avg_pool{count}d_backward")
    def avg_pool(
        call: Call,
        gradient: Value,
        x: Value,
        size: Numbers,
        stride: Numbers,
        padding: Numbers,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Value:
        gradient = gradient.widened()
        windows = _Windows(gradient.shape, x, count, size, stride, padding, [1])
        shares = gradient / _divisors(call, windows, count_padding, divisor).cast(gradient.element)
        return g.reduce_sum(windows.around(shares, 0), windows.axes)

    @lowers(f"_adaptive_avg_pool{count}d_backward")
    def adaptive_avg_pool(call: Call, gradient: Value, x: Value) -> Value:
        shares = gradient.widened() / _adaptive_terms(x.widened(), gradient.shape[-count:])
        return g.reduce_sum(_adaptive_windows(shares, x.shape[-count:], 0), range(-count, 0))

    @lowers(f"adaptive_max_pool{count}d_backward")
    def adaptive_max_pool(call: Call, gradient: Value, x: Value, winners: Value) -> Value:
        extents = x.shape[-count:]
        return _routed(x, gradient, winners, count, lambda pooled, fill: _adaptive_windows(pooled, extents, fill))


def _divisors(call: Call, windows: _Windows, count_padding: bool, given: int | None) -> Value:
    divisors = call.graph.full((), given or 1, Element.I64)
    for axis in range(0 if given else len(windows.sizes)):
        divisors = divisors.unsqueeze(-1) * _terms(call, windows, axis, count_padding)
    return divisors


def _terms(call: Call, windows: _Windows, axis: int, count_padding: bool) -> Value:
    """How many elements each window along one axis averages. What `ceil_mode` adds never counts."""
    size, stride, pad = windows.sizes[axis], windows.strides[axis], windows.pads[axis]
    low, high = (-pad, windows.extents[axis] + pad) if count_padding else (0, windows.extents[axis])
    starts = [i * stride - pad for i in range(windows.counts[axis])]
    terms = [max(min(start + size, high) - max(start, low), 1) for start in starts]
    return call.graph.constant(np.array(terms if len(set(terms)) > 1 else terms[:1], np.int64))


for _count in (2, 3):
    _register(_count)
    _register_gradients(_count)
