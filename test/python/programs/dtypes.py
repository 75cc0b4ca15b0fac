"""Every element type, at the values where its arithmetic differs from f32's."""

from functools import partial
from math import inf, nan

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from harness import Case, f32, generator, i32, rand, seed

seed(2)
Exact = partial(Case, per_element=True)
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def integers(dtype, *shape):
    """Values of the type's whole range, its two ends first."""
    limits = np.iinfo(dtype)
    values = generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values.flat[:2] = limits.min, limits.max
    return values


def integer_arithmetic(a, b):
    divisor = b % 13 + 1
    return a + b, a - b, a * b, a // divisor, a % divisor, jnp.maximum(a, b), a < b, a >> 3, ~a | b, a.max(), a.min()


def integer_case(dtype):
    return Exact(f"arithmetic_{dtype.__name__}", integer_arithmetic, [integers(dtype, 37), integers(dtype, 37)[::-1]])


def hash_words(x):
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return x ^ ((x << 13) | (x >> 19))


def unpack_nibbles(packed, scales):
    return (jnp.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1).astype(scales.dtype) - 8) * scales


def through(dtype):
    return lambda x: x.astype(dtype).astype(jnp.float32)


def in_bfloat(fn):
    return lambda *xs: fn(*(x.astype(jnp.bfloat16) for x in xs)).astype(jnp.float32)


def half(*shape):
    return rand(*shape).astype(np.float16)


def double(*shape):
    return generator.standard_normal(shape)


ties = f32(1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65519, 65520, 1e-7, -inf, nan)
subnormal = f32(1e-40, -3e-42, 1e-45)

CASES = [
    *(integer_case(dtype) for dtype in INTEGERS),
    Exact("hash_words", hash_words, [integers(np.uint32, 67)]),
    Exact("unpack_nibbles", unpack_nibbles, [integers(np.uint8, 5, 19), rand(5, 1)]),
    Exact(
        "int8_matmul",
        partial(jnp.matmul, preferred_element_type=jnp.int32),
        [integers(np.int8, 7, 301), integers(np.int8, 301, 19)],
    ),
    Exact("int32_matmul_wraps", jnp.matmul, [integers(np.int32, 5, 11), integers(np.int32, 11, 17)]),
    Exact("integer_prefix_sum", lambda x: x.cumsum(dtype=x.dtype), [integers(np.int32, 41)]),
    Exact("integer_signs", lambda x: (abs(x), jnp.sign(x), -x, x**3, x.clip(-3, 5)), [i32(-9, 0, 7, -(2**31))]),
    Exact(
        "integer_widths",
        lambda x: (x.astype(jnp.int8), x.astype(jnp.uint16), x.astype(jnp.uint32).astype(jnp.float32), x.astype(bool)),
        [i32(-1, 256, 70000, 0, -129)],
    ),
    Exact("truncate_to_integer", lambda x: x.astype(jnp.int32), [f32(-2.9, -0.5, 0.99, 2.5, 16777216, -2e9)]),
    Exact("logic", lambda a, b: (a & b, a | ~b, a ^ b, a.any(0), b.all(1)), [rand(3, 19) > 1, rand(3, 19) > -2]),
    Exact("count_true", lambda x: (x > 0).sum(-1, dtype=jnp.int32), [rand(5, 1031)]),
    Exact("classify", lambda x: (jnp.isnan(x), jnp.isinf(x), jnp.isfinite(x)), [f32(nan, inf, -inf, 0, 3e38)]),
    Exact("signs", lambda x: (jnp.sign(x), 1 / x, 1 / abs(x), 1 / -x), [f32(-0.0, 0, -2, inf, nan)]),
    Exact("min_of_nan", lambda x: (x.min(-1), jnp.minimum(x, 0), x.clip(-1, 1)), [f32([1, nan, -3], [2, 5, inf])]),
    Exact("argmax_of_nan", lambda x: x.argmax(-1), [f32([1, nan, 3, nan], [-inf, -inf, -inf, -inf])]),
    Exact("sum_of_nonfinite", lambda x: x.sum(-1), [f32([inf, 1, 2], [inf, -inf, 0], [1, nan, 2])]),
    Exact("matmul_of_nonfinite", jnp.matmul, [f32([inf, 1], [0, 2]), f32([0, 1, -1], [1, 1, inf])]),
    Exact("near_zero", lambda x: (jnp.log1p(x), jnp.expm1(x), jnp.tan(x)), [f32(1e-10, -1e-5, 0.3, -0.9, 0)]),
    Exact("roots", lambda x: (jnp.sqrt(x), lax.rsqrt(x)), [f32(-1, 0, 1e-30, 2, 1e30, inf)]),
    Exact("erfc_range", jax.scipy.special.erfc, [f32(-3, 0, 0.5, 2, 5)], tolerance=1e-4),
    Exact("subnormals", lambda x: x + x, [subnormal], subnormal + subnormal, tolerance=0),
    Exact("round_to_half", through(jnp.float16), [ties], tolerance=0),
    Exact("round_to_bfloat", through(jnp.bfloat16), [ties], tolerance=0),
    Case("half_elementwise", lambda a, b: jnp.tanh(a) * b + a, [half(5, 37), half(5, 37)], tolerance=4e-3),
    Case("half_softmax", nn.softmax, [half(7, 131)], tolerance=8e-3),
    Case("half_matmul", jnp.matmul, [half(13, 257), half(257, 35)], tolerance=2e-3),
    Case("bfloat_softmax", in_bfloat(nn.softmax), [rand(7, 131)], tolerance=4e-2),
    Case("bfloat_long_dot", in_bfloat(jnp.matmul), [np.ones((3, 2048), np.float32), np.ones((2048, 5), np.float32)]),
    Case("double_matmul", jnp.matmul, [double(13, 67), double(67, 19)], tolerance=1e-13),
    Case("double_softmax", nn.softmax, [double(5, 67) * 100], tolerance=1e-12),
    Exact(
        "double_functions",
        lambda x: (jnp.exp(x), jnp.log(abs(x)), jnp.sin(x), jnp.cos(x), jnp.tanh(x), jnp.sqrt(abs(x))),
        [np.array([-700, -3.3, 1e-9, 0.7, 41, 700])],
        tolerance=1e-12,
    ),
]
