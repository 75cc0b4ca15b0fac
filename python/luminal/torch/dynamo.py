"""From the graphs of TorchDynamo to functional ATen, through AOTAutograd."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from luminal import Error
from luminal.torch.checks import decompositions
from luminal.torch.gradients import differentiable_lstms, split_forward_from_backward
from luminal.torch.modes import is_training
from luminal.torch.options import Options
from luminal.torch.shapes import Specializations, is_symbolic
from luminal.torch.symbols import marked_bounds


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="luminal")` calls for each graph. Kernels are searched for at the first call."""
    if mode is not None:
        raise Error(f'the mode {mode!r} is for Inductor: give the search its time with options={{"budget": SECONDS}}')
    parsed = Options.parse(options or {})
    # Decomposing would add guards on the symbols, so it waits for the first call.
    symbolic = any(is_symbolic(node.meta.get("example_value")) for node in module.graph.find_nodes(op="placeholder"))
    marks = marked_bounds(module, example_inputs)
    trains = is_training(module)

    def forward(graph: fx.GraphModule, _: Sequence[Any], trains: bool = False) -> Specializations:
        weights = _weight_positions(trains) if parsed.pack_weights else frozenset()
        return Specializations(graph, weights, parsed, is_decomposed=not symbolic, marks=marks)

    def backward(graph: fx.GraphModule, _: Sequence[Any]) -> Specializations:
        return Specializations(graph, frozenset(), parsed, is_decomposed=not symbolic, marks=marks)

    compiler = aot_autograd(
        inference_compiler=forward,
        fw_compiler=partial(forward, trains=trains),
        bw_compiler=backward,
        partition_fn=partial(split_forward_from_backward, is_training=trains),
        decompositions={} if symbolic else decompositions(),
    )
    # No program overwrites what was kept for `backward()`, so it may run again.
    with torch._functorch.config.patch(donated_buffer=False), differentiable_lstms(module):
        compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


def _weight_positions(trains: bool) -> frozenset[int]:
    """The parameters and buffers that neither the graph nor an optimiser writes. A hint: each call checks them."""
    context = torch._guards.TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return frozenset()
    facts = context.fw_metadata
    written = {i for i, each in enumerate(facts.input_info) if each.mutates_data or (trains and each.requires_grad)}
    return frozenset(position + len(facts.tokens) for position in set(facts.static_input_indices) - written)


def _trace_recurrent_modules() -> None:
    """Dynamo would run `nn.LSTM`, `nn.GRU` and `nn.RNN` in eager, and show them to no backend."""
    torch._dynamo.config.allow_rnn = True


# `torch.compile` calls it before anything is traced.
backend._dynamo_backend_init = _trace_recurrent_modules  # type: ignore[attr-defined]
