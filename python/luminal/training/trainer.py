"""Keeps the parameters and the optimiser's state on a device, and runs steps on them."""

import importlib.util
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  Teaches NumPy the name bfloat16.
import numpy as np
from numpy.typing import NDArray

from luminal import graph as g
from luminal._native import Error, Resident
from luminal.graph import Element, Graph, Unsupported, Value
from luminal.program import Device, Program, compile_text
from luminal.training.model import Model, Pass, Spec
from luminal.training.optimizers import Optimizer

STATE_VERSION = 1
_MANY_PROGRAMS = 4
_RECOMPILING = (
    "the trainer compiles for each shape, and for each Python number in a module's batch: pass those as tensors"
)


class _Step(NamedTuple):
    program: Program
    traced: Pass
    # The positions in the whole state of what the program reads only, and of what it updates.
    read: Sequence[int]
    updated: Sequence[int]


class Trainer:
    """Minimises `loss(parameters, *batch)`, where `parameters` is a pytree for JAX, or a `torch.nn.Module`.

    With `has_aux` the function returns a pair, of which the first is the loss. The `options` are those of `compile`.
    """

    def __init__(
        self, loss: Callable[..., Any], parameters: Any, optimizer: Optimizer, *, has_aux: bool = False, **options: Any
    ) -> None:
        if not callable(loss):
            raise Error(f"the loss should be a function, not a {type(loss).__name__}")
        if not isinstance(optimizer, Optimizer):
            raise Error(f"the optimizer should be a luminal.training.SGD or AdamW, not a {type(optimizer).__name__}")
        optimizer.numbers(1)
        self._optimizer, self._slot_count = optimizer, optimizer.slots
        self._model = _model_of(loss, parameters, has_aux)
        device = options.pop("device", None)
        self._device = device if isinstance(device, Device) else Device(device, options.pop("threads", None))
        self._options = {**options, "device": self._device}
        specs = self._model.specs
        self._numbers = np.float64 if any(spec.element is Element.F64 for spec in specs) else np.float32
        self._slot_specs = [_slot_spec(spec) for spec in specs if spec.is_trained for _ in range(self._slot_count)]
        self._slots = [self._device.keep(np.zeros(spec.shape, spec.element.numpy_name)) for spec in self._slot_specs]
        self._copies: list[Resident] | None = None
        if self._device.name != "cpu":
            self._copies = [self._device.keep(tensor) for tensor in self._model.tensors()]
        self._compiled: dict[Hashable, _Step] = {}
        self._lock = threading.RLock()
        self.steps = 0

    @property
    def optimizer(self) -> Optimizer:
        """Its numbers, such as `lr`, may be changed between steps."""
        return self._optimizer

    @property
    def parameters(self) -> Any:
        """A pytree of new NumPy arrays, or the module itself, brought up to date."""
        with self._lock:
            return self._model.export([copy.numpy() for copy in self._copies] if self._copies else None)

    @property
    def programs(self) -> list[Program]:
        """One for each kind of batch so far, oldest first."""
        return [step.program for step in self._compiled.values()]

    def step(self, *batch: Any) -> Any:
        """Updates the parameters, and gives what the loss function returned before that."""
        with self._lock:
            if self._optimizer.slots != self._slot_count:
                raise Error("momentum cannot be switched on or off once training has begun")
            numbers = np.array(self._optimizer.numbers(self.steps + 1), self._numbers)
            key, leaves = self._model.flatten(batch)
            if key not in self._compiled:
                if len(self._compiled) == _MANY_PROGRAMS:
                    warnings.warn(_RECOMPILING, RuntimeWarning, stacklevel=2)
                self._compiled[key] = self._compile(batch, len(numbers))
            program, traced, read, updated = self._compiled[key]
            # Tensors that cannot be updated where they lie are copied there and back.
            borrows = not self._copies and not self._model.is_in_place()
            own = list(map(self._device.keep, self._model.tensors())) if borrows else self._copies
            state = [*(own or self._model.tensors()), *self._slots]
            fresh = [np.empty(spec.shape, spec.dtype) for spec in program.results[len(updated) :]]
            program.run([*(state[i] for i in read), numbers, *traced.feed(leaves)], [state[i] for i in updated] + fresh)
            if traced.is_valid is not None and not fresh.pop():
                raise Error("an index in the batch is out of range, or an assertion failed; nothing was updated")
            if borrows and own:
                self._model.export([copy.numpy() for copy in own])
            self.steps += 1
            return traced.rebuild(fresh)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """The optimiser's state, which `numpy.savez` can store. The parameters are not part of it."""
        with self._lock:
            slots = {f"slot{i}": slot.numpy() for i, slot in enumerate(self._slots)}
            return {"version": np.array(STATE_VERSION), "steps": np.array(self.steps), **slots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "version" not in state or "steps" not in state:
            raise Error("this is not the state of a trainer")
        if int(state["version"]) != STATE_VERSION:
            raise Error(f"the state has version {state['version']}, and this release reads version {STATE_VERSION}")
        wanted = {f"slot{i}": spec for i, spec in enumerate(self._slot_specs)}
        if set(state) != {"version", "steps", *wanted} or any(np.shape(state[n]) != s.shape for n, s in wanted.items()):
            raise Error("the state belongs to other parameters or to another optimizer")
        arrays = [np.array(state[name], spec.element.numpy_name, order="C") for name, spec in wanted.items()]
        with self._lock:
            self._slots, self.steps = list(map(self._device.keep, arrays)), int(state["steps"])

    def _compile(self, batch: Sequence[Any], count: int) -> _Step:
        graph = Graph(recomputes=True)
        specs = self._model.specs
        state = [graph.input(spec.shape, spec.element) for spec in (*specs, *self._slot_specs)]
        numbers = graph.input([count], Element.F64 if self._numbers is np.float64 else Element.F32)
        try:
            traced = self._model.trace(graph, state[: len(specs)], batch)
        except Unsupported as error:
            raise Error(f"the step cannot be compiled: {error}") from None

        after = self._next_state(state, traced, numbers)
        results = [*after.values(), *traced.results, *([] if traced.is_valid is None else [traced.is_valid])]
        text = graph.text(results, {result: state[i] for result, i in enumerate(after)})
        program = compile_text(text, graph.parameters, **self._options)
        return _Step(program, traced, [i for i in range(len(state)) if i not in after], list(after))

    def _next_state(self, state: Sequence[Value], traced: Pass, numbers: Value) -> dict[int, Value]:
        """By position, for what changes."""
        after: dict[int, Value] = {}

        def put(position: int, value: Value) -> Value:
            value = value.cast(state[position].element)
            after[position] = value if traced.is_valid is None else g.where(traced.is_valid, value, state[position])
            return after[position]

        free = iter(range(len(traced.changes), len(state)))
        for position, (spec, change) in enumerate(zip(self._model.specs, traced.changes, strict=True)):
            own = [next(free) for _ in range(self._slot_count if spec.is_trained else 0)]
            if change is not None and spec.is_trained:
                wide = _slot_spec(spec).element
                scalars = [numbers.select(0, i).cast(wide) for i in range(numbers.size)]
                parameter, gradient = state[position].cast(wide), change.cast(wide)
                slots = self._optimizer.next_slots(parameter, gradient, [state[i] for i in own], scalars)
                slots = list(map(put, own, slots))
                put(position, self._optimizer.next_parameter(parameter, gradient, slots, scalars))
            elif change is not None:
                put(position, change)
        return after


def _slot_spec(spec: Spec) -> Spec:
    return spec._replace(element=Element.F64 if spec.element is Element.F64 else Element.F32)


def _model_of(loss: Callable[..., Any], parameters: Any, has_aux: bool) -> Model:
    torch = sys.modules.get("torch")
    if torch and isinstance(parameters, torch.nn.Module):
        from luminal.training.torch_model import TorchModel

        return TorchModel(loss, parameters, has_aux)
    if importlib.util.find_spec("jax") is None:
        raise Error("parameters that are no torch.nn.Module need the package jax, which is not installed")
    from luminal.training.jax_model import JaxModel

    return JaxModel(loss, parameters, has_aux)
