"""Linear quantization, and the products of quantized tensors."""

import ml_dtypes
import numpy as np

from luminal import graph as g
from luminal.graph import Element, Shape, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.ops.narrow import decode, encode, is_integer
from luminal.onnx.ops.products import convolve, per_channel
from luminal.onnx.tensors import DType, Tensor, dtype_of, element_of


def _spread(node: Node, index: int, shape: Shape) -> Value:
    """A scale or a zero point, for the whole tensor, along an axis, or for each block of an axis."""
    factor, block = decode(node.tensor(index)), node.integer("block_size", least=0)
    if factor.size == 1 and not block:
        return factor.reshape(())
    axis = node.tensor(0).value.axis(node.integer("axis", 1))
    needed = g.replaced(shape, axis, -(-shape[axis] // block)) if block else (shape[axis],)
    if factor.shape != needed:
        raise ValueError(f"its input {index} must have the shape {needed}, not {factor.shape}")
    return factor.view(shape, lambda at: [*at[:axis], at[axis] // block, *at[axis + 1 :]] if block else [at[axis]])


def _round(x: Value, zero: g.Operand, dtype: DType) -> Tensor:
    info = ml_dtypes.iinfo(dtype)
    shifted = g.round_even(x.widened()) + (zero.cast(x.widened().element) if isinstance(zero, Value) else zero)
    return encode(g.minimum(g.maximum(shifted, int(info.min)), int(info.max)), dtype)


@rule("QuantizeLinear")
def _quantize(node: Node) -> Tensor:
    x = node.input(0)
    scale = _spread(node, 1, x.shape)
    dtype = dtype_of(node["output_dtype"]) if node["output_dtype"] else np.dtype(np.uint8)
    if node.has(2):
        if node["output_dtype"] and dtype != node.tensor(2).dtype:
            raise ValueError(f"its output_dtype is {dtype}, but its zero point is {node.tensor(2).dtype}")
        dtype = node.tensor(2).dtype
    precision = scale.element if scale.element.is_float else Element.F32
    precision = element_of(node["precision"]) if node["precision"] else precision
    scaled = x.cast(precision) / scale.cast(precision)
    zero = _spread(node, 2, x.shape) if node.has(2) else None
    if is_integer(dtype):
        return _round(scaled, 0 if zero is None else zero, dtype)
    if zero is not None:
        scaled = scaled.cast(Element.F32) + zero
    return encode(scaled, dtype, bool(node["saturate"]), keep_inf=node.version < 24 and dtype.name.endswith("fnuz"))


@rule("DequantizeLinear")
def _dequantize(node: Node) -> Value:
    x = decode(node.tensor(0)).cast(Element.F32)
    scale = _spread(node, 1, x.shape)
    if node.has(2):
        x = x - _spread(node, 2, x.shape).cast(Element.F32)
    return (x * scale.cast(Element.F32)).cast(
        element_of(node["output_dtype"]) if node["output_dtype"] else scale.element
    )


def _along(factor: Value, trailing: int) -> Value:
    """A vector lies along the axis that has so many after it."""
    if factor.size == 1:
        return factor.reshape(())
    return factor.reshape(factor.shape + (1,) * trailing) if factor.rank == 1 else factor


def _centred(node: Node, index: int, zero: int, trailing: int) -> Value:
    x = node.input(index).cast(Element.I32)
    return x - _along(node.input(zero), trailing).cast(Element.I32).broadcast_to(x.shape) if node.has(zero) else x


def _requantize(node: Node, total: Value, left: Value, right: Value) -> Tensor:
    scale = left.cast(Element.F32) * right.cast(Element.F32) / node.single(6).cast(Element.F32)
    return _round(total.cast(Element.F32) * scale.broadcast_to(total.shape), node.single(7), node.tensor(7).dtype)


@rule("MatMulInteger")
def _integer_matmul(node: Node) -> Value:
    return g.matmul(_centred(node, 0, 2, 1), _centred(node, 1, 3, 0))


@rule("QLinearMatMul")
def _quantized_matmul(node: Node) -> Tensor:
    total = g.matmul(_centred(node, 0, 2, 1), _centred(node, 3, 5, 0))
    return _requantize(node, total, _along(node.input(1), 1), _along(node.input(4), 0))


@rule("ConvInteger")
def _integer_conv(node: Node) -> Value:
    rank = node.input(0, least_rank=3).rank
    return convolve(node, _centred(node, 0, 2, rank - 2), _centred(node, 1, 3, rank - 1))


@rule("QLinearConv")
def _quantized_conv(node: Node) -> Tensor:
    rank = node.input(0, least_rank=3).rank
    total = convolve(node, _centred(node, 0, 2, rank - 2), _centred(node, 3, 5, rank - 1))
    total = total + per_channel(node.input(8), total) if node.has(8) else total
    return _requantize(node, total, node.single(1), _along(node.input(4), rank - 2))
