"""Measures tokens per second as `llama-bench` does: on random tokens, without a tokenizer and without sampling."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from luminal import Error
from luminal.llm.checkpoint import Checkpoint
from luminal.llm.model import ContextError


class Test(NamedTuple):
    """One of `prompt` and `generated` is zero."""

    prompt: int  # tokens fed at once
    generated: int  # tokens fed one by one
    depth: int  # tokens in the cache beforehand

    def __str__(self) -> str:
        name = f"pp{self.prompt}" if self.prompt else f"tg{self.generated}"
        return f"{name} @ d{self.depth}" if self.depth else name


def plan(prompts: Sequence[int], generated: Sequence[int], depths: Sequence[int]) -> list[Test]:
    sizes = [(count, 0) for count in prompts if count] + [(0, count) for count in generated if count]
    if not sizes:
        raise Error("there is nothing to measure: the prompt and the generation are both of 0 tokens")
    return [Test(*size, depth) for depth in depths for size in sizes]


class Bench:
    def __init__(self, checkpoint: Checkpoint, tests: Sequence[Test], context: int | None, **options: Any) -> None:
        from luminal.llm.engine import Engine

        longest = max(tests, key=sum)
        if context is not None and context < sum(longest):
            raise ContextError(f"{longest} needs a context of {sum(longest)} tokens, not {context}")
        self._checkpoint, self._tests = checkpoint, tests
        self._engine = Engine(checkpoint, context or sum(longest), **options)
        self._engine.prepare(sorted({test.prompt or 1 for test in tests}))
        self._random = random.Random(0)

    def run(self, repetitions: int) -> Iterator[tuple[Test, dict[str, Any]]]:
        """Each test's figures, under llama-bench's names where it has them."""
        for test in self._tests:
            self._time(test._replace(generated=min(test.generated, 1)))
            times = [self._time(test) for _ in range(repetitions)]
            rates = [(test.prompt + test.generated) * 1e9 / nanoseconds for nanoseconds in times]
            figures = {
                "model_filename": self._checkpoint.name,
                "model_size": sum(tensor.nbytes for tensor in self._checkpoint.tensors.values()),
                "weight_bytes": int(self._engine.weight_bytes),
                "n_ctx": int(self._engine.context),
                "n_prompt": test.prompt,
                "n_gen": test.generated,
                "n_depth": test.depth,
                "avg_ns": round(statistics.fmean(times)),
                "stddev_ns": round(_deviation(times)),
                "avg_ts": statistics.fmean(rates),
                "stddev_ts": _deviation(rates),
                "samples_ns": times,
                "samples_ts": rates,
            }
            yield test, figures

    def _time(self, test: Test) -> int:
        engine = self._engine
        if engine.length < test.depth:
            engine.feed(self._draw(test.depth - engine.length))
        engine.truncate(test.depth)
        feeds = [self._draw(test.prompt)] if test.prompt else [self._draw(1) for _ in range(test.generated)]
        start = time.perf_counter_ns()
        for tokens in feeds:
            engine.feed(tokens)
        return time.perf_counter_ns() - start

    def _draw(self, count: int) -> list[int]:
        return self._random.choices(range(self._checkpoint.config.vocabulary), k=count)


def _deviation(samples: Sequence[float]) -> float:
    return statistics.stdev(samples) if len(samples) > 1 else 0.0
