"""Tells a graph that trains from one that only infers with gradients enabled. A wrong guess costs time alone."""

from typing import Any

import torch
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import ChainedSource


def needs_gradients(module: fx.GraphModule) -> bool:
    examples = (node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder"))
    return torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in examples)


def is_training(module: fx.GraphModule) -> bool:
    """Whether Dynamo's graph needs gradients, unless all its modules are in `eval()` mode.

    Then Dynamo is made to guard on that, since it would keep the graph after `train()` if no code reads the mode.
    """
    if not needs_gradients(module):
        return False
    inputs = module.graph.find_nodes(op="placeholder")
    owners = dict(filter(None, (_outermost_module(getattr(node, "_dynamo_source", None)) for node in inputs)))
    if not owners or any(owner.training for owner in owners.values()):
        return True
    install_guard(*(AttrSource(source, "training").make_guard(GuardBuilder.CONSTANT_MATCH) for source in owners))
    return False


def _outermost_module(source: Any) -> tuple[Any, torch.nn.Module] | None:
    """A source is the path from a variable of the frame to an input. This gives the first module on it."""
    if not isinstance(source, ChainedSource):
        return None
    if found := _outermost_module(source.base):
        return found
    try:
        value = InstructionTranslator.current_tx().output.resolve_source_value(source.base)
    except Exception:  # Some steps can only be evaluated in a guard.
        return None
    return (source.base, value) if isinstance(value, torch.nn.Module) else None
