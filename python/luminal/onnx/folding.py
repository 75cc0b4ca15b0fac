"""Folds shape arithmetic. Nothing that depends on the elements of an input is folded."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from luminal.graph import Shape
from luminal.onnx.node import Node
from luminal.onnx.ops.reductions import reduced_axes
from luminal.onnx.ops.shapes import slices
from luminal.onnx.tensors import SMALL, Array, Item, Tensor, is_narrow

# Each has one right result, so it does not matter who computes it.
_POINTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": lambda *arrays: functools.reduce(np.maximum, arrays),
    "Min": lambda *arrays: functools.reduce(np.minimum, arrays),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
_REDUCTIONS: dict[str, np.ufunc] = {
    "ReduceMax": np.maximum,
    "ReduceMin": np.minimum,
    "ReduceProd": np.multiply,
    "ReduceSum": np.add,
}


def _evaluate(node: Node, arrays: list[Array], shapes: list[Shape]) -> list[Any] | None:
    """The node's rule has checked the operands and found the `shapes` of the outputs."""
    x, shape = arrays[0], shapes[0]
    is_integer = x.dtype.kind in "iu"
    match node.op:
        case op if op in _POINTWISE:
            return [_POINTWISE[op](*arrays)]
        case op if op in _REDUCTIONS and is_integer and (x.size or _REDUCTIONS[op].identity is not None):
            return [_REDUCTIONS[op].reduce(x, tuple(reduced_axes(node)))]
        case "Div" if not is_integer or arrays[1].all():
            return [(x - np.fmod(x, arrays[1])) // arrays[1] if is_integer else x / arrays[1]]
        case "Mod" if is_integer and arrays[1].all():
            return [(np.fmod if node["fmod"] else np.mod)(x, arrays[1])]
        case "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze":
            return [x]
        case "Expand":
            return [np.broadcast_to(x, shape)]
        case "Transpose":
            return [x.transpose(node["perm"])]
        case "Concat":
            return [np.concatenate(arrays, node.integer("axis", 1))]
        case "Gather":
            return [np.take(x, arrays[1], node["axis"])]
        case "Slice":
            return [x[slices(node)]]
        case "Split":
            axis = node.integer("axis")
            return list(np.split(x, np.cumsum([each[axis] for each in shapes[:-1]], dtype=int), axis))
        case "Range" if is_integer:
            return [x.item() + np.arange(shape[0]) * arrays[2].item()]
    return None


def fold(node: Node, outputs: list[Item]) -> list[Item]:
    """Constants in place of small `outputs`, if the inputs are small constants."""
    inputs = [item for item in node.items if item is not None]
    arrays = [item.constant for item in inputs if isinstance(item, Tensor) and item.constant is not None]
    if not arrays or len(arrays) < len(inputs) or any(x.size > SMALL or is_narrow(x.dtype) for x in arrays):
        return outputs
    tensors = [item for item in outputs if isinstance(item, Tensor) and math.prod(item.shape) <= SMALL]
    if len(tensors) < len(outputs) or node["broadcast"]:
        return outputs
    with np.errstate(all="ignore"):
        results = _evaluate(node, arrays, [tensor.shape for tensor in tensors])
    if results is None:
        return outputs
    pairs = zip(results, tensors, strict=True)
    return [Tensor.known(node.graph, np.array(x).astype(like.dtype).reshape(like.shape)) for x, like in pairs]
