"""Programs on bf16 and f16. CASES are what matrix units are for, and ROUNDINGS depend on a rounding or its range."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, indices, rand, seed, weight

seed(50)
BF16, F16 = np.dtype(jnp.bfloat16), np.dtype(np.float16)


def scores(q, k):
    return q @ k.mT / math.sqrt(q.shape[-1])


def distance(n):
    return jnp.arange(n)[:, None] - jnp.arange(n)


def attention(q, k, v):
    return nn.softmax(scores(q, k)) @ v


def wide_softmax_attention(q, k, v):
    return nn.softmax(scores(q, k).astype(jnp.promote_types(q.dtype, jnp.float32))).astype(v.dtype) @ v


def divide_last_attention(q, k, v):
    s = scores(q, k)
    e = jnp.exp(s - s.max(-1, keepdims=True))
    return e @ v / e.sum(-1, keepdims=True)


def causal_grouped_attention(q, k, v):
    k, v = (x.repeat(len(q) // len(k), 0) for x in (k, v))
    return nn.softmax(jnp.where(distance(q.shape[-2]) >= 0, scores(q, k), -jnp.inf)) @ v


def softcap_window_attention(q, k, v):
    d = distance(q.shape[-2])
    return nn.softmax(jnp.where((d >= 0) & (d < 100), 30 * jnp.tanh(scores(q, k) / 30), -jnp.inf)) @ v


def gelu_mlp(x, w1, b1, w2, b2):
    return nn.gelu(x @ w1 + b1) @ w2 + b2


def rms_norm(x, gain):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def swiglu_block(x, gain, gate, up, down):
    h = rms_norm(x, gain)
    return x + (nn.silu(h @ gate) * (h @ up)) @ down


def add_layer_norm(x, residual, gain, bias):
    x = x + residual
    centred = x - x.mean(-1, keepdims=True)
    return rms_norm(centred, gain) + bias


def cross_entropy(x, w, labels):
    return -jnp.take_along_axis(nn.log_softmax(x @ w), labels[:, None], -1)[:, 0]


def qkv(heads, kv_heads, queries, keys):
    return [rand(heads, queries, 64), rand(kv_heads, keys, 64), rand(kv_heads, keys, 64)]


def in_type(dtype, name, fn, inputs):
    """The case `bf16_NAME` or `f16_NAME`, to within 8 roundings of its row's largest element."""
    narrow = [x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs]
    return Case(f"{'bf16' if dtype == BF16 else 'f16'}_{name}", fn, narrow, tolerance=4 * float(jnp.finfo(dtype).eps))


PROGRAMS = [
    ("matmul", jnp.matmul, [rand(128, 192), rand(192, 256)]),
    ("matmul_odd", jnp.matmul, [rand(131, 125), rand(125, 67)]),
    ("matvec", lambda x, w: x @ w.T, [rand(1, 1024), rand(96, 1024)]),
    ("softmax", nn.softmax, [rand(8, 1024)]),
    ("add_layer_norm", add_layer_norm, [rand(8, 1024), rand(8, 1024), rand(1024), rand(1024)]),
    ("gelu_mlp", gelu_mlp, [rand(64, 64), weight(64, 128), rand(128), weight(128, 64), rand(64)]),
    ("swiglu_block", swiglu_block, [rand(16, 128), rand(128), weight(128, 256), weight(128, 256), weight(256, 128)]),
    ("attention", attention, qkv(2, 2, 256, 256)),
    ("wide_softmax_attention", wide_softmax_attention, qkv(1, 1, 128, 384)),
    ("divide_last_attention", divide_last_attention, qkv(1, 1, 100, 333)),
    ("causal_grouped_attention", causal_grouped_attention, qkv(4, 2, 256, 256)),
    ("softcap_window_attention", softcap_window_attention, qkv(1, 1, 384, 384)),
    ("decode_attention", attention, qkv(2, 2, 4, 2048)),
    ("cross_entropy", cross_entropy, [rand(64, 64), weight(64, 1000), indices(1000, 64)]),
]
CASES = [in_type(dtype, *program) for dtype in (BF16, F16) for program in PROGRAMS]


def as_written(name, fn, *inputs):
    """NumPy rounds after each op, and the results must have its bits."""
    with np.errstate(over="ignore"):
        return Case(name, partial(fn, jnp), inputs, fn(np, *inputs), tolerance=0)


def split_product(_, a, b):
    product = a.astype(np.float32) * b.astype(np.float32)
    return product - product.astype(a.dtype).astype(np.float32)


def result_and_its_error(_, a, b):
    total = a + b
    return total, total - a - b


def softmax_and_its_maximum(x, y):
    s = x * y
    top = s.max(-1, keepdims=True)
    return top, jnp.exp(s - top).max(-1)


def scaled_to_one(xp, x):
    return xp.sqrt(1 - (x / abs(x).max(-1, keepdims=True)).max(-1) ** 2)


def offset_weights(q, k, v):
    s = scores(q, k).astype(jnp.promote_types(q.dtype, jnp.float32))
    e = jnp.exp(s - s.max(-1, keepdims=True) + 15)
    return (e / e.sum(-1, keepdims=True)).astype(v.dtype) @ v


def normed_matmul(x, gain, w):
    return rms_norm(x.astype(jnp.promote_types(x.dtype, jnp.float32)), gain).astype(x.dtype) @ w


a, b = rand(2, 9, 200).astype(BF16)
large = (rand(64, 300) * 1e6).astype(BF16)
tops = (large * large[::-1]).max(-1, keepdims=True)
ROUNDINGS = [
    as_written("quantised_input", lambda _, x: x.astype(BF16).astype(np.float32) * 3, rand(200)),
    as_written("other_narrow_type", lambda _, x, y: (x * y).astype(BF16).astype(F16) - x, a.astype(F16), b.astype(F16)),
    as_written("widened_result", lambda _, x, y: (x * y).astype(np.float32), a, b),
    as_written("split_product", split_product, a, b),
    as_written("result_and_its_error", result_and_its_error, 1 + abs(a), b / BF16.type(512)),
    as_written("magic_number", lambda _, x: x + BF16.type(192) - BF16.type(192), a * BF16.type(4)),
    as_written(
        "ties_with_the_maximum",
        lambda _, x, y: x * y + x == (x * y + x).max(-1, keepdims=True),
        np.ones_like(a),
        b / BF16.type(64),
    ),
    as_written("threshold", lambda _, x, y, z: x * y * x <= z, a, b, a * b * a),
    as_written("floor", lambda xp, x, y: xp.floor(x * y * BF16.type(100)), a, b),
    as_written("to_integer", lambda _, x, y: (x * y * BF16.type(100)).astype(np.int32), a, b),
    as_written("overflow_test", lambda xp, x: xp.isinf(x * x), (a * BF16.type(200)).astype(F16)),
    as_written("scaled_to_one", scaled_to_one, abs(rand(300, 5)).astype(BF16)),
    Case("stored_maximum", softmax_and_its_maximum, [large, large[::-1]], (tops, np.ones(64)), tolerance=0),
    in_type(F16, "offset_weights", offset_weights, qkv(1, 1, 128, 512)),
    in_type(F16, "large_before_its_norm", normed_matmul, [rand(32, 256) * 1e4, rand(256) * 20, weight(256, 64)]),
    in_type(F16, "small_before_its_norm", normed_matmul, [rand(32, 256) * 1e-3, rand(256) * 1e-3, rand(256, 64) * 99]),
]
