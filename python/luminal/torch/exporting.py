"""Saves a model as one program, which runs without PyTorch."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from luminal import Error, Program, compile_text
from luminal.graph import Graph, Unsupported
from luminal.program import StrPath
from luminal.torch import aten
from luminal.torch.checks import decompositions, is_assertion
from luminal.torch.draws import is_draw
from luminal.torch.options import Options, placed
from luminal.torch.partition import Partition, Piece


def export(model: Callable[..., Any], example_inputs: Any, path: StrPath, **options: Any) -> Program:
    """`example_inputs` is a tuple or list of arguments, a mapping of keyword arguments, or one tensor.

    The program takes the tensors among them and returns the tensors among the results, both flattened in order.
    """
    parsed = Options.parse(options)
    if parsed.bounds:
        raise Error("a program file has fixed shapes, and takes no bound")
    exported = _trace(model, example_inputs)
    module, signature = exported.graph_module, exported.graph_signature
    for output in signature.output_specs:
        if output.kind != OutputKind.USER_OUTPUT:
            raise Error(f"the model writes to {output.target}, and a saved program changes no input or buffer")
        if not isinstance(output.arg, TensorArgument) and getattr(output.arg, "value", output) is not None:
            raise Error("the model returns something other than tensors and None")
    if any(map(is_draw, module.graph.nodes)):
        raise Error("the model cannot be exported: its dropout draws random numbers, unless it is in eval() mode")
    partition = Partition(module)
    if partition.refusals:
        raise Error("; ".join(f"{op} cannot be exported: {reason}" for op, reason in partition.refusals.items()))

    graph = Graph()
    state = {**exported.state_dict, **exported.constants}
    specs = dict(zip(module.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True))
    inputs = [
        node
        for node, spec in specs.items()
        if isinstance(spec.arg, TensorArgument) and (spec.kind == InputKind.USER_INPUT or node.users)
    ]
    nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output") and not is_assertion(node)]
    outputs = [node for node in module.graph.output_node().args[0] if node is not None]
    try:
        values = []
        for node in inputs:
            shape, element, spec = node.meta["val"].shape, aten.to_element(node.meta["val"].dtype), specs[node]
            if spec.kind == InputKind.USER_INPUT:
                values.append(graph.input(shape, element, node.name))
            else:
                # A copy, since the program that is returned must not follow later writes to the model.
                weight = state[spec.target].detach().clone(memory_format=torch.contiguous_format)
                values.append(graph.parameter(shape, element, weight, spec.target))
        results = aten.lower(graph, Piece(module, nodes, inputs, outputs).module(nodes, outputs), values)
    except Unsupported as error:
        raise Error(f"the model cannot be exported: {error}") from None
    program = compile_text(graph.text(results), graph.parameters, **placed(parsed.runner, partition.card))
    program.save(path)
    return program


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        # Export reads the signature, which a built-in function lacks.
        self.forward = (lambda *inputs: function(*inputs)) if inspect.isbuiltin(function) else function  # noqa: PLW0108


def _trace(model: Callable[..., Any], example_inputs: Any) -> ExportedProgram:
    if not callable(model):
        raise Error(f"the model should be a torch.nn.Module or a function, not a {type(model).__name__}")
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    if isinstance(example_inputs, Mapping):
        kwargs = dict(example_inputs)
    elif isinstance(example_inputs, tuple | list | torch.Tensor):
        args = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)
    else:
        raise Error(
            f"the example inputs should be a tuple, a mapping or a tensor, not a {type(example_inputs).__name__}"
        )
    # One tensor given twice would be traced as one input.
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
    model = getattr(model, "_orig_mod", model)
    module = model if isinstance(model, torch.nn.Module) else _Function(model)
    try:
        with torch.no_grad():
            return torch.export.export(module, args, kwargs).run_decompositions(_decompositions())
    except GuardOnDataDependentSymNode as error:
        raise Error("the model cannot be exported: a branch or a size in its code depends on the data") from error
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Error(f"torch.export cannot trace the model: {reason}") from error


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """Export keeps whole each composite op that the table lacks, such as `linear`, where Dynamo never shows one."""
    defaults = torch.export.default_decompositions().materialize()
    composite = {op: function for op, function in defaults.items() if op._can_decompose()}
    return composite | decompositions()
