"""Small networks and numerical programs of further families than those of models.py."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, indices, rand, seed, weight

seed(3)
Model = partial(Case, tolerance=1e-4)
conv = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def attend(q, k, v, heads, bias=0):
    q, k, v = (y.reshape(*y.shape[:2], heads, -1) for y in (q, k, v))
    p = nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5 + bias)
    return jnp.einsum("bhqk,bkhd->bqhd", p, v).reshape(*q.shape[:2], -1)


def encoder(tokens, table, positions, qkv, out, up, down):
    x = nn.standardize(table[tokens] + positions)
    padding = jnp.where(tokens > 5, 0, -1e9)[:, None, None]
    x = nn.standardize(x + attend(*jnp.split(x @ qkv, 3, -1), 3, padding) @ out)
    return nn.standardize(x + nn.gelu(x @ up, approximate=False) @ down)


def vision_transformer(image, patches, token, qkv, head):
    x = conv(image, patches, (5, 5), "VALID").reshape(len(image), -1, len(token))
    x = jnp.concatenate([jnp.broadcast_to(token, (len(x), 1, len(token))), x], 1)
    x += attend(*jnp.split(nn.standardize(x) @ qkv, 3, -1), 2)
    return x[:, 0] @ head


def decode_step(x, keys, values, position, qkv):
    q, k, v = jnp.split(x @ qkv, 3, -1)
    keys, values = (lax.dynamic_update_slice_in_dim(c, new, position, 1) for c, new in ((keys, k), (values, v)))
    return attend(q, keys, values, 4, jnp.where(jnp.arange(keys.shape[1]) <= position, 0, -jnp.inf)), keys, values


def residual_block(x, first, second, mean, variance):
    def layer(y, w):
        y = lax.conv(y, w.transpose(3, 2, 0, 1), (1, 1), "SAME")
        return (y - mean[:, None, None]) * lax.rsqrt(variance[:, None, None] + 1e-5)

    return nn.relu(x + layer(nn.relu(layer(x, first)), second))


def inverted_bottleneck(x, expand, depthwise, squeeze, excite, project):
    y = nn.hard_swish(x @ expand)
    y = nn.hard_swish(conv(y, depthwise, (1, 1), "SAME", feature_group_count=y.shape[-1]))
    gate = nn.sigmoid(nn.relu(y.mean((1, 2), keepdims=True) @ squeeze) @ excite)
    return x + (y * gate) @ project


def mixer(x, across, back, up, down):
    x += (nn.gelu(nn.standardize(x).swapaxes(1, 2) @ across) @ back).swapaxes(1, 2)
    return x + nn.gelu(nn.standardize(x) @ up) @ down


def gru(steps, w, u):
    h, states = jnp.zeros((steps.shape[1], len(u)), steps.dtype), []
    for x in steps @ w:
        (xr, xz, xn), (hr, hz, hn) = jnp.split(x, 3, -1), jnp.split(h @ u, 3, -1)
        z = nn.sigmoid(xz + hz)
        h = z * h + (1 - z) * jnp.tanh(xn + nn.sigmoid(xr + hr) * hn)
        states.append(h)
    return jnp.stack(states)


def wavenet(x, filters):
    for layer, w in enumerate(filters):
        reach = 2**layer
        y = lax.conv_general_dilated(x, w, (1,), [(reach, 0)], None, (reach,), ("NWC", "WIO", "NWC"))
        a, b = jnp.split(y, 2, -1)
        x += jnp.tanh(a) * nn.sigmoid(b)
    return x


def state_space(x, decay, into, out):
    state, ys = jnp.zeros_like(decay), []
    for u, step, b, c in zip(x, nn.softplus(x), x @ into, x @ out, strict=True):
        state = jnp.exp(-step[:, None] * jnp.exp(decay)) * state + (step * u)[:, None] * b
        ys.append(state @ c)
    return jnp.stack(ys)


def graph_attention(x, neighbours, w, source, target):
    h = x @ w
    p = nn.softmax(nn.leaky_relu((h @ source)[:, None] + (h @ target)[neighbours]))
    return nn.elu((p[..., None] * h[neighbours]).sum(1))


def recommender(dense, ids, table, bottom, top):
    features = jnp.concatenate([nn.relu(dense @ bottom)[:, None], table[ids].sum(2)], 1)
    pairs = features @ features.swapaxes(1, 2) / 8
    return nn.sigmoid(pairs.reshape(len(dense), -1) @ top)


def k_means_step(points, centres):
    nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(-1)
    members = nn.one_hot(nearest, len(centres), dtype=points.dtype)
    return members.T @ points / jnp.maximum(members.sum(0), 1)[:, None]


def n_body(positions, masses):
    offsets = positions - positions[:, None]
    return (offsets * (masses * ((offsets**2).sum(-1) + 0.1) ** -1.5)[..., None]).sum(1)


def adam_on_convolution(w, moment, energy, x, target):
    gradient = jax.grad(lambda w: ((jnp.tanh(conv(x, w, (2, 2), "SAME")) - target) ** 2).mean())(w)
    moment, energy = 0.9 * moment + 0.1 * gradient, 0.999 * energy + 0.001 * gradient**2
    return w - 1e-2 * moment / (jnp.sqrt(energy) + 1e-8), moment, energy


def attention_gradients(q, k, v):
    return jax.grad(lambda *xs: (attend(*xs, 2) ** 2).sum(), (0, 1, 2))(q, k, v)


def weights(*shapes):
    return [weight(*shape) for shape in shapes]


def variances(*shape):
    return rand(*shape) ** 2 + np.float32(0.5)


CASES = [
    Model(
        "encoder",
        encoder,
        [indices(53, 2, 19), rand(53, 39), rand(19, 39), *weights((39, 117), (39, 39), (39, 71), (71, 39))],
    ),
    Model(
        "vision_transformer",
        vision_transformer,
        [rand(3, 25, 35, 3), weight(5, 5, 3, 34), rand(34), *weights((34, 102), (34, 11))],
    ),
    Model(
        "decode_step",
        decode_step,
        [rand(1, 1, 52), rand(1, 67, 52), rand(1, 67, 52), np.array(41, np.int32), weight(52, 156)],
    ),
    Model(
        "residual_block",
        residual_block,
        [rand(1, 13, 17, 19), *weights((3, 3, 13, 13), (3, 3, 13, 13)), rand(13), variances(13)],
    ),
    Model(
        "inverted_bottleneck",
        inverted_bottleneck,
        [rand(2, 11, 13, 7), *weights((7, 29), (5, 5, 1, 29), (29, 5), (5, 29), (29, 7))],
    ),
    Model("mixer", mixer, [rand(2, 23, 37), *weights((23, 31), (31, 23), (37, 61), (61, 37))]),
    Model("gru", gru, [rand(7, 1, 13), *weights((13, 93), (31, 93))]),
    Model("wavenet", wavenet, [rand(1, 101, 11), rand(4, 2, 11, 22) / 5]),
    Model("state_space", state_space, [rand(9, 23), rand(23, 5), *weights((23, 5), (23, 5))]),
    Model("graph_attention", graph_attention, [rand(47, 13), indices(47, 47, 5), weight(13, 19), rand(19), rand(19)]),
    Model("recommender", recommender, [rand(17, 13), indices(211, 17, 4, 3), rand(211, 9), *weights((13, 9), (25, 1))]),
    Model("k_means_step", k_means_step, [rand(307, 11), rand(7, 11)]),
    Model("n_body", n_body, [rand(131, 3), variances(131)]),
    Model(
        "adam_on_convolution",
        adam_on_convolution,
        [weight(3, 3, 5, 7), rand(3, 3, 5, 7), variances(3, 3, 5, 7), rand(2, 13, 11, 5), rand(2, 7, 6, 7)],
    ),
    Model("attention_gradients", attention_gradients, [rand(1, 13, 22), rand(1, 29, 22), rand(1, 29, 22)]),
]
