"""Programs that take any size up to a bound. Each is a static program at the bounds, whose tensors are padded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from luminal._native import Error
from luminal.graph import Graph, NotBounded, Shape, Value, evaluate, unmerged
from luminal.program import Program, compile_text
from luminal.variants import Dimension, Variants, check_bound, parse_bounds

Buffers = TypeVar("Buffers")
Sizes = Mapping[str, int]


class Result(NamedTuple):
    """The program gives it in the shape `stored`, at the bounds. The live part of that is reshaped to `shape`."""

    shape: Shape
    stored: Shape


class Signature(NamedTuple):
    """A bounded function takes its tensors, and then the value of each of `sizes` as an `int32` of rank 0."""

    sizes: Sequence[int]
    results: Sequence[Result]


def describe(graph: Graph, results: Sequence[Value]) -> tuple[str, Signature]:
    """The text of a bounded function. It leaves merged axes apart, since the caller copies the live part anyway."""
    stored = [unmerged(result)[0] for result in results]
    text = graph.text(stored)
    return text, Signature(list(graph.sizes), [Result(a.shape, b.shape) for a, b in zip(results, stored, strict=True)])


def live_shape(shape: Shape, sizes: Sizes) -> Shape:
    return tuple(evaluate(extent, sizes) for extent in shape)


def live_part(shape: Sequence[int]) -> tuple[slice, ...]:
    """Where a tensor of this shape lies in one at the bounds."""
    return tuple(map(slice, shape))


class Pool(Generic[Buffers]):
    """Lends buffers, and makes more only for calls that overlap."""

    def __init__(self, make: Callable[[], Buffers]) -> None:
        self._make = make
        self._free: list[Buffers] = []

    @contextmanager
    def borrow(self) -> Iterator[Buffers]:
        try:
            buffers = self._free.pop()
        except IndexError:
            buffers = self._make()
        try:
            yield buffers
        finally:
            self._free.append(buffers)


class Variant:
    """One bounded function on NumPy arrays. `finish` makes what a call returns of its results.

    `signature` may be a function that gives it for the sizes of a call.
    """

    def __init__(
        self,
        program: Program,
        signature: Signature | Callable[[Sizes], Signature],
        finish: Callable[[list[Any]], Sequence[Any]] = tuple,
    ) -> None:
        self.program, self._signature, self._finish = program, signature, finish
        self._padded: Pool[dict[int, NDArray[Any]]] = Pool(dict)

    @staticmethod
    def of_graph(
        graph: Graph,
        results: Sequence[Value],
        options: Mapping[str, Any],
        finish: Callable[[list[Any]], Sequence[Any]] = tuple,
    ) -> "Variant":
        text, signature = describe(graph, results)
        return Variant(compile_text(text, graph.parameters, **options), signature, finish)

    def __call__(self, sizes: Sizes, inputs: Sequence[NDArray[Any]]) -> Sequence[Any]:
        signature = self._signature if isinstance(self._signature, Signature) else self._signature(sizes)
        with self._padded.borrow() as buffers:
            padded = [self._pad(position, array, buffers) for position, array in enumerate(inputs)]
            results = self.program(*padded, *(np.int32(evaluate(size, sizes)) for size in signature.sizes))
        pairs = zip(results, signature.results, strict=True)
        return self._finish([_cut(array, result, sizes) for array, result in pairs])

    def _pad(self, position: int, array: NDArray[Any], buffers: dict[int, NDArray[Any]]) -> NDArray[Any]:
        spec = self.program.inputs[position]
        if array.dtype.name != spec.dtype:
            raise Error(f"input {position} has elements of type {array.dtype.name}, but should have {spec.dtype}")
        if array.shape == spec.shape:
            return array
        if position not in buffers:
            buffers[position] = np.zeros(spec.shape, array.dtype.newbyteorder("="))
        buffers[position][live_part(array.shape)] = array
        return buffers[position]


def _cut(array: NDArray[Any], result: Result, sizes: Sizes) -> NDArray[Any]:
    """A copy lets the program have its memory back for the next call."""
    stored = live_shape(result.stored, sizes)
    live = array if stored == array.shape else array[live_part(stored)].copy()
    return live.reshape(live_shape(result.shape, sizes))


class BoundedProgram:
    """A function of tensors on the host, in whose `shapes` a string names a dimension that each call chooses.

    `compile_at` gets each dimension's extent by name, a `Size` or an `int`, and the options other than `bound`. A call
    raises `NotBounded` if no variant serves its inputs. Several threads may call it at once.
    """

    # Whether the caller compiles for each shape after `NotBounded`.
    _falls_back = True

    def __init__(
        self,
        shapes: Sequence[Sequence[int | str]],
        compile_at: Callable[[dict[str, int], dict[str, Any]], Variant],
        bound: Any = None,
        **options: Any,
    ) -> None:
        self._shapes, self._bounds = [tuple(shape) for shape in shapes], parse_bounds(bound)
        self._names = list(dict.fromkeys(name for shape in shapes for name in shape if isinstance(name, str)))
        check_names(self._bounds, self._names)
        self._variants = Variants(
            [Dimension(name, self._bounds.get(name)) for name in self._names],
            compile_at,
            options,
            falls_back=self._falls_back,
        )

    @property
    def programs(self) -> list[Program]:
        """Those that are kept, with the last one used at the end."""
        return [variant.program for variant in self._variants.kept]

    def compile_ahead(self) -> None:
        """Compiles now if every dimension has a bound."""
        self._variants.compile_ahead()

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        """Gives new NumPy arrays."""
        arrays = [_on_host(position, tensor) for position, tensor in enumerate(inputs)]
        sizes = self._sizes(arrays)
        return self._variants.find([sizes[name] for name in self._names])(sizes, arrays)

    def _sizes(self, arrays: Sequence[NDArray[Any]]) -> dict[str, int]:
        if len(arrays) != len(self._shapes):
            raise Error(f"the program takes {len(self._shapes)} inputs, not {len(arrays)}")
        sizes: dict[str, int] = {}
        for position, (array, shape) in enumerate(zip(arrays, self._shapes, strict=True)):
            pairs = list(zip(shape, array.shape, strict=False))
            if array.ndim != len(shape) or any(extent != size for extent, size in pairs if isinstance(extent, int)):
                wanted = ", ".join(map(str, shape))
                raise Error(f"input {position} has the shape {list(array.shape)}, but should have [{wanted}]")
            for name, size in pairs:
                if isinstance(name, str):
                    check_bound(name, size, self._bounds.get(name))
                    if sizes.setdefault(name, size) != size:
                        raise NotBounded(f"the dimension {name!r} has the sizes {sizes[name]} and {size} in one call")
        return sizes


def check_names(bounds: Mapping[str, int], names: Sequence[str]) -> None:
    for name in bounds:
        if name not in names:
            known = f"they are {', '.join(map(repr, names))}" if names else "there are none"
            raise Error(f"{name!r} has a bound, but is no dynamic dimension: {known}")


def _on_host(position: int, tensor: Any) -> NDArray[Any]:
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise Error(f"input {position} should be a NumPy array or a DLPack tensor, not a {type(tensor).__name__}")
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise NotBounded(f"NumPy cannot read input {position} to pad it: {error}") from None
