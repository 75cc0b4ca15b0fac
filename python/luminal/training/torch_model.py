"""A loss that is a function of a `torch.nn.Module`. PyTorch states the backward pass, with all its custom rules."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import ml_dtypes
import torch
from numpy.typing import NDArray
from torch import fx
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils import _pytree as pytree

from luminal._native import Error
from luminal.graph import Graph, Value
from luminal.torch import aten
from luminal.torch.checks import all_pass, checks_of, decompositions, is_assertion
from luminal.torch.draws import is_draw
from luminal.torch.gradients import without_onednn
from luminal.torch.layout import Layout
from luminal.torch.partition import Partition, Piece
from luminal.training.model import Pass, Spec


class TorchModel:
    def __init__(self, loss: Callable[..., Any], module: torch.nn.Module, has_aux: bool) -> None:
        self._loss, self._module, self._has_aux = loss, getattr(module, "_orig_mod", module), has_aux
        self._tensors = dict((*self._module.named_parameters(), *self._module.named_buffers()))
        self._parts = list(self._module.modules())
        self._places = [
            (table, dict(table)) for part in self._parts for table in (part._parameters, part._buffers) if table
        ]
        self.specs: Sequence[Spec] = [
            Spec(tuple(x.shape), aten.to_element(x.dtype), x.requires_grad) for x in self._tensors.values()
        ]
        if not any(spec.is_trained for spec in self.specs):
            raise Error("the module has no parameter that requires a gradient")

    def tensors(self) -> Sequence[Any]:
        return [x.detach() for x in self._tensors.values()]

    def is_in_place(self) -> bool:
        return all(x.is_contiguous() and x.is_cpu for x in self._tensors.values())

    def export(self, arrays: Sequence[NDArray[Any]] | None) -> Any:
        with torch.no_grad():
            for tensor, array in zip(self._tensors.values(), arrays or (), strict=False):
                tensor.copy_(_to_torch(array))
        return self._module

    def flatten(self, batch: Sequence[Any]) -> tuple[Hashable, Sequence[Any]]:
        if any(table.get(name) is not x for table, known in self._places for name, x in known.items()):
            raise Error("a parameter or a buffer of the module was replaced: make a new trainer")
        leaves, structure = pytree.tree_flatten(batch)
        for leaf in leaves:
            if not isinstance(leaf, torch.Tensor | bool | int | float | str | None):
                raise Error(f"a batch for a module holds tensors, not a {type(leaf).__name__}")
        kinds = tuple((x.shape, x.dtype, x.device) if isinstance(x, torch.Tensor) else (type(x), x) for x in leaves)
        modes = tuple(part.training for part in self._parts), tuple(x.requires_grad for x in self._tensors.values())
        if any(wanted and not spec.is_trained for wanted, spec in zip(modes[1], self.specs, strict=True)):
            raise Error("a parameter that was frozen when the trainer was made now requires a gradient")
        casts = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        key: tuple[object, ...] = (structure, kinds, modes, casts)
        return key, [x.detach().contiguous() for x in leaves if isinstance(x, torch.Tensor)]

    def trace(self, graph: Graph, tensors: Sequence[Value], batch: Sequence[Any]) -> Pass:
        joint = _Joint(self._loss, self._module, self._tensors, batch, self._has_aux)
        leaves = self.flatten(batch)[1]
        try:
            module = _functional(joint, [x.contiguous().clone() for x in (*self.tensors(), *leaves)])
        finally:
            # PyTorch leaves its stand-ins in a layer that is registered twice.
            for table, known in self._places:
                table.update(known)
        if refusals := Partition(module).refusals:
            raise Error("; ".join(f"{op} cannot be part of a step: {reason}" for op, reason in refusals.items()))

        given, outputs = module.graph.find_nodes(op="placeholder"), list(module.graph.output_node().args[0])
        draws = [node for node in module.graph.nodes if is_draw(node)]
        masks = [Layout(node.meta["val"]) for node in draws]
        inputs = [*tensors, *(graph.input(x.shape, aten.to_element(x.dtype)) for x in leaves)]
        inputs += [mask.as_input(graph) for mask in masks]
        work = [node for node in module.graph.nodes if node.op not in ("placeholder", "output") and not is_draw(node)]
        checks = [check for node in work for check in checks_of(node)]
        nodes = [node for node in work if not is_assertion(node)]
        wanted = [*outputs, *(check.operand for check in checks)]
        values = aten.lower(graph, Piece(module, nodes, [*given, *draws], wanted).module(nodes, wanted), inputs)

        changes: list[Value | None] = [None] * len(tensors)
        for position, node, value in zip(joint.changed, outputs, values, strict=False):
            is_same = node.target is torch.ops.aten.clone.default and node.args[0] is given[position]
            changes[position] = None if is_same else value
        return Pass(
            values[len(joint.changed) : len(outputs)],
            changes,
            lambda fed: [*fed, *(m.read(n.target(*n.args, **n.kwargs)) for m, n in zip(masks, draws, strict=True))],
            lambda arrays: pytree.tree_unflatten(map(_to_torch, arrays), joint.structure),
            all_pass(checks, values[len(outputs) :]) if checks else None,
        )


class _Joint(torch.nn.Module):
    """From the model's tensors and the batch's to the gradients and next buffers in `changed`, and the loss."""

    def __init__(
        self, loss: Callable[..., Any], module: Any, tensors: dict[str, Any], batch: Sequence[Any], has_aux: bool
    ) -> None:
        super().__init__()
        # In a tuple, the model is no submodule whose parameters would be traced a second time.
        self._given = (loss, module, tensors, batch, has_aux)
        self.changed: list[int] = []
        self.structure: Any = None

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        loss, module, tensors, batch, has_aux = self._given
        stand_ins = {
            name: x.detach().requires_grad_() if own.requires_grad else x.clone()
            for (name, own), x in zip(tensors.items(), values, strict=False)
        }
        trained = {name: x for name, x in stand_ins.items() if x.requires_grad}
        leaves = iter(values[len(tensors) :])
        arguments = pytree.tree_map_only(torch.Tensor, lambda _: next(leaves).clone(), batch)
        with torch.enable_grad(), _reparametrize_module(module, stand_ins, tie_weights=True):
            result = loss(module, *arguments)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise Error("with has_aux, the loss function must return a pair")
            value = result[0] if has_aux else result
            if not isinstance(value, torch.Tensor) or value.shape or not value.requires_grad:
                raise Error("the loss must be one tensor of shape () that depends on the parameters")
            gradients = torch.autograd.grad(value, list(trained.values()), allow_unused=True)
        after = [*(stand_ins | dict(zip(trained, gradients, strict=True))).values()]
        self.changed = [position for position, x in enumerate(after) if x is not None]
        results, self.structure = pytree.tree_flatten(result)
        if not all(isinstance(each, torch.Tensor) for each in results):
            raise Error("the loss function returns something other than tensors")
        return tuple(x.detach() for x in (*(after[position] for position in self.changed), *results))


def _functional(joint: _Joint, examples: Sequence[torch.Tensor]) -> fx.GraphModule:
    try:
        with without_onednn():
            module, signature = aot_export_module(joint, examples, trace_joint=False, decompositions=decompositions())
    except Error:
        raise
    except (DataDependentOutputException, DynamicOutputShapeException, GuardOnDataDependentSymNode) as error:
        raise Error("the step cannot be compiled: a branch or a size in its code depends on the data") from error
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        if "convert all Tensors to FakeTensors" in reason:
            reason = "it uses a tensor from elsewhere; pass that in the batch, or make it a buffer of the module"
        raise Error(f"PyTorch cannot trace the step: {reason}") from error
    if signature.user_inputs_to_mutate:
        raise Error("the step cannot be compiled: the loss function writes to a parameter")
    return module


def _to_torch(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)
