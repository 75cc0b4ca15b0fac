"""Reading and writing at positions that are data. A read out of range is clamped, and such a write is dropped."""

import math
from collections.abc import Sequence
from typing import Any

from luminal import graph as g
from luminal.graph import Combine, Element, Operand, Value
from luminal.torch.aten.registry import Call, limit_pairs, lowers, with_axis

_COMBINES: dict[str | None, Combine] = {
    None: "replace",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


@lowers("embedding")
def embedding(call: Call, table: Value, indices: Value, *_: Any) -> Value:
    return g.gather(table, [indices])


@lowers("embedding_dense_backward")
def embedding_backward(
    call: Call, gradient: Value, indices: Value, rows: int, padding: int, by_frequency: bool
) -> Value:
    """Where the table has more rows than there are indices, only those that occur are summed, and then gathered."""
    count, width = indices.size, gradient.shape[-1]
    if not g.upper(count):
        return call.full(0)
    limit_pairs(g.upper(rows) * g.upper(count), g.upper(rows + count) * g.upper(width))
    indices, gradient = indices.cast(Element.I64).reshape((count,)), gradient.widened().reshape((count, width))
    hit = g.equal(indices, call.graph.position((rows, count), 0))
    if g.upper(rows) <= g.upper(count):
        totals = _sum_rows(hit, gradient)
    else:
        last = g.reduce_max(g.where(hit, call.graph.position(hit.shape, 1), -1), 1)
        of_equals = _sum_rows(g.equal(indices, indices.unsqueeze(1)), gradient)
        totals = g.where(last.unsqueeze(1) < 0, 0, g.gather(of_equals, [last]))
    if by_frequency:
        totals = totals / g.maximum(g.reduce_sum(hit.cast(Element.I64), 1, keep=True), 1).cast(totals.element)
    return totals if padding < 0 else g.where(g.equal(call.graph.position((rows, 1)), padding), 0, totals)


def _sum_rows(chosen: Value, x: Value) -> Value:
    """`chosen @ x`, but a NaN stays out of the sums that do not choose it."""
    return g.reduce_sum(g.where(chosen.unsqueeze(-1), x, 0), 1)


@lowers("index_select")
def index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    return g.take(with_axis(x), index, dim)


@lowers("gather")
def gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool) -> Value:
    return g.take_along(with_axis(x), with_axis(index), dim)


class _Subscripts:
    """NumPy's advanced indexing, as a gather from the tensor with its indexed axes first."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(map(_is_mask, given.values())):
            raise g.Unsupported("the number of elements that a mask selects depends on the data")
        axes = list(given)
        self.indices = [g.wrap_negative(index, x.shape[axis]) for axis, index in given.items()]
        self.order = axes + [axis for axis in range(x.rank) if axis not in given]
        outer = g.broadcast_shapes(*(index.shape for index in self.indices))
        self.count = math.prod(outer)
        self.gathered_shape = outer + tuple(x.shape[axis] for axis in self.order[len(axes) :])
        # The indices' axes replace adjacent axes in place, and otherwise come first.
        before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        places = list(range(len(self.gathered_shape)))
        self.result_order = places[len(outer) :][:before] + places[: len(outer)] + places[len(outer) + before :]


def _is_mask(index: Value) -> bool:
    return index.element in (Element.BOOL, Element.U8)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@lowers("index.Tensor _unsafe_index.Tensor")
def index_(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    subscripts = _Subscripts(x, indices)
    return g.gather(x.permute(subscripts.order), subscripts.indices).permute(subscripts.result_order)


@lowers("index_put _unsafe_index_put")
def index_put(call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    values = values.cast(x.element)
    if len(given) == 1 and _is_mask(given[0][1]) and values.size == 1:
        axis, mask = given[0]
        if mask.shape != x.shape[axis : axis + mask.rank]:
            raise g.Unsupported(f"a mask of shape {mask.shape} does not fit {x.shape}")
        mask = mask.cast(Element.BOOL).reshape(mask.shape + (1,) * (x.rank - axis - mask.rank))
        return g.where(mask, x + values.reshape(()) if accumulate else values.reshape(()), x)
    subscripts = _Subscripts(x, indices)
    # Which update replaces a row is found once for the row.
    seekers = x.size if accumulate else math.prod(x.shape[axis] for axis, _ in given)
    limit_pairs(seekers * subscripts.count, x.size + values.size)
    shape = [subscripts.gathered_shape[axis] for axis in subscripts.result_order]
    values = values.reshape(values.shape[max(values.rank - len(shape), 0) :]).broadcast_to(shape)
    values = values.permute(_inverse(subscripts.result_order))
    written = g.scatter(x.permute(subscripts.order), subscripts.indices, values, "add" if accumulate else "replace")
    return written.permute(_inverse(subscripts.order))


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def scatter(
    call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None, include_self: bool = True
) -> Value:
    if not index.size:
        return x
    x, index = with_axis(x).widened(), with_axis(index)
    updates = call.tensor(source, call.element).widened()
    updates = updates.view(index.shape, lambda at: at) if updates.rank else updates.broadcast_to(index.shape)
    limit_pairs(x.size * index.shape[dim], x.size + index.size)
    combine = _COMBINES[reduce]
    if include_self and reduce != "mean":
        return g.scatter_along(x, index, updates, dim, combine)

    none, each = call.graph.full(x.shape, 0, Element.I64), call.graph.full(index.shape, 1, Element.I64)
    hits = g.scatter_along(none, index, each, dim, "add")
    if not include_self:
        neutral = {"add": 0, "mul": 1, "max": x.element.lowest, "min": x.element.highest}[combine]
        x = g.where(hits > 0, neutral, x)
    combined = g.scatter_along(x, index, updates, dim, combine)
    if reduce != "mean":
        return combined
    count = g.maximum(hits + int(include_self), 1).cast(x.element)
    return combined / count if x.element.is_float else g.floor_divide(combined, count)


@lowers("scatter_add")
def scatter_add(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(call, x, dim, index, source, "add")


@lowers("index_reduce")
def index_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True
) -> Value:
    source = with_axis(source)
    axis = source.axis(dim)
    spread = with_axis(index).view(source.shape, lambda at: [at[axis]])
    return scatter(call, x, dim, spread, source, reduce, include_self)


@lowers("masked_scatter")
def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    if not source.size:
        return x.broadcast_to(call.shape)
    mask = mask.broadcast_to(call.shape)
    taken = g.cumulative_sum(mask.reshape((-1,)).cast(Element.I64), 0) - 1
    return g.where(mask, g.gather(source.reshape((-1,)), [taken.reshape(call.shape)]), x)
