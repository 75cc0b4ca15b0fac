"""Runs one piece of a graph as a program."""

import math
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from luminal import Error, Program, compile_text
from luminal.graph import Element, Graph, Unsupported, Value
from luminal.torch import aten
from luminal.torch.checks import all_pass, checks_of, is_assertion
from luminal.torch.fallback import Fallbacks
from luminal.torch.layout import Layout, allocator
from luminal.torch.partition import Piece
from luminal.torch.weights import Instances, Loaded


class Segment:
    """`places` says where each input of the piece is among the operands of a run. Some places hold `weights`."""

    def __init__(
        self,
        piece: Piece,
        places: Mapping[fx.Node, int],
        weights: frozenset[int],
        runner: Mapping[str, Any],
        fallbacks: Fallbacks,
        extents: aten.Extents = None,
    ) -> None:
        self._piece, self._runner, self._fallbacks, self._extents = piece, runner, fallbacks, extents
        self._places = {node: places[node] for node in piece.inputs}
        self._inputs = {places[node]: self._layout(node.meta["val"]) for node in piece.inputs if _is_tensor(node)}
        self._results = [self._layout(node.meta["val"]) for node in piece.outputs]
        self._unfinished = [(i, layout) for i, layout in enumerate(self._results) if layout.needs_finishing]
        self._checks = [check for node in piece.nodes for check in checks_of(node, extents)]
        devices = (layout.device for layout in (*self._inputs.values(), *self._results))
        self._card = next((device for device in devices if device.type == "cuda"), None)
        self._allocate_verdict = allocator((), torch.bool, self._card or torch.device("cpu"))
        self._instances = Instances(list(self._inputs), weights, self._compile, self._reload)
        self._is_refused = False
        self._lock = threading.RLock()

    def run(self, operands: list[Any]) -> Any:
        loaded = self._instances.find(operands) or self._prepare(operands)
        if loaded is None:
            return self._run_in_eager(operands)
        if not self._checks:
            return self._launch(*loaded, operands, [])
        passed = self._allocate_verdict()
        results = self._launch(*loaded, operands, [passed])
        if self._card:
            torch._assert_async(passed, "an index is out of range, or an assertion failed")
        elif not passed.item():
            return self._run_in_eager(operands)  # Raises eager's own error.
        return results

    def _launch(
        self, program: Program, places: Sequence[int], operands: list[Any], verdict: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        results = [layout.allocate() for layout in self._results]
        program.run([self._inputs[place].read(operands[place]) for place in places], results + verdict)
        for position, layout in self._unfinished:
            results[position] = layout.finish(results[position])
        return results

    def _layout(self, example: torch.Tensor) -> Layout:
        return Layout(example)

    def _number(self, node: fx.Node, operands: list[Any]) -> Any:
        return operands[self._places[node]]

    def _text(self, graph: Graph, results: Sequence[Value]) -> str:
        return graph.text(results)

    def _prepare(self, operands: list[Any]) -> Loaded | None:
        if self._is_refused:
            return None
        with self._lock, _disable_current_modes(), torch.no_grad():
            try:
                return self._instances.update(operands)
            except (Error, Unsupported) as error:
                if not self._fallbacks.allowed or self._runner.get("cache_only"):
                    raise Error(str(error)) from None
                reason = str(error)
        _check_options(self._runner)
        ops = sorted({str(node.target) for node in self._piece.nodes if hasattr(node.target, "overloadpacket")})
        self._fallbacks.report({", ".join(ops): reason})
        self._is_refused = True
        return None

    def _compile(self, operands: list[Any], weights: Mapping[int, torch.Tensor]) -> Program:
        graph = Graph()
        inputs: list[Any] = []
        for node, place in self._places.items():
            if place in weights:
                inputs.append(self._inputs[place].as_parameter(graph, weights[place], _name(place)))
            elif place in self._inputs:
                inputs.append(self._inputs[place].as_input(graph))
            else:
                inputs.append(self._number(node, operands))
        nodes = [node for node in self._piece.nodes if not is_assertion(node)]
        module = self._piece.module(nodes, [*self._piece.outputs, *(check.operand for check in self._checks)])
        values = aten.lower(graph, module, inputs, self._extents)
        results = [layout.as_result(value) for layout, value in zip(self._results, values, strict=False)]
        if self._checks:
            results.append(all_pass(self._checks, values[len(results) :]))
        return compile_text(self._text(graph, results), graph.parameters, **self._runner)

    def _reload(self, program: Program, weights: Mapping[int, torch.Tensor]) -> Program:
        return program.with_parameters(
            {_name(place): self._inputs[place].read(each) for place, each in weights.items()}
        )

    @cached_property
    def _eager(self) -> fx.GraphModule:
        return self._piece.module(self._piece.nodes, self._piece.outputs)

    def _run_in_eager(self, operands: list[Any]) -> Any:
        return self._eager.forward(*[operands[place] for place in self._places.values()])


def _is_tensor(node: fx.Node) -> bool:
    return isinstance(node.meta["val"], torch.Tensor)


def _name(place: int) -> str:
    return f"argument{place}"


def _check_options(runner: Mapping[str, Any]) -> None:
    """Raises if the options or the device are at fault, which is no reason to fall back."""
    graph = Graph()
    budget = runner.get("budget")
    if budget is None or (type(budget) in (int, float) and 0 < budget < math.inf):
        budget = 0
    compile_text(graph.text([graph.input([1], Element.F32) + 1]), **{**runner, "budget": budget})
