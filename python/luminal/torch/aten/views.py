"""Operators that read one tensor in another order. Most also have a `_copy` form."""

from collections.abc import Sequence
from typing import Any

import torch

from luminal import graph as g
from luminal.graph import Index, Subscript, Value
from luminal.torch.aten.registry import Call, lowers, with_axis
from luminal.torch.aten.sizes import to_extent


def _and_copies(names: str) -> str:
    parts = (name.partition(".") for name in names.split())
    return " ".join([names, *(f"{packet}_copy{dot}{overload}" for packet, dot, overload in parts)])


@lowers(_and_copies("view _reshape_alias squeeze squeeze.dim squeeze.dims unsqueeze"))
@lowers("_unsafe_view reshape prims::reshape prims::squeeze prims::split_dim prims::collapse_view prims::collapse")
def reshape(call: Call, x: Value, *_: Any) -> Value:
    return x.reshape(call.shape)


@lowers(_and_copies("expand"))
def expand(call: Call, x: Value, size: Sequence[int]) -> Value:
    return x.broadcast_to(call.shape)


@lowers("prims::broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Value, shape: Sequence[int], dims: Sequence[int]) -> Value:
    return x.view(shape, lambda at: [0 if n == 1 else at[dim] for dim, n in zip(dims, x.shape, strict=True)])


@lowers(_and_copies("permute") + " prims::transpose")
def permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return x.permute(dims)


@lowers(_and_copies("transpose.int t"))
def transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    x = with_axis(x)
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return x.permute(order)


@lowers(_and_copies("slice.Tensor"))
def slice_(call: Call, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    return x.slice(dim, start, end, step)


@lowers(_and_copies("select.int"))
def select(call: Call, x: Value, dim: int, index: int) -> Value:
    return x.select(dim, index)


@lowers(_and_copies("split.Tensor split_with_sizes") + " unsafe_split.Tensor unsafe_split_with_sizes")
def split(call: Call, x: Value, sizes: Any, dim: int) -> list[Value]:
    parts, start = [], 0
    for example in call.node.meta["val"]:
        stop = start + to_extent(example.shape[dim], call.extents)
        parts.append(x.slice(dim, start, stop))
        start = stop
    return parts


@lowers(_and_copies("unbind.int"))
def unbind(call: Call, x: Value, dim: int) -> list[Value]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@lowers("flip prims::rev")
def flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    x = with_axis(x)
    for dim in dims:
        x = x.slice(dim, step=-1)
    return x


@lowers("repeat")
def repeat(call: Call, x: Value, repeats: Sequence[int]) -> Value:
    added = len(repeats) - x.rank
    return x.view(call.shape, lambda at: g.tiled(at[added:], x.shape, call.shape[added:]))


@lowers("roll")
def roll(call: Call, x: Value, shifts: Sequence[int], dims: Sequence[int]) -> Value:
    source = with_axis(x) if dims else x.reshape((-1,))
    moved = [0] * source.rank
    for shift, dim in zip(shifts, dims or [0], strict=True):
        moved[dim] += shift
    steps = list(zip(moved, source.shape, strict=True))
    rolled = source.view(
        source.shape,
        lambda at: [i if g.same(by, 0) else (i + -by % n) % n for i, (by, n) in zip(at, steps, strict=True)],
    )
    return rolled.reshape(x.shape)


@lowers(_and_copies("diagonal"))
def diagonal(call: Call, x: Value, offset: int, dim1: int, dim2: int) -> Value:
    rows, columns = x.axis(dim1), x.axis(dim2)
    matrices = x.permute([*(axis for axis in range(x.rank) if axis not in (rows, columns)), rows, columns])
    return matrices.view(call.shape, lambda at: [*at[:-1], at[-1] + max(-offset, 0), at[-1] + max(offset, 0)])


@lowers(_and_copies("unfold"))
def unfold(call: Call, x: Value, dim: int, size: int, step: int) -> Value:
    if not x.rank:
        return x
    axis = x.axis(dim)
    return x.view(call.shape, lambda at: [*at[:axis], at[axis] * step + at[-1], *at[axis + 1 : -1]])


@lowers(_and_copies("as_strided") + " prims::as_strided")
def as_strided(call: Call, x: Value, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Value:
    """A value has no storage around it, so only its own elements can be read."""
    if call.extents is not None:
        raise g.NotBounded("it reads storage, whose layout depends on the sizes")
    example = call.node.args[0].meta["val"]
    order = sorted(range(x.rank), key=lambda axis: -example.stride(axis))
    memory, dense = x.permute(order), 1
    for axis in reversed(order):
        if x.shape[axis] > 1 and example.stride(axis) != dense:
            raise g.Unsupported("it reads the storage of a tensor with gaps or overlaps")
        dense *= x.shape[axis]
    if offset is not None and _is_view_of_input(call.node):
        raise g.Unsupported("it depends on the offset of an input in its storage")
    start = 0 if offset is None else offset - example.storage_offset()
    if start < 0 or start + sum((n - 1) * step for n, step in zip(size, stride, strict=True)) >= x.size:
        raise g.Unsupported("it reads storage outside its tensor")

    def subscripts(at: list[Index]) -> list[Subscript]:
        address: Subscript = start
        for i, step in zip(at, stride, strict=True):
            address = i * step + address
        return g.unflatten_index(address, memory.shape)

    return memory.view(size, subscripts)


def _is_view_of_input(node: Any) -> bool:
    """The answer is kept with the node, since a part of its graph has more inputs than the whole."""
    if "luminal_views_input" not in node.meta:
        inputs = (each.meta.get("val") for each in node.graph.nodes if each.op == "placeholder")
        storage = node.args[0].meta["val"].untyped_storage()
        tensors = (each for each in inputs if isinstance(each, torch.Tensor) and each.layout == torch.strided)
        node.meta["luminal_views_input"] = any(each.untyped_storage() is storage for each in tensors)
    return bool(node.meta["luminal_views_input"])
