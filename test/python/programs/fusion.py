"""Programs that must become one kernel, with no intermediate of their inputs' size."""

from functools import partial

import jax.numpy as jnp
from jax import lax, nn

from harness import Case, rand, seed

seed(0)
Fused = partial(Case, tolerance=1e-4, kernels=1, arena_mb=1)


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def rms_norm(x, gain):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain


def causal_softmax(x):
    return nn.softmax(jnp.where(jnp.tri(x.shape[-1], dtype=bool), x / 8, -jnp.inf))


def rotate_halves(x, cos, sin):
    a, b = jnp.split(x, 2, -1)
    return x * cos + jnp.concatenate([-b, a], -1) * sin


def cosine_similarity(a, b):
    return (a * b).sum(-1) * lax.rsqrt((a * a).sum(-1) * (b * b).sum(-1))


def stencil(x):
    p = jnp.pad(x, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x


x = rand(1021, 769)  # 3 MiB

CASES = [
    Fused("elementwise", lambda a, b: nn.gelu(a * b.T + 1) - a, [rand(2048, 2048), rand(2048, 2048)]),
    Fused("softmax", nn.softmax, [rand(4096, 1000)]),
    Fused("layer_norm", layer_norm, [rand(4096, 1000)]),
    Fused("broadcast_chain", lambda x, r, c: jnp.tanh(x * r[:, None] + c) * nn.silu(x), [x, rand(1021), rand(769)]),
    Fused("permuted_chain", lambda a, b: jnp.exp(a.transpose(2, 0, 1) / 4) + b, [rand(67, 89, 101), rand(101, 67, 89)]),
    Fused("stencil", stencil, [x]),
    Fused("rotate_halves", rotate_halves, [rand(12, 509, 128), rand(509, 128), rand(509, 128)]),
    Fused("log_softmax", nn.log_softmax, [x]),
    Fused("rms_norm", rms_norm, [x, rand(769)]),
    Fused("add_layer_norm", lambda x, r, g, b: layer_norm(x + r) * g + b, [x, rand(1021, 769), rand(769), rand(769)]),
    Fused("layer_norm_far_from_zero", layer_norm, [x + 100], tolerance=1e-3),
    Fused("layer_norm_of_batches", layer_norm, [rand(3, 331, 577)]),
    Fused("cosine_similarity", cosine_similarity, [x, x + rand(1021, 769)]),
    Fused("row_distances", lambda a, b: ((a[:, None] - b) ** 2).sum(-1), [rand(211, 67), rand(193, 67)]),
    Fused("softmax_of_columns", partial(nn.softmax, axis=0), [x]),
    Fused("softmax_of_short_rows", nn.softmax, [rand(100_003, 7)]),
    Fused("causal_softmax", causal_softmax, [rand(5, 397, 397)]),
]
