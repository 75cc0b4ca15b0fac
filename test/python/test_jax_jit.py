"""`luminal.jit` takes and gives what `jax.jit` does."""

import re
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from numpy.testing import assert_allclose, assert_array_equal

import luminal
from small_programs import whole_numbers

jit = partial(luminal.jit, budget=0)
X, W = whole_numbers(4, 8), whole_numbers(8, 8, seed=1)


class Pair(NamedTuple):
    first: Any
    second: Any


def plain(leaf):
    return np.asarray(jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf, float)


def assert_same(got, want, tolerance=1e-5):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (type(ours), jax.typeof(ours)) == (type(theirs), jax.typeof(theirs))
        assert_allclose(plain(ours), plain(theirs), rtol=tolerance, atol=tolerance)


def check(function, *args, tolerance=1e-5, **kwargs):
    compiled = jit(function)
    assert_same(compiled(*args, **kwargs), jax.jit(function)(*args, **kwargs), tolerance)
    return compiled


def test_pytrees_and_keywords():
    def layer(weights, x, *, unused, scale):
        return {"y": Pair(nn.relu(x @ weights["w"]) * scale, None), "same": [x, x], "fixed": 3}

    compiled = check(layer, {"w": jnp.asarray(W), "none": None}, X, unused=Pair(X, True), scale=2.0)
    assert compiled.__name__ == "layer"
    assert [spec.name for spec in compiled.programs[0].inputs][:3] == ["args[0]['w']", "args[1]", "kwargs['scale']"]


def test_compiles_once_for_each_kind_of_arguments():
    @luminal.jit(budget=0)
    def double(x):
        return x + x

    for x in (X, jnp.asarray(X + 1), X.astype(float), X.T, X.astype(np.int32), X):
        assert_same(double(x), jnp.add(x, x))
    assert len(double.programs) == 3
    with jax.enable_x64(True):
        assert double(X.astype(float)).dtype == np.float64
    double.clear_cache()
    assert not double.programs


@pytest.mark.parametrize("static", [{"static_argnums": 1}, {"static_argnames": "factor"}])
def test_static_arguments(static):
    def scale(x, factor=3):
        return x * factor if factor else -x

    compiled, x = jit(scale, **static), np.arange(3, dtype=np.int32)
    for args, kwargs in [((2,), {}), ((2.0,), {}), ((), {"factor": 0}), ((), {}), ((2,), {})]:
        assert_same(compiled(x, *args, **kwargs), jax.jit(scale, **static)(x, *args, **kwargs))
    assert len(compiled.programs) == 4


@pytest.mark.full
def test_methods_and_nesting():
    inner = jit(jnp.tanh)

    class Model(NamedTuple):
        w: Any

        @jit
        def apply(self, x):
            return inner(x @ self.w)

    assert_same(Model(W).apply(X), jnp.tanh(X @ W))
    assert not inner.programs


def test_weak_types_stay_weak():
    check(lambda x, y: (x * y, y + 1), jnp.asarray(X, jnp.bfloat16), 2.0)


@pytest.mark.full
def test_large_constants_are_parameters_and_fixed():
    table = whole_numbers(8, 1024)
    compiled = check(lambda x: x @ table + table[0, :1], X)
    before = compiled(X)
    table += 1
    assert_array_equal(compiled(X), before)
    assert [spec.shape for spec in compiled.programs[0].parameters] == [table.shape]


@pytest.mark.full
def test_gradients():
    loss = jax.value_and_grad(lambda w, i: nn.log_softmax(X @ w / 8)[:, i].mean(), (0, 1), allow_int=True)
    value, (slope, nothing) = jit(loss)(W, 2)
    assert_same((value, slope), (loss(W, 2)[0], loss(W, 2)[1][0]))
    assert nothing.dtype == jax.dtypes.float0


@pytest.mark.full
def test_random_keys():
    check(lambda key: (jax.random.split(key), jax.random.uniform(key, (5,))), jax.random.key(3))


def test_unsigned_factors_keep_their_values():
    def products(a, b):
        wide = {"preferred_element_type": jnp.int32}
        return jnp.dot(a, b, **wide), lax.conv(a[None, None], b[None, None], (1, 1), "VALID", **wide)

    check(products, np.full((3, 3), 200, np.uint8), np.full((3, 3), 255, np.uint8), tolerance=0)


def test_attention_in_bf16():
    q, k, v = (
        jnp.asarray(whole_numbers(2, 16, heads, 8, seed=i) / 4, jnp.bfloat16) for i, heads in enumerate((4, 2, 2))
    )
    check(partial(nn.dot_product_attention, is_causal=True), q, k, v, tolerance=2e-2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jit(jnp.add)(X, "one"), "an argument holds a str, which is no array: make it static"),
        (lambda: jit(lambda x, n: x, static_argnums=1)(X, []), "static arguments must be hashable"),
        (lambda: jit(lambda x: x, static_argnames="y"), "invalid argnames {'y'}"),
        (lambda: jit(3), "needs a function, not a int"),
        (lambda: jit(jnp.sin, bugdet=1)(X), "did you mean budget?"),
        (lambda: jax.grad(jit(jnp.sin))(1.0), "apply luminal.jit last"),
        (lambda: jax.grad(lambda y: jit(lambda x: x * y)(1.0))(1.0), "apply luminal.jit last"),
        (lambda: jit(lambda x: abs(jnp.fft.fft(x)))(X), "stablehlo.fft"),
        (lambda: jit(lambda x: jax.debug.print("{}", x))(X), "side effects"),
        (lambda: jit(lambda x: lax.while_loop(lambda v: v < 9, jnp.exp, x))(1.0), "test_jax_jit.py:"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(luminal.Error, match=re.escape(message)):
        call()
