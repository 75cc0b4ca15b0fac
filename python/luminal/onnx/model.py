"""The callable. What cannot be bounded is compiled for each new set of shapes and of values that decide shapes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from onnx import ModelProto
from onnx.backend.base import namedtupledict

from luminal import Error
from luminal.bounded import BoundedProgram, Variant, check_names
from luminal.graph import Graph, NotBounded, Unsupported, Value
from luminal.onnx.signature import Layout, Port, match
from luminal.onnx.source import Source
from luminal.onnx.stages import Outputs, Probe, Results, evaluate, results_of
from luminal.onnx.tensors import Array, is_narrow
from luminal.program import Program, StrPath
from luminal.variants import check_bound, explain_refusal, parse_bounds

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
        bound = self._options.pop("bound", None)
        self._bounds = {} if bound is False else parse_bounds(bound)
        self._bounded = None if bound is False else self._bounded_program()

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those without an initializer."""
        return self._source.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._source.outputs

    @property
    def programs(self) -> list[Program]:
        """Those that are kept, the bounded ones first, and of each kind the last one used at the end."""
        with self._lock:
            bounded = self._bounded.programs if self._bounded else []
            return bounded + [results.program for results in self._results.values()]

    def __call__(self, /, *positional: Any, **named: Any) -> tuple[Any, ...]:
        arguments, inputs = self._take(positional, named)
        if self._bounded and len(arguments) == len(self.inputs):
            with suppress(NotBounded):
                return tuple.__new__(self._tuple, self._bounded(*inputs))
        results, tensors = self._specialise(arguments, inputs)
        return tuple.__new__(self._tuple, results.run(tensors, as_dlpack=False))

    def call_dlpack(self, /, *positional: Any, **named: Any) -> tuple[Any, ...]:
        """As a call, but for any library's `from_dlpack`. The results stay on the card if an input lies there."""
        results, tensors = self._specialise(*self._take(positional, named))
        return tuple.__new__(self._tuple, results.run(tensors, as_dlpack=True))

    def compile_ahead(self) -> None:
        """Compiles now if the model fixes all its shapes, or each open extent has a bound."""
        if self._bounded:
            self._bounded.compile_ahead()
        shapes = [shape for port in self.inputs if (shape := port.fixed_shape) is not None]
        if len(shapes) == len(self.inputs):
            arguments = [(port, (shape,)) for port, shape in zip(self.inputs, shapes, strict=True)]
            with suppress(_NeedsInputs):
                self._compile(arguments, None)

    def standalone(self, /, *positional: Any, **named: Any) -> Program:
        """One program for all inputs of these shapes. It takes and gives plain tensors, in the model's order.

        It checks no index: a gather clamps one that is out of range, and a scatter drops it.
        """
        if self._bounds:
            raise Error("a program file has fixed shapes, and takes no bound")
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
        arguments = [(port, port.take(given, tensors)) for port, given in pairs]
        for port, layout in arguments if self._bounds else ():
            for shape in layout or ():
                for name, size in zip(port.named_shape, shape, strict=False):
                    if isinstance(name, str):
                        check_bound(name, size, self._bounds.get(name))
        return arguments, tensors

    def _bounded_program(self) -> BoundedProgram | None:
        names = dict.fromkeys(name for port in self.inputs for name in port.named_shape if isinstance(name, str))
        check_names(self._bounds, list(names))
        for port in self.inputs if names else ():
            if port.shape is None or port.is_sequence or port.is_optional:
                explain_refusal(f"input {port.name!r} is no plain tensor of a known rank", bool(self._bounds))
                return None
        shapes = [port.named_shape for port in self.inputs]
        compile_at = partial(_compile_bounded, self._source)
        return BoundedProgram(shapes, compile_at, self._bounds, **self._options) if names else None

    def _specialise(self, arguments: Arguments, inputs: list[Any]) -> tuple[Results, list[Any]]:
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


def _compile_bounded(source: Source, extents: dict[str, int], options: dict[str, Any]) -> Variant:
    def decide(question: Value, evidence: Sequence[Value] = (), varies: bool = True) -> tuple[Array, list[Value]]:
        raise NotBounded("a computed value decides a shape, an axis or a branch")

    graph = Graph()
    shapes = [tuple(extents[n] if isinstance(n, str) else n for n in port.named_shape) for port in source.inputs]
    arguments = [(port, (shape,)) for port, shape in zip(source.inputs, shapes, strict=True)]
    outputs, checks = source.convert(graph, arguments, decide)
    return Variant.of_graph(graph, results_of(graph, outputs, checks), options, Outputs(outputs, checks).arrange)


def _first_key(arguments: Arguments) -> Key:
    return (tuple((port.name, layout) for port, layout in arguments),)
