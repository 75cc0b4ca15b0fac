"""The usual jnp, lax and nn operations give what JAX itself gives."""

from functools import cached_property, partial
from math import inf, nan

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from jax.scipy import special

from harness import Case, check, f32, generator, i32, rand, seed, write
from tools import RUNNER, run

seed(7)


class Program(Case):
    """Checked against JAX in the program's own types, since many of these depend on the bits."""

    @cached_property
    def answers(self):
        with jax.enable_x64(self._has_wide_input()):
            return [np.asarray(r) for r in jax.tree.leaves(jax.jit(self.fn)(*self.inputs))]


def program(name, fn, *inputs, **options):
    return Program(name, fn, inputs, **options)


exact = partial(program, per_element=True)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    values = generator.integers(limits.min, limits.max, shape, dtype=dtype, endpoint=True)
    values.flat[:4] = [limits.min, limits.max, 0, 1]
    return values


def conv(layout, *arguments, **options):
    return lambda x, w: lax.conv_general_dilated(x, w, *arguments, dimension_numbers=layout, **options)


def pool(start, combine, *arguments):
    return lambda x: lax.reduce_window(x, start, combine, *arguments)


def squared_grad(fn, *numbers):
    return jax.grad(lambda *inputs: (fn(*inputs) ** 2).sum(), numbers or 0)


def each(*functions):
    return lambda *inputs: tuple(fn(*inputs) for fn in functions)


NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")
RANGE = f32(-inf, -1e30, -89, -2.5, -1, -0.5, -1e-6, -0.0, 0, 1e-20, 1e-3, 0.5, 0.999, 1, 1.5, 30, 1e30, inf, nan)
TIES = f32([1, 7, 7, 1], [nan, 2, nan, 3], [2, nan, 9, nan], [-inf] * 4, [inf] * 4, [0, -0.0, 0, -1])

