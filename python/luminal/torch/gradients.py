"""Decides what a forward graph keeps for `backward()`."""

from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import fx
from torch._functorch import config, partitioners
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput

from luminal.torch.modes import needs_gradients


def split_forward_from_backward(joint: fx.GraphModule, inputs: Any, *, is_training: bool, **keywords: Any) -> Any:
    """In training it keeps the least from which `backward()` needs no product or reduction a second time.

    Otherwise a `backward()` is unlikely, so it keeps only its inputs where it can. The forward graph is then that of
    inference, and the backward graph computes it again.
    """
    if any(map(_reads_storage, joint.graph.nodes)):
        return partitioners.default_partition(joint, inputs, **keywords)
    written = _written_inputs(joint)
    keeps_activations = is_training or written or any(map(_is_random, joint.graph.nodes))
    weights = set(keywords.get("static_lifetime_input_indices") or ()) - written
    with config.patch({} if keeps_activations else {"activation_memory_budget": 0.0}):
        forward, backward = partitioners.min_cut_rematerialization_partition(joint, inputs, **keywords)
    _keep_copies(forward, keywords["num_fwd_outputs"], weights)
    return forward, backward


@contextmanager
def without_onednn() -> Iterator[None]:
    """PyTorch would trace an LSTM to oneDNN's op for inference, which keeps nothing for the weights' gradients."""
    was_enabled = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


def differentiable_lstms(module: fx.GraphModule) -> AbstractContextManager[None]:
    has_one = needs_gradients(module) and any(node.target is torch.lstm for node in module.graph.nodes)
    return without_onednn() if has_one else nullcontext()


def _keep_copies(forward: fx.GraphModule, result_count: int, weights: Container[int]) -> None:
    """Eager keeps other tensors, so the caller may write an input or a result first, as in `h += block(h)`."""
    graph, output = forward.graph, forward.graph.output_node()
    results, kept = output.args[0][:result_count], output.args[0][result_count:]
    inputs = graph.find_nodes(op="placeholder")
    unwritten = {_storage(node) for position, node in enumerate(inputs) if position in weights}
    exposed = {_storage(node) for node in (*inputs, *results)} - unwritten - {None}
    copies = {}
    for node in kept:
        if _storage(node) in exposed:
            with graph.inserting_before(output):
                copies[node] = graph.call_function(torch.ops.aten.clone.default, (node,))
            copies[node].meta["val"] = node.meta["val"].detach().clone()
    output.args = ((*results, *(copies.get(node, node) for node in kept)),)
    forward.recompile()


def _storage(node: Any) -> int | None:
    example = node.meta.get("val") if isinstance(node, fx.Node) else None
    is_dense = isinstance(example, torch.Tensor) and example.layout == torch.strided
    return example.untyped_storage()._cdata if is_dense else None  # type: ignore[union-attr]


def _reads_storage(node: fx.Node) -> bool:
    """A copy of an input may lie otherwise in its storage."""
    return getattr(node.target, "overloadpacket", None) in (
        torch.ops.aten.as_strided,
        torch.ops.aten.as_strided_scatter,
    )


def _written_inputs(joint: fx.GraphModule) -> set[int]:
    outputs = joint.graph.output_node().meta["desc"]
    written = [each.mutated_input for each in outputs if isinstance(each, InputMutationAOTOutput)]
    return {i for i, node in enumerate(joint.graph.find_nodes(op="placeholder")) if node.meta.get("desc") in written}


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
