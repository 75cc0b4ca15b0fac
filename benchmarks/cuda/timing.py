"""Shares out the time among the workloads, and ends the contest's process when one overstays."""

import json
import os
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from benchmarks.cuda.processes import OUT_OF_TIME, ROOT, started

# The part of a workload's share of the time that Luminal's search gets. The most of the rest is for torch.compile.
SEARCH_PART = 0.3
# A workload may take this many shares, at the cost of those after it.
MOST_SHARES = 2
PEERS = "eager", "fused", "cuDNN", "flex", "compile"
HEADING = f"{'microseconds':26}" + "".join(f"{name:>9}" for name in ("luminal", *PEERS)) + "  best peer / luminal"

Record = dict[str, Any]


class Referee:
    """It starts the contest's process at once, so that PyTorch loads while the programs are checked."""

    def __init__(self, arguments: Sequence[str], out: Path, stack: ExitStack):
        self.command = [sys.executable, "-m", "benchmarks.cuda.contest", f"--out={out}", *arguments]
        self.log = out / "pytorch.log"
        self.log.write_text("")
        self.running = stack.enter_context(ExitStack())
        self.restart()

    def restart(self) -> None:
        self.running.close()
        with self.log.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = self.running.enter_context(started(self.command, cwd=ROOT, bufsize=0, **pipes))

    def lines(self, deadline: float) -> Iterator[bytes]:
        assert self.process.stdout
        pending = b""
        while select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            if not (more := os.read(self.process.stdout.fileno(), 1 << 16)):
                return
            *whole, pending = (pending + more).split(b"\n")
            yield from whole

    def hold(self, name: str, budget: float, deadline: float) -> Record:
        assert self.process.stdin
        record: Record = {"us": {}, "faults": {}, "contenders": ["luminal"]}
        with suppress(BrokenPipeError):
            self.process.stdin.write(f"{name} {budget:.1f}\n".encode())
        for line in self.lines(deadline):
            if "done" in (message := json.loads(line)):
                return record
            record = message
        reason = OUT_OF_TIME
        if time.monotonic() < deadline:
            last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            reason = f"PyTorch's process ended: {last} (see {self.log})"
        for contender in record["contenders"]:
            if contender not in record["us"]:
                record["faults"].setdefault(contender, reason)
        self.restart()
        return record

    def hold_all(self, names: Sequence[str], budget: float | None, deadline: float) -> Iterator[tuple[str, Record]]:
        for done, name in enumerate(names):
            now = time.monotonic()
            share = max(0, deadline - now) / (len(names) - done)
            # Those after it keep at least half a share each.
            end = min(now + MOST_SHARES * share, deadline - (len(names) - done - 1) * share / 2)
            yield name, self.hold(name, SEARCH_PART * share if budget is None else budget, end)


def speedup(record: Record) -> float | None:
    peers = [record["us"][name] for name in PEERS if name in record["us"]]
    return min(peers) / record["us"]["luminal"] if peers and "luminal" in record["us"] else None


def row(name: str, record: Record, compares: bool) -> str:
    def cell(contender: str) -> str:
        return f"{record['us'][contender]:.1f}" if contender in record["us"] else "-" * (contender in record["faults"])

    ratio = speedup(record) if compares else None
    line = (
        f"{name:26}" + "".join(f"{cell(who):>9}" for who in ("luminal", *PEERS)) + (f"  {ratio:.2f}" if ratio else "")
    )
    return "\n".join([line.rstrip(), *(f"  {who}: {fault}" for who, fault in record["faults"].items())])


def summary(records: dict[str, Record]) -> str:
    ratios = {name: ratio for name, record in records.items() if (ratio := speedup(record))}
    if not ratios:
        return "no workload was timed beside a peer"
    least = min(ratios, key=lambda name: ratios[name])
    text = f"best peer / luminal over {len(ratios)} of {len(records)} workloads: "
    text += f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, least {ratios[least]:.2f} ({least})"
    if lacking := [name for name in ratios if records[name]["faults"]]:
        text += f"\nthat may flatter luminal, since a peer is missing for {', '.join(lacking)}"
    return text
