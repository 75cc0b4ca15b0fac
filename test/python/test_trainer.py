"""`luminal.training.Trainer` with JAX functions, and the training examples."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import luminal
from luminal.training import SGD, AdamW, Trainer
from tools import ROOT, run

rng = np.random.default_rng(0)


def rand(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def loss(weights, x, y):
    return jnp.square(jnp.tanh(x @ weights["w"]) + weights["b"] - y).mean()


START = {"w": rand(6, 3), "b": rand(3)}
BATCHES = [(rand(5, 6), rand(5, 3)) for _ in range(6)]


def by_hand(optimizer, rates):
    weights = {name: value.astype(float) for name, value in START.items()}
    first, second, losses = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0), []
    for step, (batch, rate) in enumerate(zip(BATCHES, rates, strict=True), 1):
        value, gradients = jax.value_and_grad(loss)(weights, *batch)
        losses.append(value)
        for name, gradient in jax.device_get(gradients).items():
            if isinstance(optimizer, SGD):
                first[name] = optimizer.momentum * first[name] + gradient + optimizer.weight_decay * weights[name]
                weights[name] -= rate * first[name]
                continue
            a, b = optimizer.betas
            first[name], second[name] = a * first[name] + (1 - a) * gradient, b * second[name] + (1 - b) * gradient**2
            change = first[name] / (1 - a**step) / (np.sqrt(second[name] / (1 - b**step)) + optimizer.eps)
            weights[name] -= rate * (change + optimizer.weight_decay * weights[name])
    return losses, weights


@pytest.mark.parametrize(
    ("optimizer", "device"),
    [
        (SGD(0, weight_decay=0.1), "cpu"),
        (SGD(0, momentum=0.9, weight_decay=0.1), "cpu"),
        (AdamW(weight_decay=0.1), "cpu"),
        (AdamW(), "vulkan"),
    ],
)
def test_steps_with_a_changing_rate(optimizer, device):
    rates = np.linspace(0.1, 0.01, len(BATCHES))
    want_losses, want = by_hand(optimizer, rates)
    before = jax.tree.map(np.copy, START)
    trainer, losses = Trainer(loss, START, optimizer, device=device, budget=0), []
    for batch, optimizer.lr in zip(BATCHES, rates, strict=True):
        losses.append(trainer.step(*batch))
    np.testing.assert_allclose(losses, want_losses, rtol=1e-5)
    for name, value in trainer.parameters.items():
        np.testing.assert_allclose(value, want[name], atol=1e-5)
        assert np.array_equal(START[name], before[name])
    assert len(trainer.programs) == 1


def test_a_gradient_is_used_up_before_the_next_is_computed():
    def deep(weights, x):
        for weight in weights:
            x = jnp.tanh(x @ weight)
        return jnp.square(x).sum()

    weights, x = [rand(512, 512) / 23 for _ in range(6)], rand(8, 512)
    trainer = Trainer(deep, weights, SGD(0.1, momentum=0.5), budget=0)
    trainer.step(x)
    for got, weight, gradient in zip(trainer.parameters, weights, jax.grad(deep)(weights, x), strict=True):
        np.testing.assert_allclose(got, weight - 0.1 * gradient, atol=1e-5)
    assert trainer.programs[0].report["arena_bytes"] < 2 * weights[0].nbytes


def test_resuming_and_another_shape(tmp_path):
    first = Trainer(loss, START, AdamW(0.1), budget=0)
    first.step(*BATCHES[0])
    np.savez(tmp_path / "state.npz", **first.state_dict())
    second = Trainer(loss, first.parameters, AdamW(0.1), budget=0)
    second.load_state_dict(np.load(tmp_path / "state.npz"))
    for trainer in (first, second):
        trainer.step(*(x[:2] for x in BATCHES[1]))
    assert np.array_equal(first.parameters["w"], second.parameters["w"])
    assert (len(first.programs), second.steps) == (2, 2)

    with pytest.raises(luminal.Error, match="has version 2, and this release reads version 1"):
        second.load_state_dict(first.state_dict() | {"version": 2})
    with pytest.raises(luminal.Error, match="another optimizer"):
        Trainer(loss, START, SGD(0.1)).load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((loss, START, "adam"), "the optimizer should be"),
        ((loss, START, AdamW(-1)), "lr should be a number from 0"),
        ((loss, START, AdamW(betas=(1, 0.9))), "each of betas should be a number from 0 to below 1"),
        ((loss, {"w": np.arange(3)}, AdamW()), "a pytree with arrays of floats"),
        ((lambda weights, x, y: x, START, AdamW()), "must return one float"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(luminal.Error, match=message):
        Trainer(*arguments, budget=0).step(*BATCHES[0])


def run_example(name, folder, *options):
    output = run(sys.executable, ROOT / f"examples/training/{name}.py", *options, cwd=folder).stdout
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return output


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_digits(device, tmp_path):
    output = run_example("digits", tmp_path, f"--device={device}", "--budget=3")
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) >= 95


@pytest.mark.full
def test_gpt(tmp_path):
    output = run_example("gpt", tmp_path, "--budget=0", "--steps=200")
    first, last = map(float, re.search(r"loss ([\d.]+) -> ([\d.]+)", output).groups())
    assert last < first / 2


@pytest.mark.full
def test_cartpole(tmp_path):
    # CartPole-v0 counts as solved from a mean of 195.
    assert float(re.search(r"-> ([\d.]+) of 200", run_example("cartpole", tmp_path))[1]) >= 195
