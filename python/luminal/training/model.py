"""What a trainer needs of a frontend."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from luminal.graph import Element, Graph, Shape, Value


class Spec(NamedTuple):
    shape: Shape
    element: Element
    is_trained: bool


class Pass(NamedTuple):
    """A forward and a backward pass in a graph."""

    results: Sequence[Value]
    # For each tensor of the model: its gradient if it is trained, or else its next value. None leaves it as it is.
    changes: Sequence[Value | None]
    # From the leaves of a batch to the inputs that the pass has added to the graph.
    feed: Callable[[Sequence[Any]], Sequence[Any]]
    # From the values of `results` to what the loss function returns.
    rebuild: Callable[[Sequence[NDArray[Any]]], Any]
    # One `BOOL`, which is false if the batch is at fault.
    is_valid: Value | None = None


class Model(Protocol):
    specs: Sequence[Spec]

    def tensors(self) -> Sequence[Any]:
        """The parameters and buffers on the host. A trainer may write to them."""

    def is_in_place(self) -> bool:
        """Whether a program on the CPU can update those where they lie."""

    def export(self, arrays: Sequence[NDArray[Any]] | None) -> Any:
        """The parameters as the user gave them, with these values, or else with those of `tensors`."""

    def flatten(self, batch: Sequence[Any]) -> tuple[Hashable, Sequence[Any]]:
        """All that decides the program, and the leaves."""

    def trace(self, graph: Graph, tensors: Sequence[Value], batch: Sequence[Any]) -> Pass: ...
