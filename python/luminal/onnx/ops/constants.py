"""Tensors that follow from attributes and shapes."""

import math

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.tensors import Array, Tensor, element_of, is_small, storage_array


@rule("Constant")
def _constant(node: Node) -> Array:
    if len(node.attributes) != 1:
        raise ValueError("it must have exactly one attribute")
    ((name, value),) = node.attributes.items()
    if "string" in name:
        raise Unsupported("elements of type string are not supported")
    return np.asarray(value, None if name == "value" else np.float32 if "float" in name else np.int64)


@rule("ConstantOfShape")
def _constant_of_shape(node: Node) -> Tensor | Array:
    shape = node.integers("input", least=0)
    value = np.zeros((), np.float32) if node["value"] is None else node["value"].reshape(())
    if is_small(shape):
        return np.full(shape, value)
    return Tensor.computed(node.graph.constant(storage_array(value)).broadcast_to(shape), value.dtype)


@rule("Shape")
def _shape(node: Node) -> Tensor:
    return Tensor.of_sizes(node.graph, node.tensor(0).shape[node["start"] : node["end"]], np.dtype(np.int64))


@rule("Size")
def _size(node: Node) -> Tensor:
    return Tensor.of_sizes(node.graph, math.prod(node.tensor(0).shape), np.dtype(np.int64))


@rule("Range")
def _range(node: Node) -> Value:
    element = node.single(0).element
    operands = [node.tensor(index) for index in range(3)]
    if element.is_integer and all(each.constant is not None or each.sizes is not None for each in operands):
        first, last, step = (node.integer(name) for name in ("start", "limit", "delta"))
        if step == 0:
            raise ValueError("its delta is zero")
        count = g.greatest(((last - first if step > 0 else first - last) - 1) // abs(step) + 1, 0)
        return node.graph.iota([count], lambda at: at[0] * (step if g.upper(count) > 1 else 0) + first).cast(element)
    # Only the length is specialised on, so positions that move from call to call share a program.
    start, limit, delta = (
        node.single(i).widened() if element.is_float else node.single(i).cast(Element.I64) for i in range(3)
    )
    count = _range_length(node, start, limit, delta)
    if count < 0:
        raise ValueError("its delta is zero")
    return (start + node.graph.position([count]).cast(start.element) * delta).cast(element)


def _range_length(node: Node, start: Value, limit: Value, delta: Value) -> int:
    """Negative if `delta` is zero. Floats are divided in `f64`, as in ONNX Runtime and ONNX's reference."""
    if not delta.element.is_float:
        steps = -g.floor_divide(start - limit, delta)
    elif node.varies:
        steps = g.ceil((limit.cast(Element.F64) - start.cast(Element.F64)) / delta.cast(Element.F64)).cast(Element.I64)
    else:
        # Here, since not every device has `f64`.
        first, last, step = (float(node.elements(node.tensor(index)).item()) for index in range(3))
        return max(math.ceil((last - first) / step), 0) if step else -1
    return int(node.decide(g.where(g.equal(delta, 0), -1, g.maximum(steps, 0)), varies=node.varies)[0].item())


@rule("EyeLike")
def _eye_like(node: Node) -> Value:
    x = node.input(0, rank=2)
    above = node.graph.iota(x.shape, lambda at: at[1] - at[0])
    return g.equal(above, node["k"]).cast(x.element if node["dtype"] is None else element_of(node["dtype"]))
