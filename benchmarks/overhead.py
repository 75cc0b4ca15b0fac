"""Measures what a call through `torch.compile(backend="luminal")` costs beyond Dynamo's own guards and wrappers.

Each model adds its weights to a few numbers, so that its kernels take next to no time, and those are counted too.
Dynamo's own cost is that of a backend whose function returns a ready tensor.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import torch

CALLS_PER_ROUND = 50


class Sum(torch.nn.Module):
    def __init__(self, count: int, looks_up: bool) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(torch.randn(16) for _ in range(count))
        self.looks_up = looks_up

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.weights[0][x] if self.looks_up else x + 1
        for weight in self.weights:
            x = x + weight
        return x


def microseconds(function: Callable[[torch.Tensor], Any], x: torch.Tensor) -> float:
    return statistics.median(timeit.repeat(lambda: function(x), number=1, repeat=CALLS_PER_ROUND)) * 1e6


def measure(model: Sum, dynamic: bool, bounded: bool, rounds: int) -> tuple[float, float]:
    """The medians of Dynamo's own time, and of what Luminal adds to it."""
    x = torch.arange(16) if model.looks_up else torch.randn(16)
    ready = (model(x),)
    functions = []
    # Each has a function of its own, since Dynamo keeps its guards with the code.
    backends: list[tuple[Any, Any, Any]] = [
        (lambda x: model(x), lambda graph, inputs: lambda *arguments: ready, None),  # noqa: PLW0108
        (lambda x: model(x), "luminal", {"budget": 0, "fallback": False, "bound": None if bounded else False}),  # noqa: PLW0108
    ]
    torch.compiler.reset()
    for function, backend, options in backends:
        functions.append(torch.compile(function, backend=backend, options=options, fullgraph=True, dynamic=dynamic))
        torch.testing.assert_close(functions[-1](x), ready[0], rtol=1e-4, atol=1e-4)
    times = [[microseconds(function, x) for function in functions] for _ in range(rounds)]
    return statistics.median(own for own, _ in times), statistics.median(ours - own for own, ours in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    cases = {
        "no weights": (Sum(0, False), False, False),
        'no weights, dynamic shapes, `"bound": False`': (Sum(0, False), True, False),
        "no weights, dynamic shapes": (Sum(0, False), True, True),
        "4 weights": (Sum(4, False), False, False),
        "148 weights and an index check, as GPT-2": (Sum(148, True), False, False),
        "267 weights, as ResNet-50": (Sum(267, False), False, False),
    }
    print("| model | Dynamo, µs | Luminal beyond it, µs |\n|---|---|---|")
    with torch.no_grad():
        for name, (model, dynamic, bounded) in cases.items():
            own, added = measure(model, dynamic, bounded, rounds)
            print(f"| {name} | {own:.0f} | {added:.0f} |", flush=True)


if __name__ == "__main__":
    main()
