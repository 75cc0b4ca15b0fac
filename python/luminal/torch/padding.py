"""Runs one piece of a graph as a bounded program."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx

from luminal import Program
from luminal.bounded import Pool, Signature, describe, live_part, live_shape
from luminal.graph import Graph, Shape, Value, at_bounds, evaluate, is_dynamic
from luminal.torch.aten import Extents, to_extent
from luminal.torch.fallback import Fallbacks
from luminal.torch.layout import Layout
from luminal.torch.partition import Piece
from luminal.torch.segment import Segment
from luminal.torch.symbols import CACHED_SIZES, Trace, Values


class _Step(NamedTuple):
    """What the runs with one set of sizes share. `stored` has the live shape of each result as the program gives it."""

    sizes: list[torch.Tensor]
    results: list[Layout]
    stored: list[Shape]


class _Buffer:
    """A tensor at the bounds. Making a view takes longer than copying a small tensor, so the last one is kept."""

    def __init__(self, shape: Shape, like: torch.Tensor) -> None:
        # One made in inference mode could not be written outside it.
        with torch.inference_mode(False):
            self.whole = self._live = torch.zeros(at_bounds(shape), dtype=like.dtype, device=like.device)

    def live(self, shape: Sequence[int]) -> torch.Tensor:
        if self._live.shape != shape:
            self._live = self.whole[live_part(shape)]
        return self._live


class PaddedSegment(Segment):
    """Copies the live part of each dynamic tensor into a buffer at the bounds, and of each result out of one."""

    def __init__(
        self,
        piece: Piece,
        places: Mapping[fx.Node, int],
        weights: frozenset[int],
        runner: Mapping[str, Any],
        fallbacks: Fallbacks,
        trace: Trace,
        extents: Extents,
    ) -> None:
        self._trace = trace
        examples = {places[node]: node.meta["val"] for node in piece.inputs}
        tensors = {place: each for place, each in examples.items() if isinstance(each, torch.Tensor)}
        self._padded = {place for place, x in tensors.items() if is_dynamic(*(to_extent(n, extents) for n in x.shape))}
        super().__init__(piece, places, weights - self._padded, runner, fallbacks, extents)
        self._signature = Signature([], [])
        # The stored shape of each dynamic result, by its position.
        self._cut: dict[int, Shape] = {}
        self._step = lru_cache(CACHED_SIZES)(self._make_step)
        self._buffers: Pool[dict[Any, _Buffer]] = Pool(dict)

    def compile(self, arguments: list[Any]) -> None:
        """Now, while a failure can still leave the whole graph to a compilation for each shape."""
        self._instances.update(arguments)

    def _layout(self, example: torch.Tensor) -> Layout:
        """The sizes that were traced with decide the order of the axes. Any order is right, since it is copied."""
        traced = Layout(example, lambda number: self._trace.evaluate(number, self._trace.first_values))
        return traced.with_shape([to_extent(extent, self._extents) for extent in example.shape])

    def _number(self, node: fx.Node, operands: list[Any]) -> Any:
        example = node.meta["val"]
        return example if isinstance(example, float) else to_extent(example, self._extents)

    def _text(self, graph: Graph, results: Sequence[Value]) -> str:
        # Another choice of weights to pack changes neither the sizes nor the results.
        text, self._signature = describe(graph, results)
        self._cut = {i: each.stored for i, each in enumerate(self._signature.results) if is_dynamic(*each.stored)}
        return text

    def _make_step(self, values: Values) -> _Step:
        sizes = {each.name: value for each, value in zip(self._trace.symbols.dimensions, values, strict=True)}
        results = [
            Layout(node.meta["val"], lambda number: self._trace.evaluate(number, values), layout.order)
            for node, layout in zip(self._piece.outputs, self._results, strict=True)
        ]
        stored = [live_shape(result.stored, sizes) for result in self._signature.results]
        numbers = (evaluate(size, sizes) for size in self._signature.sizes)
        device = self._card or "cpu"
        return _Step([torch.full((), each, dtype=torch.int32, device=device) for each in numbers], results, stored)

    def _launch(
        self, program: Program, places: Sequence[int], operands: list[Any], verdict: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        values = self._trace.symbols.values(operands)
        # A card's allocator reuses memory in the order of its streams, which a tensor that is kept here would not.
        step = self._make_step(values) if self._card else self._step(values)
        results = [layout.allocate() for layout in step.results]
        with self._buffers.borrow() as kept:
            buffers = {} if self._card else kept
            inputs = [self._padded_input(place, operands[place], buffers) for place in places]
            written = list(results)
            for position, shape in self._cut.items():
                written[position] = _buffer(buffers, ("result", position), shape, results[position]).whole
            program.run(inputs + step.sizes, written + verdict)
            for position in self._cut:
                result, shape = results[position], step.stored[position]
                (result if result.shape == shape else result.view(shape)).copy_(buffers["result", position].live(shape))
        return [
            layout.finish(result) if layout.needs_finishing else result
            for layout, result in zip(step.results, results, strict=True)
        ]

    def _padded_input(self, place: int, tensor: torch.Tensor, buffers: dict[Any, _Buffer]) -> torch.Tensor:
        layout = self._inputs[place]
        if place not in self._padded:
            return layout.read(tensor)
        stored = layout.in_order(tensor.detach() if tensor.requires_grad else tensor)
        buffer = _buffer(buffers, place, tuple(layout.stored_shape), tensor)
        buffer.live(stored.shape).copy_(stored)
        return buffer.whole


def _buffer(buffers: dict[Any, _Buffer], key: Any, shape: Shape, like: torch.Tensor) -> _Buffer:
    if key not in buffers:
        buffers[key] = _Buffer(shape, like)
    return buffers[key]
