"""Times luminal-runner from start to exit on the tests' three-layer decoder, once its search is cached."""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def write_decoder(folder: Path) -> list[str]:
    """Exports the decoder; gives the runner's arguments for it."""
    sys.path[:0] = [str(ROOT / "test/python"), str(ROOT / "utils")]
    [case] = [case for case in importlib.import_module("programs.models").CASES if case.name == "decoder"]
    return [str(argument) for argument in importlib.import_module("harness").write(case, folder)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.warm_start", description=__doc__)
    parser.add_argument("--budget", default="10", help="seconds of search in the first run (default: 10)")
    budget = parser.parse_args().budget

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [f"{ROOT}/build/bin/luminal-runner", *write_decoder(folder), f"--output=@{folder}/output.npy"]
        command += [f"--budget={budget}", f"--cache-dir={folder}/cache", f"--report={folder}/report.json"]
        seconds, measured = [], []
        for _ in range(6):
            start = time.perf_counter()
            if subprocess.run(command, check=False).returncode:
                return 1
            seconds.append(time.perf_counter() - start)
            measured.append(json.loads((folder / "report.json").read_text())["candidates_measured"])

    warm = seconds[1:]
    print(f"first run: {seconds[0]:.2f} s, {measured[0]} candidates measured")
    print(f"second run: {warm[0]:.2f} s, {measured[1]} candidates measured")
    print(
        f"median of {len(warm)} cached runs: {statistics.median(warm):.2f} s, {sum(measured[1:])} candidates measured"
    )
    return 1 if any(measured[1:]) else 0


if __name__ == "__main__":
    sys.exit(main())
