"""Changes of the element type."""

import numpy as np
from onnx import TensorProto

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.ops.narrow import decode, encode
from luminal.onnx.tensors import SMALL, Array, DType, Tensor, dtype_of, element_of, fit, is_narrow


def _folded(array: Array | None, dtype: DType) -> Array | None:
    """A small constant in another type, unless NumPy would round or saturate it otherwise than a program does."""
    if array is None or array.size > SMALL or is_narrow(array.dtype) or is_narrow(dtype):
        return None
    if dtype.kind in "iu" and array.dtype.kind not in "biu":
        numbers = array.astype(np.float64)
        if not np.all((numbers >= np.iinfo(dtype).min) & (numbers < np.iinfo(dtype).max)):
            return None
    if dtype.name == "bfloat16" and array.dtype != np.float32:
        return None
    with np.errstate(all="ignore"):
        return array.astype(dtype)


@rule("Cast", "CastLike")
def _cast(node: Node) -> Tensor | Array:
    x, to = node.tensor(0), node["to"]
    if node.op == "CastLike":
        dtype = node.tensor(1).dtype
    else:
        dtype = dtype_of(TensorProto.DataType.Value(to) if isinstance(to, str) else to)
    if dtype == x.dtype:
        return x
    if x.sizes is not None and fit(x.sizes, dtype):
        return Tensor.of_sizes(node.graph, x.sizes, dtype)
    if (folded := _folded(x.constant, dtype)) is not None:
        return folded
    rounding = node.one_of("round_mode", "up", "down", "nearest") if node.version >= 24 else "up"
    keep_inf = node.version < 24 and dtype.name.endswith("fnuz")
    return encode(decode(x), dtype, bool(node["saturate"]), rounding, keep_inf)


@rule("BitCast")
def _bit_cast(node: Node) -> Value:
    x, element = node.input(0), element_of(node["to"])
    if max(x.element.bits, 8) != max(element.bits, 8):
        raise ValueError(f"{x.element.numpy_name} and {element.numpy_name} differ in width")
    if element is Element.BOOL and x.element is not element:
        raise Unsupported("it cannot make booleans of other bits")
    return g.bitcast(x, element) if x.element.is_float or element.is_float else x.cast(element)
