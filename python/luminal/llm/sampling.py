"""Picks the next token from the logits."""

import math
import random

import numpy as np
from numpy.typing import NDArray

from luminal import Error

_NUMBERS = (int, float, np.integer, np.floating)


class Sampler:
    """Greedy at temperature 0. `top_p` keeps the fewest likeliest tokens whose probability, after the temperature,
    reaches it."""

    def __init__(self, temperature: float = 0.0, top_p: float = 1.0, seed: int | None = None) -> None:
        if not (isinstance(temperature, _NUMBERS) and 0 <= temperature < math.inf):
            raise Error(f"the temperature should be a number of at least 0, not {temperature!r}")
        if not (isinstance(top_p, _NUMBERS) and 0 < top_p <= 1):
            raise Error(f"top-p should be above 0 and at most 1, not {top_p!r}")
        if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
            raise Error(f"the seed should be an integer of at least 0, not {seed!r}")
        self._temperature, self._top_p = float(temperature), float(top_p)
        self._random = random.Random(None if seed is None else int(seed))

    def __call__(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())  # or the first NaN
        if not np.isfinite(logits[best]):
            raise Error(f"the model gave the logit {logits[best]}; its weights may be damaged")
        if self._temperature == 0:
            return best
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - logits[best]).astype(np.float64) / self._temperature)
        if self._top_p == 1:
            return self._draw(np.cumsum(weights))
        total = weights.sum()
        # All lighter tokens together weigh less than what is cut off, so they need not be sorted.
        tokens = np.flatnonzero(weights >= (1 - self._top_p) * total / len(weights))
        tokens = tokens[np.argsort(-weights[tokens], kind="stable")]
        sums = np.cumsum(weights[tokens])
        return int(tokens[self._draw(sums[: np.searchsorted(sums, self._top_p * total) + 1])])

    def _draw(self, sums: NDArray[np.float64]) -> int:
        return int(np.searchsorted(sums, self._random.random() * float(sums[-1]), side="right"))
