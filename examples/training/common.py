"""The command line and the plot that the training examples share."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure


def parse_options(description: str | None, name: str, steps: int, budget: float) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--budget", type=float, default=budget, help=f"seconds of search (default: {budget})")
    parser.add_argument("--steps", type=int, default=steps, help=f"default: {steps}")
    parser.add_argument("--plot", type=Path, default=Path(f"{name}.png"), help=f"default: {name}.png")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if not options.plot.parent.is_dir():
        parser.error(f"there is no folder {options.plot.parent}")
    return options


def plot(curves: Mapping[str, Sequence[float]], path: Path) -> None:
    figure = Figure(figsize=(6, 3 * len(curves)), layout="constrained")
    for row, (label, values) in enumerate(curves.items(), 1):
        figure.add_subplot(len(curves), 1, row, xlabel="step", ylabel=label).plot(values)
    figure.savefig(path)
    print(f"wrote {path}")
