"""A function under construction, and its text."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from luminal.graph import dynamic
from luminal.graph.elements import Element, Scalar
from luminal.graph.index import Index, Subscript, affine_map, axes_of, is_affine, positions
from luminal.graph.size import NotBounded, Size, at_bounds, is_dynamic
from luminal.graph.value import Factors, Shape, Unsupported, Value

MAX_RANK = 16
MAX_ELEMENTS = 1 << 40
# A larger constant is handed over as a parameter, not as text.
MAX_INLINE_ELEMENTS = 4096


def quote(text: str) -> str:
    """An MLIR string."""
    escaped = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode(errors="replace"))
    return f'"{"".join(escaped)}"'


class Definition(NamedTuple):
    """The text of a private function, and of those that it calls."""

    name: str
    text: str


class Graph:
    """Collects ops. `text` is what `luminal.program.compile_text` takes, together with `parameters`.

    The function takes the `inputs`, and then the value of each of the `sizes` as an `I32` of rank 0.
    """

    # These are made of values, so values reach them through their graph.
    aligned = staticmethod(dynamic.aligned)
    dynamic_reshape = staticmethod(dynamic.reshape)
    dynamic_view = staticmethod(dynamic.view)

    def __init__(self, recomputes: bool = False) -> None:
        """If it `recomputes`, the search may compute a value again in place of keeping it for a distant use."""
        self._attributes = "luminal.recomputes, luminal.simplify" if recomputes else "luminal.simplify"
        self._definitions: dict[str, str] = {}
        self.parameters: dict[str, Any] = {}
        self.inputs: list[Value] = []
        self.sizes: dict[Size, Value] = {}
        # The extent of each value that `position` has made.
        self.position_extents: dict[Value, int] = {}
        self._input_names: dict[str, str] = {}
        self._weights: list[str] = []
        self._lines: list[str] = []
        self._values = 0
        self._location = ""

    def input(self, shape: Sequence[int], element: Element, name: str | None = None) -> Value:
        """The next argument of each run. Errors and program files call it `name`."""
        value = self._new_value(shape, element)
        if name is not None:
            self._input_names[value.name] = name
        self.inputs.append(value)
        return value

    def parameter(self, shape: Sequence[int], element: Element, data: Any, name: str | None = None) -> Value:
        """An argument that is given once, at load. Its `data` is anything that a program takes."""
        value = self._new_value(shape, element)
        name = f"constant{value.name}" if name is None else name
        if name in self.parameters:
            raise ValueError(f"two parameters are named {name!r}")
        self.parameters[name] = data
        self._weights.append(f"{value.name}: {value.type} {{luminal.parameter = {quote(name)}}}")
        return value

    def constant(self, array: NDArray[Any]) -> Value:
        element = Element.named(array.dtype.name)
        if element is None:
            raise Unsupported(f"elements of type {array.dtype} are not supported")
        if array.size > MAX_INLINE_ELEMENTS:
            return self.parameter(array.shape, element, array)
        if array.size == 0:
            return self.full(array.shape, 0, element)
        if element is Element.BOOL:
            return self._dense(array.shape, element, str(array.tolist()).lower())
        data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
        return self._dense(array.shape, element, f'"0x{data.hex()}"')

    def full(self, shape: Sequence[int], value: Scalar, element: Element) -> Value:
        """`value` may be a `Size`."""
        if isinstance(value, Size):
            return self.size(value).cast(element).broadcast_to(shape)
        literal = element.literal(value) if math.prod(at_bounds(shape)) else ""
        return self._dense(shape, element, literal, dynamic.constant_along(shape))

    def size(self, size: Size) -> Value:
        """The argument that has its value in each run."""
        if size not in self.sizes:
            if size.low < Element.I32.lowest or size.high > Element.I32.highest:
                raise NotBounded(f"{size} may not fit into 32 bits")
            self.sizes[size] = self._new_value((), Element.I32)
            self._input_names[self.sizes[size].name] = f"size {size}"
        return self.sizes[size]

    def iota(
        self, shape: Sequence[int], index: Callable[[list[Index]], Subscript], element: Element = Element.I64
    ) -> Value:
        """An integer expression of each element's position. Loops skip the steps that a test of it masks."""
        subscript = index(positions(len(shape)))
        if not is_affine(subscript):
            return dynamic.computed(self, shape, subscript).cast(element)
        where, factors = affine_map(len(shape), [subscript]), dynamic.constant_along(shape, axes_of(subscript))
        return self.emit(shape, element, lambda result: f"luminal.iota {where} : {result}", factors)

    def position(self, shape: Sequence[int], axis: int = 0, element: Element = Element.I64) -> Value:
        value = self.iota(shape, lambda at: at[axis], element)
        self.position_extents[value] = shape[axis]
        return value

    @contextmanager
    def at(self, name: str) -> Iterator[None]:
        """Names the source of the ops that are made meanwhile, for errors and explanations."""
        outer, self._location = self._location, f" loc({quote(name)})"
        try:
            yield
        finally:
            self._location = outer

    def emit(
        self, shape: Sequence[int], element: Element, op: Callable[[str], str], factors: Factors | None = None
    ) -> Value:
        """Appends any op that the importer reads. `op` makes its text from the result's type.

        The op sees tensors at their bounds, so with a `Size` in a shape the caller answers for the padding.
        """
        return self.emit_all([(shape, element)], lambda results: op(results[0]), factors)[0]

    def emit_all(
        self,
        types: Sequence[tuple[Sequence[int], Element]],
        op: Callable[[list[str]], str],
        factors: Factors | None = None,
    ) -> list[Value]:
        values = [self._new_value(shape, element, factors) for shape, element in types]
        names = ", ".join(value.name for value in values)
        self._lines.append(f"{names} = {op([value.type for value in values])}{self._location}")
        return values

    def call(
        self, function: Definition, arguments: Sequence[Value], types: Sequence[tuple[Sequence[int], Element]]
    ) -> list[Value]:
        self._definitions[function.name] = function.text
        names, given = ", ".join(x.name for x in arguments), ", ".join(x.type for x in arguments)
        return self.emit_all(types, lambda to: f"func.call @{function.name}({names}) : ({given}) -> ({', '.join(to)})")

    def region(self, elements: Sequence[Element], body: Callable[..., Value], terminator: str) -> str:
        """The text of an elementwise function of scalars."""
        outer, self._lines = self._lines, []
        try:
            arguments = [self._new_value((), element) for element in elements]
            result = body(*arguments)
            header = ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
            return "\n".join([f"{{ ^bb0({header}):", *self._lines, f"{terminator} {result.name} : {result.type} }}"])
        finally:
            self._lines = outer

    def text(self, results: Sequence[Value], updates: Mapping[int, Value] | None = None) -> str:
        """`updates` has, by the position of a result, the input of which it is the next state."""
        results = [dynamic.dense(result) for result in results]
        types = ", ".join(result.type for result in results)
        declared = ", ".join(self._result_text(x, (updates or {}).get(i)) for i, x in enumerate(results))
        arguments = [self._input_text(value) for value in (*self.inputs, *self.sizes.values())] + self._weights
        header = f"func.func @main({', '.join(arguments)}) -> ({declared})"
        end = f"return {', '.join(result.name for result in results)} : {types}" if results else "return"
        main = "\n  ".join([f"{header} attributes {{{self._attributes}}} {{", *self._lines, end]) + "\n}\n"
        return "\n".join([main, *self._definitions.values()])

    def _result_text(self, result: Value, updated: Value | None) -> str:
        attributes = []
        if is_dynamic(*result.shape):
            live = [self._size_position(extent) if isinstance(extent, Size) else -1 for extent in result.shape]
            attributes.append(f"luminal.live = array<i64: {', '.join(map(str, live))}>")
        if updated is not None:
            if updated not in self.inputs or updated.type != result.type:
                raise ValueError(f"a result of type {result.type} can only update an input of that type")
            attributes.append(f"luminal.updates = {self.inputs.index(updated)} : i64")
        return f"{result.type} {{{', '.join(attributes)}}}" if attributes else result.type

    def _size_position(self, size: Size) -> int:
        argument = self.size(size)
        return len(self.inputs) + list(self.sizes.values()).index(argument)

    def _input_text(self, value: Value) -> str:
        name = self._input_names.get(value.name)
        # Weights are bound by name, to any argument that has it.
        while name is not None and name in self.parameters:
            name += "_"
        return f"{value.name}: {value.type}" + ("" if name is None else f" {{luminal.name = {quote(name)}}}")

    def _dense(self, shape: Sequence[int], element: Element, literal: str, factors: Factors | None = None) -> Value:
        return self.emit(shape, element, lambda result: f"luminal.constant dense<{literal}> : {result}", factors)

    def _new_value(self, extents: Sequence[int], element: Element, factors: Factors | None = None) -> Value:
        shape: Shape = tuple(extent if isinstance(extent, Size) else int(extent) for extent in extents)
        if any(extent < 0 for extent in shape):
            raise ValueError(f"the shape {shape} has a negative extent")
        if len(shape) > MAX_RANK:
            raise Unsupported(f"it needs a tensor of rank {len(shape)}, and the limit is {MAX_RANK}")
        if math.prod(max(extent, 1) for extent in at_bounds(shape)) > MAX_ELEMENTS:
            raise Unsupported(f"it needs a tensor of shape {shape}, and the limit is 2^40 elements")
        self._values += 1
        return Value(self, f"%{self._values}", shape, element, factors or {})
