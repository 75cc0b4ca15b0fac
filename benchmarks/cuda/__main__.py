"""Checks every test program on a GPU, then times the GPU workloads beside PyTorch, within a time limit."""

import argparse
import json
import math
import os
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarks.cuda import programs, timing
from benchmarks.cuda.processes import OUT_OF_TIME, ROOT, RUNNER, RunError, run

# What is kept of the limit for starting, for ending children and for writing the results.
RESERVE_SECONDS = 4
# The most of the limit that the programs take when there are workloads to time.
PROGRAMS_PART = 0.4


def parse_options() -> argparse.Namespace:
    def seconds(text: str) -> float:
        if not 0 <= float(text) < math.inf:
            raise ValueError(text)
        return float(text)

    parser = argparse.ArgumentParser(prog="check", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="PATTERN", help="programs and workloads, with * and ? (default: all)")
    add("--device", default="cuda", help="cuda or cuda:N")
    add("--limit", type=seconds, default=600, help="seconds for everything (default: 600)")
    add("--out", type=Path, default=Path("luminal-results"), help="a folder (default: luminal-results)")
    add("--only", choices=["programs", "timing"], help="one of the two parts")
    add("--budget", type=seconds, help="seconds of search for each workload (default: from the time left)")
    add("--jobs", type=int, default=min(16, len(os.sched_getaffinity(0))), help="programs that are checked at once")
    add(
        "--sanitize",
        action="append",
        choices=["memcheck", "racecheck", "synccheck", "initcheck"],
        metavar="TOOL",
        help="run the programs under this tool of compute-sanitizer, and time nothing; repeatable",
    )
    add("--rehearse", action="store_true", help="time small sizes, with the peers on the CPU: for the simulator")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.device.partition(":")[0] != "cuda":
        parser.error(f"--device must be cuda or cuda:N, not {options.device!r}")
    if options.sanitize and options.only == "timing":
        parser.error("--sanitize times nothing, so it cannot go with --only=timing")
    if options.sanitize and not shutil.which("compute-sanitizer"):
        parser.error("--sanitize needs compute-sanitizer on the PATH")
    return options


def check_programs(options: argparse.Namespace, chosen: Sequence[programs.Program], deadline: float) -> dict[str, Any]:
    wrappers = [["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"] for tool in options.sanitize or []]
    checker = programs.Checker(ROOT / "programs", options.device, wrappers or [[]], deadline)
    faults = {}
    for name, fault in checker.check_all(chosen, options.jobs):
        faults[name] = fault
        if fault not in (None, OUT_OF_TIME):
            print(f"{name}: {fault}")
    right = sum(fault is None for fault in faults.values())
    late = [name for name, fault in faults.items() if fault == OUT_OF_TIME]
    print(f"programs: {right} right, {len(faults) - right - len(late)} failed, {len(late)} out of time", end="")
    print(f" ({', '.join(late[:8])}{', ...' * (len(late) > 8)})" if late else "")
    return faults


def check(options: argparse.Namespace, results: dict[str, Any], stack: ExitStack) -> bool:
    """Whether Luminal ran all that was asked for, and was right."""
    start = time.monotonic()
    deadline = start + options.limit - RESERVE_SECONDS
    patterns = options.names or ["*"]
    stored = programs.read_index(ROOT / "programs") if options.only != "timing" else []
    kernels = sorted(path.stem for path in ROOT.glob("kernels/*.mlir"))
    kernels = [] if options.only == "programs" or options.sanitize else kernels
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in [*(program.name for program in stored), *kernels]):
            raise RunError(f"no program or workload is named {pattern!r}")
    stored = [program for program in stored if any(fnmatch(program.name, pattern) for pattern in patterns)]
    kernels = [name for name in kernels if any(fnmatch(name, pattern) for pattern in patterns)]

    # Unlike a target, a device that is named must be present.
    results["target"] = json.loads(run([RUNNER, f"--device={options.device}", "--print-target"], deadline))
    print(f"device: {results['target']['name']}")
    if kernels:
        arguments = [f"--device={options.device}", *["--rehearse"] * options.rehearse]
        referee = timing.Referee(arguments, options.out.resolve(), stack)
    if stored:
        end = min(deadline, start + PROGRAMS_PART * options.limit) if kernels else deadline
        results["programs"] = check_programs(options, stored, end)
    if kernels:
        if options.rehearse:
            print("a rehearsal: small sizes, and peers on the CPU, so the times below are no speeds")
        print(timing.HEADING)
        for name, record in referee.hold_all(kernels, options.budget, deadline):
            results["workloads"][name] = record
            print(timing.row(name, record, compares=not options.rehearse))
        if not options.rehearse:
            print(timing.summary(results["workloads"]))
    timed = all("luminal" in record["us"] for record in results["workloads"].values())
    return timed and not any(results["programs"].values())


def main() -> int:
    start = time.monotonic()
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = {
        "version": 1,
        "rehearsal": options.rehearse,
        "sanitizers": options.sanitize,
        "programs": {},
        "workloads": {},
    }
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        try:
            with ExitStack() as stack:
                passed = check(options, results, stack)
        finally:
            results["seconds"] = time.monotonic() - start
            (options.out / "results.json").write_text(json.dumps(results, indent=1))
    except (RunError, OSError) as error:
        print(f"check: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(f"{'passed' if passed else 'FAILED'} in {results['seconds']:.0f} s; see {options.out}/results.json")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
