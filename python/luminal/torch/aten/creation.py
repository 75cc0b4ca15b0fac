"""New tensors, copies and conversions."""

from typing import Any

import numpy as np

from luminal import graph as g
from luminal.graph import Scalar, Value
from luminal.torch.aten.elements import computed_in, convert
from luminal.torch.aten.registry import Call, lowers


@lowers("empty.memory_format empty_like empty_permuted empty_strided new_empty new_empty_strided")
@lowers("zeros zeros_like new_zeros zero _efficientzerotensor prims::empty_strided prims::empty_permuted")
def zeros(call: Call, *_: Any) -> Value:
    return call.full(0)


@lowers("ones ones_like new_ones")
def ones(call: Call, *_: Any) -> Value:
    return call.full(1)


@lowers("full full_like new_full scalar_tensor fill.Scalar")
def full(call: Call, *arguments: Any) -> Value:
    return call.full(arguments[-1])


@lowers("arange")
def arange(call: Call, end: Scalar) -> Value:
    return arange_from(call, 0, end)


@lowers("arange.start arange.start_step")
def arange_from(call: Call, start: Scalar, end: Scalar, step: Scalar = 1) -> Value:
    if all(map(_is_whole, (start, end, step))) or not call.element.is_float:
        return iota(call, call.shape[0], _truncated(start), _truncated(step))
    # Eager computes these in f64, which not every device has.
    table = np.arange(call.shape[0]) * float(step) + float(start)
    return call.graph.constant(table.astype(computed_in(call.element).numpy_name))


def _is_whole(number: Scalar) -> bool:
    return isinstance(number, g.Size) or (float(number).is_integer() and abs(number) < 2**53)


def _truncated(number: Scalar) -> int:
    return number if isinstance(number, g.Size) else int(number)


@lowers("prims::iota")
def iota(call: Call, length: int, start: int, step: int) -> Value:
    if not g.is_dynamic(start, step) and max(abs(start), abs(step) * g.upper(length)) < 2**31:
        return call.graph.iota([length], lambda at: at[0] * step + start)
    return call.graph.position([length]) * step + start


@lowers("eye eye.m")
def eye(call: Call, *_: int) -> Value:
    return g.equal(call.graph.iota(call.shape, lambda at: at[0] - at[1]), 0)


@lowers("alias alias_copy clone detach detach_copy lift_fresh lift_fresh_copy _to_copy")
@lowers("prims::clone prims::view_of prims::convert_element_type")
def same(call: Call, x: Value, *_: Any) -> Value:
    return convert(x, call.element)


@lowers("copy fill.Tensor")
def copy(call: Call, destination: Value, source: Value, non_blocking: bool = False) -> Value:
    extra = max(source.rank - destination.rank, 0)
    return convert(source, call.element).reshape(source.shape[extra:]).broadcast_to(destination.shape)


@lowers("view.dtype view_copy.dtype")
def reinterpret(call: Call, x: Value, dtype: Any) -> Value:
    if x.element.bits != call.element.bits:
        raise g.Unsupported(f"it reads {x.element.numpy_name} as {call.element.numpy_name}, of another width")
    return g.bitcast(x, call.element)
