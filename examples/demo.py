"""Searches for a fast form of network.mlir, checks it, shows it, and compares it with the unoptimised program."""

import argparse
import json
import math
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNNER = HERE.parent / "build/bin/luminal-runner"
SHAPES = [(64, 256), (256, 512), (512,), (512, 256), (256, 10)]


def write_random_npy(path: Path, shape: tuple[int, ...], generator: random.Random) -> None:
    """Written out here so that the demo needs no Python package."""
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117).encode() + b"\n"
    values = [generator.gauss(0, shape[0] ** -0.5) for _ in range(math.prod(shape))]
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack(f"<H118s{len(values)}f", len(header), header, *values))


def demo(folder: Path, budget: str) -> None:
    generator = random.Random(0)
    inputs = []
    for i, shape in enumerate(SHAPES):
        write_random_npy(folder / f"input{i}.npy", shape, generator)
        inputs.append(f"--input=@input{i}.npy")

    def step(title: str, *options: str) -> dict[str, float]:
        print(f"\n== {title}\n$ luminal-runner examples/network.mlir --input=... {' '.join(options)}", flush=True)
        command = [str(RUNNER), str(HERE / "network.mlir"), *inputs, *options, "--report=report.json"]
        subprocess.run(command, cwd=folder, check=True)
        return dict(json.loads((folder / "report.json").read_text()))

    check = "--expected-output=@reference.npy"
    search = [f"--budget={budget}", "--cache-dir=cache"]
    step("The right answer, from the f64 interpreter", "--device=reference", "--output=@reference.npy")

    found = step(f"Search for {budget} s, and check the winner against that answer", *search, check)
    print(f"{found['candidates_measured']} candidates measured, {found['candidates_rejected']} rejected")

    best = step("The winner, now from the cache", *search, check, "--explain", "--benchmark")

    rules = subprocess.check_output([RUNNER, "--list-rules"], text=True).splitlines()
    disabled = [f"--disable-rule={rule.split()[0]}" for rule in rules]
    plain = step("The same program with no rule applied", "--budget=0", "--no-cache", *disabled, check, "--benchmark")

    print("\n== Result")
    for name, report in (("unoptimised", plain), ("winner", best)):
        memory = f"{report['arena_bytes'] / 1024:,.0f} KiB of intermediates"
        print(f"{name:12}{report['median_ms']:9.3f} ms, {report['kernels']} kernels, {memory}")
    print(f"Both agree with the reference. Speed-up: {plain['median_ms'] / best['median_ms']:.1f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="15", help="seconds of search (default: 15)")
    budget = parser.parse_args().budget
    with tempfile.TemporaryDirectory() as folder:
        try:
            demo(Path(folder), budget)
        except subprocess.CalledProcessError as error:
            print(f"error: luminal-runner exited with status {error.returncode}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
