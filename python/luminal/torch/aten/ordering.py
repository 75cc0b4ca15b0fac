"""Sorts, order statistics and searches. NaN is the largest value, and ties keep their order."""

from luminal import graph as g
from luminal.graph import Element, Operand, Value
from luminal.torch.aten.elements import promoted
from luminal.torch.aten.registry import Call, limit_pairs, lowers, with_axis

# Up to this many of the largest elements are found one after the other, each in linear time.
MAX_SELECTIONS = 8


@lowers("sort sort.stable")
def sort(call: Call, x: Value, dim: int, descending: bool = False, stable: bool | None = None) -> tuple[Value, Value]:
    x = with_axis(x)
    limit_pairs(x.size * x.shape[dim], x.size)
    return g.sort(x, dim, descending)


@lowers("topk")
def topk(call: Call, x: Value, k: int, dim: int, largest: bool, is_sorted: bool) -> tuple[Value, Value]:
    x = with_axis(x)
    if not largest or k > MAX_SELECTIONS or g.upper(x.shape[dim]) <= k * MAX_SELECTIONS:
        values, positions = sort(call, x, dim, largest)
        return values.slice(dim, 0, k), positions.slice(dim, 0, k)
    position = call.graph.position(x.shape, dim)
    left, picks = call.graph.full(x.shape, True, Element.BOOL), []
    for _ in range(k):
        top = g.reduce_max(g.where(left, x, x.element.lowest), dim, keep=True)
        hit = left & (g.equal(x, top) | g.is_nan(x))
        picks.append(g.reduce_min(g.where(hit, position, x.shape[dim] - 1), dim, keep=True))
        left = left & ~g.equal(position, picks[-1])
    positions = g.concatenate(picks, dim)
    return g.take_along(x, positions, dim), positions


@lowers("kthvalue")
def kthvalue(call: Call, x: Value, k: int, dim: int, keepdim: bool) -> tuple[Value, Value]:
    values, positions = sort(call, x, dim)
    return values.select(dim, k - 1), positions.select(dim, k - 1)


def _median(call: Call, x: Value, dim: int | None, skip_nan: bool) -> tuple[Value, Value]:
    if not x.size:
        raise g.Unsupported("an empty tensor has no median")
    x, axis = (x.reshape((-1,)), 0) if dim is None else (with_axis(x), dim)
    values, positions = sort(call, x, axis)
    numbers = g.reduce_sum((~g.is_nan(x)).cast(Element.I64), axis, keep=True)
    place = g.quotient(g.maximum(numbers - 1, 0), 2)
    if not skip_nan:
        place = g.where(numbers < x.shape[axis], numbers, place)
    return g.take_along(values, place, axis), g.take_along(positions, place, axis)


@lowers("median median.dim")
def median(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> tuple[Value, Value]:
    return _median(call, x, dim, skip_nan=False)


@lowers("nanmedian nanmedian.dim")
def nanmedian(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> tuple[Value, Value]:
    return _median(call, x, dim, skip_nan=True)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    call: Call,
    sequence: Value,
    sought: Operand,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    """Eager's bisection step for step, so that NaN and unsorted sequences give its answers."""
    element = promoted(sequence, sought)
    sequence, x = sequence.cast(element), with_axis(call.tensor(sought, element))
    if sorter is not None:
        sequence = g.take_along(sequence, sorter, -1)
    low, high = (call.graph.full(x.shape, end, Element.I64) for end in (0, sequence.shape[-1]))
    for _ in range(sequence.shape[-1].bit_length()):
        middle = (low + high) >> 1
        probe = g.gather(sequence, [middle]) if sequence.rank == 1 else g.take_along(sequence, middle, -1)
        beyond = ~(probe > x if right or side == "right" else probe >= x) & (low < high)
        low, high = g.where(beyond, middle + 1, low), g.where(beyond, high, middle)
    return low


@lowers("bucketize.Tensor bucketize.Scalar")
def bucketize(call: Call, x: Operand, boundaries: Value, out_int32: bool, right: bool) -> Value:
    return searchsorted(call, boundaries, x, out_int32, right)
