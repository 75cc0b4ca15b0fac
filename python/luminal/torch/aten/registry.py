"""The table of lowerings, and what each is told about its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import fx

from luminal.graph import Element, Graph, Operand, Scalar, Shape, Unsupported, Value, upper
from luminal.torch.aten.elements import computed_in, to_element
from luminal.torch.aten.sizes import Extents, to_extent

# Sorts and scatters compare all pairs. Past both of these limits they are left to PyTorch.
MAX_PAIRS = 1 << 27
MAX_PAIRS_PER_ELEMENT = 64

Results = Value | Sequence[Value | None]
Lowering = TypeVar("Lowering", bound=Callable[..., Results])

# By name, so that a release of PyTorch may lack some of them.
LOWERINGS: dict[str, Callable[..., Results]] = {}


@dataclass(frozen=True)
class Call:
    """One node while it is lowered. `value_of` gives the value of any earlier node."""

    graph: Graph
    node: fx.Node
    value_of: Callable[[fx.Node], Any]
    extents: Extents = None

    @property
    def example(self) -> Any:
        """PyTorch's fake tensor for the first result."""
        example = self.node.meta["val"]
        return example[0] if isinstance(example, list | tuple) else example

    @property
    def shape(self) -> Shape:
        return tuple(to_extent(extent, self.extents) for extent in self.example.shape)

    @property
    def element(self) -> Element:
        return to_element(self.example.dtype)

    def needs(self, result: int) -> bool:
        """Whether anything reads that one of several results."""
        return any(user.op == "output" or user.args[1:] == (result,) for user in self.node.users)

    def full(self, number: Scalar) -> Value:
        return self.graph.full(self.shape, number, self.element)

    def tensor(self, x: Operand, element: Element) -> Value:
        return x.cast(element) if isinstance(x, Value) else self.graph.full((), x, element)

    def operand(self, x: Operand) -> Value:
        """`x` in the type in which eager computes the result. Scalars are not rounded to 16 bits on the way."""
        if isinstance(x, Value) and x.rank:
            x = x.cast(self.element)
        return self.tensor(x, computed_in(self.element))


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """Registers a function for the overloads in `names`, such as `"add.Tensor relu prims::add"`.

    It gets a `Call` and the arguments of the schema, with defaults filled in and without those that only describe the
    result, such as `dtype=`. What it returns is cast to the result's type, and gains or loses axes of extent 1. `None`
    stands for a result that it does not compute.
    """

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            qualified = name if "::" in name else f"aten::{name}"
            if qualified in LOWERINGS:
                raise ValueError(f"{qualified} has two lowerings")
            LOWERINGS[qualified] = lowering
        return lowering

    return register


def with_axis(x: Value) -> Value:
    """PyTorch lets `dim` be 0 or -1 for a tensor of rank 0."""
    return x if x.rank else x.reshape((1,))


def per_axis(numbers: int | Sequence[int], count: int) -> list[int]:
    """One number stands for all the axes of a window."""
    listed = [numbers] if isinstance(numbers, int) else list(numbers)
    return listed * count if len(listed) == 1 else listed


def window_widths(
    extents: Shape,
    counts: Shape,
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
) -> list[tuple[int, int]]:
    """The padding of each axis with which its last window ends it. After the axis it may be negative."""
    axes = zip(extents, counts, sizes, strides, dilations, pads, strict=True)
    return [
        (pad, (count - 1) * stride + (size - 1) * dilation + 1 - extent - pad)
        for extent, count, size, stride, dilation, pad in axes
    ]


def limit_pairs(pairs: int, elements: int) -> None:
    if upper(pairs) > max(MAX_PAIRS, MAX_PAIRS_PER_ELEMENT * upper(elements)):
        raise Unsupported(f"it would compare {pairs} pairs of elements, and the limit is 2^27")
