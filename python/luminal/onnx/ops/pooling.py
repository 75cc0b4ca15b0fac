"""Pools, and their inverses."""

import math

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Scalar, Unsupported, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.ops.window import Window, auto_pad, window_over, written_window


def _windows(node: Node, x: Value, fill: Scalar = 0) -> tuple[Value, range, Window]:
    """The windows of `x`, and the axes that run within each."""
    window = window_over(node, x.shape[2:])
    widths = []
    for extent, (before, after), stride, span in zip(
        x.shape[2:], window.pads, window.strides, window.spans, strict=True
    ):
        beyond = 0
        if node["ceil_mode"] and auto_pad(node) == "NOTSET":
            last = -((span - before - extent - after) // stride) * stride
            # A window may reach past the padding, but not start after the input.
            beyond = (last if last < before + extent else last - stride) + span - (before + extent + after)
        widths.append((before, after + beyond))
    patches = g.windows(x, window.sizes, window.strides, window.dilations, widths, fill)
    return patches, range(x.rank, patches.rank), window


@rule("MaxPool")
def _max_pool(node: Node) -> tuple[Value, ...]:
    x = node.input(0, least_rank=3)
    patches, taps, _ = _windows(node, x, x.element.lowest)
    largest = g.reduce_max(patches, taps)
    if not node.wants(1):
        return (largest,)
    offsets = _windows(node, node.graph.iota(x.shape, lambda at: g.flatten_index(at, x.shape)), x.size)[0]
    hit = g.equal(patches, largest.reshape(largest.shape + (1,) * len(taps))) | g.is_nan(patches)
    first = g.reduce_min(g.where(hit, offsets, x.size), taps)
    if node.one_of("storage_order", 0, 1):
        transposed = (*x.shape[:2], *x.shape[:1:-1])
        columns = node.graph.iota(x.shape, lambda at: g.flatten_index([*at[:2], *at[:1:-1]], transposed))
        first = g.gather(columns.reshape([x.size]), [first])
    return largest, first


@rule("AveragePool")
def _average_pool(node: Node) -> Value:
    x = node.input(0, least_rank=3)
    patches, taps, window = _windows(node, x.widened())
    total, count = g.reduce_sum(patches, taps), node.graph.full((), 1, patches.element)
    for axis, (before, after) in enumerate(window.pads):
        starts = np.arange(total.shape[2 + axis])[:, None] * window.strides[axis] - before
        at, extent = starts + np.arange(window.sizes[axis]) * window.dilations[axis], x.shape[2 + axis]
        if node["count_include_pad"] and np.any(at >= extent + after):
            raise Unsupported(
                "count_include_pad is not supported where ceil_mode moves a window past the padding, "
                "since ONNX's tests and ONNX Runtime divide by different counts there"
            )
        counts = np.sum(((at >= 0) & (at < extent)) | bool(node["count_include_pad"]), axis=1)
        counts = counts[:1] if len(set(counts)) == 1 else counts
        count = count.unsqueeze(-1) * node.graph.constant(counts.astype(total.element.numpy_name))
    return (total / count).cast(x.element)


def _norm(x: Value, axes: range, order: float, keep: bool) -> Value:
    if order <= 0:
        raise ValueError(f"its p must be positive, not {order}")
    if order == 2:
        return g.sqrt(g.reduce_sum(x * x, axes, keep))
    return g.power(g.reduce_sum(g.power(abs(x), order), axes, keep), 1 / order)


@rule("LpPool")
def _lp_pool(node: Node) -> Value:
    x = node.input(0, least_rank=3)
    patches, taps, _ = _windows(node, x.widened())
    return _norm(patches, taps, node["p"], keep=False).cast(x.element)


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(node: Node) -> Value:
    x = node.input(0, least_rank=2)
    if node.op == "GlobalLpPool":
        return _norm(x.widened(), range(2, x.rank), node["p"], keep=True).cast(x.element)
    return (g.reduce_max if node.op == "GlobalMaxPool" else g.reduce_mean)(x, range(2, x.rank), keep=True)


@rule("MaxUnpool")
def _max_unpool(node: Node) -> Value:
    x, offsets = node.input(0, least_rank=2), node.input(1)
    if offsets.shape != x.shape:
        raise ValueError(f"its indices must have the shape {x.shape}, not {offsets.shape}")
    window = written_window(node, x.rank - 2)
    axes = zip(x.shape[2:], window.strides, window.sizes, window.pads, strict=True)
    space = [(extent - 1) * stride + size - sum(pads) for extent, stride, size, pads in axes]
    shape = node.integers("output_shape", x.rank, [*x.shape[:2], *space], least=0)
    node.require_range("an index", offsets, 0, math.prod(shape) - 1)
    zeros = node.graph.full([math.prod(shape)], 0, x.element)
    return g.scatter(zeros, [offsets.cast(Element.I64)], x).reshape(shape)


@rule("Col2Im")
def _columns_to_image(node: Node) -> Value:
    x, space = node.input(0, rank=3), node.integers("image_shape", least=0)
    rank = len(space)
    window = window_over(node, space, node.integers("block_shape", rank, least=1))
    axes = zip(space, window.pads, window.spans, window.strides, strict=True)
    counts = [(extent + sum(pads) - span) // stride + 1 for extent, pads, span, stride in axes]
    leading = (x.shape[0], x.shape[1] // math.prod(window.sizes))
    if x.shape[1:] != (leading[1] * math.prod(window.sizes), math.prod(counts)):
        raise ValueError(f"{x.shape} is not the shape of {counts} blocks of {window.sizes}")

    def starts(at: list[g.Index]) -> list[tuple[g.Index, int]]:
        """Where the block that has each tap at this place begins, and the stride."""
        taps = zip(at[2 : 2 + rank], at[2 + rank :], window.pads, window.dilations, window.strides, strict=True)
        return [(i + pads[0] - tap * dilation, stride) for i, tap, pads, dilation, stride in taps]

    terms = x.reshape((*leading, *window.sizes, *counts)).view(
        (*leading, *space, *window.sizes),
        lambda at: [*at[:2], *at[2 + rank :], *(start // stride for start, stride in starts(at))],
        where_zero=lambda at: [start % stride for start, stride in starts(at) if stride > 1],
    )
    return (g.reduce_max if x.element is Element.BOOL else g.reduce_sum)(terms, range(2 + rank, terms.rank))