WINDOWS = [
    program("conv_1d", conv(("NWC", "WIO", "NWC"), (2,), "SAME"), rand(2, 9, 3), rand(3, 3, 4)),
    program("conv_3d", conv(("NDHWC", "DHWIO", "NDHWC"), (1, 2, 1), "SAME"), rand(1, 4, 5, 3, 2), rand(2, 3, 2, 2, 3)),
    program("conv_cropped", conv(NCHW, (1, 2), ((1, 2), (0, -1))), rand(2, 3, 7, 8), rand(4, 3, 3, 2)),
    program("conv_grouped", conv(NHWC, (1, 1), "SAME", feature_group_count=2), rand(1, 5, 5, 4), rand(3, 3, 2, 6)),
    program("conv_multiplier", conv(NHWC, (2, 1), "SAME", feature_group_count=3), rand(1, 5, 5, 3), rand(3, 3, 1, 6)),
    program("conv_batch_group", conv(NHWC, (1, 1), "VALID", batch_group_count=2), rand(4, 5, 5, 3), rand(3, 3, 3, 6)),
    program(
        "conv_transposed", conv(NHWC, (1, 1), ((2, 1), (1, 2)), (2, 3), (1, 2)), rand(1, 4, 5, 2), rand(3, 2, 2, 3)
    ),
    program("conv_grad", squared_grad(conv(NHWC, (2, 2), "SAME"), 0, 1), rand(2, 6, 5, 2), rand(3, 3, 2, 3)),
    program("convolve", jnp.convolve, rand(9), rand(4)),
    program("pool_min", pool(inf, lax.min, (1, 2, 3, 1), (1, 2, 1, 1), "SAME"), rand(1, 5, 6, 2)),
    program("pool_sum", pool(0.0, lax.add, (1, 1, 2, 3), (1, 1, 2, 1), "SAME"), rand(1, 2, 5, 6)),
    program("pool_dilated", pool(-inf, lax.max, (2, 2), (1, 2), "SAME", (2, 1), (1, 2)), rand(5, 6)),
    program("pool_grad", squared_grad(pool(-inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")), rand(1, 4, 6, 2)),
    program("pool_overlap_grad", squared_grad(pool(-inf, lax.max, (1, 3, 3), (1, 2, 2), "SAME")), rand(2, 5, 6)),
    program("cumulative", lambda x: (x.cumsum(0), lax.cummax(x, 1), lax.cummin(x, 1, True), x.cumprod(1)), rand(3, 19)),
    program("cumlogsumexp", partial(lax.cumlogsumexp, axis=1), rand(3, 7)),
]

INDEXING = [
    program("take", lambda x, i: (x.take(i, 1), x.take(i, 0, mode="clip"), x[i, i]), rand(4, 5), i32(0, -1, 9, 2)),
    program("take_along_axis", partial(jnp.take_along_axis, axis=1), rand(2, 5), i32([0, 4, -1], [2, 2, 7])),
    program("take_known", lambda x: (x[i32(2, 0, 1)], x[:, jnp.arange(3) * 2], jnp.diag(x), x.trace()), rand(5, 5)),
    program("take_unsigned", lambda x, i: x[i], rand(300), np.array([0, 200, 255], np.uint8)),
    program("dynamic_slice", lambda x, i: (lax.dynamic_slice(x, i[:2], (2, 3)), x[i[2]]), rand(5, 6), i32(1, 9, -2)),
    program("dynamic_update_slice", lax.dynamic_update_slice, rand(5, 6), rand(2, 3), i32(1, 9)),
    program(
        "at_slices", lambda x, u: (x.at[1].set(u), x.at[1:3, ::2].add(2.0), x.at[:, 3].mul(5)), rand(4, 5), rand(5)
    ),
    program(
        "at_repeated",
        lambda x, i, u: (x.at[i].add(u), x.at[i].max(u), x.at[i].min(u), x.at[i].mul(u), x.at[i].set(u)),
        *(rand(5, 2), i32(1, 1, 4, 9, -2), rand(5, 2)),
    ),
    program("at_nonfinite", lambda x, i, u: x.at[i].set(u), f32(nan, inf, 1, 2), i32(1, 3), f32(5, -inf)),
    program("bincount", lambda i: (jnp.bincount(i, length=4), jnp.zeros(4, bool).at[i].set(True)), i32(1, 1, 3, 0, 1)),
    program("take_grad", squared_grad(lambda x, i: x[i]), rand(4, 5), i32(1, 3, 1)),
    program("take_along_axis_grad", squared_grad(partial(jnp.take_along_axis, axis=1)), rand(2, 5), i32([1], [4])),
    program("one_hot", partial(nn.one_hot, num_classes=5), i32(0, 4, -1, 7)),
    program("sort", lambda x: (x.sort(), x.argsort(0), *lax.top_k(x[0], 2)), TIES),
    program("unique", partial(jnp.unique, size=5), i32(0, 3, 1, 3, 2, 0)),
    program("batched_slice", jax.vmap(lambda x, i: lax.dynamic_update_slice(x, x[:2], [i])), rand(3, 6), i32(0, 3, 9)),
    program("at_unsigned", lambda x, i: (x.at[i].add(x), x.at[i].min(x)), integers(np.uint8, 5), i32(0, 3, 1, 3, 0)),
    program("searchsorted", jnp.searchsorted, f32(-1, 0, 0.5, 1, 3), rand(4)),
]

REDUCTIONS = [
    program("argmax", lambda x: (x.argmax(1), x.argmin(1), x.argmax(), x.argmin(0), jnp.nanargmax(x, 0)), TIES),
    program("argmax_long", lambda x: (x.argmax(1), x.argmin(1)), np.tile(TIES, (1, 300))),
    program("argmax_signed", lambda x: (x.argmax(1), x.argmin(1)), integers(np.int8, 3, 1100)),
    program("argmax_unsigned", lambda x: (x.argmax(1), x.argmin(1)), integers(np.uint8, 3, 1100)),
    program("argmax_bool", lambda x: ((x > 2).argmax(1), (x < 2).argmin(1), (x > 9).argmax(1)), rand(3, 1100)),
    program("any_all", lambda x: ((x > 3).any(1), (x > -1).all(0), jnp.count_nonzero(x > 0)), rand(5, 1100)),
    program(
        "min_max", lambda x: (x.min(1), x.max(1, initial=3), jnp.nanmin(x, 0), x.max(1, where=x < 5, initial=0)), TIES
    ),
    program("min_max_unsigned", lambda x: (x.min(1), x.max(1), x.sum()), integers(np.uint32, 3, 1100)),
    program(
        "prod",
        lambda x, i: (x.prod(1), x.prod(), i.prod(1)),
        1 + rand(3, 1100) / 99,
        integers(np.int32, 3, 1100) | 1,
        tolerance=1e-4,
    ),
    program(
        "bitwise_reduce",
        each(jnp.bitwise_or.reduce, jnp.bitwise_and.reduce, jnp.bitwise_xor.reduce),
        integers(np.int32, 1100, 3) & ~0x110 | 0x42,
    ),
    program(
        "two_results",
        lambda x: lax.reduce((x, -x), (1.0, -inf), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), [1]),
        abs(rand(3, 1100)),
        tolerance=1e-2,
    ),
    program("reduce_no_axis", lambda x: (x.sum(()), (x > 0).all(())), rand(3)),
    program("statistics", lambda x: (x.var(1), x.std(), jnp.nanmean(x, 0), nn.logsumexp(x, 1), jnp.ptp(x)), rand(4, 9)),
    program("reduce_nothing", lambda x: (x.sum(0), x.max(0, initial=-1.0), x.prod(0), x.any(), x.sum(1)), rand(0, 3)),
    program(
        "products",
        lambda a, b, v: (v @ v, a[0] @ v, v @ b[0], a @ b, jnp.einsum("bij,bjk->ki", a, b), jnp.kron(a, b)),
        rand(2, 3, 4),
        rand(2, 4, 5),
        rand(4),
    ),
    program(
        "integer_products",
        lambda a, b: (jnp.dot(a, b, preferred_element_type=jnp.int32), a @ b, (a > 0) @ (b > 99)),
        integers(np.int8, 3, 7),
        integers(np.int8, 7, 4),
    ),
    program("unsigned_product", lambda a: a @ a.T, integers(np.uint16, 3, 7)),
]

MOVES = [
    program(
        "pad_inside",
        lambda x, c: (lax.pad(x, c, ((1, 2, 1), (-1, 1, 2))), lax.pad(x, 3.0, ((-1, 2, 0), (1, -2, 1)))),
        rand(4, 5),
        rand(1)[0],
    ),
    program(
        "pad_modes",
        lambda x: [jnp.pad(x, ((2, 1), (3, 2)), m) for m in ("reflect", "edge", "wrap", "symmetric")],
        rand(4, 5),
    ),
    program("rearrange", each(jnp.flip, jnp.tril, jnp.rot90, jnp.diff, lambda x: jnp.tile(x, (2, 3))), rand(4, 5)),
    program("roll", lambda x, i: (jnp.roll(x, 2, 1), jnp.roll(x, i), x[::-2, 1::3]), rand(4, 5), i32(3)[0]),
    program("stack", lambda x: jnp.stack([x * i for i in range(40)], 1), rand(3, 2)),
    program("resize", lambda x: [jax.image.resize(x, (7, 3), m) for m in ("nearest", "linear", "cubic")], rand(4, 5)),
    program(
        "ranges", lambda x: x + jnp.linspace(0, 1, 5) + (jnp.arange(5) - 2) // 2 + jnp.arange(2, 12, 2) % 3, rand(5)
    ),
    program("wrapping_range", lambda x: x + jnp.arange(5, dtype=jnp.int8) * 100, np.zeros(5, np.int8)),
    program("move_nothing", lambda x, y: (jnp.concatenate([x, y]), jnp.pad(x, 1), x.T, y[:0]), rand(0, 3), rand(2, 3)),
]

CONTROL = [
    program(
        "scan", lambda x, w: lax.scan(lambda h, v: (jnp.tanh(h @ w + v), h.sum()), x[0], x), rand(5, 4), rand(4, 4)
    ),
    program("fori_loop", lambda x: lax.fori_loop(0, 4, lambda i, v: v.at[i].add(i) * 2, x), rand(5)),
    program(
        "cond",
        lambda x: (lax.cond(x.sum() > 0, jnp.log, jnp.cos, x), lax.switch(x.argmax(), [jnp.sin, abs], x)),
        f32(-3, -1, 2),
    ),
    program("checkpoint", squared_grad(jax.checkpoint(jnp.sin)), rand(3)),
    program("random", lambda key: jax.random.uniform(jax.random.wrap_key_data(key), (5,)), np.array([1, 2], np.uint32)),
]


def arithmetic(a, b):
    shifts = a >> (b & 63), a << (b & 63), lax.shift_right_logical(a, b & 7)
    divisions = a // b, a % b, lax.div(a, b), lax.rem(a, b)
    counts = lax.population_count(a), lax.clz(a)
    return a + b, a * b, -a, ~a, a < b, a >= b, jnp.maximum(a, b), jnp.sign(a), a**3, *shifts, *divisions, *counts


def casts(x):
    return [x.astype(dtype) for dtype in (bool, jnp.int8, jnp.uint16, jnp.int32, jnp.float32)]


INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
FUNCTIONS = (jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arccosh, jnp.arctanh, jnp.cbrt)
SPECIAL = (special.erfc, special.erfinv, special.gammaln, special.digamma, special.ndtr, special.i0e)

SCALARS = [
    *(exact(f"arithmetic_{t.__name__}", arithmetic, integers(t, 12), integers(t, 12)[::-1].copy()) for t in INTEGERS),
    *(exact(f"cast_{t.__name__}", casts, integers(t, 6)) for t in (np.int8, np.uint8, np.uint32, np.int64)),
    exact("cast_float", lambda x: casts(x) + casts(x > 0), f32(0, 0.5, 3.7, 120.9)),
    exact("functions", each(*FUNCTIONS), RANGE),
    exact("logarithms", each(jnp.log2, jnp.log10, jnp.log1p, jnp.expm1, jnp.tan, jnp.sqrt), RANGE),
    exact("special", each(*SPECIAL), f32(-0.9, -0.3, 0.1, 0.5, 0.9, 2.5), tolerance=1e-4),
    exact("binary", each(jnp.arctan2, jnp.hypot, jnp.logaddexp, jnp.floor_divide, jnp.nextafter), rand(9), rand(9)),
    exact("classes", each(jnp.sign, jnp.isfinite, jnp.isinf, jnp.signbit, jnp.nan_to_num, lax.round, jnp.trunc), RANGE),
    exact("bounds", lambda x: (jnp.clip(x, -1, 2), lax.clamp(-1.0, x, 2.0), jnp.fmax(x, 0), jnp.copysign(2, x)), RANGE),
    exact(
        "powers", lambda x, i: (x**3, x**-2, x**i, i ** (i & 3), *jnp.frexp(x)), f32(-2, 0.5, 3, 1), i32(-3, 2, 5, 0)
    ),
    exact(
        "bitcast", lambda x, i: (x.view(jnp.int32), x.view(jnp.uint8), i.view(jnp.int32)), rand(5), integers(np.int8, 8)
    ),
    exact(
        "narrow_floats", lambda x: (x.astype(jnp.float16) * 3, lax.reduce_precision(x, 5, 10)), rand(7), tolerance=1e-3
    ),
    exact("doubles", lambda x: (jnp.exp(x) @ x.T, jnp.cbrt(x)), abs(rand(3, 4)).astype(np.float64), tolerance=1e-12),
    program(
        "activations",
        each(nn.elu, nn.selu, nn.mish, nn.log_sigmoid, nn.glu, partial(nn.gelu, approximate=False)),
        rand(3, 8),
    ),
    program(
        "dot_algorithms",
        lambda a, b: [
            lax.dot_general(x, b, (((3, 0), (1, 3)), ((1,), (2,))), algorithm)
            for algorithm in ("BF16_BF16_F32", "BF16_BF16_F32_X3", "F16_F16_F16", "F32_F32_F32")
            for x in (a, a[:, :, :0])
        ],
        i32(*range(120)).reshape(2, 3, 4, 5).astype(np.float32) % 7,
        i32(*range(180)).reshape(6, 5, 3, 2).astype(np.float32) % 11,
    ),
    program("select_n", lambda i, x: lax.select_n(i, x, -x, x * x), i32(0, 1, 2), rand(3)),
]

CASES = WINDOWS + INDEXING + REDUCTIONS + MOVES + CONTROL + SCALARS


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case, tmp_path):
    check(case, tmp_path, "--device=reference")


@pytest.mark.full
@pytest.mark.parametrize("case", CASES, ids=str)
def test_cpu(case, tmp_path):
    check(case, tmp_path, "--budget=0")


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: lax.while_loop(lambda v: v.sum() < 9, lambda v: v + 1, x), "number of steps depends on data"),
        (lambda x: abs(lax.complex(x, x) ** 2), "complex<f32>"),
        (lambda x: abs(jnp.fft.fft(x)), "stablehlo.fft"),
    ],
)
def test_refusal_names_the_cause(fn, message, tmp_path):
    arguments = write(program("refused", fn, rand(4)), tmp_path)
    assert message in run(RUNNER, *arguments, "--budget=0", status=1).stderr
