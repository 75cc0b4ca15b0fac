"""`luminal.grad` and `luminal.value_and_grad` against JAX's."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

import luminal
from harness import f32, widened
from programs import models

rng = np.random.default_rng(0)


def rand(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def assert_close(got, want, tolerance=2e-5):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for pair in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        ours, theirs = (widened(np.asarray(each)) for each in pair)
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=0))


def model_parameter(case):
    return pytest.param(case, id=case.name, marks=[] if case.name == "routed_experts" else [pytest.mark.full])


@pytest.mark.parametrize("case", [model_parameter(case) for case in models.CASES])
def test_models(case):
    def loss(*inputs):
        results = jax.tree.leaves(case.fn(*inputs))
        return sum((y * np.sin(np.arange(1, y.size + 1, dtype=np.float32)).reshape(y.shape)).sum() for y in results)

    floats = tuple(i for i, x in enumerate(case.inputs) if x.dtype == np.float32)
    got = luminal.grad(loss, floats, budget=0)(*case.inputs)
    with jax.enable_x64(True):
        assert_close(got, jax.jit(jax.grad(loss, floats))(*map(widened, case.inputs)), case.tolerance)


def test_pytrees_keywords_and_aux():
    def loss(x, weights, power, scale=1.0):
        y = jnp.tanh(x @ weights["w"] + weights["b"][0])
        return scale * (y**power).mean(), {"top": y.argmax(-1)}

    arguments = (rand(5, 3), {"w": rand(3, 4), "b": [rand(4)], "unused": rand(2)}, 2)
    ours = luminal.value_and_grad(loss, (-2, 0), has_aux=True, static_argnums=2, budget=0)
    assert_close(ours(*arguments, scale=3.0), jax.value_and_grad(loss, (-2, 0), has_aux=True)(*arguments, scale=3.0))


def test_within_jit_and_scan_with_closures():
    def descend(grad):
        def steps(w, x, key):
            def step(w, key):
                return w - 0.1 * grad(lambda w: (jnp.sin(x @ w) * jax.random.uniform(key, (5,))).sum())(w), None

            return lax.scan(step, w, jax.random.split(key, 2))[0]

        return steps

    arguments = (rand(3), rand(5, 3), jax.random.key(1))
    assert_close(luminal.jit(descend(luminal.grad), budget=0)(*arguments), descend(jax.grad)(*arguments))


def test_stop_gradient_holds_at_each_order():
    def f(x):
        return jax.jit(lambda y: lax.stop_gradient(lax.stop_gradient(jnp.exp(y))) * y**3)(x)

    first = luminal.grad(f, budget=0)
    assert_close(first(0.7), jax.grad(f)(0.7))
    assert_close(luminal.grad(first, budget=0)(0.7), jax.grad(jax.grad(f))(0.7))


def test_activations_at_their_edges():
    functions = [nn.relu, nn.relu6, nn.sigmoid, nn.softplus, nn.log_sigmoid, nn.silu, nn.elu, nn.gelu, jnp.tanh]
    x = np.tile(f32(-100, -1, 0, 6, 100), (len(functions), 1))

    def total(x):
        return sum(f(row).sum() for f, row in zip(functions, x, strict=True))

    assert_close(luminal.grad(total, budget=0)(x), jax.grad(total)(x), 1e-5)


def test_smooth_functions_at_zero():
    functions = [jnp.arcsinh, jnp.sinh, jnp.arctanh, nn.softplus, nn.log_sigmoid, lambda x: jnp.logaddexp2(x, -x)]

    def slopes(grad):
        first = grad(lambda x: sum(f(each) for f, each in zip(functions, x, strict=True)))
        return lambda x: (first(x), grad(lambda x: first(x).sum())(x))

    ours = luminal.jit(slopes(luminal.grad), budget=0)
    for at in (0, -0.5):
        x = np.full(len(functions), at, np.float32)
        assert_close(ours(x), slopes(jax.grad)(x))


@pytest.mark.parametrize("transform", [jax.vmap, jax.jacfwd])
def test_jax_cannot_transform_a_gradient(transform):
    with pytest.raises(luminal.Error, match=r"use jax\.grad"):
        luminal.jit(transform(luminal.grad(jnp.sum)), budget=0)(f32(1, 2))


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.clip(gradient, -1, 1),))


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        (jnp.sin, [f32(1, 2)], {}, "must return one float of shape ()"),
        (jnp.sum, [np.int32(1)], {}, "only floats have gradients, and an argument holds int32"),
        (jnp.sum, [f32(1)], {"argnums": 1}, "argnums is 1, and the call has 1 positional arguments"),
        (jnp.sum, [f32(1)], {"has_aux": True}, "must return a pair"),
        (lambda _: 1.0, [{}], {}, "there is no array"),
        (clipped, [1.0], {}, "clipped has a derivative rule of its own"),
        (lambda x: jnp.frexp(x)[0], [1.0], {}, "has a derivative rule of its own"),
        (lambda x: lax.while_loop(lambda y: y < 9, lambda y: y * 2, x), [1.0], {}, "cannot differentiate the function"),
    ],
)
def test_refusals(function, arguments, options, message):
    with pytest.raises(luminal.Error, match=re.escape(message)):
        luminal.grad(function, budget=0, **options)(*arguments)


def causal_attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5
    position = jnp.arange(q.shape[-2])
    return nn.softmax(jnp.where(position[:, None] >= position, scores, -jnp.inf)) @ v


@pytest.mark.full
@pytest.mark.parametrize("layers", [1, 3])
def test_causal_attention_stores_no_scores(layers, capfd):
    def loss(q, k, v, weights):
        for _ in range(layers):
            q = causal_attention(q, k, v)
        return (q * weights).sum()

    arguments = [rand(2, 4096, 64) for _ in range(4)]
    ours = luminal.grad(loss, (0, 1, 2), budget=0, explain=True)
    assert_close(ours(*arguments), jax.jit(jax.grad(loss, (0, 1, 2)))(*arguments), 1e-4)
    stored = re.findall(r"^kernel .* -> ([\dx]+)x", "".join(capfd.readouterr()), re.MULTILINE)
    assert max(math.prod(map(int, shape.split("x"))) for shape in stored) < 4096**2
    assert ours.programs[0].report["arena_bytes"] < 2 * 4096**2 * 4


def deep(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w)
    return (x * x).sum()


@pytest.mark.full
@pytest.mark.parametrize("budget", [0, 5])
def test_memory_limit(budget):
    arguments = ([rand(256, 256) / 16 for _ in range(24)], rand(1024, 256))
    want = jax.grad(deep)(*arguments)
    free = luminal.grad(deep, budget=0)
    assert_close(free(*arguments), want, 1e-4)
    limit = free.programs[0].report["arena_bytes"] * 6 // 10
    limited = luminal.grad(deep, budget=budget, memory_limit=limit)
    assert_close(limited(*arguments), want, 1e-4)
    assert limited.programs[0].report["arena_bytes"] <= limit
    with pytest.raises(luminal.Error, match="no program fits the memory limit"):
        luminal.grad(deep, budget=0, memory_limit=limit, disable_rule="recompute")(*arguments)


def test_a_memory_limit_that_nothing_fits():
    with pytest.raises(luminal.Error, match=r"memory limit of 10 bytes: the smallest that was found needs \d+"):
        luminal.grad(deep, budget=0, memory_limit=10)([rand(32, 32)] * 2, rand(64, 32))
