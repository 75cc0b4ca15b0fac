"""Right candidates pass the search's check, even where rounding changes the answer by much."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax, nn

from harness import export, indices, rand
from tools import RUNNER, run

A, B, C = rand(67, 130), rand(130, 203), rand(203, 41)


def normalise(x):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def quantise(a, b, c):
    scale = abs(a @ b).max(-1, keepdims=True) / 127
    return jnp.round(a @ b / scale).astype(jnp.int8).astype(jnp.float32) @ c * scale


def narrow(dtype, fn):
    return lambda *inputs: fn(*(x.astype(dtype) for x in inputs))


def overflowing(a):
    return a ** (a * 9), jnp.expm1(a * 40), jnp.fmod(a * 1e3, a[::-1]), jnp.cos(a * 1e9), jax.scipy.special.erfc(a * 4)


def lowest_mask(a, b):
    return nn.softmax(a + jnp.where(jnp.tri(*a.shape, dtype=bool), 0, jnp.finfo(jnp.float32).min)) @ b


QUICK = {
    "quantise": (quantise, [A, B, C]),
    "poles": (lambda a, b: (jnp.tan(a @ b * 30), jnp.log(a @ b), 1 / (a @ b), jnp.sin(jnp.exp(a @ b * 9))), [A, B]),
    "computed_gather": (lambda a, b, c: c[(a @ b * 9).astype(jnp.int32)[:, :9]].sum(1), [A, B, C]),
    "bfloat": (narrow(jnp.bfloat16, lambda a, b: normalise(a) @ b), [A, B]),
}
SLOW = {
    "floor": (lambda a, b, c: jnp.floor(a @ b * 100) @ c, [A, B, C]),
    "comparisons": (lambda a, b: ((a @ b > 0).sum(-1), jnp.sign(a @ b)), [A, B]),
    "argmax": (lambda a, b: ((a @ b).argmax(-1), (a @ b).argmin(0)), [A, B]),
    "half": (narrow(jnp.float16, lambda a, b, c: nn.gelu(normalise(a) @ b) @ c), [A, B, C]),
    "overflow": (overflowing, [A]),
    "unshifted": (lambda a, b: jnp.exp(a * 30) / jnp.exp(a * 30).sum(-1, keepdims=True) @ b, [A, B]),
    "cancellation": (lambda a: ((a - a.mean()).sum(), (a * a).mean(-1) - a.mean(-1) ** 2), [A]),
    "wrapping": (lambda i, j: (i @ j * 123456789, i @ j // (i @ j % 7)), [indices(9, 67, 130), indices(9, 130, 41)]),
    "long_sums": (lambda x: ((x * x).sum(), (x * 0 + 0.1).sum(), (x > 0).mean()), [rand(1500, 1700)]),
    "lowest_mask": (lowest_mask, [A, B]),
    "masked_nan": (lambda a, b: nn.softmax(jnp.where(a > 1.9, a, -jnp.inf)) @ jnp.log(b), [A, B]),
    "bits": (lambda a, b: lax.bitcast_convert_type(a @ b, jnp.int32) >> 20, [A, B]),
}


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.full) for name in SLOW)])
def test_random_candidates_agree(name, tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(export(*(QUICK | SLOW)[name]))
    done = run(RUNNER, path, "--budget=0", f"--check-candidates={3 if name in QUICK else 10}")
    assert "warning" not in done.stderr
