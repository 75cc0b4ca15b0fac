"""PyTorch's fused attention operators, as the plain formula."""

import math
from typing import Any

import torch
from torch import fx

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.torch.aten.registry import Call, lowers


def attend(
    query: Value, key: Value, value: Value, mask: Value | None, causal: bool, scale: float | None
) -> tuple[Value, Value]:
    """The result, and each row's logarithm of its total weight. A true `mask` keeps; any other kind is added."""
    key, value = _repeat_heads(key, query), _repeat_heads(value, query)
    scores = g.matmul(query.widened(), key.widened().move_axis(-1, -2))
    if scale is None and g.is_dynamic(query.shape[-1]):
        scores = scores * g.rsqrt(query.graph.full((), query.shape[-1], scores.element))
    else:
        scores = scores * (1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale)
    if causal:
        rows, columns = (query.graph.position(scores.shape[-2:], axis) for axis in (0, 1))
        scores = g.where(columns <= rows, scores, -math.inf)
    if mask is not None:
        scores = (
            g.where(mask, scores, -math.inf) if mask.element is Element.BOOL else scores + mask.cast(scores.element)
        )
    top = g.reduce_max(scores, -1, keep=True)
    weights = g.exp(scores - top)
    total = g.reduce_sum(weights, -1, keep=True)
    result = g.matmul((weights / total).cast(value.element), value)
    logarithm = top + g.log(total)
    if mask is not None:
        hidden = g.equal(top, -math.inf)
        result, logarithm = g.where(hidden, 0, result), g.where(hidden, 0, logarithm)
    return result, logarithm


def _repeat_heads(x: Value, query: Value) -> Value:
    """Successive heads of the query share each head of `x`."""
    if min(x.rank, query.rank) < 3 or g.same(x.shape[-3], query.shape[-3]) or not 1 < x.shape[-3] < query.shape[-3]:
        return x
    *batch, groups, length, depth = x.shape
    heads = query.shape[-3]
    repeated = x.unsqueeze(-3).broadcast_to((*batch, groups, heads // groups, length, depth))
    return repeated.reshape((*batch, heads, length, depth))


def _as_given(call: Call, node: Any, mask: Value | None) -> Value | None:
    """PyTorch turns a boolean mask into `where(mask, 0, -inf)` before it picks a fused operator."""
    if isinstance(node, fx.Node) and node.target is torch.ops.aten.where.self:
        condition, *choices = node.args
        numbers = [x.args[0] if x.target is torch.ops.aten.scalar_tensor.default else None for x in choices]
        if numbers == [0, -math.inf] and condition.meta["val"].dtype == torch.bool:
            keep: Value = call.value_of(condition)
            return keep
    return mask


def _refuse_dropout(probability: float) -> None:
    if probability:
        raise g.Unsupported("its dropout draws random numbers")


@lowers("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    _refuse_dropout(dropout)
    return attend(query, key, value, mask, causal, scale)[0]


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def cpu_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    causal: bool,
    attn_mask: Value | None,
    scale: float | None,
) -> tuple[Value, Value]:
    _refuse_dropout(dropout)
    return attend(query, key, value, _as_given(call, call.node.kwargs.get("attn_mask"), attn_mask), causal, scale)


@lowers("_scaled_dot_product_flash_attention")
def flash_attention(
    call: Call, query: Value, key: Value, value: Value, dropout: float, causal: bool, debug: bool, scale: float | None
) -> Value:
    _refuse_dropout(dropout)
    if causal and query.shape[-2] != key.shape[-2]:
        raise g.Unsupported("its causal mask is not square")
    return attend(query, key, value, None, causal, scale)[0]


@lowers("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def biased_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None,
    compute_logarithm: bool,
    dropout: float,
    causal: bool,
    debug: bool = False,
    scale: float | None = None,
) -> Value:
    _refuse_dropout(dropout)
    return attend(query, key, value, _as_given(call, call.node.args[3], bias), causal, scale)[0]
