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
    scores = _scaled(_dots(query, key), query, scale)
    if causal:
        scores = g.where(_is_past(scores), scores, -math.inf)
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


def _dots(a: Value, b: Value) -> Value:
    """Of each row of `a` with each row of `b`."""
    return g.matmul(a.widened(), b.widened().move_axis(-1, -2))


def _scaled(x: Value, query: Value, scale: float | None) -> Value:
    if scale is None and g.is_dynamic(query.shape[-1]):
        return x * g.rsqrt(x.graph.full((), query.shape[-1], x.element))
    return x * (1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale)


def _is_past(scores: Value) -> Value:
    rows, columns = (scores.graph.position(scores.shape[-2:], axis) for axis in (0, 1))
    return columns <= rows


def _repeat_heads(x: Value, query: Value) -> Value:
    """Successive heads of the query share each head of `x`."""
    if min(x.rank, query.rank) < 3 or g.same(x.shape[-3], query.shape[-3]) or not 1 < x.shape[-3] < query.shape[-3]:
        return x
    *batch, groups, length, depth = x.shape
    heads = query.shape[-3]
    repeated = x.unsqueeze(-3).broadcast_to((*batch, groups, heads // groups, length, depth))
    return repeated.reshape((*batch, heads, length, depth))


def _sum_heads(gradient: Value, x: Value) -> Value:
    """The gradient of `_repeat_heads`."""
    *batch, heads, length, depth = gradient.shape
    groups = x.shape[-3]
    if g.same(groups, heads):
        return gradient
    return g.reduce_sum(gradient.reshape((*batch, groups, heads // groups, length, depth)), -3)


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


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def cpu_attention_backward(
    call: Call,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    logarithm: Value,
    dropout: float,
    causal: bool,
    attn_mask: Value | None,
    scale: float | None,
) -> tuple[Value, Value, Value]:
    """The weights are computed again from each row's `logarithm`, so no sum waits for another over the keys."""
    _refuse_dropout(dropout)
    mask = _as_given(call, call.node.kwargs.get("attn_mask"), attn_mask)
    keys, values = _repeat_heads(key, query), _repeat_heads(value, query)
    scores = _scaled(_dots(query, keys), query, scale)
    if mask is not None and mask.element is not Element.BOOL:
        scores, mask = scores + mask.cast(scores.element), None

    def visible(x: Value) -> Value:
        """The last step before each sum, whose loop can then skip what is in the future."""
        x = x if mask is None else g.where(mask, x, 0)
        return (g.where(_is_past(x), x, 0) if causal else x).cast(query.element).widened()

    gradient = gradient.widened()
    weights = g.exp(scores - logarithm.unsqueeze(-1))
    expected = g.reduce_sum(gradient * result.widened(), -1, keep=True)
    of_scores = visible(weights * (_dots(gradient, values) - expected))
    return (
        _scaled(g.matmul(of_scores, keys.widened()), query, scale),
        _scaled(_sum_heads(g.matmul(of_scores.move_axis(-1, -2), query.widened()), key), query, scale),
        _sum_heads(g.matmul(visible(weights).move_axis(-1, -2), gradient), value),
    )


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
