"""Pools, as reductions of windows."""

import math
from collections.abc import Sequence

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.torch.aten.registry import Call, lowers, per_axis

Numbers = Sequence[int]


class _Windows:
    """The windows of a pool over the last `count` axes. There are as many as the result has, whatever `ceil_mode`."""

    def __init__(
        self, call: Call, x: Value, count: int, size: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers
    ) -> None:
        self.sizes, self.strides = per_axis(size, count), per_axis(stride or size, count)
        self.pads, self.dilations = per_axis(padding, count), per_axis(dilation, count)
        self.extents, self.counts = x.shape[-count:], call.shape[-count:]
        self.axes = range(-count, 0)
        self.widths = []
        for axis, pad in enumerate(self.pads):
            reach = (self.counts[axis] - 1) * self.strides[axis] + (self.sizes[axis] - 1) * self.dilations[axis] + 1
            self.widths.append((pad, max(reach - self.extents[axis] - pad, 0)))

    def of(self, x: Value, fill: g.Scalar) -> Value:
        return g.windows(x, self.sizes, self.strides, self.dilations, self.widths, fill)


def _offsets(x: Value, count: int) -> Value:
    """Of each element within its last `count` axes."""
    extents = x.shape[-count:]
    return x.graph.iota(extents, lambda at: g.flatten_index(at, extents))


def _largest(call: Call, windows: Value, offsets: Value, axes: Sequence[int]) -> tuple[Value, Value | None]:
    """The maximum, and the offset of the last NaN or else of the first maximum. Padding has a negative offset."""
    top = g.reduce_max(windows, axes, keep=True)
    if len(call.node.target._schema.returns) == 1 or not call.needs(1):
        return top, None
    hit = g.equal(windows, top) & (offsets >= 0)
    first = g.reduce_min(g.where(hit, offsets, Element.I64.highest), axes, keep=True)
    last_nan = g.reduce_max(g.where(g.is_nan(windows), offsets, -1), axes, keep=True)
    return top, g.where(last_nan < 0, first, last_nan)


def _adaptive_windows(x: Value, counts: Numbers, fill: g.Scalar) -> Value:
    """Like `windows`. They may differ in size, and the short ones end in `fill`."""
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


def _register(count: int) -> None:
    @lowers(f"max_pool{count}d max_pool{count}d_with_indices")
    def max_pool(
        call: Call, x: Value, size: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers, ceil_mode: bool
    ) -> tuple[Value, Value | None]:
        windows = _Windows(call, x, count, size, stride, padding, dilation)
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
        windows = _Windows(call, x, count, size, stride, padding, [1])
        total = g.reduce_sum(windows.of(x, 0), windows.axes)
        terms = call.graph.full((), divisor or 1, Element.I64)
        for axis in range(0 if divisor else count):
            terms = terms.unsqueeze(-1) * _terms(call, windows, axis, count_padding)
        terms = terms.cast(x.element)
        return total / terms if x.element.is_float else g.quotient(total, terms)

    @lowers(f"_adaptive_avg_pool{count}d")
    def adaptive_avg_pool(call: Call, x: Value, size: Numbers) -> Value:
        x, counts, axes = x.widened(), call.shape[-count:], range(-count, 0)
        windows = _adaptive_windows(x, counts, 0)
        if math.prod(windows.shape) == x.size:
            return g.reduce_mean(windows, axes)
        ones = call.graph.full(x.shape[-count:], 1, x.element)
        return g.reduce_sum(windows, axes) / g.reduce_sum(_adaptive_windows(ones, counts, 0), axes)

    @lowers(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(call: Call, x: Value, size: Numbers) -> tuple[Value, Value | None]:
        counts = call.shape[-count:]
        offsets = _adaptive_windows(_offsets(x, count), counts, -1)
        return _largest(call, _adaptive_windows(x, counts, x.element.lowest), offsets, range(-count, 0))


def _terms(call: Call, windows: _Windows, axis: int, count_padding: bool) -> Value:
    """How many elements each window along one axis averages. What `ceil_mode` adds never counts."""
    size, stride, pad = windows.sizes[axis], windows.strides[axis], windows.pads[axis]
    low, high = (-pad, windows.extents[axis] + pad) if count_padding else (0, windows.extents[axis])
    starts = [i * stride - pad for i in range(windows.counts[axis])]
    terms = [max(min(start + size, high) - max(start, low), 1) for start in starts]
    return call.graph.constant(np.array(terms if len(set(terms)) > 1 else terms[:1], np.int64))


_register(2)
_register(3)
