"""Reductions, scans and sorts. `axes=None` means all axes, and an empty list none."""

import math
from collections.abc import Callable, Sequence

from luminal.graph.dynamic import dense, masked, unmerged
from luminal.graph.elements import Element, Scalar
from luminal.graph.pointwise import equal, exp, is_nan, log, where
from luminal.graph.size import is_dynamic, lower
from luminal.graph.value import Value

Axes = int | Sequence[int] | None


def normalize_axes(x: Value, axes: Axes) -> list[int]:
    if axes is None:
        return list(range(x.rank))
    return sorted({x.axis(axis) for axis in (axes if isinstance(axes, Sequence) else [axes])})


def _reduce(x: Value, axes: Axes, keep: bool, identity: Scalar, op: Callable[[Value, list[int], str], str]) -> Value:
    """`op` makes its text from the terms, their axes and the result's type."""
    reduced = normalize_axes(x, axes)
    if not reduced:
        return x
    terms, dims = unmerged(x, reduced)
    terms = masked(terms, dims, identity)
    kept = [axis for axis in range(terms.rank) if axis not in dims]
    factors = {to: terms.factors[axis] for to, axis in enumerate(kept) if axis in terms.factors}
    result = x.graph.emit([terms.shape[axis] for axis in kept], x.element, lambda to: op(terms, dims, to), factors)
    # A rule may take a divisor out of a sum, which is 0 / 0 if there turn out to be no terms.
    for extent in (terms.shape[axis] for axis in dims):
        if is_dynamic(extent) and lower(extent) <= 0:
            result = where(x.graph.full((), 0, Element.I32) < extent, result, identity)
    return result.reshape([1 if axis in reduced else extent for axis, extent in enumerate(x.shape)]) if keep else result


def reduce_sum(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """16-bit floats are added in `F32`."""
    return _reduce(x, axes, keep, 0, _spelled("luminal.sum_reduce"))


def reduce_max(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """Propagates NaN. Of booleans it is "any", and of nothing the lowest value."""
    return _reduce(x, axes, keep, x.element.lowest, _spelled("luminal.max_reduce"))


def _spelled(op: str) -> Callable[[Value, list[int], str], str]:
    return lambda x, dims, to: f"{op} {x.name} dims {dims} : {x.type} -> {to}"


def reversed_order(x: Value) -> Value:
    """Its own inverse, exactly."""
    return -x if x.element.is_float else ~x


def reduce_min(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return reversed_order(reduce_max(reversed_order(x), axes, keep))


def reduce_product(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    wide = x.widened() if x.element.is_float else x.cast(Element.I64)
    reduced = normalize_axes(x, axes)
    ones = x.graph.full([extent for axis, extent in enumerate(x.shape) if axis not in reduced], 1, wide.element)
    op = f"linalg.reduce {{ arith.mul{'f' if x.element.is_float else 'i'} }}"

    def text(terms: Value, dims: list[int], to: str) -> str:
        return f"{op} ins({terms.name} : {terms.type}) outs({ones.name} : {to}) dimensions = {dims}"

    return _reduce(wide, axes, keep, 1, text).cast(x.element)


def reduce_mean(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """Of floats."""
    count = math.prod(x.shape[axis] for axis in normalize_axes(x, axes))
    return (reduce_sum(x.widened(), axes, keep) / count).cast(x.element)


def arg_max(x: Value, axis: int, keep: bool = False, last: bool = False) -> Value:
    """The `I64` position of the first or last largest element. NaN is the largest."""
    axis = x.axis(axis)
    hit = equal(x, reduce_max(x, axis, keep=True)) | is_nan(x)
    position = x.graph.position(x.shape, axis)
    if last:
        return reduce_max(where(hit, position, 0), axis, keep)
    return reduce_min(where(hit, position, x.shape[axis] - 1), axis, keep)


def arg_min(x: Value, axis: int, keep: bool = False, last: bool = False) -> Value:
    """NaN is the smallest."""
    return arg_max(reversed_order(x), axis, keep, last)


def softmax(x: Value, axes: Axes) -> Value:
    wide = x.widened()
    weights = exp(wide - reduce_max(wide, axes, keep=True))
    return (weights / reduce_sum(weights, axes, keep=True)).cast(x.element)


def log_softmax(x: Value, axes: Axes) -> Value:
    wide = x.widened()
    shifted = wide - reduce_max(wide, axes, keep=True)
    return (shifted - log(reduce_sum(exp(shifted), axes, keep=True))).cast(x.element)


def scan(x: Value, axis: int, combine: Callable[[Value, Value], Value]) -> Value:
    """Each prefix, by an associative elementwise function of an earlier and a later value. It takes log n passes."""
    axis = x.axis(axis)
    if x.size == 0:
        return x
    x = dense(x)  # The padding then comes after every live prefix.
    body = x.graph.region([x.element] * 2, combine, "tm_tensor.yield")
    op = f"tm_tensor.scan dimension({axis}) inclusive(true) ins({x.name} : {x.type}) outs({x.name} : {x.type}) {body}"
    types = [(x.shape, x.element), (x.shape[:axis] + x.shape[axis + 1 :], x.element)]
    return x.graph.emit_all(types, lambda results: f"{op} -> {', '.join(results)}")[0]


def cumulative_sum(x: Value, axis: int) -> Value:
    return scan(x.widened(), axis, lambda a, b: a + b).cast(x.element)


def sort(x: Value, axis: int, descending: bool = False) -> tuple[Value, Value]:
    """The values and their `I64` positions, stably. NaN is the largest. Its time is quadratic in the axis."""
    axis = x.axis(axis)
    position = x.graph.position(x.shape, axis)
    if x.size == 0:
        return x, position
    # The padding sorts last, also among equals.
    x = masked(
        dense(x), [axis], x.element.lowest if descending else math.nan if x.element.is_float else x.element.highest
    )

    def before(a: Value, b: Value, *_: Value) -> Value:
        low, high = (b, a) if descending else (a, b)
        return (low < high) | (is_nan(high) & ~is_nan(low))

    body = x.graph.region([x.element, x.element, Element.I64, Element.I64], before, "stablehlo.return")
    types = f"({x.type}, {position.type})"
    op = f'"stablehlo.sort"({x.name}, {position.name}) <{{dimension = {axis} : i64}}> ({body}) : {types} -> {types}'
    values, order = x.graph.emit_all([(x.shape, x.element), (x.shape, Element.I64)], lambda _: op)
    return values, order
