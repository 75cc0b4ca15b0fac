"""Joins programs and the steps in eager into one Python function."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import fx

from luminal.torch.fallback import Fallbacks
from luminal.torch.options import placed, with_torch_threads
from luminal.torch.partition import Partition, Piece
from luminal.torch.segment import Segment


def assemble(
    partition: Partition,
    weights: frozenset[int],
    runner: Mapping[str, Any],
    fallbacks: Fallbacks,
    make_segment: Callable[..., Segment] = Segment,
) -> Callable[[list[Any]], Any]:
    """The function takes the arguments of the graph as one list."""
    module = partition.module
    runner = with_torch_threads(placed(runner, partition.card))
    positions = {node: position for position, node in enumerate(module.graph.find_nodes(op="placeholder"))}

    graph = fx.Graph()
    table, arguments = graph.placeholder("segments"), graph.placeholder("arguments")
    values: dict[fx.Node, fx.Node] = {}

    def value_of(node: fx.Node) -> fx.Node:
        if node in positions and node not in values:
            values[node] = graph.call_function(operator.getitem, (arguments, positions[node]))
        elif node not in values:
            values[node] = graph.node_copy(node, value_of)
        return values[node]

    segments: list[Segment] = []
    for step in partition.steps:
        if not isinstance(step, Piece):
            value_of(step)
            continue
        # A segment finds its inputs in the arguments, followed by what earlier steps have computed.
        computed = [node for node in step.inputs if node not in positions]
        places = positions | {node: len(positions) + i for i, node in enumerate(computed)}
        operands = (
            graph.call_function(operator.add, (arguments, list(map(value_of, computed)))) if computed else arguments
        )
        segment = graph.call_function(operator.getitem, (table, len(segments)))
        results = graph.call_method("run", (segment, operands))
        segments.append(make_segment(step, {node: places[node] for node in step.inputs}, weights, runner, fallbacks))
        values.update(
            {node: graph.call_function(operator.getitem, (results, i)) for i, node in enumerate(step.outputs)}
        )
    graph.output(fx.node.map_arg(module.graph.output_node().args[0], value_of))

    forward = fx.GraphModule(module, graph).forward
    return partial(forward, segments)
