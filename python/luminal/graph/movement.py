"""Joining, padding, gathering and scattering."""

from collections.abc import Sequence
from typing import Literal

from luminal.graph.dynamic import aligned, dense, emit_gather
from luminal.graph.elements import Element, Scalar
from luminal.graph.pointwise import equal, floor_mod, maximum, minimum, where
from luminal.graph.reductions import reduce_max, reduce_min, reduce_product, reduce_sum
from luminal.graph.size import always_at_most, is_dynamic, same, upper
from luminal.graph.value import Value, broadcast_shapes, replaced

Combine = Literal["replace", "add", "mul", "max", "min"]
Border = Literal["reflect", "edge", "wrap"]


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    axis = first.axis(axis)
    if any(replaced(x.shape, axis, 0) != replaced(first.shape, axis, 0) or x.element != first.element for x in parts):
        raise ValueError(f"cannot join {', '.join(part.type for part in parts)} along axis {axis}")
    parts = [part for part in parts if upper(part.shape[axis])] or [first]
    if len(parts) == 1:
        return parts[0]
    shape = replaced(first.shape, axis, sum(part.shape[axis] for part in parts))
    if is_dynamic(*(part.shape[axis] for part in parts[:-1])):
        return _joined_at_run_time(parts, axis, shape)
    parts, factors = aligned([dense(part, [axis]) for part in parts])
    names, types = ", ".join(part.name for part in parts), ", ".join(part.type for part in parts)
    op = f"tensor.concat dim({axis}) {names} : ({types})"
    return first.graph.emit(shape, first.element, lambda to: f"{op} -> {to}", factors)


def _joined_at_run_time(parts: Sequence[Value], axis: int, shape: Sequence[int]) -> Value:
    def placed(part: Value, start: int) -> Value:
        return part.view(shape, lambda at: [*at[:axis], at[axis] - start, *at[axis + 1 :]])

    joined, end = placed(parts[0], 0), parts[0].shape[axis]
    for part in parts[1:]:
        joined = where(part.graph.position(shape, axis) < end, joined, placed(part, end))
        end += part.shape[axis]
    return joined


def pad(x: Value, widths: Sequence[tuple[int, int]], fill: Scalar = 0) -> Value:
    """`widths` has what comes before and after each axis. A negative one crops."""
    if all(same(before, 0) and same(after, 0) for before, after in widths):
        return x
    shape = [before + extent + after for extent, (before, after) in zip(x.shape, widths, strict=True)]
    return x.view(shape, lambda at: [i - before for i, (before, _) in zip(at, widths, strict=True)], fill)


def pad_border(x: Value, widths: Sequence[tuple[int, int]], border: Border) -> Value:
    """Like `numpy.pad` in that mode."""
    for axis, (extent, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if not before and not after:
            continue
        at = x.graph.position([before + extent + after]) - before
        if border == "wrap":
            at = floor_mod(at, extent)
        elif border == "reflect" and extent > 1:
            at = floor_mod(at, 2 * extent - 2)
            at = minimum(at, 2 * extent - 2 - at)
        x = take(x, at, axis)
    return x


def gather(x: Value, subscripts: Sequence[Value]) -> Value:
    """`x[subscripts]`, with one tensor for each of the leading axes. They broadcast, and are clamped to their axes."""
    if not subscripts:
        return x
    outer, inner = broadcast_shapes(*(index.shape for index in subscripts)), x.shape[len(subscripts) :]
    shape = outer + inner
    if 0 in map(upper, shape):
        return x.graph.full(shape, 0, x.element)
    if x.size == 0:
        raise ValueError("cannot gather from an empty tensor")
    clamped = map(_clamped, subscripts, x.shape)
    indices = [index.reshape(index.shape + (1,) * len(inner)).broadcast_to(shape) for index in clamped]
    indices += [x.graph.position(shape, axis) for axis in range(len(outer), len(shape))]
    return emit_gather(dense(x), indices)


def _clamped(index: Value, extent: int) -> Value:
    """The op itself clamps only to the bound."""
    known = index.graph.position_extents.get(index)
    if not is_dynamic(extent) or (known is not None and always_at_most(known, extent)):
        return index
    return minimum(index if index.element.bits >= 32 else index.cast(Element.I32), extent - 1)


def take(x: Value, index: Value, axis: int) -> Value:
    """The axes of `index` replace `axis`."""
    axis = x.axis(axis)
    shape = x.shape[:axis] + index.shape
    return gather(x, [*(x.graph.position(shape, before) for before in range(axis)), index])


def take_along(x: Value, index: Value, axis: int) -> Value:
    """`index` has the rank of `x`, and the result has its shape."""
    axis = x.axis(axis)
    return gather(x, [index if each == axis else x.graph.position(index.shape, each) for each in range(x.rank)])


def wrap_negative(index: Value, extent: int) -> Value:
    """Counts a negative index from the end."""
    index = index.cast(Element.I64)
    return where(index < 0, index + extent, index)


def scatter_along(x: Value, index: Value, updates: Value, axis: int, combine: Combine = "replace") -> Value:
    """The inverse of `take_along`. The last of equal indices replaces, and one out of range is dropped.

    `index` and `updates` have one shape. Each element of `x` looks at every index of its line.
    """
    axis = x.axis(axis)
    if x.size == 0 or index.size == 0:
        return x
    widths = [(0, 0 if each == axis else x.shape[each] - index.shape[each]) for each in range(x.rank)]
    index, updates = pad(index.cast(Element.I64), widths, -1), pad(updates, widths)

    def offered(values: Value) -> Value:
        return values.move_axis(axis, -1).unsqueeze(axis)

    pairs = (*x.shape, index.shape[axis])
    hit = equal(offered(index), x.graph.position(pairs, axis))
    if combine == "replace":
        last = reduce_max(where(hit, x.graph.position(pairs, x.rank), -1), -1)
        return where(last < 0, x, take_along(updates, last, axis))
    if combine == "add":
        terms = where(hit, offered(updates), 0)
        return x + (reduce_max if x.element is Element.BOOL else reduce_sum)(terms, -1)
    if combine == "mul":
        return x * reduce_product(where(hit, offered(updates), 1), -1)
    if combine == "max":
        return maximum(x, reduce_max(where(hit, offered(updates), x.element.lowest), -1))
    return minimum(x, reduce_min(where(hit, offered(updates), x.element.highest), -1))


def scatter(x: Value, subscripts: Sequence[Value], updates: Value, combine: Combine = "replace") -> Value:
    """The inverse of `gather`, to whose shape `updates` broadcasts. Otherwise like `scatter_along`."""
    outer, inner = broadcast_shapes(*(index.shape for index in subscripts)), x.shape[len(subscripts) :]
    if x.size == 0 or 0 in outer:
        return x
    row, inside = x.graph.full(outer, 0, Element.I64), x.graph.full(outer, True, Element.BOOL)
    for subscript, extent in zip(subscripts, x.shape, strict=False):
        index = subscript.cast(Element.I64)
        row, inside = row * extent + index, inside & (index >= 0) & (index < extent)
    rows = updates.broadcast_to(outer + inner).reshape((-1, *inner))
    row = where(inside, row, -1).reshape((-1,) + (1,) * len(inner)).broadcast_to(rows.shape)
    return scatter_along(x.reshape((-1, *inner)), row, rows, 0, combine).reshape(x.shape)
