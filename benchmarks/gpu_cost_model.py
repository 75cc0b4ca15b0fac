"""How well the cost model orders schedules that were timed on an H100. docs/gpu-cost-model.md has the method."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from benchmarks.measured_schedules import Row, express, missing_knobs, read_table

ROOT = Path(__file__).resolve().parents[1]
TOOL = ROOT / "build/bin/luminal-price-kernels"
CONSTANTS = ROOT / "lib/Transforms/Cost/GpuConstants.def"
TARGET = "cuda:sm_90a"
FLOOR_MICROSECONDS = 6  # what the table's method adds to any kernel
TIE = 1.1

Numbers = NDArray[np.float64]


class Pricer:
    """The compiler's own model, applied to some rows."""

    def __init__(self, process: subprocess.Popen[str], rows: Sequence[Row]) -> None:
        self.process, self.rows = process, rows
        first = json.loads(self.read())
        self.constants: dict[str, float] = dict(first["constants"])
        self.kernels: list[dict[str, float]] = first["kernels"]
        self.launch_seconds: float = first["launch_seconds"]
        for row, kernel in zip(rows, self.kernels, strict=True):
            if "problem" in kernel:
                raise RuntimeError(f"the kernel of {row} {kernel['problem']}")

    def read(self) -> str:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise RuntimeError(f"{TOOL.name} failed")
        return line

    def microseconds(self, constants: Numbers | None = None) -> Numbers:
        """As the table would show them: with the constants that are built in, or with others."""
        if constants is None:
            seconds = np.array([kernel["seconds"] for kernel in self.kernels])
        else:
            print(*constants, file=self.process.stdin, flush=True)
            seconds = np.array(self.read().split(), dtype=float)
        return np.asarray((seconds - self.launch_seconds) * 1e6 + FLOOR_MICROSECONDS)


@contextmanager
def price(rows: Sequence[Row]) -> Iterator[Pricer]:
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        print(*map(express, rows), file=file, flush=True)
        command = [str(TOOL), file.name, TARGET]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Pricer(process, rows)


def half(held_out: bool) -> list[Row]:
    return [row for row in read_table() if row.is_held_out == held_out and not any(missing_knobs(row))]


@dataclass(frozen=True)
class Score:
    rows: int
    pairs: int  # whose measured times are no tie
    right: int
    pick: float  # the measured time of the model's first, over the best


def score(measured: Sequence[float], modelled: Sequence[float]) -> Score:
    """Where the model cannot tell two rows apart, it is taken to choose the slower."""
    rows = sorted(zip(measured, modelled, strict=True))
    verdicts = [fast[1] < slow[1] for fast, slow in combinations(rows, 2) if slow[0] > TIE * fast[0]]
    pick = max(time for time, model in rows if model == min(modelled))
    return Score(len(rows), len(verdicts), sum(verdicts), pick / rows[0][0])


def score_problems(rows: Sequence[Row], modelled: Numbers) -> dict[str, Score]:
    scores = {}
    for problem in sorted({row.problem for row in rows}):
        own = [i for i, row in enumerate(rows) if row.problem == problem]
        scores[problem] = score([rows[i].microseconds for i in own], modelled[own].tolist())
    return scores


def overall(scores: Sequence[Score]) -> Score:
    rows, pairs, right = (sum(getattr(one, name) for one in scores) for name in ("rows", "pairs", "right"))
    return Score(rows, pairs, right, max(one.pick for one in scores))


def fit(pricer: Pricer) -> dict[str, float]:
    """Robust least squares of log times. Each constant is drawn weakly to its guess, where the search starts."""
    pull, outlier, farthest = 0.1, 0.1, np.log(8)
    text = CONSTANTS.read_text()
    guesses = np.array([float(guess) for guess in re.findall(r"^CONSTANT\(\w+, ([^,]+),", text, re.MULTILINE)])
    measured = np.array([row.microseconds for row in pricer.rows])
    # The charge for a spill is meant to exceed its cost.
    counts = np.array([kernel["spilled"] == 0 for kernel in pricer.kernels])

    def errors(moves: Numbers) -> Numbers:
        ratios = pricer.microseconds(guesses * np.exp(moves)) / measured
        return np.concatenate([np.log(ratios[counts]), pull * moves])

    start = np.zeros(len(guesses))
    found = least_squares(errors, start, bounds=(-farthest, farthest), loss="soft_l1", f_scale=outlier)
    values = guesses * np.exp(found.x)
    return {name: float(f"{value:.3g}") for name, value in zip(pricer.constants, values, strict=True)}


def write_constants(constants: dict[str, float]) -> None:
    def replace(line: re.Match[str]) -> str:
        return f"CONSTANT({line[1]}, {line[2]}, {constants[line[1]]:g})"

    CONSTANTS.write_text(re.sub(r"^CONSTANT\((\w+), ([^,]+), [^)]+\)", replace, CONSTANTS.read_text(), flags=re.M))


def report(rows: Sequence[Row], modelled: Numbers) -> None:
    scores = score_problems(rows, modelled)
    total = overall(list(scores.values()))
    print("| problem | rows | pairs | ordered rightly | pick / best |\n|---|---|---|---|---|")
    for problem, one in [*scores.items(), ("all", total)]:
        share = f"{one.right / one.pairs:.1%}" if one.pairs else ""
        print(f"| {problem} | {one.rows} | {one.pairs} | {share} | {one.pick:.2f} |")
    errors = np.abs(np.log(modelled / [row.microseconds for row in rows]))
    print(f"\nThe median error of a time is {np.expm1(np.median(errors)):.1%}.")


def report_coverage() -> None:
    rows = read_table()
    kept = Counter(row.kind for row in rows if not any(missing_knobs(row)))
    print(f"{kept.total()} of {len(rows)} rows are expressed:")
    for kind, count in Counter(row.kind for row in rows).items():
        print(f"{kept[kind]:5} of {count} {kind}")
    print("The others need, first of all:")
    for why, count in Counter(why for row in rows for why in list(missing_knobs(row))[:1]).most_common():
        print(f"{count:5} {why}")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_cost_model", description=__doc__)
    parser.add_argument(
        "action",
        choices=["coverage", "fit", "training", "held-out"],
        help=f"count the rows that are expressed; fit the training half and rewrite {CONSTANTS.name}; or score a half",
    )
    parser.add_argument("--rows", action="store_true", help="also print each row's measured and modelled time")
    options = parser.parse_args(arguments)
    if options.action == "coverage":
        report_coverage()
        return 0
    if not TOOL.exists():
        parser.error(f"{TOOL} is missing: run `make build`")
    rows = half(held_out=options.action == "held-out")
    with price(rows) as pricer:
        modelled = pricer.microseconds()
        if options.action == "fit":
            constants = fit(pricer)
            write_constants(constants)
            modelled = pricer.microseconds(np.array(list(constants.values())))
        if options.rows:
            for row, time in zip(rows, modelled, strict=True):
                print(f"{row.microseconds:9.1f} {time:9.1f}  {row}")
    report(rows, modelled)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
