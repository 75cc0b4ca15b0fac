"""The test programs as the bundle stores them, and their check.

Their tensors take over 500 MB. So a large input repeats with a prime period, and only one period is stored. Of a
large answer only a sample is stored, and the whole result is compared with the CPU back end's.
"""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.cuda.processes import OUT_OF_TIME, RUNNER, RunError, run, stopping
from comparison import Array, allowance, difference

VERSION = 1
PERIOD = 4099
MOST_WHOLE, SAMPLE = 16384, 2048
# A program that hangs leaves time for the others.
MOST_SECONDS = 120
BFLOAT16 = "|V2"


def sampled_positions(size: int) -> Array:
    """Spread by a prime step, so that they fall in no one row or column. The last element is among them."""
    return (size - 1 - np.arange(SAMPLE) * 1_000_003) % size


def widened(values: Array) -> Array:
    if values.dtype.str == BFLOAT16:
        values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float64) if values.dtype.kind == "f" else values


@dataclass(frozen=True)
class Program:
    """Its text is in NAME.mlir, and its tensors are in NAME.npz."""

    name: str
    input_shapes: Sequence[Sequence[int]]
    result_shapes: Sequence[Sequence[int]]
    result_types: Sequence[str]
    tolerance: float
    per_element: bool
    floor: float = 0  # an error that any element may have in addition

    def allowed(self, want: Array) -> Array:
        return allowance(want, self.tolerance, self.per_element) + self.floor

    def store(self, folder: Path, text: str, inputs: Sequence[Array], answers: Sequence[Array]) -> None:
        arrays: dict[str, Array] = {}
        for i, value in enumerate(inputs):
            period = value.ravel()[:PERIOD]
            repeats = value.size > PERIOD and np.resize(period, value.shape).tobytes() == value.tobytes()
            kept = period if repeats else value.ravel()
            arrays[f"input{i}"] = kept.view(BFLOAT16) if kept.dtype.kind == "V" else kept
        for i, want in enumerate(answers):
            arrays[f"answer{i}"] = want
            if want.size > MOST_WHOLE:
                at = np.unravel_index(sampled_positions(want.size), want.shape)
                arrays[f"answer{i}"], arrays[f"allowed{i}"] = want[at], self.allowed(want)[at].astype(np.float32)
        (folder / f"{self.name}.mlir").write_text(text)
        np.savez(folder / f"{self.name}.npz", allow_pickle=False, **arrays)


def write_index(folder: Path, programs: Sequence[Program]) -> None:
    (folder / "index.json").write_text(json.dumps({"version": VERSION, "programs": [asdict(p) for p in programs]}))


def read_index(folder: Path) -> list[Program]:
    index = json.loads((folder / "index.json").read_text())
    if index["version"] != VERSION:
        raise RunError(f"{folder}/index.json has version {index['version']}, and this check reads {VERSION}")
    return [Program(**entry) for entry in index["programs"]]


@dataclass(frozen=True)
class Checker:
    folder: Path
    device: str
    wrappers: Sequence[Sequence[str]]  # a program runs once under each
    deadline: float

    def check(self, program: Program) -> None:
        """Raises RunError unless the program is right."""
        deadline = min(self.deadline, time.monotonic() + MOST_SECONDS)
        with tempfile.TemporaryDirectory() as scratch, np.load(self.folder / f"{program.name}.npz") as stored:
            command = [RUNNER, self.folder / f"{program.name}.mlir", "--budget=0", "--no-cache", "--threads=1"]
            for i, shape in enumerate(program.input_shapes):
                np.save(f"{scratch}/input{i}.npy", np.resize(stored[f"input{i}"], shape))
                command.append(f"--input=@{scratch}/input{i}.npy")
            outputs = [Path(f"{scratch}/output{i}.npy") for i in range(len(program.result_types))]
            command += [f"--output=@{path}" for path in outputs]

            def results_on(device: str, wrapper: Sequence[str] = ()) -> list[Array]:
                run([*wrapper, *command, f"--device={device}"], deadline)
                return [np.load(path) for path in outputs]

            on_cpu: list[Array] = []
            for wrapper in self.wrappers:
                for i, result in enumerate(results_on(self.device, wrapper)):
                    kind = result.dtype.str, result.shape
                    if kind != (program.result_types[i], tuple(program.result_shapes[i])):
                        raise RunError(f"result {i} has the type and shape {kind}")
                    got, want = widened(result), stored[f"answer{i}"]
                    if f"allowed{i}" not in stored:
                        problem = difference(got, want, program.allowed(want))
                    elif problem := difference(got.ravel()[sampled_positions(got.size)], want, stored[f"allowed{i}"]):
                        problem = f"in the sample, {problem}"
                    else:
                        on_cpu = on_cpu or [widened(value) for value in results_on("cpu")]
                        # Each of the two may be off by the tolerance.
                        problem = difference(got, on_cpu[i], 2 * program.allowed(on_cpu[i]))
                        problem = problem and f"against the CPU, {problem}"
                    if problem:
                        raise RunError(f"result {i}: {problem}")

    def check_all(self, programs: Sequence[Program], jobs: int) -> Iterator[tuple[str, str | None]]:
        """Each program's name, with its fault or None."""

        def outcome(program: Program) -> tuple[str, str | None]:
            try:
                if time.monotonic() >= self.deadline or stopping.is_set():
                    raise RunError(OUT_OF_TIME)
                self.check(program)
            except (RunError, OSError) as error:
                return program.name, str(error)
            return program.name, None

        with ThreadPoolExecutor(jobs) as pool:
            try:
                yield from pool.map(outcome, programs)
            except BaseException:
                stopping.set()
                raise
