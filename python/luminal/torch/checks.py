"""Finds the data for which eager raises an error, where a program would clamp an index or go on."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.torch import aten, draws

_aten = torch.ops.aten

# Each has the arguments (tensor, dim, index, ...).
_ALONG_AN_AXIS = {
    _aten.gather,
    _aten.index_reduce,
    _aten.index_select,
    _aten.scatter,
    _aten.scatter_add,
    _aten.scatter_reduce,
}
_DIVISIONS = {_aten.div, _aten.floor_divide, _aten.fmod, _aten.remainder}


class Check(NamedTuple):
    operand: fx.Node
    is_invalid: Callable[[Value], Value]


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Those of `aten` and `draws`, but a negative index stays out of range where eager does not wrap it."""
    table = aten.decompositions() | draws.decompositions()
    for op in (_aten.index_add.default, _aten.index_copy.default):
        table[op] = _without_negative_indices(table[op])
    return table


def _without_negative_indices(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def strict(x: torch.Tensor, dim: int, index: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        past_the_end = (x.shape or (1,))[dim]
        return decomposition(x, dim, index.masked_fill(index < 0, past_the_end), *args, **kwargs)

    return strict


def is_assertion(node: fx.Node) -> bool:
    return _packet(node) is _aten._assert_async and isinstance(node.args[0].meta["val"].numel(), int)


def checks_of(node: fx.Node, extents: aten.Extents = None) -> Iterator[Check]:
    def shape_of(tensor: fx.Node) -> g.Shape:
        return tuple(aten.to_extent(each, extents) for each in tensor.meta["val"].shape)

    def extent(axis: int) -> int:
        return (shape_of(node.args[0]) or (1,))[axis]

    packet = _packet(node)
    if packet is _aten.embedding:
        yield _within(node.args[1], 0, extent(0))
    elif packet in _ALONG_AN_AXIS:
        yield _within(node.args[2], 0, extent(node.args[1]))
    elif packet in (_aten.index, _aten.index_put):
        for axis, index in enumerate(node.args[1]):
            if index is not None and index.meta["val"].dtype not in (torch.bool, torch.uint8):
                yield _within(index, -extent(axis), extent(axis))
    elif packet is _aten.masked_scatter:
        shape, available = shape_of(node), math.prod(shape_of(node.args[2]))
        yield Check(node.args[1], lambda mask: _count(mask.broadcast_to(shape)) > available)
    elif packet in _DIVISIONS and isinstance(node.args[1], fx.Node):
        result = node.meta["val"]
        if not result.is_floating_point() and result.device.type == "cpu":
            yield Check(node.args[1], lambda divisor: g.equal(divisor, 0))
    elif is_assertion(node):
        yield Check(node.args[0], lambda condition: g.equal(condition, 0))


def all_pass(checks: Sequence[Check], operands: Sequence[Value]) -> Value:
    """One `BOOL`."""
    counts = (_count(check.is_invalid(operand)) for check, operand in zip(checks, operands, strict=True))
    return g.equal(functools.reduce(operator.add, counts), 0)


def _packet(node: fx.Node) -> object:
    return getattr(node.target, "overloadpacket", None)


def _within(index: fx.Node, start: int, stop: int) -> Check:
    return Check(index, lambda value: (value.cast(Element.I64) < start) | (value.cast(Element.I64) >= stop))


def _count(flags: Value) -> Value:
    return g.reduce_sum(flags.cast(Element.I64), range(flags.rank))
