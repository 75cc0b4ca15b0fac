"""Keeps what lies beyond the live size of an axis out of the live elements.

A tensor with a `Size` in its shape is stored at the bounds, and the rest holds anything. Along an axis the live
elements come first, unless `Value.factors` says otherwise.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from luminal.graph.elements import Element, Scalar
from luminal.graph.index import (
    Index,
    Subscript,
    axes_of,
    extremes,
    flatten_index,
    is_affine,
    positions,
    unflatten_index,
)
from luminal.graph.pointwise import equal, floor_divide, floor_mod, where
from luminal.graph.size import always_at_most, at_bounds, exact_quotient, is_dynamic, same, same_shape, upper
from luminal.graph.value import Factors, Operand, Shape, Value, emit_view

if TYPE_CHECKING:
    from luminal.graph.core import Graph

_OPERATIONS: dict[str, Callable[[Operand, Operand], Value]] = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": floor_divide,
    "mod": floor_mod,
}


def constant_along(shape: Sequence[int], varying: Iterable[int] = ()) -> Factors:
    """For a tensor that is the same all along each axis but those that are `varying`."""
    return {axis: () for axis in set(range(len(shape))).difference(varying) if is_dynamic(shape[axis])}


def masked(x: Value, axes: Iterable[int], fill: Scalar) -> Value:
    """`fill` beyond the live size of these axes. The compiler knows this form, and bounds the loop instead."""
    for axis in axes:
        if is_dynamic(x.shape[axis]):
            x = where(x.graph.position(x.shape, axis, Element.I32) < x.shape[axis], x, fill)
    return x


def unmerged(x: Value, axes: Iterable[int] | None = None) -> tuple[Value, list[int]]:
    """An axis for each factor of these axes, or of all, and where they now are."""
    chosen = set(range(x.rank) if axes is None else axes)
    shape: list[int] = []
    places: list[int] = []
    factors = {}
    for axis, extent in enumerate(x.shape):
        parts = _parts(x, axis) if axis in chosen else (extent,)
        if axis in chosen:
            places += range(len(shape), len(shape) + len(parts))
        elif axis in x.factors:
            factors[len(shape)] = x.factors[axis]
        shape += parts
    return x if len(shape) == x.rank else _reshaped_at_bounds(x, shape, factors), places


def dense(x: Value, axes: Iterable[int] | None = None) -> Value:
    """With the live elements first along these axes, or along all."""
    if all(len(_parts(x, axis)) == 1 for axis in (x.factors if axes is None else axes)):
        return x

    def subscripts(at: list[Index]) -> list[Subscript]:
        splits = ((i, _parts(x, axis)) for axis, i in enumerate(at))
        return [each for i, parts in splits for each in (unflatten_index(i, parts) if len(parts) > 1 else [i])]

    return unmerged(x)[0].view(x.shape, subscripts)


def aligned(values: Sequence[Value]) -> tuple[Sequence[Value], Factors]:
    """Tensors of one rank with their live elements in the same places, and which those are."""
    factors: dict[int, Shape] = {}
    for axis in {axis for x in values for axis in x.factors}:
        layouts = [_parts(x, axis) for x in values if axis not in x.factors or x.factors[axis]]
        if all(len(each) == 1 for each in layouts):
            if not layouts:
                factors[axis] = ()
        elif all(same_shape(each, layouts[0]) for each in layouts):
            factors[axis] = layouts[0]
        else:
            return aligned([dense(x) for x in values])
    return values, factors


def view(
    x: Value,
    shape: Sequence[int],
    subscripts: Sequence[Subscript],
    fill: Scalar,
    zeros: Sequence[Subscript],
    non_negatives: Sequence[Subscript],
) -> Value:
    """`Value.view`."""
    indices = [*subscripts, *zeros, *non_negatives]
    if not all(map(is_affine, indices)):
        return _gathered(dense(x), shape, subscripts, fill, zeros, non_negatives)
    uses = Counter(axis for index in indices for axis in axes_of(index))
    # An axis that is only moved keeps its live elements where they are.
    moved = {
        source: index.axis
        for source, index in enumerate(subscripts)
        if isinstance(index, Index)
        and index.axis is not None
        and uses[index.axis] == 1
        and same(shape[index.axis], x.shape[source])
    }
    others = [axis for axis in range(x.rank) if axis not in moved]
    x = masked(dense(x, others), [axis for axis in others if not _below(subscripts[axis], shape, x.shape[axis])], fill)
    kept = {to: x.factors[source] for source, to in moved.items() if source in x.factors}
    return emit_view(x, shape, subscripts, fill, zeros, non_negatives, {**constant_along(shape, uses), **kept})


def reshape(x: Value, shape: Shape) -> Value:
    """`Value.reshape`. It moves no element if the same reshape at the bounds is right."""
    old, new = ([axis for axis, extent in enumerate(each) if not same(extent, 1)] for each in (x.shape, shape))
    if same_shape([x.shape[axis] for axis in old], [shape[axis] for axis in new]):
        places = dict(zip(old, new, strict=True))
        return x.view(shape, lambda at: [at[places[axis]] if axis in places else 0 for axis in range(x.rank)])
    factors = _regrouped([part for axis in range(x.rank) for part in _parts(x, axis)], shape)
    if factors is None:
        return x.view(shape, lambda at: unflatten_index(flatten_index(at, shape), x.shape))
    return _reshaped_at_bounds(x, shape, factors)


def computed(graph: "Graph", shape: Sequence[int], index: Subscript) -> Value:
    """An index as a tensor of `I64`, for which it need not be affine."""
    if not isinstance(index, Index):
        return graph.full(shape, index, Element.I64)
    if index.is_affine:
        return graph.iota(shape, lambda _: index)
    return _OPERATIONS[index.op](*(computed(graph, shape, operand) for operand in index.operands))


def emit_gather(x: Value, indices: Sequence[Value]) -> Value:
    """`x` is dense, and the indices are clamped to its bounds."""
    indices, factors = aligned(indices)
    names, types = ", ".join(index.name for index in indices), ", ".join(index.type for index in indices)
    op = f"luminal.gather {x.name}[{names}] : ({x.type}, {types})"
    return x.graph.emit(indices[0].shape, x.element, lambda to: f"{op} -> {to}", factors)


def _parts(x: Value, axis: int) -> Shape:
    return x.factors.get(axis) or (x.shape[axis],)


def _below(index: Subscript, shape: Sequence[int], extent: int) -> bool:
    reach = extremes(index, shape)
    return reach is not None and always_at_most(reach[1] + 1, extent)


def _gathered(
    x: Value,
    shape: Sequence[int],
    subscripts: Sequence[Subscript],
    fill: Scalar,
    zeros: Sequence[Subscript],
    non_negatives: Sequence[Subscript],
) -> Value:
    indices = [computed(x.graph, shape, index) for index in subscripts]
    tests = [equal(computed(x.graph, shape, index), 0) for index in zeros]
    tests += [computed(x.graph, shape, index) >= 0 for index in non_negatives]
    for subscript, index, extent in zip(subscripts, indices, x.shape, strict=True):
        if not _below(subscript * -1, shape, 1):
            tests.append(index >= 0)
        if not _below(subscript, shape, extent):
            tests.append(index < extent)
    found = emit_gather(x, indices) if indices else x.broadcast_to(shape)
    return where(functools.reduce(operator.and_, tests), found, fill) if tests else found


def _reshaped_at_bounds(x: Value, shape: Sequence[int], factors: Factors) -> Value:
    offset = flatten_index(positions(len(shape)), at_bounds(shape))
    return emit_view(x, shape, unflatten_index(offset, at_bounds(x.shape)), factors=factors)


def _regrouped(parts: Sequence[int], shape: Shape) -> Factors | None:
    """The factors of each axis once `parts` are reshaped at the bounds, or None if that is another reshape."""
    # A size and the static extents after it make one run of live elements, of which static extents can be split off.
    runs = [1]
    for part in parts:
        runs += [part] if is_dynamic(part) else [runs.pop() * part]
    factors = {}
    for axis in reversed(range(len(shape))):
        rest: int | None = shape[axis]
        taken: list[int] = []
        while rest is not None and is_dynamic(rest) and is_dynamic(runs[-1]):
            taken.insert(0, runs.pop())
            rest = exact_quotient(rest, taken[0])
        if rest is None or is_dynamic(rest) or (left := exact_quotient(runs.pop(), rest)) is None:
            return None
        runs.append(left)
        taken = taken if rest == 1 else [rest, *taken]
        if math.prod(at_bounds(taken)) != upper(shape[axis]):
            return None
        if len(taken) > 1:
            factors[axis] = tuple(taken)
    return factors
