"""A loss that is a JAX function of a pytree of parameters."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.config import trace_context
from numpy.typing import NDArray

from luminal import jax_grad
from luminal._native import Error
from luminal.graph import Element, Graph, Shape, Value
from luminal.jax_jit import is_key, to_tensor, type_of
from luminal.training.model import Pass, Spec


def _stored_as(type_: Any) -> tuple[Shape, Element]:
    if is_key(type_):
        type_ = jax.eval_shape(jax.random.key_data, type_)
    element = Element.named(type_.dtype.name)
    if element is None:
        raise Error(f"elements of type {type_.dtype} are not supported")
    return type_.shape, element


class JaxModel:
    def __init__(self, loss: Callable[..., Any], parameters: Any, has_aux: bool) -> None:
        self._loss, self._has_aux = loss, has_aux
        leaves, self._structure = jax.tree.flatten(parameters)
        self._types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in map(type_of, leaves)]
        self.specs: Sequence[Spec] = [Spec(*_stored_as(type_), is_trained=True) for type_ in self._types]
        if not leaves or not all(spec.element.is_float for spec in self.specs):
            raise Error("the parameters should be a torch.nn.Module, or a pytree with arrays of floats")
        self._arrays = [np.array(leaf, type_.dtype, order="C") for leaf, type_ in zip(leaves, self._types, strict=True)]

    def tensors(self) -> Sequence[Any]:
        return self._arrays

    def is_in_place(self) -> bool:
        return True

    def export(self, arrays: Sequence[NDArray[Any]] | None) -> Any:
        return self._structure.unflatten([array.copy() for array in arrays or self._arrays])

    def flatten(self, batch: Sequence[Any]) -> tuple[Hashable, Sequence[Any]]:
        leaves, structure = jax.tree.flatten(batch)
        types = tuple(map(type_of, leaves))
        return (structure, types, trace_context()), list(map(to_tensor, leaves, types))

    def trace(self, graph: Graph, tensors: Sequence[Value], batch: Sequence[Any]) -> Pass:
        leaves, structure = jax.tree.flatten(batch)
        count = len(self._types)

        def flat(*values: Any) -> Any:
            return self._loss(self._structure.unflatten(values[:count]), *structure.unflatten(values[count:]))

        found = jax_grad.trace(flat, [*self._types, *leaves], count, self._has_aux)
        constants = [graph.constant(np.array(to_tensor(each, type_of(each)))) for each in found.constants]
        inputs = [graph.input(*_stored_as(type_of(leaf))) for leaf in leaves]
        types = [*map(_stored_as, found.results), *((spec.shape, spec.element) for spec in self.specs)]
        values = graph.call(found.definition, [*constants, *tensors, *inputs], types)

        def rebuild(arrays: Sequence[NDArray[Any]]) -> Any:
            return found.structure.unflatten(
                jax.random.wrap_key_data(array, dtype=type_.dtype) if is_key(type_) else array
                for array, type_ in zip(arrays, found.results, strict=True)
            )

        return Pass(values[:-count], values[-count:], lambda given: given, rebuild)
