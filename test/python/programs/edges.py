"""Small programs of the kinds that other tensor compilers have got wrong."""

from functools import partial
from math import inf, nan

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from harness import Case, f32, i32, rand, seed

seed(0)
Exact = partial(Case, per_element=True)
softmax = jax.nn.softmax
late = np.r_[np.full(4097, -inf), 0, 0].astype(np.float32)
rising = np.linspace(-400, 400, 3001, dtype=np.float32)[None]

CASES = [
    # Values that are not selected must not leak into the result.
    Exact("gather_beside_nonfinite", lambda x, i: x[i], [f32(inf, 5, nan), i32(1, -2)], f32(5, 5)),
    Exact("select_beside_nonfinite", lambda c, a, b: jnp.where(c > 0, a, b), [f32(1, 0), f32(2, nan), f32(inf, 3)]),
    Exact("relu_of_nonfinite", jax.nn.relu, [f32(-inf, inf, nan, -1)], f32(0, inf, nan, 0)),
    Exact("concatenate_nonfinite", lambda a, b: jnp.concatenate([a, b]), [f32(inf, 1), f32(nan, -inf, 2)]),
    Exact("max_of_nan", lambda x: (x.max(), jnp.maximum(x, 2)), [f32(1, nan, 3)]),
    Exact("nonfinite_constants", lambda x: x * f32(inf, -inf, nan, 0), [f32(2, 2, 2, inf)]),
    Exact("compare_nan", lambda a, b: (a == b, a != b, a >= b), [f32(nan, 1, inf), f32(nan, nan, inf)]),
    # Softmax, however it is tiled.
    Case("softmax_masked_prefix", softmax, [late]),
    Case("softmax_all_masked", softmax, [np.full((2, 70), -inf, np.float32)]),
    Case("softmax_negative_tail", softmax, [np.full((3, 37), -200, np.float32)]),
    Case("attend_masked_prefix", lambda s, v: softmax(s) @ v, [np.tile(late, (5, 1)), rand(4099, 16)]),
    Case("attend_rising", lambda s, v: softmax(s) @ v, [np.r_[rising, -rising], rand(3001, 16)], tolerance=1e-4),
    # Scalar functions far from the usual range.
    Exact("tanh_range", jnp.tanh, [f32(-100, -1e-6, 1e-20, 0.3, 100, inf)]),
    Case("gelu_range", jax.nn.gelu, [f32(-30, -3, 0, 3, 30)]),
    Exact("sigmoid_range", jax.nn.sigmoid, [f32(-inf, -80, 0, 80, inf)]),
    Exact("softplus_range", jax.nn.softplus, [f32(-20, 0, 95)]),
    Exact("exp_range", jnp.exp, [f32(-inf, -80, 0, 88, 100, nan)], f32(0, 1.8048514e-35, 1, 1.6516363e38, inf, nan)),
    Exact("log_range", jnp.log, [f32(-1, 0, 1, 1.0001, 1e30, inf)]),
    Exact("pow_signs", jnp.power, [f32(-3, -3, 0, -4), f32(3, 2, 0, 0.5)], f32(-27, 9, 1, nan)),
    Exact("large_angles", lambda x: (jnp.sin(x), jnp.cos(x)), [f32(1e6, -8191.5, 1e-9)]),
    Exact("erf_range", jax.scipy.special.erf, [f32(-9, -1e-5, 0.5, 2, 9)]),
    Exact("divide_exactly", lambda a, b: jnp.floor(a / b), [f32(41, 94, 55), f32(41, 47, 55)], f32(1, 2, 1)),
    Exact("rounding", lambda x: (jnp.floor(x), jnp.ceil(x), jnp.round(x)), [f32(-2.5, -0.5, 1.5, 2.5, 3e9, inf)]),
    Exact("remainder_signs", lambda a, b: (a % b, jnp.fmod(a, b)), [f32(-7, 7, -7), f32(3, -3, -3)]),
    # Integers stay integers.
    Exact("integer_division", lambda a, b: (a // b, a % b, lax.div(a, b)), [i32(41, -7, 16777217), i32(41, 2, 1)]),
    Exact("integer_sum", lambda x: x.sum(), [i32(16777216, 1, 1, 1)]),
    Exact("bitwise", lambda a, b: (a & b, a ^ b, a >> 4, a << 3), [i32(-77, 0x5A5A5), i32(255, -1)]),
    Exact("argmax_tie", lambda x: (x.argmax(), x.argmin()), [f32(1, 7, 7, 1)]),
    Exact("argmax_of_one", lambda x: x.argmax(-1), [rand(3, 1)]),
    # Shapes and indices.
    Case("ones_prime_matmul", jnp.matmul, [np.ones((3, 67), np.float32), np.ones((67, 131), np.float32)]),
    Case("empty", lambda a, b: (a @ b, a + 1), [rand(3, 0), rand(0, 4)]),
    Case("scalars", lambda a, b: a * b + 1, [rand(1)[0], rand(1)[0]]),
    Case(
        "pad_flip_reshape", lambda x: jnp.pad(x[::-1].reshape(5, 6), ((3, 1), (2, 0))).T.reshape(-1)[1::5], [rand(30)]
    ),
    Case("max_over_padding", lambda x: jnp.pad(-abs(x) - 1, 1, constant_values=-9).max(0), [rand(5, 7)]),
    Case("exp_of_padding", lambda x: jnp.exp(jnp.pad(x, 2)).sum(), [rand(13)]),
    Case("results_repeat_an_input", lambda x, unused: (x, x + 1, x), [rand(4), rand(2)]),
    Case("prefix_sum", lambda x: x.cumsum(-1), [rand(3, 500)]),
    # Accumulation.
    Case("long_sum", lambda x: x.mean(), [np.full(20_000_000, 0.1, np.float32)], tolerance=1e-3),
    Exact("half_dot", jnp.matmul, [np.ones((2, 4096), np.float16), np.ones((4096, 2), np.float16)]),
]
