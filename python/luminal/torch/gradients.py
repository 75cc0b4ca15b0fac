"""Decides what a forward graph keeps for `backward()`."""

from collections.abc import Container
from typing import Any

import torch
from torch import fx
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput


def split_forward_from_backward(joint: fx.GraphModule, inputs: Any, **keywords: Any) -> Any:
    """Most calls with gradients enabled never get a `backward()`, so they keep only their inputs where they can.

    The forward graph is then that of inference, and the backward graph computes it again.
    """
    if _writes_inputs(joint) or any(_is_random(node) or _reads_storage(node) for node in joint.graph.nodes):
        return partitioners.default_partition(joint, inputs, **keywords)
    with config.patch(activation_memory_budget=0.0):
        forward, backward = partitioners.min_cut_rematerialization_partition(joint, inputs, **keywords)
    _keep_copies(forward, keywords["num_fwd_outputs"], keywords.get("static_lifetime_input_indices") or ())
    return forward, backward


def _keep_copies(forward: fx.GraphModule, result_count: int, weights: Container[int]) -> None:
    """Eager keeps fewer inputs, so the caller may write to one before `backward()`, as in `h += block(h)`."""
    graph, output = forward.graph, forward.graph.output_node()
    results, kept = output.args[0][:result_count], output.args[0][result_count:]
    copies = {}
    for position, node in enumerate(graph.find_nodes(op="placeholder")):
        if position not in weights and node in kept and isinstance(node.meta.get("val"), torch.Tensor):
            with graph.inserting_before(output):
                copies[node] = graph.call_function(torch.ops.aten.clone.default, (node,))
            copies[node].meta["val"] = node.meta["val"].detach().clone()
    output.args = ((*results, *(copies.get(node, node) for node in kept)),)
    forward.recompile()


def _reads_storage(node: fx.Node) -> bool:
    """A copy of an input may lie otherwise in its storage."""
    return getattr(node.target, "overloadpacket", None) in (
        torch.ops.aten.as_strided,
        torch.ops.aten.as_strided_scatter,
    )


def _writes_inputs(joint: fx.GraphModule) -> bool:
    return any(isinstance(each, InputMutationAOTOutput) for each in joint.graph.output_node().meta["desc"])


def _is_random(node: fx.Node) -> bool:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return True  # Its body may be.
    if not isinstance(node.target, torch._ops.OpOverload) or torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    # Fused attention has the tag even without dropout.
    for position, formal in enumerate(node.target._schema.arguments):
        if formal.name == "dropout_p":
            return bool(node.args[position] if position < len(node.args) else node.kwargs.get(formal.name))
    return True
