"""A tensor of a graph, with the views and the arithmetic that Python has operators for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from luminal.graph.elements import Element, Scalar
from luminal.graph.index import (
    Index,
    Subscript,
    affine_map,
    affine_set,
    flatten_index,
    is_affine,
    positions,
    unflatten_index,
)
from luminal.graph.size import at_bounds, greatest, is_dynamic, least, same, same_shape, upper

if TYPE_CHECKING:
    from luminal.graph.core import Graph

# An extent may be a `Size`.
Shape = tuple[int, ...]
Factors = Mapping[int, Shape]
Subscripts = Callable[[list[Index]], Sequence[Subscript]]


class Unsupported(Exception):
    """The program is valid, but cannot be expressed. The message says why."""


@dataclass(frozen=True, eq=False)
class Value:
    """Operators broadcast as in NumPy but never promote: a Python number takes the element type of the other side.

    `==` is identity; `equal` compares elements. `/` is for floats; `quotient` and `floor_divide` are for integers.

    `factors` has the dynamic axes whose live elements are not simply the first. Such an axis is a merger of several,
    each stored at its bound. One with no factors holds the same at every place up to its bound.
    """

    graph: "Graph"
    name: str
    shape: Shape
    element: Element
    factors: Factors = field(default_factory=dict)

    # Makes `numpy_scalar * value` come here.
    __array_ufunc__ = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{extent}x' for extent in at_bounds(self.shape))}{self.element.value}>"

    def axis(self, axis: int) -> int:
        """Counts a negative axis from the end."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"a tensor of rank {self.rank} has no axis {axis}")
        return int(axis) % self.rank

    def cast(self, element: Element) -> "Value":
        if element is self.element:
            return self
        return emit_elementwise([self], element, lambda x, to: f"luminal.cast {x[0].name} : {x[0].type} -> {to}")

    def widened(self) -> "Value":
        """`F32` in place of a 16-bit float."""
        return self.cast(Element.F32) if self.element in (Element.F16, Element.BF16) else self

    def view(
        self,
        shape: Sequence[int],
        subscripts: Subscripts,
        fill: Scalar = 0,
        where_zero: Subscripts | None = None,
        where_non_negative: Subscripts | None = None,
    ) -> "Value":
        """At each position of `shape`, this tensor at `subscripts` of it; `fill` outside, or where a test fails."""
        if 0 in at_bounds((*self.shape, *shape)):
            return self.graph.full(shape, fill, self.element)
        at = positions(len(shape))
        indices, zeros, non_negatives = (
            each(at) if each else [] for each in (subscripts, where_zero, where_non_negative)
        )
        is_static = not is_dynamic(*self.shape, *shape) and all(map(is_affine, (*indices, *zeros, *non_negatives)))
        return (emit_view if is_static else self.graph.dynamic_view)(self, shape, indices, fill, zeros, non_negatives)

    def reshape(self, extents: Sequence[int]) -> "Value":
        """One extent may be -1."""
        known = math.prod(extent for extent in extents if extent != -1)
        shape = tuple(self.size // known if extent == -1 and known else extent for extent in extents)
        if math.prod(shape) != self.size or any(extent < 0 for extent in shape):
            raise ValueError(f"cannot reshape {self.shape} to {tuple(extents)}")
        if same_shape(shape, self.shape):
            return self
        if is_dynamic(self.size):
            return self.graph.dynamic_reshape(self, shape)
        return self.view(shape, lambda at: unflatten_index(flatten_index(at, shape), self.shape))

    def permute(self, axes: Sequence[int]) -> "Value":
        order = [self.axis(axis) for axis in axes]
        if sorted(order) != list(range(self.rank)):
            raise ValueError(f"{tuple(axes)} is no permutation of {self.rank} axes")
        return self.view(
            [self.shape[axis] for axis in order], lambda at: [at[order.index(i)] for i in range(self.rank)]
        )

    def move_axis(self, source: int, destination: int) -> "Value":
        order = list(range(self.rank))
        order.insert(self.axis(destination), order.pop(self.axis(source)))
        return self.permute(order)

    def unsqueeze(self, axis: int) -> "Value":
        if not -self.rank - 1 <= axis <= self.rank:
            raise ValueError(f"a tensor of rank {self.rank} cannot get a new axis {axis}")
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def broadcast_to(self, shape: Sequence[int]) -> "Value":
        if same_shape(shape, self.shape):
            return self
        if broadcast_shapes(self.shape, shape) != tuple(shape):
            raise ValueError(f"cannot broadcast {self.shape} to {tuple(shape)}")
        added = len(shape) - self.rank
        return self.view(shape, lambda at: [0 if same(n, 1) else at[i] for i, n in enumerate(self.shape, added)])

    def slice(self, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> "Value":
        """As Python slices a list."""
        axis = self.axis(axis)
        first, count = sliced(self.shape[axis], start, stop, step)
        stride = step if upper(count) > 1 else 0
        shape = replaced(self.shape, axis, count)
        return self.view(shape, lambda at: [*at[:axis], at[axis] * stride + first, *at[axis + 1 :]])

    def select(self, axis: int, index: int) -> "Value":
        """Drops the axis."""
        axis = self.axis(axis)
        taken = counted_from_front(index, self.shape[axis])
        return self.view(self.shape[:axis] + self.shape[axis + 1 :], lambda at: [*at[:axis], taken, *at[axis:]])

    def __bool__(self) -> bool:
        raise TypeError("the value of a tensor is not known while its graph is built")

    def __add__(self, other: "Operand") -> "Value":
        return _binary("add", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return _binary("mul", self, other)

    def __mod__(self, other: "Operand") -> "Value":
        """As in C, with the sign of the dividend; `floor_mod` is Python's."""
        return _binary("mod", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return call("sub", self, other)

    def __rsub__(self, other: Scalar) -> "Value":
        return call("sub", other, self)

    def __truediv__(self, other: "Operand") -> "Value":
        return call("div", self, other)

    def __rtruediv__(self, other: Scalar) -> "Value":
        return call("div", other, self)

    def __neg__(self) -> "Value":
        return call("neg", self)

    def __abs__(self) -> "Value":
        return call("abs", self)

    def __invert__(self) -> "Value":
        return call("not", self)

    def __and__(self, other: "Operand") -> "Value":
        return call("and", self, other)

    def __or__(self, other: "Operand") -> "Value":
        return call("or", self, other)

    def __xor__(self, other: "Operand") -> "Value":
        return call("xor", self, other)

    def __lshift__(self, other: "Operand") -> "Value":
        return call("shift_left", self, other)

    def __rshift__(self, other: "Operand") -> "Value":
        return call("shift_right", self, other)

    def __lt__(self, other: "Operand") -> "Value":
        return _binary("less_than", self, other, Element.BOOL)

    def __gt__(self, other: "Operand") -> "Value":
        return _binary("less_than", other, self, Element.BOOL)

    def __le__(self, other: "Operand") -> "Value":
        return call("less_equal", self, other, result=Element.BOOL)

    def __ge__(self, other: "Operand") -> "Value":
        return call("less_equal", other, self, result=Element.BOOL)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | Scalar


def replaced(shape: Sequence[int], axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def counted_from_front(index: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise IndexError(f"the index {index} lies outside an axis of {extent} elements")
    return index + extent if index < 0 else index


def sliced(extent: int, start: int | None, stop: int | None, step: int) -> tuple[int, int]:
    """The first position that a slice of Python's takes, and how many it takes."""
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clipped(end: int | None, default: int) -> int:
        return default if end is None else greatest(end + extent, low) if end < 0 else least(end, high)

    first, last = (clipped(start, low), clipped(stop, high)) if step > 0 else (clipped(start, high), clipped(stop, low))
    span = last - first if step > 0 else first - last
    return first, greatest((span - 1) // abs(step) + 1, 0)


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """A `Size` is never stretched, so it must equal the other extents that are not 1."""
    if not any(is_dynamic(*shape) for shape in shapes):
        return tuple(np.broadcast_shapes(*shapes)) if len(set(map(tuple, shapes))) > 1 else tuple(shapes[0])
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = [shape[axis] for shape in shapes if len(shape) >= -axis and not same(shape[axis], 1)] or [1]
        if any(extent != extents[0] for extent in extents):
            raise ValueError(f"the shapes {', '.join(str(tuple(shape)) for shape in shapes)} do not broadcast")
        result.append(extents[0])
    return tuple(result)


def unify(*operands: Operand) -> list[Value]:
    """The operands in one shape. They must have one element type, and at least one must be a `Value`."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    graph, element = values[0].graph, values[0].element
    if any(value.element is not element for value in values):
        raise ValueError(f"the element types differ: {', '.join(value.element.value for value in values)}")
    shape = broadcast_shapes(*(value.shape for value in values))
    return [x.broadcast_to(shape) if isinstance(x, Value) else graph.full(shape, x, element) for x in operands]


def emit_view(
    x: Value,
    shape: Sequence[int],
    subscripts: Sequence[Subscript],
    fill: Scalar = 0,
    zeros: Sequence[Subscript] = (),
    non_negatives: Sequence[Subscript] = (),
    factors: Factors | None = None,
) -> Value:
    """The op itself, which sees `x` at its bounds."""
    op = f"luminal.view {x.name} {affine_map(len(shape), subscripts)}"
    if zeros or non_negatives:
        op += f" valid {affine_set(len(shape), zeros, non_negatives)}"
    if fill != 0 or math.copysign(1, fill) < 0:
        suffix = "" if x.element is Element.BOOL else f" : {x.element.value}"
        op += f" fill({x.element.literal(fill)}{suffix})"
    return x.graph.emit(shape, x.element, lambda result: f"{op} : {x.type} -> {result}", factors)


def emit_elementwise(values: Sequence[Value], result: Element, op: Callable[[Sequence[Value], str], str]) -> Value:
    """`values` have one shape. `op` makes its text from the operands and the result's type."""
    graph = values[0].graph
    operands, factors = graph.aligned(values)
    return graph.emit(values[0].shape, result, lambda to: op(operands, to), factors)


def emit_pointwise(op: str, values: Sequence[Value], result: Element) -> Value:
    """`op` has `{}` in place of its operands."""

    def text(operands: Sequence[Value], to: str) -> str:
        names, types = ", ".join(value.name for value in operands), ", ".join(value.type for value in operands)
        return f"{op.format(names)} : ({types}) -> {to}"

    return emit_elementwise(values, result, text)


def call(function: str, *operands: Operand, result: Element | None = None) -> Value:
    """A function of the scalar library."""
    values = unify(*operands)
    return emit_pointwise(f"luminal.call {function}({{}})", values, result or values[0].element)


def _binary(op: str, a: Operand, b: Operand, result: Element | None = None) -> Value:
    values = unify(a, b)
    return emit_pointwise(f"luminal.{op} {{}}", values, result or values[0].element)
