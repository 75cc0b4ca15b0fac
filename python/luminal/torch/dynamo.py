"""From the graphs of TorchDynamo to functional ATen, through AOTAutograd."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from luminal import Error
from luminal.torch.checks import decompositions
from luminal.torch.gradients import split_forward_from_backward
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

    def forward(graph: fx.GraphModule, _: Sequence[Any]) -> Specializations:
        weights = _weight_positions() if parsed.pack_weights else frozenset()
        return Specializations(graph, weights, parsed, is_decomposed=not symbolic, marks=marks)

    def backward(graph: fx.GraphModule, _: Sequence[Any]) -> Specializations:
        return Specializations(graph, frozenset(), parsed, is_decomposed=not symbolic, marks=marks)

    compiler = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        partition_fn=split_forward_from_backward,
        decompositions={} if symbolic else decompositions(),
    )
    # No program overwrites what was kept for `backward()`, so it may run again.
    with torch._functorch.config.patch(donated_buffer=False):
        compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


def _weight_positions() -> frozenset[int]:
    """The parameters and buffers that the graph only reads. A hint: each call checks that they are unchanged."""
    context = torch._guards.TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return frozenset()
    facts = context.fw_metadata
    written = {position for position, each in enumerate(facts.input_info) if each.mutates_data}
    return frozenset(position + len(facts.tokens) for position in set(facts.static_input_indices) - written)


def _trace_recurrent_modules() -> None:
    """Dynamo would run `nn.LSTM`, `nn.GRU` and `nn.RNN` in eager, and show them to no backend."""
    torch._dynamo.config.allow_rnn = True


# `torch.compile` calls it before anything is traced.
backend._dynamo_backend_init = _trace_recurrent_modules  # type: ignore[attr-defined]
