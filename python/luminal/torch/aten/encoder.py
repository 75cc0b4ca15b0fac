"""What `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call for inference."""

import math

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.torch.aten.activations import gelu
from luminal.torch.aten.normalization import layer_norm
from luminal.torch.aten.products import linear
from luminal.torch.aten.registry import Call, lowers

_KEY_PADDING_MASK = 1


@lowers("_native_multi_head_attention")
def multi_head_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    need_weights: bool,
    average_weights: bool,
    mask_type: int | None,
) -> tuple[Value, Value]:
    """Here any mask hides where it is not 0, and a row that is hidden whole gives NaN."""

    def project(part: int, x: Value) -> Value:
        weight, bias = (each.slice(0, part * width, (part + 1) * width) for each in (in_weight, in_bias))
        return linear(x, weight, bias).cast(call.element).reshape((*x.shape[:2], heads, -1)).move_axis(2, 1)

    queries, keys, values = (project(part, x) for part, x in enumerate((query, key, value)))
    scores = g.matmul(queries.widened(), keys.widened().move_axis(-1, -2)) * (1 / math.sqrt(width // heads))
    if mask is not None:
        by_key = mask_type == _KEY_PADDING_MASK and mask.rank == 2
        hidden = mask.reshape((mask.shape[0], 1, 1, -1)) if by_key else mask
        scores = g.where(hidden.cast(Element.BOOL), -math.inf, scores)
    weights = g.softmax(scores, -1).cast(call.element)
    mixed = g.matmul(weights, values).move_axis(1, 2).reshape(query.shape)
    return linear(mixed, out_weight, out_bias), g.reduce_mean(weights, 1) if average_weights else weights


@lowers("_transformer_encoder_layer_fwd")
def encoder_layer(
    call: Call,
    x: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_scale: Value,
    first_shift: Value,
    second_scale: Value,
    second_shift: Value,
    up_weight: Value,
    up_bias: Value,
    down_weight: Value,
    down_bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> Value:
    def attend(x: Value) -> Value:
        weights = in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(call, x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Value) -> Value:
        inner = linear(x, up_weight, up_bias)
        inner = gelu(call, inner) if use_gelu else g.maximum(inner, 0)
        return linear(inner.cast(call.element), down_weight, down_bias)

    def norm(x: Value, scale: Value, shift: Value) -> Value:
        return layer_norm(call, x, [width], scale, shift, epsilon)[0].cast(call.element)

    for block, scale, shift in ((attend, first_scale, first_shift), (feed_forward, second_scale, second_shift)):
        if norm_first:
            x = x + block(norm(x, scale, shift)).cast(call.element)
        else:
            x = norm(x + block(x).cast(call.element), scale, shift)
    return x
