"""Folds shape arithmetic. Nothing that depends on the elements of an input is folded."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from luminal.graph import NotBounded, Shape, greatest, least, lower
from luminal.onnx.node import Node
from luminal.onnx.ops.reductions import reduced_axes
from luminal.onnx.ops.shapes import slices
from luminal.onnx.tensors import SMALL, Array, Item, Tensor, fit, is_narrow, is_small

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
    is_integer = x.dtype.kind in "iuO"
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


def _evaluate_sizes(node: Node, arrays: list[Array], tensors: list[Tensor]) -> list[Item] | None:
    """As `_evaluate`, on arrays of objects. None leaves it to the program, which gets the sizes as arguments."""
    results: list[Any] | None
    try:
        if node.op in ("Div", "Mod"):
            # Only then do all ways of rounding a quotient agree.
            if min(map(lower, arrays[0].flat), default=0) < 0 or min(map(lower, arrays[1].flat), default=1) < 1:
                return None
            results = [(np.floor_divide if node.op == "Div" else np.remainder)(*arrays)]
        elif node.op in ("Min", "Max"):
            results = [functools.reduce(np.frompyfunc(least if node.op == "Min" else greatest, 2, 1), arrays)]
        elif node.op == "Range" or (node.op == "Gather" and arrays[1].dtype == object):
            return None
        else:
            results = _evaluate(node, arrays, [tensor.shape for tensor in tensors])
    except NotBounded:
        return None
    if results is None:
        return None
    pairs = [(np.array(x, object).reshape(like.shape), like.dtype) for x, like in zip(results, tensors, strict=True)]
    if not all(fit(x, dtype) for x, dtype in pairs):
        return None
    return [Tensor.of_sizes(node.graph, x, dtype) for x, dtype in pairs]


def fold(node: Node, outputs: list[Item]) -> list[Item]:
    """Constants or sizes in place of small `outputs`, if the inputs are small and such."""
    inputs = [item for item in node.items if item is not None]
    known = (item.constant if item.sizes is None else item.sizes for item in inputs if isinstance(item, Tensor))
    arrays = [array for array in known if array is not None]
    if not arrays or len(arrays) < len(inputs):
        return outputs
    if any(x.size > SMALL or (x.dtype != object and is_narrow(x.dtype)) for x in arrays):
        return outputs
    tensors = [item for item in outputs if isinstance(item, Tensor) and is_small(item.shape)]
    if len(tensors) < len(outputs) or node["broadcast"]:
        return outputs
    if any(x.dtype == object for x in arrays):
        return _evaluate_sizes(node, arrays, tensors) or outputs
    with np.errstate(all="ignore"):
        results = _evaluate(node, arrays, [tensor.shape for tensor in tensors])
    if results is None:
        return outputs
    pairs = zip(results, tensors, strict=True)
    return [Tensor.known(node.graph, np.array(x).astype(like.dtype).reshape(like.shape)) for x, like in pairs]
