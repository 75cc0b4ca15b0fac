"""Reading an image between its pixels, at coordinates that a tensor gives."""

import functools
import math
from collections.abc import Sequence

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.ops.products import per_channel
from luminal.onnx.ops.window import window_over


def _taps(coordinate: Value, count: int) -> tuple[Value, Value]:
    """The 1, 2 or 4 pixels around each coordinate, along a new last axis, and their weights."""
    at = coordinate.unsqueeze(-1)
    if count == 1:
        return g.round_even(at).cast(Element.I64), at.graph.full(at.shape, 1, at.element)
    pixels = g.floor(at) + at.graph.iota([count], lambda tap: tap[0] + (1 - count // 2)).cast(at.element)
    d, a = abs(pixels - at), -0.75
    cubic = g.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return pixels.cast(Element.I64), 1 - d if count == 2 else cubic


def _weighted(x: Value, leading: Sequence[Value], taps: Sequence[tuple[Value, Value]], zeros: bool) -> Value:
    """Each pixel of `x[leading]` times its weight, with a new axis for the taps of each axis of space.

    Outside the image lie `zeros`, or else its border.
    """
    rank = len(taps)

    def placed(tap: Value, axis: int) -> Value:
        return tap.reshape(tap.shape[:-1] + g.replaced([1] * rank, axis, tap.shape[-1]))

    pixels = [placed(index, axis) for axis, (index, _) in enumerate(taps)]
    values = g.gather(x, [index.reshape(index.shape + (1,) * rank) for index in leading] + pixels)
    values = values * functools.reduce(Value.__mul__, (placed(weight, axis) for axis, (_, weight) in enumerate(taps)))
    for index, extent in zip(pixels, x.shape[len(leading) :], strict=True):
        values = g.where((index >= 0) & (index < extent), values, 0) if zeros else values
    return values


def _reflected(index: Value, extent: int, about_centres: bool) -> Value:
    period = max(2 * extent - 2, 1) if about_centres else 2 * extent
    index = g.floor_mod(index, period)
    return g.minimum(index, (period if about_centres else period - 1) - index)


@rule("GridSample")
def _grid_sample(node: Node) -> Value:
    data = node.input(0, least_rank=3)
    grid, rank = node.input(1, rank=data.rank).widened(), data.rank - 2
    if (grid.shape[0], grid.shape[-1]) != (data.shape[0], rank):
        raise ValueError(f"a grid of shape {grid.shape} cannot sample {data.shape}")
    count = node.choice("mode", {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4})
    padding, corners = node.one_of("padding_mode", "zeros", "border", "reflection"), bool(node["align_corners"])
    x = data if count == 1 else data.widened() if data.element.is_float else data.cast(grid.element)
    taps = []
    for axis, extent in enumerate(data.shape[2:]):
        unit = grid.select(-1, rank - 1 - axis).unsqueeze(1) + 1
        at, margin = (unit / 2 * (extent - 1), 0.0) if corners else ((unit * extent - 1) / 2, 0.5)
        if padding == "border":
            at = g.where(at < -margin, 0, g.where(at > extent - 1 + margin, extent - 1, at))
        index, weight = _taps(at, count)
        taps.append((_reflected(index, extent, corners) if padding == "reflection" else index, weight.cast(x.element)))
    leading = [node.graph.position(data.shape[:2] + (1,) * rank, axis) for axis in (0, 1)]
    terms = _weighted(x, leading, taps, padding == "zeros")
    y = terms.reshape(terms.shape[:-rank]) if count == 1 else g.reduce_sum(terms, range(-rank, 0))
    return y.cast(data.element)


@rule("RoiAlign")
def _roi_align(node: Node) -> Value:
    data, batch = node.input(0, rank=4), node.input(2, rank=1)
    x, bins = data.widened(), [node.integer(name, least=1) for name in ("output_height", "output_width")]
    if node.input(1).shape != (batch.size, 4):
        raise ValueError(f"its rois must have the shape {(batch.size, 4)}, not {node.input(1).shape}")
    node.require_range("a batch index", batch, 0, x.shape[0] - 1)
    shift = node.choice("coordinate_transformation_mode", {None: 0, "output_half_pixel": 0, "half_pixel": 0.5})
    rois = node.input(1).widened() * node["spatial_scale"] - shift
    # The axes are region, channel, the two of the bins and the two of the samples in a bin.
    ones = (1,) * 6
    taps, inside, taken, counts = [], [], [], []
    for axis, extent in enumerate(x.shape[2:]):
        start, end = (rois.select(1, column - axis).reshape(g.replaced(ones, 0, batch.size)) for column in (1, 3))
        size = (end - start if shift else g.maximum(end - start, 1)) / bins[axis]
        most = node.integer("sampling_ratio", least=0)
        count = node.graph.full(size.shape, most, x.element) if most else g.maximum(g.ceil(size), 0)
        if not most:
            largest, (count,) = node.decide(g.reduce_max(count.cast(Element.I64)), [count])
            most = max(largest.item(), 1)
        place = node.graph.position(g.replaced(ones, 2 + axis, bins[axis]), 2 + axis).cast(x.element)
        sample = node.graph.position(g.replaced(ones, 4 + axis, most), 4 + axis).cast(x.element)
        at = start + place * size + (sample + 0.5) * size / count
        taps.append(_taps(g.minimum(g.maximum(at, 0), extent - 1), 2))
        inside.append((at >= -1) & (at <= extent))
        taken.append(sample < count)
        counts.append(count)
    leading = [batch.reshape(g.replaced(ones, 0, batch.size)), node.graph.position(g.replaced(ones, 1, x.shape[1]), 1)]
    terms, samples = _weighted(x, leading, taps, zeros=False), counts[0] * counts[1]
    if node.one_of("mode", "avg", "max") == "avg":
        values = g.where(inside[0] & inside[1] & taken[0] & taken[1], g.reduce_sum(terms, [6, 7]), 0)
        y = g.reduce_sum(values, [4, 5], keep=True) / samples
    else:
        values = g.where(taken[0] & taken[1], g.where(inside[0] & inside[1], g.reduce_max(terms, [6, 7]), 0), -math.inf)
        y = g.reduce_max(values, [4, 5], keep=True)
    return g.where(samples > 0, y, 0).reshape(y.shape[:4]).cast(data.element)


@rule("DeformConv")
def _deformable_conv(node: Node) -> Value:
    data = node.input(0, least_rank=3)
    x, weight = data.widened(), node.input(1, rank=data.rank).widened()
    (batch, channels, *space), (outputs, depth, *sizes) = x.shape, weight.shape
    rank, window = len(space), window_over(node, space, sizes)
    groups, parts = node.integer("group", least=1), node.integer("offset_group", least=1)
    axes = zip(space, window.pads, window.spans, window.strides, strict=True)
    counts = [(extent + sum(pads) - span) // stride + 1 for extent, pads, span, stride in axes]
    if channels != depth * groups or channels % parts or outputs % groups:
        raise ValueError(f"cannot convolve {x.shape} with {weight.shape} in {groups} and {parts} groups")
    if node.input(2).shape != (needed := (batch, parts * math.prod(sizes) * rank, *counts)):
        raise ValueError(f"its offset must have the shape {needed}, not {node.input(2).shape}")
    # The axes are batch, offset group, the channel in it, taps and space.
    shape = (batch, parts, 1, *sizes, *counts)
    offsets = node.input(2).widened().reshape((batch, parts, 1, *sizes, rank, *counts))
    taps = []
    for axis in range(rank):
        regular = node.graph.position(shape, 3 + axis) * window.dilations[axis] - window.pads[axis][0]
        regular = regular + node.graph.position(shape, 3 + rank + axis) * window.strides[axis]
        taps.append(_taps(regular.cast(x.element) + offsets.select(3 + rank, axis), 2))
    grouped = x.reshape((batch, parts, channels // parts, *space))
    leading = [node.graph.position(grouped.shape[:3] + (1,) * 2 * rank, axis) for axis in range(3)]
    patches = g.reduce_sum(_weighted(grouped, leading, taps, zeros=True), range(-rank, 0))
    patches = patches * node.input(4).widened().reshape(shape) if node.has(4) else patches
    inner = depth * math.prod(sizes)
    y = g.matmul(
        weight.reshape((groups, outputs // groups, inner)), patches.reshape((batch, groups, inner, math.prod(counts)))
    )
    y = y.reshape((batch, outputs, *counts))
    return (y + per_channel(node.input(3).widened(), y) if node.has(3) else y).cast(data.element)
