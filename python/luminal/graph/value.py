"""A tensor of a graph, with the views and the arithmetic that Python has operators for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from luminal.graph.elements import Element, Scalar
from luminal.graph.index import Index, Subscript, affine_map, affine_set, flatten_index, positions, unflatten_index

if TYPE_CHECKING:
    from luminal.graph.core import Graph

Shape = tuple[int, ...]
Subscripts = Callable[[list[Index]], Sequence[Subscript]]


class Unsupported(Exception):
    """The program is valid, but cannot be expressed. The message says why."""


@dataclass(frozen=True, eq=False)
class Value:
    """Operators broadcast as in NumPy but never promote: a Python number takes the element type of the other side.

    `==` is identity; `equal` compares elements. `/` is for floats; `quotient` and `floor_divide` are for integers.
    """

    graph: "Graph"
    name: str
    shape: Shape
    element: Element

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
        return f"tensor<{''.join(f'{extent}x' for extent in self.shape)}{self.element.value}>"

    def axis(self, axis: int) -> int:
        """Counts a negative axis from the end."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"a tensor of rank {self.rank} has no axis {axis}")
        return int(axis) % self.rank

    def cast(self, element: Element) -> "Value":
        if element is self.element:
            return self
        return self.graph.emit(self.shape, element, lambda to: f"luminal.cast {self.name} : {self.type} -> {to}")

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
        if self.size == 0 or 0 in shape:
            return self.graph.full(shape, fill, self.element)
        at = positions(len(shape))
        op = f"luminal.view {self.name} {affine_map(len(shape), subscripts(at))}"
        zeros, non_negatives = (tests(at) if tests else [] for tests in (where_zero, where_non_negative))
        if zeros or non_negatives:
            op += f" valid {affine_set(len(shape), zeros, non_negatives)}"
        if fill != 0 or math.copysign(1, fill) < 0:
            suffix = "" if self.element is Element.BOOL else f" : {self.element.value}"
            op += f" fill({self.element.literal(fill)}{suffix})"
        return self.graph.emit(shape, self.element, lambda result: f"{op} : {self.type} -> {result}")

    def reshape(self, extents: Sequence[int]) -> "Value":
        """One extent may be -1."""
        known = math.prod(extent for extent in extents if extent != -1)
        shape = tuple(self.size // known if extent == -1 and known else extent for extent in extents)
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise ValueError(f"cannot reshape {self.shape} to {tuple(extents)}")
        if shape == self.shape:
            return self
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
        if tuple(shape) == self.shape:
            return self
        if broadcast_shapes(self.shape, shape) != tuple(shape):
            raise ValueError(f"cannot broadcast {self.shape} to {tuple(shape)}")
        added = len(shape) - self.rank
        return self.view(shape, lambda at: [0 if n == 1 else i for i, n in zip(at[added:], self.shape, strict=True)])

    def slice(self, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> "Value":
        """As Python slices a list."""
        axis = self.axis(axis)
        taken = range(self.shape[axis])[start:stop:step]
        stride = taken.step if len(taken) > 1 else 0
        shape = replaced(self.shape, axis, len(taken))
        return self.view(shape, lambda at: [*at[:axis], at[axis] * stride + taken.start, *at[axis + 1 :]])

    def select(self, axis: int, index: int) -> "Value":
        """Drops the axis."""
        axis = self.axis(axis)
        taken = range(self.shape[axis])[index]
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


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    return tuple(np.broadcast_shapes(*shapes)) if len(set(map(tuple, shapes))) > 1 else tuple(shapes[0])


def unify(*operands: Operand) -> list[Value]:
    """The operands in one shape. They must have one element type, and at least one must be a `Value`."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    graph, element = values[0].graph, values[0].element
    if any(value.element is not element for value in values):
        raise ValueError(f"the element types differ: {', '.join(value.element.value for value in values)}")
    shape = broadcast_shapes(*(value.shape for value in values))
    return [x.broadcast_to(shape) if isinstance(x, Value) else graph.full(shape, x, element) for x in operands]


def emit_pointwise(op: str, values: Sequence[Value], result: Element) -> Value:
    """`op` has `{}` in place of its operands."""
    names, types = ", ".join(value.name for value in values), ", ".join(value.type for value in values)
    return values[0].graph.emit(values[0].shape, result, lambda to: f"{op.format(names)} : ({types}) -> {to}")


def call(function: str, *operands: Operand, result: Element | None = None) -> Value:
    """A function of the scalar library."""
    values = unify(*operands)
    return emit_pointwise(f"luminal.call {function}({{}})", values, result or values[0].element)


def _binary(op: str, a: Operand, b: Operand, result: Element | None = None) -> Value:
    values = unify(a, b)
    return emit_pointwise(f"luminal.{op} {{}}", values, result or values[0].element)
