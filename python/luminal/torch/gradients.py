"""Decides what a forward graph keeps for `backward()`."""

from typing import Any

import torch
from torch import fx
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput


def split_forward_from_backward(joint: fx.GraphModule, inputs: Any, **keywords: Any) -> Any:
    """Most calls with gradients enabled never get a `backward()`, so they keep only their inputs where they can.

    The forward graph is then that of inference, and the backward graph computes it again.
    """
    if _writes_inputs(joint) or any(map(_is_random, joint.graph.nodes)):
        return partitioners.default_partition(joint, inputs, **keywords)
    with config.patch(activation_memory_budget=0.0):
        return partitioners.min_cut_rematerialization_partition(joint, inputs, **keywords)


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
