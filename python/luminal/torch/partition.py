"""Cuts a graph into pieces that become programs, with steps in eager between them.

Views belong to no step. A piece repeats those that it reads, and eager takes those that it needs from the real tensors.
So what passes between steps is never a view, and results alias each other and the inputs as they do in eager.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from luminal.torch import aten
from luminal.torch.checks import is_assertion
from luminal.torch.draws import is_draw


@dataclass
class Piece:
    whole: fx.GraphModule
    nodes: list[fx.Node]
    inputs: list[fx.Node]
    outputs: list[fx.Node]

    def module(self, nodes: Iterable[fx.Node], outputs: Sequence[fx.Node]) -> fx.GraphModule:
        """Some of its nodes as a function of its inputs."""
        graph = fx.Graph()
        copies = {}
        for node in self.inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta.update(node.meta)
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[node] for node in outputs))
        return fx.GraphModule(self.whole, graph)


class Partition:
    def __init__(self, module: fx.GraphModule, extents: aten.Extents = None) -> None:
        self.module, self._extents = module, extents
        self._nodes: list[fx.Node] = list(module.graph.nodes)
        self.card = next((device for node in self._nodes for device in _devices(node) if device.type == "cuda"), None)
        # Why each op is left to eager, by its name.
        self.refusals: dict[str, str] = {}
        self._views: set[fx.Node] = set()
        self._compiled: set[fx.Node] = set()
        self._eager: set[fx.Node] = set()
        # For each node, what it reads once views are looked through.
        self._sources: dict[fx.Node, list[fx.Node]] = {}
        for node in self._nodes:
            self._classify(node)
            self._sources[node] = [source for each in node.all_input_nodes for source in self._through_views(each)]
        self.steps: list[fx.Node | Piece] = list(self._steps(self._stages()))

    def _classify(self, node: fx.Node) -> None:
        if node.op == "get_attr":
            is_constant = isinstance(operator.attrgetter(node.target)(self.module), torch.Tensor)
            (self._views if is_constant and self._why_eager(node) is None else self._eager).add(node)
        elif node.target is operator.getitem:
            source = node.args[0]
            next((kind for kind in (self._views, self._compiled) if source in kind), self._eager).add(node)
        elif node.op == "call_function":
            reason = self._why_eager(node)
            if reason is None:
                (self._views if node.target.is_view else self._compiled).add(node)
                return
            self._eager.add(node)
            if not _is_about_sizes(node) and not is_draw(node):
                # An op that may raise, print or write in place is traced as an argument of a wrapper.
                wrapped = [each for each in node.args if isinstance(each, torch._ops.OpOverload)]
                self.refusals.setdefault(str([*wrapped, node.target][0]), "it has side effects" if wrapped else reason)

    def _why_eager(self, node: fx.Node) -> str | None:
        for device in (device for each in (node, *node.all_input_nodes) for device in _devices(each)):
            if device.type != "cpu" and device != self.card:
                return f"it has a tensor on {device}"
        return None if is_assertion(node) else aten.why_unsupported(node, self._extents)

    def _through_views(self, node: fx.Node) -> list[fx.Node]:
        return self._sources[node] if node in self._views else [node]

    def _stages(self) -> dict[fx.Node, int]:
        """A stage is some steps in eager and then a piece. Eager keeps its order, and so its random numbers."""
        may_reorder = not any(map(_writes, self._eager))
        stages: dict[fx.Node, int] = {}
        eager = 0
        for node in self._nodes:
            sources = [source for source in self._sources[node] if source in stages]
            if node in self._compiled:
                stages[node] = max([0 if may_reorder else eager, *(stages[source] for source in sources)])
            elif node in self._eager:
                before = sources if may_reorder else stages
                stages[node] = eager = max([eager, *(stages[each] + (each in self._compiled) for each in before)])
        if may_reorder:
            self._delay(stages)
        return stages

    def _delay(self, stages: dict[fx.Node, int]) -> None:
        """Moves each node to the piece that first needs it, where it can be fused or computed at load."""
        last = max((stages[node] for node in self._compiled), default=0)
        latest = dict.fromkeys(self._compiled, last)
        for node in reversed(self._nodes):
            if node in self._compiled and not is_assertion(node):
                stages[node] = latest[node]
            for source in self._sources[node] if node in stages else ():
                if source in self._compiled:
                    latest[source] = min(latest[source], stages[node] - (node in self._eager))
        for node in self._nodes:
            if node in self._compiled and node.target is operator.getitem:
                stages[node] = stages[node.args[0]]

    def _steps(self, stages: dict[fx.Node, int]) -> Iterator[fx.Node | Piece]:
        handed_on = {
            source
            for node in self._nodes
            if node not in self._views
            for source in self._sources[node]
            if node not in self._compiled or stages[node] != stages.get(source)
        }
        order = {node: position for position, node in enumerate(self._nodes)}
        members: dict[int, list[fx.Node]] = {}
        for node, stage in stages.items():
            members.setdefault(stage, []).append(node)
        for _, nodes in sorted(members.items()):
            yield from (node for node in nodes if node in self._eager)
            own = [node for node in nodes if node in self._compiled]
            inside = self._with_views(own)
            inputs = {each for node in inside for each in node.all_input_nodes} - inside
            outputs = [node for node in own if node in handed_on]
            if outputs or any(map(is_assertion, own)):
                yield Piece(
                    self.module, sorted(inside, key=order.__getitem__), sorted(inputs, key=order.__getitem__), outputs
                )

    def _with_views(self, nodes: Sequence[fx.Node]) -> set[fx.Node]:
        found, pending = set(nodes), list(nodes)
        while pending:
            views = {each for each in pending.pop().all_input_nodes if each in self._views} - found
            found |= views
            pending += views
        return found


def _devices(node: fx.Node) -> Iterator[torch.device]:
    return (each.device for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor))


def _is_about_sizes(node: fx.Node) -> bool:
    """Such a node is Python's work in any case, and no fallback."""
    if getattr(node.target, "overloadpacket", None) in (torch.ops.aten.sym_size, torch.ops.aten.sym_stride):
        return True
    return not any(any(_devices(each)) for each in (node, *node.all_input_nodes))


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
