"""The programs of one specialisation: some probes, each of which decides something, and then the results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from luminal import Error
from luminal.graph import Element, Graph, Value, where
from luminal.onnx.node import Check
from luminal.onnx.tensors import Array, Item, Tensor, dtype_of_element, is_narrow
from luminal.program import Program, compile_text

# A probe is not searched or reported on, but takes the cached winners of the model's regions.
_PROBE_OPTIONS = {"budget": 0, **dict.fromkeys(["benchmark", "cache_only", "explain", "html_report", "report"])}


class Probe:
    """Finds the elements of a tensor that decides a shape, an axis or a branch."""

    def __init__(self, graph: Graph, values: Sequence[Value], argument: int | None, options: dict[str, Any]) -> None:
        """`argument` is the position of the first value if that is an input, which needs no program on the host."""
        self._argument = argument if len(values) == 1 else None
        self._text, self._parameters = graph.text(values), dict(graph.parameters)
        self._options = options | _PROBE_OPTIONS
        self._program: Program | None = None

    def run(self, tensors: list[Any]) -> Array:
        """Appends the evidence to `tensors`."""
        if self._argument is not None and isinstance(given := tensors[self._argument], np.ndarray):
            return given.astype(given.dtype.newbyteorder("="))
        if self._program is None:
            self._program = compile_text(self._text, self._parameters, **self._options)
        answer, *evidence = self._program(*tensors)
        tensors += evidence
        return answer


def evaluate(graph: Graph, values: Sequence[Value], options: dict[str, Any]) -> tuple[Array, list[Value]]:
    """Answers a question that no input reaches. Its evidence becomes constants."""
    tensors = [np.zeros(each.shape, dtype_of_element(each.element)) for each in graph.inputs]
    answer = Probe(graph, values, None, options).run(tensors)
    return answer, [graph.constant(array) for array in tensors[len(graph.inputs) :]]


def _tensors(item: Item) -> list[Tensor]:
    return [item] if isinstance(item, Tensor) else item or []


def results_of(graph: Graph, outputs: Sequence[Item], checks: Sequence[Check]) -> list[Value]:
    """The outputs, and after them the number of the first check that fails, if there are checks."""
    values = [tensor.value for item in outputs for tensor in _tensors(item)]
    if checks:
        first = graph.full((), len(checks), Element.I32)
        for index, check in reversed(list(enumerate(checks))):
            first = where(check.fails, index, first)
        values.append(first)
    return values


class Outputs:
    """Where the outputs lie among the results of a program that gives `results_of` them."""

    def __init__(self, outputs: Sequence[Item], checks: Sequence[Check]) -> None:
        groups = list(map(_tensors, outputs))
        self._messages = [check.message for check in checks]
        dtypes = [tensor.dtype for group in groups for tensor in group]
        self._narrow = {index: dtype for index, dtype in enumerate(dtypes) if is_narrow(dtype)}
        # Where each output lies among the results.
        self._places: list[int | slice | None] = []
        end = 0
        for item, group in zip(outputs, groups, strict=True):
            start, end = end, end + len(group)
            self._places.append(None if item is None else slice(start, end) if isinstance(item, list) else start)

    def arrange(self, results: list[Any], as_dlpack: bool = False) -> list[Any]:
        if self._messages:
            failed = int(results[-1].numpy() if as_dlpack else results[-1])
            if failed < len(self._messages):
                raise Error(self._messages[failed])
        if not as_dlpack:
            for index, dtype in self._narrow.items():
                results[index] = results[index].view(dtype)
        return [None if place is None else results[place] for place in self._places]


class Results:
    """The program that gives the outputs."""

    def __init__(self, graph: Graph, outputs: Sequence[Item], checks: Sequence[Check], options: dict[str, Any]) -> None:
        self._outputs = Outputs(outputs, checks)
        self.program = compile_text(graph.text(results_of(graph, outputs, checks)), graph.parameters, **options)

    def run(self, tensors: Sequence[Any], as_dlpack: bool) -> list[Any]:
        results = (self.program.call_dlpack if as_dlpack else self.program)(*tensors)
        return self._outputs.arrange(list(results), as_dlpack)
