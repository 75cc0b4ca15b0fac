"""Operators whose results have a length that their data decides. The program is specialised on that length."""

import math

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule, unrolled


def _count(mask: Value) -> Value:
    return g.reduce_sum(mask.cast(Element.I64))


def _positions(mask: Value, count: int) -> Value:
    """Where the `count` true elements of a vector are, each found by bisecting its prefix sums."""
    found = mask.graph.full([count], 0, Element.I64)
    if count:
        sums, rank = g.cumulative_sum(mask.cast(Element.I64), 0), mask.graph.position([count])
        for bit in reversed(range((mask.size - 1).bit_length())):
            further = found + (1 << bit)
            found = g.where(g.gather(sums, [further - 1]) <= rank, further, found)
    return found


def _true_positions(node: Node, mask: Value) -> Value:
    count, (mask,) = node.decide(_count(mask), [mask], node.varies)
    return _positions(mask, count.item())


def _subscripts(offsets: Value, shape: g.Shape) -> list[Value]:
    return [g.quotient(offsets, math.prod(shape[axis + 1 :])) % extent for axis, extent in enumerate(shape)]


@rule("NonZero")
def _non_zero(node: Node) -> Value:
    x = node.input(0)
    offsets = _true_positions(node, x.cast(Element.BOOL).reshape([x.size])).unsqueeze(0)
    return g.concatenate(_subscripts(offsets, x.shape), 0) if x.rank else offsets.slice(0, 0, 0)


def _along_axis(node: Node) -> tuple[Value, int]:
    """Without an axis, the input is flattened."""
    x = node.input(0)
    return (x.reshape([x.size]), 0) if node["axis"] is None else (x, x.axis(node["axis"]))


@rule("Compress")
def _compress(node: Node) -> Value:
    x, axis = _along_axis(node)
    return g.take(x, _true_positions(node, node.input(1, rank=1).slice(0, 0, x.shape[axis])), axis)


@rule("Unique")
def _unique(node: Node) -> tuple[Value, ...]:
    """It compares all pairs of slices. NaN equals NaN and is the largest, as in NumPy."""
    x, axis = _along_axis(node)
    length, width = x.shape[axis], math.prod(g.replaced(x.shape, axis, 1))
    rows = x.move_axis(axis, 0).reshape([length, width])
    a, b = g.unify(rows.unsqueeze(1), rows.unsqueeze(0))

    def first_below(low: Value, high: Value) -> Value:
        below = (low < high) | (g.is_nan(high) & ~g.is_nan(low))
        return g.reduce_min(g.where(below, node.graph.position(low.shape, 2), width), 2)

    # `before[i, j]` says that row j sorts before row i.
    falls, rises = first_below(b, a), first_below(a, b)
    same, other = g.equal(falls, rises), node.graph.position([length, length], 1)
    first = g.reduce_min(g.where(same, other, length), 1)
    leads = g.equal(first, node.graph.position([length]))
    before = falls < rises if node["sorted"] else other < first.unsqueeze(1)
    places = g.reduce_sum((before & leads).cast(Element.I64), 1)
    count, (places,) = node.decide(_count(leads), [places])
    belongs = g.equal(places, node.graph.position([count.item(), length], 0))
    indices = g.reduce_min(g.where(belongs, node.graph.position(belongs.shape, 1), length), 1)
    return g.take(x, indices, axis), indices, places, g.reduce_sum(belongs.cast(Element.I64), 1)


@rule("NonMaxSuppression")
def _non_max_suppression(node: Node) -> Value:
    """Each step keeps the best box that is left of each class, and drops those that overlap it."""
    boxes, scores = node.input(0, rank=3), node.input(1, rank=3)
    batch, classes, count = scores.shape
    if boxes.shape != (batch, count, 4):
        raise ValueError(f"its boxes must have the shape {(batch, count, 4)}, not {boxes.shape}")
    steps = unrolled(min(node.integer("max_output_boxes_per_class"), count))
    if not steps:
        return node.graph.full([0, 3], 0, Element.I64)
    a, b = (boxes.slice(2, start, start + 2).unsqueeze(1).broadcast_to((*scores.shape, 2)) for start in (0, 2))
    low, high = (a - b / 2, a + b / 2) if node.one_of("center_point_box", 0, 1) else (g.minimum(a, b), g.maximum(a, b))

    def area(sides: Value) -> Value:
        return g.maximum(sides.select(3, 0), 0) * g.maximum(sides.select(3, 1), 0)

    left = scores > node.single(4) if node.has(4) else ~g.is_nan(scores)
    box, picks = node.graph.position(scores.shape, 2), []
    for _ in steps:
        top = g.reduce_max(g.where(left, scores, -math.inf), 2, keep=True)
        best = g.reduce_min(g.where(left & g.equal(scores, top), box, count), 2, keep=True)
        its_low, its_high = (
            g.take_along(x, best.unsqueeze(3).broadcast_to((batch, classes, 1, 2)), 2) for x in (low, high)
        )
        shared = area(g.minimum(high, its_high) - g.maximum(low, its_low))
        overlap = shared / (area(high - low) + area(its_high - its_low) - shared)
        left = left & ~g.equal(box, best) & ~(overlap > (node.single(3) if node.has(3) else 0))
        picks.append(best)
    picked = g.concatenate(picks, 2).reshape([-1])
    total, (picked,) = node.decide(_count(picked < count), [picked])
    offsets = _positions(picked < count, total.item())
    columns = [*_subscripts(offsets, (batch, classes, len(steps)))[:2], g.gather(picked, [offsets])]
    return g.concatenate([column.unsqueeze(1) for column in columns], 1)
