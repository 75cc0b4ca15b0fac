"""The process that times Luminal beside PyTorch. It keeps no clock: timing.py ends it instead.

For each line `NAME SEARCH_SECONDS` on standard input, it prints lines of JSON that say what is known of that workload
so far. The last has `done`.
"""

import argparse
import gc
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks import workloads
from benchmarks.cuda.processes import ROOT, RUNNER, RunError

ROUNDS, MOST_RUNS, ROUND_MILLISECONDS = 5, 20, 20
# Errors against f32 that are always allowed: of the whole result, and of any element beside its row. So is twice
# what eager PyTorch has.
ALLOWED = 1e-2, 5e-2
TYPE_NAMES = {torch.bfloat16: "bf16", torch.int64: "i64"}

Call = Callable[[], Tensor]
Timer = Callable[[int], list[float]]  # runs that many times; gives each run's milliseconds


def on_host(call: Call) -> tuple[Tensor, Timer]:
    def once() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e3

    return call(), lambda count: [once() for _ in range(count)]


def as_graph(call: Call) -> tuple[Tensor, Timer]:
    """Timed as the runner times itself: between two events, after writing twice the size of the L2 cache."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    graph.replay()
    cache_bytes = torch.cuda.get_device_properties(result.device).L2_cache_size
    flushed = torch.empty(2 * cache_bytes, dtype=torch.int8, device=result.device)

    def timer(count: int) -> list[float]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        for start, end in events:
            flushed.zero_()
            start.record()
            graph.replay()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in events]

    return result, timer


def flex_softcap_window(q: Tensor, k: Tensor, v: Tensor) -> Call:
    from torch.nn.attention import flex_attention as flex

    def is_seen(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query >= key) & (query - key < 256)

    def capped(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return 30 * torch.tanh(score / 30)

    mask = flex.create_block_mask(is_seen, None, None, q.shape[-2], k.shape[-2], device=q.device)
    attend = torch.compile(flex.flex_attention, dynamic=False)
    return lambda: attend(q, k, v, score_mod=capped, block_mask=mask)


def peers_of(
    workload: workloads.Workload, module: nn.Module, inputs: Sequence[Tensor]
) -> dict[str, Callable[[], Call]]:
    """What makes each peer, the slowest to make last."""
    peers: dict[str, Callable[[], Call]] = {"eager": lambda: lambda: module(*inputs)}
    if fused := workload.fused:
        peers["fused"] = lambda: lambda: fused(*inputs, *module.weights)
        # Which of its kernels PyTorch prefers differs between versions.
        if fused in (workloads.sdpa, workloads.causal_sdpa) and inputs[0].is_cuda:

            def with_cudnn() -> Tensor:
                with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
                    return fused(*inputs)

            peers["cuDNN"] = lambda: with_cudnn
    if getattr(module, "fn", None) is workloads.softcap_window_attention:
        peers["flex"] = lambda: flex_softcap_window(*inputs)

    def compiled() -> Call:
        function = torch.compile(module, fullgraph=True, dynamic=False)
        # Freezing is decided while Dynamo traces, so it cannot be one of `compile`'s options.
        with torch._inductor.config.patch(freezing=True, max_autotune=True):
            function(*inputs)
        return lambda: function(*inputs)

    return peers | {"compile": compiled}


def errors_of(got: Tensor, want: Tensor) -> tuple[float, float]:
    """See ALLOWED. A NaN counts as infinite."""
    if got.shape != want.shape:
        raise RunError(f"the result has the shape {tuple(got.shape)}, not {tuple(want.shape)}")
    error = (got.to(want) - want).abs().nan_to_num(math.inf)
    scale = want.abs() + want.square().mean(-1, keepdim=True).sqrt() + 0.1 * want.square().mean().sqrt()
    return float(error.norm() / want.norm()), float((error / scale).max())


def median_microseconds(timers: dict[str, Timer]) -> dict[str, float]:
    """The contenders take turns, so that a drifting clock favours none."""
    runs = {name: int(min(MOST_RUNS, 1 + ROUND_MILLISECONDS / timer(1)[0])) for name, timer in timers.items()}
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            times[name] += timer(runs[name])
    return {name: 1e3 * statistics.median(values) for name, values in times.items()}


class Contest:
    def __init__(self, options: argparse.Namespace):
        self.options = options
        self.peer_device = "cpu" if options.rehearse else options.device
        if not options.rehearse:
            torch.cuda.set_device(torch.device(options.device).index or 0)

    def start_luminal(
        self, name: str, tensors: Sequence[Tensor], budget: str, stack: ExitStack
    ) -> tuple[Tensor, Timer]:
        scratch, out = stack.enter_context(tempfile.TemporaryDirectory()), self.options.out
        program = ROOT / (f"programs/small_{name}.mlir" if self.options.rehearse else f"kernels/{name}.mlir")
        command = [str(RUNNER), str(program), f"--device={self.options.device}", f"--budget={budget}"]
        for i, tensor in enumerate(tensors):
            tensor.contiguous().view(torch.uint8).cpu().numpy().tofile(f"{scratch}/{i}")
            command.append(f"--input={''.join(f'{n}x' for n in tensor.shape)}{TYPE_NAMES[tensor.dtype]}=@{scratch}/{i}")
        command += [f"--output=@{scratch}/result.npy", f"--cache-dir={out}/cache", f"--report={out}/{name}.json"]
        if not self.options.rehearse:
            command.append(f"--html-report={out}/{name}.html")
        command.append("--benchmark-on-request")
        log = Path(f"{out}/{name}.log")
        with log.open("w") as errors:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True)
        stack.enter_context(process)

        def ask(request: str) -> str:
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            if reply := process.stdout.readline():
                return str(reply)
            status, lines = process.wait(), log.read_text(errors="replace").splitlines()
            raise RunError(f"exit status {status}: {next((x for x in lines if 'error:' in x), '')} (see {log})")

        ask("")
        result = torch.from_numpy(np.load(f"{scratch}/result.npy").view(np.int16)).view(torch.bfloat16)
        return result, lambda count: [float(word) for word in ask(f"{count}\n").split()]

    def hold(self, name: str, budget: str, stack: ExitStack) -> Iterator[dict[str, Any]]:
        """Gives the record anew after each contender, since the next may not finish in time."""
        workload = (workloads.SMALL_GPU_KERNELS if self.options.rehearse else workloads.GPU_KERNELS)[name]
        torch.manual_seed(0)
        module, inputs = workload.build_in(torch.bfloat16, self.peer_device)
        weights = workloads.weights_of(module)
        wide = {key: value.float() for key, value in weights.items()}
        want = torch.func.functional_call(
            module, wide, tuple(x.float() if x.is_floating_point() else x for x in inputs)
        )
        allowed = [max(least, 2 * own) for least, own in zip(ALLOWED, errors_of(module(*inputs), want), strict=True)]
        del wide
        torch.cuda.empty_cache()

        peers = peers_of(workload, module, inputs)
        prepare = on_host if self.options.rehearse else as_graph
        timers: dict[str, Timer] = {}
        calls: list[Call] = []
        record: dict[str, Any] = {"us": {}, "errors": {}, "faults": {}, "contenders": ["luminal", *peers]}
        yield record
        for contender in record["contenders"]:
            try:
                if contender == "luminal":
                    result, timer = self.start_luminal(name, [*inputs, *weights.values()], budget, stack)
                else:
                    # A graph holds only the addresses of what its call owns, such as a mask.
                    calls.append(peers[contender]())
                    result, timer = prepare(calls[-1])
                errors = errors_of(result, want)
                if not all(error <= most for error, most in zip(errors, allowed, strict=True)):
                    raise RunError(f"wrong: its errors are {errors}, and may be {allowed}")
                record["us"] = median_microseconds(timers | {contender: timer})
                record["errors"][contender], timers[contender] = errors, timer
            except Exception as error:  # PyTorch raises many kinds, and one peer must not cost the others
                record["faults"][contender] = str(error).strip()[:2000] or repr(error)
            yield record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--rehearse", action="store_true")
    # PyTorch's compilers print too.
    records = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    contest = Contest(parser.parse_args())
    torch.set_grad_enabled(False)
    for line in sys.stdin:
        name, budget = line.split()
        with ExitStack() as stack:
            for record in contest.hold(name, budget, stack):
                print(json.dumps(record | {"torch": torch.__version__}), file=records)
        # Workloads share their `forward`, and would reach Dynamo's limit on recompiling it.
        torch.compiler.reset()
        gc.collect()
        if not contest.options.rehearse:
            # After a peer's sticky error this fails, and a new process takes the next workload.
            torch.cuda.synchronize()
        print(json.dumps({"done": True}), file=records)


if __name__ == "__main__":
    main()
