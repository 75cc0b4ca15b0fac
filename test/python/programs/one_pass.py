"""Programs with a large intermediate that only algebra, rebasing or narrowing gets rid of."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, indices, rand, seed, weight

seed(30)
N = 2048  # a score matrix takes 16 MiB
Fused = partial(Case, tolerance=1e-4, kernels=3, arena_mb=6)
qkv = [rand(N, 32) / 2, rand(N, 32) / 2, rand(N, 32)]


def distance(n=N):
    return jnp.arange(n)[:, None] - jnp.arange(n)


def attention(q, k, v):
    return nn.softmax(q @ k.T) @ v


def masked(live, fill=-jnp.inf):
    return lambda q, k, v: nn.softmax(jnp.where(live(), q @ k.T, fill)) @ v


def divide_last(q, k, v):
    s = jnp.einsum("kd,qd->kq", k, q)
    e = jnp.exp(s - s.max(0))
    return (v.T @ e / e.sum(0)).T


def base_two(q, k, v):
    s = q @ k.T
    e = jnp.exp2(-(s.max(-1, keepdims=True) - s))
    return (e * (1 / e.sum(-1, keepdims=True))) @ v


def softcap_window(q, k, v):
    live = (distance() >= 0) & (distance() < 200)
    return nn.softmax(jnp.where(live, 30 * jnp.tanh(q @ k.T / 30), -jnp.inf)) @ v


def added_mask(q, k, v):
    return nn.softmax(q @ k.T + jnp.where(distance() >= 0, 0, -jnp.inf)) @ v


def alibi(q, k, v):
    return nn.softmax(q @ k.T - 0.05 * jnp.abs(distance())) @ v


def sink(q, k, v, own):
    s = q @ k.T
    top = jnp.maximum(s.max(-1, keepdims=True), own)
    e = jnp.exp(s - top)
    return e / (e.sum(-1, keepdims=True) + jnp.exp(own - top)) @ v


def differential(q, k, v, q2, k2):
    return (nn.softmax(q @ k.T) - 0.3 * nn.softmax(q2 @ k2.T)) @ v


def temperature(q, k, v, t):
    s = q @ k.T
    e = jnp.exp((s - s.max(-1, keepdims=True)) / (1 + t * t))
    return e / e.sum(-1, keepdims=True) @ v


def through_log_softmax(q, k, v):
    return jnp.exp(nn.log_softmax(q @ k.T)) @ v


def entropy(q, k):
    s = q @ k.T
    shifted = s - s.max(-1, keepdims=True)
    total = jnp.exp(shifted).sum(-1)
    return jnp.log(total) - (jnp.exp(shifted) * shifted).sum(-1) / total


def gaussian(q, k, v):
    w = jnp.exp(-((q * q).sum(-1)[:, None] + (k * k).sum(-1) - 2 * q @ k.T) / 8)
    return w @ v / w.sum(-1, keepdims=True)


def sink_by_concatenation(q, k, v, own):
    return nn.softmax(jnp.concatenate([q @ k.T, own], -1))[:, :-1] @ v


def narrow(dtype, wide_softmax):
    def attend(q, k, v):
        q, k, v = (x.astype(dtype) for x in (q, k, v))
        s = q @ k.T
        p = nn.softmax(s.astype(jnp.float32)).astype(dtype) if wide_softmax else nn.softmax(s)
        return (p @ v).astype(jnp.float32)

    return attend


def grouped(q, k, v):
    return nn.dot_product_attention(q, k, v, is_causal=True)


def paged(q, keys, values, table, live):
    k, v = (x[table].reshape(-1, x.shape[-1]) for x in (keys, values))
    return nn.softmax(jnp.where(live, q @ k.T, -jnp.inf)) @ v


def cross_entropy(x, w, labels):
    return -jnp.take_along_axis(nn.log_softmax(x @ w), labels[:, None], -1)[:, 0]


def window_of_two(q, k, v):
    d = distance(len(q))
    return nn.softmax(jnp.where((d >= 0) & (d < 2), q @ k.T, -jnp.inf)) @ v


def window_of_two_directly(q, k, v):
    own = nn.sigmoid((q * (k - jnp.roll(k, 1, 0))).sum(-1, keepdims=True)).at[0].set(1)
    return own * v + (1 - own) * jnp.roll(v, 1, 0)


def norm_matmul(x, gain, w):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain @ w


def scaled_norm(q, k):
    s = q @ k.T
    top = jnp.abs(s).max(-1, keepdims=True)
    return top[:, 0] * jnp.sqrt(((s / top) ** 2).sum(-1))


huge = [rand(2**17, 8) for _ in range(3)]  # scores of 64 GiB
long = [rand(16, 8), rand(2**20, 8), rand(2**20, 8)]
pages = [qkv[0], rand(200, 16, 32) / 2, rand(200, 16, 32), indices(200, N // 16), rand(N, N) > -1]
lowest = float(np.finfo(np.float32).min)

CASES = [
    Fused("attention", attention, qkv),
    Fused("divide_last", divide_last, qkv),
    Fused("base_two", base_two, qkv),
    Fused("causal", masked(lambda: distance() >= 0), qkv),
    Fused("causal_by_tril", masked(lambda: jnp.tril(jnp.ones((N, N), bool))), qkv),
    Fused("causal_finite_fill", masked(lambda: distance() >= 0, lowest), qkv),
    Fused("causal_added", added_mask, qkv),
    Fused("blocks", masked(lambda: jnp.arange(N)[:, None] // 128 == jnp.arange(N) // 128), qkv),
    Fused("softcap_window", softcap_window, qkv),
    Fused("alibi", alibi, qkv),
    Fused("sink", sink, [*qkv, rand(N, 1)]),
    Fused("differential", differential, [*qkv, rand(N, 32) / 2, rand(N, 32) / 2]),
    Fused("temperature", temperature, [*qkv, rand(N, 1)]),
    Fused("through_log_softmax", through_log_softmax, qkv),
    Fused("gaussian", gaussian, qkv),
    Fused("sink_by_concatenation", sink_by_concatenation, [*qkv, rand(N, 1)]),
    Fused("without_nan", lambda q, k, v: jnp.nan_to_num(nn.softmax(q @ k.T)) @ v, qkv),
    Fused(
        "mean_cross_entropy", lambda *a: cross_entropy(*a).mean(), [rand(512, 32), weight(32, 8192), indices(8192, 512)]
    ),
    Fused("softmax_of_queries", lambda q, k, v: nn.softmax(q @ k.T, 0) @ v, qkv),
    Fused("entropy", entropy, qkv[:2]),
    Fused("bf16", narrow(jnp.bfloat16, False), qkv, tolerance=0.1),
    Fused("bf16_wide_softmax", narrow(jnp.bfloat16, True), qkv, tolerance=0.1),
    Fused("f16", narrow(jnp.float16, False), qkv, tolerance=0.02),
    Fused("f16_wide_softmax", narrow(jnp.float16, True), qkv, tolerance=0.02),
    Fused("grouped", grouped, [rand(1, 1024, 4, 32), rand(1, 1024, 2, 32), rand(1, 1024, 2, 32)]),
    Fused("paged", paged, pages),
    Fused("huge_window", window_of_two, huge, window_of_two_directly(*huge), arena_mb=16),
    Fused("long_context", attention, long, tolerance=1e-3, arena_mb=2),
    Fused("decoding", attention, [rand(1, 64) / 4, rand(2**16, 64), rand(2**16, 64)], tolerance=1e-3, kernels=5),
    Fused("linear_attention", lambda q, k, v: (nn.relu(q) @ nn.relu(k).T) @ v, qkv),
    Fused("log_sum_exp", lambda q, k: nn.logsumexp(q @ k.T, -1), qkv[:2]),
    Fused("cross_entropy", cross_entropy, [rand(1024, 32), weight(32, 16384), indices(16384, 1024)]),
    Fused("variance", lambda q, k: (q @ k.T + 100).var(-1), qkv[:2], tolerance=1e-3),
    Fused("scaled_norm", scaled_norm, qkv[:2]),
    Fused("norm_matmul", norm_matmul, [rand(256, 512), rand(512), weight(512, 384)]),
    Fused("wide_mlp", lambda x, a, b: nn.gelu(x @ a) @ b, [rand(N, 32), weight(32, N), weight(N, 32)]),
    Fused("prefix_sum", lambda x: jnp.cumsum(x, -1), [rand(3, 2**16)], tolerance=1e-3),
    Fused("siblings", lambda x, a, b: (x @ a) * (x @ b), [rand(64, 256), weight(256, 96), weight(256, 96)]),
]
