"""Operators that move elements to places which no element decides."""

import itertools
import math
from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Value
from luminal.onnx.node import Node, rule
from luminal.onnx.tensors import Item, Tensor

Move = Callable[[Node, Value], Value]


def _moves(op: str) -> Callable[[Move], Move]:
    """A rule for the first input, whose elements may be of any type."""

    def register(move: Move) -> Move:
        rule(op)(lambda node: Tensor.computed(move(node, node.tensor(0).value), node.tensor(0).dtype))
        return move

    return register


@rule("Identity")
def _identity(node: Node) -> Item:
    return node.items[0]


@_moves("Reshape")
def _reshape(node: Node, x: Value) -> Value:
    shape = node.integers("shape", least=-1)
    if shape.count(-1) > 1 or (not node["allowzero"] and 0 in shape[x.rank :]):
        raise ValueError(f"cannot reshape {x.shape} to {tuple(shape)}")
    return x.reshape([extent if extent or node["allowzero"] else x.shape[axis] for axis, extent in enumerate(shape)])


@_moves("Flatten")
def _flatten(node: Node, x: Value) -> Value:
    axis = x.rank if node["axis"] == x.rank else x.axis(node["axis"])
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@_moves("Squeeze")
def _squeeze(node: Node, x: Value) -> Value:
    is_given = node.numbers("axes") is not None
    axes = node.axes(x.rank) if is_given else [axis for axis, extent in enumerate(x.shape) if extent == 1]
    if any(x.shape[axis] != 1 for axis in axes):
        raise ValueError(f"cannot squeeze the axes {axes} of {x.shape}")
    return x.reshape([extent for axis, extent in enumerate(x.shape) if axis not in axes])


@_moves("Unsqueeze")
def _unsqueeze(node: Node, x: Value) -> Value:
    shape = list(x.shape)
    for axis in sorted(node.axes(x.rank + len(node.integers("axes")))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@_moves("Transpose")
def _transpose(node: Node, x: Value) -> Value:
    return x.permute(node.integers("perm", x.rank, range(x.rank)[::-1]))


@_moves("Expand")
def _expand(node: Node, x: Value) -> Value:
    return x.broadcast_to(g.broadcast_shapes(x.shape, node.integers("shape", least=0)))


@_moves("Tile")
def _tile(node: Node, x: Value) -> Value:
    if node.version == 1:
        repeats = list(g.replaced([1] * x.rank, x.axis(node.integer("axis")), node.integer("tiles", least=0)))
    else:
        repeats = node.integers("repeats", x.rank, least=0)
    shape = [extent * times for extent, times in zip(x.shape, repeats, strict=True)]
    return x.view(shape, lambda at: g.tiled(at, x.shape, shape))


def slices(node: Node) -> tuple[slice, ...]:
    """What a Slice takes of each axis."""
    shape, starts = node.tensor(0).shape, node.integers("starts")
    count, taken = len(starts), [slice(None)] * len(shape)
    axes, steps = node.axes(len(shape), range(count)), node.integers("steps", count, [1] * count)
    if len(axes) != count:
        raise ValueError(f"it has {count} starts for {len(axes)} axes")
    for axis, start, end, step in zip(axes, starts, node.integers("ends", count), steps, strict=True):
        # Unlike Python, ONNX moves a start that lies before the axis onto it when stepping backward too.
        taken[axis] = slice(g.greatest(start, -shape[axis]), end, step)
    return tuple(taken)


@_moves("Slice")
def _slice(node: Node, x: Value) -> Value:
    for axis, taken in enumerate(slices(node)):
        x = x if taken.step is None else x.slice(axis, taken.start, taken.stop, taken.step)
    return x


@rule("Concat")
def _concat(node: Node) -> Value:
    return g.concatenate(node.inputs(), node.integer("axis", 1))


def split(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    if any(size < 0 for size in sizes) or sum(sizes) != x.shape[axis]:
        raise ValueError(f"cannot split {x.shape[axis]} elements into {sizes}")
    return [x.slice(axis, end - size, end) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


@rule("Split")
def _split(node: Node) -> tuple[Value, ...]:
    x, count = node.input(0), len(node.outputs)
    axis = x.axis(node.integer("axis"))
    if node["num_outputs"] not in (None, count):
        raise ValueError(f"its num_outputs is {node['num_outputs']}, but it has {count} outputs")
    size = -(-x.shape[axis] // count)
    even = [size] * (count - 1) + [x.shape[axis] - size * (count - 1) if node["num_outputs"] else size]
    return tuple(split(x, axis, node.integers("split", count) if node.numbers("split") else even))


@rule("Pad")
def _pad(node: Node) -> Value:
    x = node.input(0)
    axes = node.axes(x.rank, range(x.rank))
    pads = node.integers("paddings" if node.version == 1 else "pads", 2 * len(axes))
    widths = [(0, 0)] * x.rank
    for index, axis in enumerate(axes):
        widths[axis] = (pads[index], pads[len(axes) + index])
    borders: dict[str, g.Border | None] = {"constant": None, "reflect": "reflect", "edge": "edge", "wrap": "wrap"}
    if border := node.choice("mode", borders):
        cropped = g.pad(x, [(min(before, 0), min(after, 0)) for before, after in widths])
        return g.pad_border(cropped, [(max(before, 0), max(after, 0)) for before, after in widths], border)
    if not node.has(2) or not node.input(2).size:
        return g.pad(x, widths, node["value"] or 0)
    fill, known = node.single(2), node.tensor(2).constant
    if known is not None:
        return g.pad(x, widths, known.item())
    return g.where(g.pad(node.graph.full(x.shape, True, g.Element.BOOL), widths), g.pad(x, widths), fill)


@rule("Trilu")
def _trilu(node: Node) -> Value:
    x = node.input(0, least_rank=2)
    above = node.graph.iota(x.shape, lambda at: at[-1] - at[-2])
    diagonal = node.single(1) if node.has(1) else 0
    return g.where(above >= diagonal if node["upper"] else above <= diagonal, x, 0)


@rule("DepthToSpace")
def _depth_to_space(node: Node) -> Value:
    x, block = node.input(0, rank=4), node.integer("blocksize", least=1)
    batch, channels, height, width = x.shape
    depth = channels // block**2
    if node.choice("mode", {None: True, "DCR": True, "CRD": False}):
        blocks = x.reshape([batch, block, block, depth, height, width]).permute([0, 3, 4, 1, 5, 2])
    else:
        blocks = x.reshape([batch, depth, block, block, height, width]).permute([0, 1, 4, 2, 5, 3])
    return blocks.reshape([batch, depth, height * block, width * block])


@rule("SpaceToDepth")
def _space_to_depth(node: Node) -> Value:
    x, block = node.input(0, rank=4), node.integer("blocksize", least=1)
    batch, channels, height, width = x.shape
    order = node.choice("mode", {None: [0, 3, 5, 1, 2, 4], "DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]})
    blocks = x.reshape([batch, channels, height // block, block, width // block, block]).permute(order)
    return blocks.reshape([batch, channels * block**2, height // block, width // block])
