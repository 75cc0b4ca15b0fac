"""Update rules as graphs. They compute what PyTorch's of the same names do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from luminal import graph as g
from luminal._native import Error
from luminal.graph import Value


class Optimizer(ABC):
    @property
    @abstractmethod
    def slots(self) -> int:
        """How many tensors it keeps for each parameter. They start as zeros."""

    @abstractmethod
    def numbers(self, step: int) -> Sequence[float]:
        """The `numbers` of the next two methods for a step, counted from 1. They may change without a new search."""

    @abstractmethod
    def next_slots(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Sequence[Value]: ...

    @abstractmethod
    def next_parameter(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Value:
        """`slots` are the next ones."""


def _check(name: str, value: object, below: float = math.inf) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        raise Error(f"{name} should be a number from 0 to below {below}, not {value!r}")


@dataclass(slots=True)
class SGD(Optimizer):
    lr: float
    momentum: float = 0
    weight_decay: float = 0

    @property
    def slots(self) -> int:
        return 1 if self.momentum else 0

    def numbers(self, step: int) -> Sequence[float]:
        for name in ("lr", "momentum", "weight_decay"):
            _check(name, getattr(self, name))
        return [self.lr, self.momentum, self.weight_decay]

    def next_slots(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Sequence[Value]:
        _, momentum, decay = numbers
        return [momentum * velocity + (gradient + decay * parameter) for velocity in slots]

    def next_parameter(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Value:
        lr, _, decay = numbers
        return parameter - lr * (slots[0] if slots else gradient + decay * parameter)


@dataclass(slots=True)
class AdamW(Optimizer):
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2

    @property
    def slots(self) -> int:
        return 2

    def numbers(self, step: int) -> Sequence[float]:
        for name in ("lr", "eps", "weight_decay"):
            _check(name, getattr(self, name))
        if not isinstance(self.betas, Sequence) or len(self.betas) != 2:
            raise Error(f"betas should be two numbers, not {self.betas!r}")
        first, second = self.betas
        for beta in self.betas:
            _check("each of betas", beta, below=1)
        rate, scale = self.lr / (1 - first**step), 1 / math.sqrt(1 - second**step)
        return [1 - first, second, 1 - second, rate, scale, self.eps, 1 - self.lr * self.weight_decay]

    def next_slots(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Sequence[Value]:
        (mean, square), (share, second, rest) = slots, numbers[:3]
        return [mean + share * (gradient - mean), second * square + rest * (gradient * gradient)]

    def next_parameter(
        self, parameter: Value, gradient: Value, slots: Sequence[Value], numbers: Sequence[Value]
    ) -> Value:
        (mean, square), (rate, scale, eps, kept) = slots, numbers[3:]
        return kept * parameter - rate * (mean / (g.sqrt(square) * scale + eps))
