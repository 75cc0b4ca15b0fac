"""Sequences and optionals, which are taken apart while converting. A program sees their tensors alone."""

import numpy as np

from luminal import graph as g
from luminal.graph import Value
from luminal.onnx.node import Node, rule, unrolled
from luminal.onnx.ops.shapes import split
from luminal.onnx.tensors import Array, Item, Tensor


def _position(node: Node, default: int, end: int) -> int:
    position, length = node.integer("position", default), len(node.sequence(0))
    if not -length <= position < end:
        raise ValueError(f"a sequence of {length} has no position {position}")
    return position + length if position < 0 else position


@rule("SequenceEmpty", "SequenceConstruct")
def _construct(node: Node) -> list[Tensor]:
    return [node.tensor(index) for index in range(len(node.items))]


@rule("SequenceLength")
def _length(node: Node) -> Array:
    return np.array(len(node.sequence(0)), np.int64)


@rule("SequenceAt")
def _at(node: Node) -> Tensor:
    return node.sequence(0)[_position(node, 0, len(node.sequence(0)))]


@rule("SequenceInsert")
def _insert(node: Node) -> list[Tensor]:
    sequence, tensor = node.sequence(0), node.tensor(1)
    if sequence and sequence[0].dtype != tensor.dtype:
        raise ValueError(f"a sequence of {sequence[0].dtype} cannot hold {tensor.dtype}")
    position = _position(node, len(sequence), len(sequence) + 1)
    return [*sequence[:position], tensor, *sequence[position:]]


@rule("SequenceErase")
def _erase(node: Node) -> list[Tensor]:
    sequence = node.sequence(0)
    position = _position(node, -1, len(sequence))
    return sequence[:position] + sequence[position + 1 :]


@rule("SplitToSequence")
def _split(node: Node) -> list[Tensor]:
    x = node.input(0)
    axis = x.axis(node["axis"])
    if node.has(1) and node.input(1).rank:
        return [Tensor.computed(part) for part in split(x, axis, node.integers("split"))]
    size = node.integer("split", 1, least=1)
    steps = unrolled(-(-x.shape[axis] // size))
    if not node.has(1) and not node["keepdims"]:
        return [Tensor.computed(x.select(axis, step)) for step in steps]
    return [Tensor.computed(x.slice(axis, step * size, (step + 1) * size)) for step in steps]


@rule("ConcatFromSequence")
def _concat(node: Node) -> Value:
    parts = [each.value.unsqueeze(node["axis"]) if node["new_axis"] else each.value for each in node.sequence(0)]
    if not parts:
        raise ValueError("its sequence is empty")
    return g.concatenate(parts, node["axis"])


@rule("Optional")
def _optional(node: Node) -> Item:
    return node.items[0] if node.items else None


@rule("OptionalHasElement")
def _has_element(node: Node) -> Array:
    return np.array(node.has(0))


@rule("OptionalGetElement")
def _get_element(node: Node) -> Item:
    if not node.has(0):
        raise ValueError("its optional has no element")
    return node.items[0]
