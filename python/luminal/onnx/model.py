"""The callable, which compiles a model for each new set of shapes and of values that decide shapes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from onnx import ModelProto
from onnx.backend.base import namedtupledict

from luminal import Error
from luminal.graph import Graph, Unsupported, Value
from luminal.onnx.signature import Layout, Port, match
from luminal.onnx.source import Source
from luminal.onnx.stages import Probe, Results, evaluate
from luminal.onnx.tensors import Array, is_narrow
from luminal.program import Program, StrPath

MAX_DECISIONS = 64
# The least recently used are dropped, since each program may hold a packed copy of the weights.
MAX_PROGRAMS = 16
MAX_PROBES = 4 * MAX_DECISIONS

Arguments = Sequence[tuple[Port, Layout]]
# The shapes of a call, and then the answer of each probe so far.
Key = tuple[Hashable, ...]
Stage = TypeVar("Stage", Probe, Results)


class _NeedsInputs(Exception):
    """A shape depends on elements, and there are none yet."""


class Model:
    """Takes NumPy arrays or DLPack tensors by position or name, and gives a tuple that names index too.

    A sequence is a list, and an optional without an element is None. Several threads may call it at once.
    """

    def __init__(self, model: ModelProto | StrPath, options: Mapping[str, Any]) -> None:
        if "parameters" in options:
            raise Error("an ONNX model holds its own weights, and takes no parameters")
        self._source, self._options = Source(model), dict(options)
        self._tuple: type[tuple[Any, ...]] = namedtupledict("Outputs", [str(port.name) for port in self.outputs])
        self._probes: OrderedDict[Key, Probe] = OrderedDict()
        self._results: OrderedDict[Key, Results] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those without an initializer."""
        return self._source.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._source.outputs

    @property
    def programs(self) -> list[Program]:
        """Those that are kept, with the last one used at the end."""
        with self._lock:
            return [results.program for results in self._results.values()]

    def __call__(self, /, *positional: Any, **named: Any) -> tuple[Any, ...]:
        results, tensors = self._specialise(positional, named)
        return tuple.__new__(self._tuple, results.run(tensors, as_dlpack=False))

    def call_dlpack(self, /, *positional: Any, **named: Any) -> tuple[Any, ...]:
        """As a call, but for any library's `from_dlpack`. The results stay on the card if an input lies there."""
        results, tensors = self._specialise(positional, named)
        return tuple.__new__(self._tuple, results.run(tensors, as_dlpack=True))

    def compile_ahead(self) -> None:
        """Compiles now if the model fixes all its shapes."""
        shapes = [shape for port in self.inputs if (shape := port.fixed_shape) is not None]
        if len(shapes) == len(self.inputs):
            arguments = [(port, (shape,)) for port, shape in zip(self.inputs, shapes, strict=True)]
            with suppress(_NeedsInputs):
                self._compile(arguments, None)

    def standalone(self, /, *positional: Any, **named: Any) -> Program:
        """One program for all inputs of these shapes. It takes and gives plain tensors, in the model's order.

        It checks no index: a gather clamps one that is out of range, and a scatter drops it.
        """
        arguments, _ = self._take(positional, named)
        for port in (*(port for port, _ in arguments), *self.outputs):
            if port.is_sequence or port.is_optional or (port.dtype is not None and is_narrow(port.dtype)):
                raise Error(f"{port.name!r} is no tensor of a type that a program file can have")

        def decide(question: Value, evidence: Sequence[Value] = (), varies: bool = True) -> tuple[Array, list[Value]]:
            if not varies:
                return evaluate(graph, [question, *evidence], self._options)
            raise Unsupported("the elements of an input decide a shape or a branch, and a file holds only one program")

        graph = Graph()
        outputs, _ = self._source.convert(graph, arguments, decide)
        return Results(graph, outputs, [], self._options).program

    def _take(self, positional: Sequence[Any], named: Mapping[str, Any]) -> tuple[Arguments, list[Any]]:
        if len(positional) == 1 and isinstance(positional[0], Mapping) and not named:
            named, positional = positional[0], []
        tensors: list[Any] = []
        pairs = match(self.inputs, self._source.defaulted, positional, named)
        return [(port, port.take(given, tensors)) for port, given in pairs], tensors

    def _specialise(self, positional: Sequence[Any], named: Mapping[str, Any]) -> tuple[Results, list[Any]]:
        arguments, inputs = self._take(positional, named)
        key, tensors = _first_key(arguments), list(inputs)
        while (results := self._find(self._results, key)) is None:
            probe = self._find(self._probes, key)
            if probe is None:
                return self._compile(arguments, inputs), inputs
            key = (*key, probe.run(tensors).tobytes())
        return results, tensors

    def _compile(self, arguments: Arguments, tensors: list[Any] | None) -> Results:
        """Runs each probe on `tensors` as the conversion comes to it."""
        graph, key = Graph(), _first_key(arguments)

        def decide(question: Value, evidence: Sequence[Value] = (), varies: bool = True) -> tuple[Array, list[Value]]:
            nonlocal key
            if not varies:
                return evaluate(graph, [question, *evidence], self._options)
            if tensors is None:
                raise _NeedsInputs
            if len(key) > MAX_DECISIONS:
                raise Unsupported(f"computed values decide more than {MAX_DECISIONS} shapes or branches")
            probe = self._find(self._probes, key)
            if probe is None:
                argument = graph.inputs.index(question) if question in graph.inputs else None
                probe = Probe(graph, [question, *evidence], argument, self._options)
                self._keep(self._probes, key, probe, MAX_PROBES)
            answer = probe.run(tensors)
            key = (*key, answer.tobytes())
            return answer, [graph.input(value.shape, value.element) for value in evidence]

        outputs, checks = self._source.convert(graph, arguments, decide)
        results = Results(graph, outputs, checks, self._options)
        self._keep(self._results, key, results, MAX_PROGRAMS)
        return results

    def _find(self, stages: OrderedDict[Key, Stage], key: Key) -> Stage | None:
        with self._lock:
            if key in stages:
                stages.move_to_end(key)
            return stages.get(key)

    def _keep(self, stages: OrderedDict[Key, Stage], key: Key, stage: Stage, limit: int) -> None:
        with self._lock:
            stages[key] = stage
            if len(stages) > limit:
                stages.popitem(last=False)


def _first_key(arguments: Arguments) -> Key:
    return (tuple((port.name, layout) for port, layout in arguments),)
