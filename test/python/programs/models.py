"""One small network of each family, with sizes that no tile divides."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, generator, indices, rand, seed, weight

seed(0)
Model = partial(Case, tolerance=1e-4)
conv = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def rms_norm(x):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def rotate(x):
    half = x.shape[-1] // 2
    angle = jnp.arange(x.shape[-2])[:, None] * 1e4 ** (-jnp.arange(half) / half)
    a, b, cos, sin = x[..., :half], x[..., half:], jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def decoder(tokens, table, wq, wk, wv, wo, gate, up, down):
    def heads(y):
        return y.reshape(len(tokens), -1, 16).swapaxes(0, 1)

    x = table[tokens]
    for layer in range(len(wq)):
        q, k, v = (heads(rms_norm(x) @ w[layer]) for w in (wq, wk, wv))
        scores = rotate(q) @ rotate(k).repeat(3, 0).swapaxes(1, 2) / 4
        p = nn.softmax(jnp.where(jnp.tri(len(tokens), dtype=bool), scores, -jnp.inf))
        x += (p @ v.repeat(3, 0)).swapaxes(0, 1).reshape(x.shape) @ wo[layer]
        x += (nn.silu(rms_norm(x) @ gate[layer]) * (rms_norm(x) @ up[layer])) @ down[layer]
    return rms_norm(x) @ table.T


def convnet(x, stem, depthwise, dilated, head):
    x = nn.relu(conv(x, stem, (2, 2), "SAME"))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x += nn.relu6(conv(x, depthwise, (1, 1), "SAME", feature_group_count=x.shape[-1]))
    return conv(x, dilated, (1, 1), "VALID", rhs_dilation=(2, 2)).mean((1, 2)) @ head


def lstm(steps, w, bias):
    h = c = jnp.zeros((steps.shape[1], len(bias) // 4), steps.dtype)
    for x in steps:
        i, f, g, o = jnp.split(jnp.concatenate([x, h], -1) @ w + bias, 4, -1)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
    return h, c


def diffusion_block(x, time, w_time, w_down, w_up, w_out):
    def group_norm(y):
        return nn.standardize(y.reshape(*y.shape[:3], 4, -1), (1, 2, 4)).reshape(y.shape)

    low = conv(nn.silu(group_norm(x)), w_down, (2, 2), "SAME") + (jnp.sin(time) @ w_time)[:, None, None]
    high = lax.conv_transpose(nn.silu(group_norm(low)), w_up, (2, 2), "SAME")
    nearest = low.repeat(2, 1).repeat(2, 2)
    return conv(jnp.concatenate([x, high, nearest], -1), w_out, (1, 1), "SAME")


def routed_experts(x, router, experts):
    return jnp.einsum("td,tdf->tf", x, experts[(x @ router).argmax(-1)])


def training_step(w1, w2, x, labels):
    def loss(w1, w2):
        return -(nn.log_softmax(nn.gelu(x @ w1) @ w2) * nn.one_hot(labels, w2.shape[1])).sum(-1).mean()

    value, (g1, g2) = jax.value_and_grad(loss, (0, 1))(w1, w2)
    return value, w1 - 0.1 * g1, w2 - 0.1 * g2


def quantised_linear(x, quants, scales):
    return x @ (quants.astype(x.dtype) * scales).reshape(len(quants), -1).T


def bfloat_mlp(x, w1, w2):
    x, w1, w2 = (a.astype(jnp.bfloat16) for a in (x, w1, w2))
    return (nn.relu(x @ w1) @ w2).astype(jnp.float32)


def layers(*shape):
    return np.stack([weight(*shape) for _ in range(3)])


decoder_weights = [layers(96, n) for n in (96, 32, 32, 96, 250, 250)] + [layers(250, 96)]
diffusion_weights = [weight(9, 24), weight(3, 3, 12, 24), weight(4, 4, 24, 12), weight(3, 3, 48, 3)]
convnet_weights = [weight(7, 7, 3, 20), weight(3, 3, 1, 20), weight(3, 3, 20, 33), weight(33, 10)]
quants = generator.integers(-128, 128, (101, 7, 32), dtype=np.int8)

CASES = [
    Model("decoder", decoder, [indices(1001, 45), rand(1001, 96), *decoder_weights]),
    Model("convnet", convnet, [rand(2, 61, 47, 3), *convnet_weights]),
    Model("lstm", lstm, [rand(11, 3, 19), weight(19 + 50, 200), rand(200)]),
    Model("diffusion_block", diffusion_block, [rand(2, 18, 22, 12), rand(2, 9), *diffusion_weights]),
    Model("routed_experts", routed_experts, [rand(21, 40), weight(40, 6), rand(6, 40, 55)]),
    Model("training_step", training_step, [weight(37, 90), weight(90, 10), rand(50, 37), indices(10, 50)]),
    Model("quantised_linear", quantised_linear, [rand(3, 224), quants, rand(101, 7, 1)]),
    Case("bfloat_mlp", bfloat_mlp, [rand(17, 70), weight(70, 130), weight(130, 21)], tolerance=2e-2),
]
