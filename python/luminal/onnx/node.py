"""A node as its rule sees it, and the table of rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from luminal.graph import Element, Graph, Size, Unsupported, Value, reduce_max
from luminal.onnx.schemas import Schema
from luminal.onnx.tensors import Array, Item, Tensor, is_narrow

# The rules follow the operators up to this opset. A later version of one may mean something else.
NEWEST_OPSET = 29
MAX_STEPS = 1024

Choice = TypeVar("Choice")


class Decide(Protocol):
    """Gives the elements that `question` has in this call, and specialises the program on them.

    `evidence` is computed together with it and handed back, so that what follows cannot round it another way.
    Unless it `varies`, the answer is the same in all calls with these shapes.
    """

    def __call__(
        self, question: Value, evidence: Sequence[Value] = (), varies: bool = True
    ) -> tuple[Array, list[Value]]: ...


@dataclass(frozen=True)
class Check:
    """What ONNX calls an error, but only elements can show. `fails` is a boolean scalar."""

    fails: Value
    message: str


@dataclass(frozen=True)
class Node:
    """`node[name]` is an attribute, its default or None. A graph attribute is a function from items to items."""

    op: str
    label: str
    schema: Schema
    graph: Graph
    decide: Decide
    checks: list[Check]
    items: list[Item]
    outputs: list[str]
    attributes: Mapping[str, Any]

    @property
    def version(self) -> int:
        return self.schema.version

    def __getitem__(self, name: str) -> Any:
        return self.attributes.get(name)

    @property
    def varies(self) -> bool:
        """Whether the elements of the model's inputs may reach it."""
        if any(map(callable, self.attributes.values())):
            return True
        return any(item.varies if isinstance(item, Tensor) else item is not None for item in self.items)

    def choice(self, name: str, meanings: Mapping[Any, Choice]) -> Choice:
        if self[name] not in meanings:
            raise ValueError(f"its {name} is {self[name]!r}, not one of {', '.join(map(repr, meanings))}")
        return meanings[self[name]]

    def one_of(self, name: str, *values: Choice) -> Choice:
        return self.choice(name, {value: value for value in values})

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def has(self, index: int) -> bool:
        return index < len(self.items) and self.items[index] is not None

    def tensor(self, index: int) -> Tensor:
        item = self.items[index] if self.has(index) else None
        if not isinstance(item, Tensor):
            raise ValueError(f"its input {index} must be a tensor")
        return item

    def sequence(self, index: int) -> list[Tensor]:
        item = self.items[index]
        if not isinstance(item, list):
            raise ValueError(f"its input {index} must be a sequence")
        return item

    def input(self, index: int, rank: int | None = None, least_rank: int = 0) -> Value:
        tensor = self.tensor(index)
        if is_narrow(tensor.dtype):
            raise Unsupported(f"it cannot compute in {tensor.dtype}")
        if len(tensor.shape) < least_rank or rank not in (None, len(tensor.shape)):
            needed = f"at least {least_rank}" if rank is None else rank
            raise ValueError(f"its input {index} has the shape {tensor.shape}, but must have rank {needed}")
        return tensor.value

    def source(self, op: str) -> "Node | None":
        """The node that gives the first input, if it is of this operator."""
        producer = self.tensor(0).producer
        return producer if producer is not None and producer.op == op else None

    def optional(self, index: int) -> Value | None:
        return self.input(index) if self.has(index) else None

    def inputs(self) -> list[Value]:
        return [self.input(index) for index in range(len(self.items))]

    def single(self, index: int) -> Value:
        """An input of one element, as a scalar."""
        value = self.input(index)
        if value.size != 1:
            raise ValueError(f"its input {index} has the shape {value.shape}, but must have one element")
        return value.reshape(())

    def require_range(self, what: str, x: Value, least: int, most: int) -> None:
        """Makes a call fail if an element lies outside."""
        x = x.cast(Element.I64)
        message = f"{self.label}: {what} lies outside [{least}, {most}]"
        self.checks.append(Check(reduce_max((x < least) | (x > most)), message))

    def elements(self, tensor: Tensor) -> Array:
        """For what decides a shape, an axis or a branch. An element may be a `Size`."""
        if tensor.constant is not None:
            return tensor.constant
        if tensor.sizes is not None:
            return tensor.sizes
        if 0 in tensor.shape:
            return np.zeros(tensor.shape, tensor.dtype)
        if tensor.decided is None:
            tensor.decided, _ = self.decide(tensor.value, varies=tensor.varies)
        return tensor.decided

    def numbers(self, name: str, count: int | None = None) -> list[Any] | None:
        """An attribute, or the input that took its place in a later opset."""
        if name in self.attributes:
            found: list[Any] = np.ravel(self[name]).tolist()
        elif name in self.schema.input_names and self.has(index := self.schema.input_names.index(name)):
            found = self.elements(self.tensor(index)).ravel().tolist()
        else:
            return None
        if count not in (None, len(found)):
            raise ValueError(f"its {name} must have {count} elements, not {len(found)}")
        return found

    def integers(
        self, name: str, count: int | None = None, default: Sequence[int] = (), least: int | None = None
    ) -> list[int]:
        found = self.numbers(name, count)
        if found and least is not None and any(number < least for number in found):
            raise ValueError(f"its {name} must be at least {least}, not {min(found)}")
        return list(default) if found is None else [each if isinstance(each, Size) else int(each) for each in found]

    def integer(self, name: str, default: int = 0, least: int | None = None) -> int:
        return self.integers(name, 1, [default], least)[0]

    def axes(self, rank: int, default: Sequence[int] = ()) -> list[int]:
        """Counted from the front."""
        axes = self.integers("axes", default=default)
        if any(not -rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
            raise ValueError(f"{axes} are not distinct axes of a tensor of rank {rank}")
        return [axis % rank for axis in axes]


def unrolled(steps: int) -> range:
    if steps > MAX_STEPS:
        raise Unsupported(f"it takes {steps} steps, and at most {MAX_STEPS} are unrolled")
    return range(steps)


# An array is a constant, and a tuple holds several outputs.
Output = Value | Array | Item
Rule = Callable[[Node], Output | tuple[Output, ...]]
AnyRule = TypeVar("AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[AnyRule], AnyRule]:
    """Makes a function the conversion of these operators of the default domain, in all their versions."""

    def register(convert: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(ops, convert))
        return convert

    return register
