"""Trains a classifier, written in JAX, on scikit-learn's handwritten digits."""

from itertools import pairwise
from typing import Any

import numpy as np
from common import parse_options, plot
from jax import nn
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import luminal
from luminal.training import AdamW, Trainer

WIDTHS, BATCH = (64, 128, 64, 10), 128


def predict(layers: Any, x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = nn.relu(x @ weight + bias)
    weight, bias = layers[-1]
    return x @ weight + bias


def loss(layers: Any, x: Any, labels: Any) -> Any:
    return -(nn.log_softmax(predict(layers, x)) * nn.one_hot(labels, 10)).sum(-1).mean()


def main() -> None:
    options = parse_options(__doc__, "digits", steps=600, budget=10)
    images, labels = load_digits(return_X_y=True)
    x, held_x, y, held_y = train_test_split(images / 16, labels, test_size=0.25, random_state=0)
    random = np.random.default_rng(0)
    layers = [(random.normal(0, (2 / n) ** 0.5, (n, m)), np.zeros(m)) for n, m in pairwise(WIDTHS)]

    trainer = Trainer(loss, layers, AdamW(3e-3), device=options.device, budget=options.budget)
    batches = (random.choice(len(x), BATCH, replace=False) for _ in range(options.steps))
    losses = [float(trainer.step(x[rows], y[rows])) for rows in batches]

    scores = luminal.jit(predict, device=options.device, budget=0)(trainer.parameters, held_x)
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, held-out accuracy {np.mean(np.argmax(scores, -1) == held_y):.1%}")
    plot({"loss": losses}, options.plot)


if __name__ == "__main__":
    main()
