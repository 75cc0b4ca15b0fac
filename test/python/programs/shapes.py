"""Products, reductions, windows and views at sizes of 0, 1, primes, and just beside a vector's width."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, i32, indices, rand, seed, weight

seed(1)
Summed = partial(Case, tolerance=1e-4)


def positive(*shape):
    """For results that are alone in their row, where a sum that cancels has no scale to be judged by."""
    return np.abs(rand(*shape)) + np.float32(0.5)


def matmul(m, k, n):
    return Summed(f"matmul_{m}x{k}x{n}", jnp.matmul, [positive(m, k), positive(k, n)])


def einsum(name, formula, *shapes):
    return Summed(name, partial(jnp.einsum, formula), [positive(*shape) for shape in shapes])


def convolution(name, image, kernel, strides, padding, **options):
    fn = partial(lax.conv_general_dilated, window_strides=strides, padding=padding, **options)
    return Summed(name, fn, [positive(*image), positive(*kernel)])


def reductions(name, shape, axes):
    return Summed(name, lambda x: (x.sum(axes), x.max(axes), x.min(axes)), [positive(*shape)])


def average_pool(x):
    window = partial(lax.reduce_window, init_value=0.0, computation=lax.add, padding="SAME")
    window = partial(window, window_dimensions=(1, 3, 3, 1), window_strides=(1, 2, 2, 1))
    return window(x) / window(jnp.ones_like(x))


def depth_to_space(x):
    return x.reshape(5, 7, 2, 3, 11).transpose(0, 2, 1, 3, 4).reshape(10, 21, 11)


def many_results(x):
    e = jnp.exp(x)
    return e, e.T, e.sum(0), e, x[0], jnp.zeros((2, 3), x.dtype)


CASES = [
    *(
        matmul(*s)
        for s in [(1, 1, 1), (1, 257, 1), (13, 1, 17), (1, 97, 131), (131, 97, 1), (7, 15, 33), (67, 521, 65)]
    ),
    einsum("matmul_both_transposed", "km,nk->mn", (37, 23), (41, 37)),
    einsum("batched_matmul", "bhmk,bhkn->bhmn", (2, 3, 11, 19), (2, 3, 19, 17)),
    einsum("batch_innermost", "mkb,knb->mnb", (5, 13, 9), (13, 7, 9)),
    einsum("two_contracted_axes", "abc,cbd->ad", (11, 5, 7), (7, 5, 19)),
    einsum("bilinear", "bi,oij,bj->bo", (5, 11), (7, 11, 13), (5, 13)),
    Summed("gram", lambda x: (x @ x.T, x.T @ x), [rand(29, 43)]),
    Summed("matrix_power", lambda x: x @ x @ x @ x, [weight(31, 31)]),
    Summed("trace_and_triangle", lambda x: (jnp.trace(x), jnp.tril(x) @ jnp.triu(x, 1)), [positive(19, 19)]),
    Summed("max_plus_product", lambda a, b: (a[:, :, None] + b).max(1), [rand(17, 23), rand(23, 19)]),
    reductions("reduce_outer", (131, 9), 0),
    reductions("reduce_middle", (3, 67, 5), 1),
    reductions("reduce_apart", (5, 7, 11, 3), (0, 2)),
    reductions("reduce_all", (13, 17, 19), None),
    reductions("reduce_one", (9, 1), 1),
    Summed("variance_of_columns", lambda x: x.var(0), [rand(301, 17) + 10]),
    Summed("product", lambda x: x.prod(-1), [rand(9, 7)], per_element=True),
    Summed("argmax_of_columns", lambda x: (x.argmax(0), x.argmin(1)), [rand(67, 33)]),
    Summed("running_maximum", lambda x: lax.cummax(x, 0), [rand(37, 5)]),
    Summed("reversed_prefix_sum", lambda x: lax.cumsum(x, 1, reverse=True), [rand(2, 67)]),
    Summed("softmax_of_one", nn.softmax, [rand(5, 1)]),
    Summed("softmax_of_all", partial(nn.softmax, axis=None), [rand(17, 31)]),
    Summed("softmax_one_long_row", nn.softmax, [rand(1, 100_003) * 5]),
    convolution("conv1d_causal", (2, 5, 67), (7, 5, 4), (1,), [(3, 0)]),
    convolution("conv_1x1", (1, 13, 7, 9), (17, 13, 1, 1), (1, 1), "VALID"),
    convolution("conv_whole_image", (3, 2, 5, 7), (11, 2, 5, 7), (1, 1), "VALID"),
    convolution("conv_uneven", (1, 3, 19, 23), (5, 3, 2, 5), (3, 2), [(0, 2), (4, 1)], rhs_dilation=(2, 1)),
    convolution("conv_grouped", (2, 6, 9, 11), (9, 2, 3, 3), (1, 1), "SAME", feature_group_count=3),
    convolution("conv3d", (1, 2, 5, 7, 9), (3, 2, 3, 3, 3), (1, 2, 1), "SAME"),
    Summed("average_pool", average_pool, [rand(2, 9, 11, 5)]),
    Case("depth_to_space", depth_to_space, [rand(5, 7, 66)]),
    Case("reshape_across_transpose", lambda x: x.T.reshape(10, 21).T.reshape(6, 35) + 1, [rand(14, 15)]),
    Case("rank_seven", lambda x: x.transpose(6, 0, 4, 2, 5, 1, 3) * 2, [rand(2, 3, 1, 5, 2, 1, 3)]),
    Case("roll_and_tile", lambda x: jnp.tile(jnp.roll(x, (2, -3), (0, 1)), (2, 3)), [rand(5, 7)]),
    Case("pad_reflect", lambda x: jnp.pad(x, ((2, 1), (3, 4)), "reflect"), [rand(5, 9)]),
    Case("pad_interior_and_crop", lambda x: lax.pad(x, x.dtype.type(7), [(-1, 2, 1), (3, -2, 2)]), [rand(5, 9)]),
    Case("strided_backwards", lambda x: x[::-3, 1::2] - x[1::3, :0:-2], [rand(14, 19)]),
    Case("concatenate_many", lambda x: jnp.concatenate([x[:, :n] + n for n in range(9)], 1), [rand(3, 8)]),
    Case("interleave", lambda a, b: jnp.stack([a, b], -1).reshape(3, -1), [rand(3, 17), rand(3, 17)]),
    Case("gather_columns", lambda x, i: x[:, i], [rand(7, 31), indices(31, 3, 11)]),
    Case("gather_points", lambda x, i, j: x[i, j], [rand(7, 31), indices(7, 37), indices(31, 37)]),
    Case("gather_of_gather", lambda x, i, j: x[i[j]].sum(0), [rand(11, 19), indices(11, 23), indices(23, 5)]),
    Case("gather_clamped", lambda x, i: x[i], [rand(5, 3), i32(5, 2**31 - 1, -6, -(2**31), 4)]),
    Case("take_along_rows", lambda x, i: jnp.take_along_axis(x, i, 1), [rand(9, 13), indices(13, 9, 4)]),
    Case("dynamic_slice", lambda x, i: lax.dynamic_slice(x, (i[0], i[1]), (3, 5)), [rand(7, 11), i32(2, 9)]),
    Case(
        "dynamic_update",
        lambda x, row, i: lax.dynamic_update_slice(x, row, (i[0], i[1])),
        [rand(7, 11), rand(1, 9), i32(4, 1)],
    ),
    Case("many_results", many_results, [rand(5, 9)]),
    Case("no_inputs", lambda: jnp.eye(5, dtype=jnp.float32) * jnp.arange(5, dtype=jnp.float32), []),
    Case("empty_reductions", lambda x: (x.sum(0), x.max(0, initial=-jnp.inf)), [rand(0, 5)]),
]
