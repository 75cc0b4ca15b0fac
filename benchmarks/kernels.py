"""Times Luminal beside PyTorch and ONNX Runtime, interleaved in one run. docs/benchmarks.md has the method."""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import contenders
from benchmarks.contenders import Contender, ContenderError, Limits
from benchmarks.models import MODELS
from benchmarks.workloads import KERNELS

PEERS = ["eager", "fused", "torch.compile", "ONNX Runtime"]
LUMINAL, RUNNER = "Luminal", "runner"
WORKLOADS = KERNELS | MODELS
TOLERANCE = 1e-4  # of the largest output
TURN_MS = 100  # timed in each turn, after half as much of warm-up


@dataclass(frozen=True)
class Result:
    median_ms: dict[str, float]
    flops: float
    traffic_bytes: int  # of inputs, weights and output, each moved once
    report: dict[str, Any]

    def speed(self) -> float:
        return min(ms for name, ms in self.median_ms.items() if name in PEERS) / self.median_ms[LUMINAL]

    def share_of_limit(self, limits: Limits) -> tuple[float, str]:
        seconds = self.median_ms[LUMINAL] / 1e3
        return max(
            (self.flops / limits.flops_per_s / seconds, "FMA"),
            (self.traffic_bytes / limits.bytes_per_s / seconds, "memory"),
        )


def check(name: str, contender: Contender, reference: Contender) -> None:
    got, want = contender.output, reference.output
    if got.shape != want.shape:
        raise ContenderError(f"{name} gives shape {got.shape}, and eager {want.shape}")
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= TOLERANCE:
        raise ContenderError(f"{name} differs from eager by {error:.2g} of the largest output")


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow the next contender."""
    time.sleep(0.02)  # for Luminal's, which this process's clock does not count
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return
    raise ContenderError("a peer's threads never stop spinning; is OMP_WAIT_POLICY set?")


def interleave(field: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """Each contender's median over all rounds. The order changes, so that none always follows another."""
    runs = {}
    for name, contender in field.items():
        wait_until_idle()
        runs[name] = max(2, round(TURN_MS / min(contender.run(3))))
    times: dict[str, list[float]] = {name: [] for name in field}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(field), len(field)):
            wait_until_idle()
            warm_up = runs[name] // 2
            times[name] += field[name].run(warm_up + runs[name])[warm_up:]
    return {name: statistics.median(ms) for name, ms in times.items()}


def measure(name: str, folder: Path, options: argparse.Namespace) -> Result:
    torch.manual_seed(0)
    workload = WORKLOADS[name]
    module, inputs = workload.build()
    module.eval()
    folder.mkdir(parents=True, exist_ok=True)
    # Workloads share their `forward`, and would reach Dynamo's limit on recompiling it.
    torch.compiler.reset()

    field = {"eager": contenders.eager(module, inputs)}
    if workload.fused and "fused" in options.peers:
        field["fused"] = contenders.fused(workload.fused, module, inputs)
    if "ONNX Runtime" in options.peers:
        field["ONNX Runtime"] = contenders.onnx_runtime(module, inputs, folder / "program.onnx", options.threads)
    if "torch.compile" in options.peers:
        field["torch.compile"] = contenders.torch_compile(module, inputs)

    report = folder / "backend.json"
    keywords = {"budget": options.budget, "threads": options.threads, "report": report}
    keywords |= {"cache_dir": options.cache_dir} if options.cache_dir else {"no_cache": True}
    wait_until_idle()
    field[LUMINAL] = contenders.luminal_backend(module, inputs, keywords)

    with ExitStack() as stack:
        if name in KERNELS and RUNNER not in options.without:
            flags = [f"--budget={options.budget:g}", f"--threads={options.threads}"]
            flags.append(f"--cache-dir={options.cache_dir}" if options.cache_dir else "--no-cache")
            wait_until_idle()
            field[RUNNER] = stack.enter_context(contenders.luminal(module, inputs, folder, flags))
        for contender_name, contender in field.items():
            check(contender_name, contender, field["eager"])
        median_ms = interleave(field, options.rounds)

    traffic = sum(t.nbytes for t in (*inputs, *module.parameters(), *module.buffers(), field["eager"].output))
    return Result(median_ms, workload.flops, traffic, json.loads(report.read_text()))


def table(results: Mapping[str, Result], limits: Limits) -> str:
    columns = [c for c in (*PEERS, RUNNER, LUMINAL) if any(c in result.median_ms for result in results.values())]
    rows = [["workload", *columns, "against the fastest", "of the limit"]]
    for name, result in results.items():
        times = [f"{result.median_ms[c]:.2f}" if c in result.median_ms else "" for c in columns]
        share, limit = result.share_of_limit(limits)
        rows.append([name, *times, f"{result.speed():.2f}x", f"{share:.0%} of {limit}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def means(results: Mapping[str, Result]) -> str:
    """One workload can dominate a mean, so it is also given without the highest ratio."""
    *others, highest = sorted(results, key=lambda name: results[name].speed())
    whole, rest = (statistics.geometric_mean(results[name].speed() for name in names) for names in (results, others))
    return f"Geometric mean: {whole:.2f}x, and {rest:.2f}x without {highest}."


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default: all but the models")
    parser.add_argument("--budget", type=float, default=60, help="seconds of search per workload (default: 60)")
    parser.add_argument("--cache-dir", type=Path, help="Luminal's cache (default: none, so that every run searches)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the exported programs here, and reuse them")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--rounds", type=positive, default=15, help="turns of each contender (default: 15)")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="of every contender")
    parser.add_argument("--without", action="append", default=[], choices=[*PEERS[1:], RUNNER], help="leave one out")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    options.peers = [peer for peer in PEERS if peer not in options.without]
    return options


def write_json(results: Mapping[str, Result], limits: Limits, options: argparse.Namespace) -> None:
    workloads = {
        name: {**asdict(result), "speed": result.speed(), "share_of_limit": result.share_of_limit(limits)[0]}
        for name, result in results.items()
    }
    document = {
        "version": 1,
        "threads": options.threads,
        "budget_s": options.budget,
        "packages": {name: version(name) for name in ("torch", "torch-mlir", "onnxruntime", "transformers")},
        "limits": asdict(limits),
        "workloads": workloads,
    }
    options.json.write_text(json.dumps(document, indent=2) + "\n")


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    names = list(dict.fromkeys(options.workloads or KERNELS))
    torch.set_num_threads(options.threads)
    before = Limits.measure(options.threads)

    results = {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in names:
            print(f"{name} ...", file=sys.stderr, flush=True)
            try:
                results[name] = measure(name, Path(options.keep or scratch) / name, options)
                print(f"{name}: {results[name].speed():.2f}x the fastest peer", file=sys.stderr, flush=True)
            except ContenderError as error:
                print(f"error: {name}: {error}", file=sys.stderr, flush=True)

    # Noise only ever lowers a measured limit.
    after = Limits.measure(options.threads)
    limits = Limits(max(before.flops_per_s, after.flops_per_s), max(before.bytes_per_s, after.bytes_per_s))
    print(f"Median milliseconds on {options.threads} threads, with a search budget of {options.budget:g} s.")
    print(f"Limits: {limits.flops_per_s / 1e9:.0f} GFLOP/s of FMA, {limits.bytes_per_s / 1e9:.1f} GB/s of memory.\n")
    print(table(results, limits))
    if len(results) > 1:
        print(f"\n{means(results)}")
    if options.json:
        write_json(results, limits, options)
    return 0 if len(results) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
