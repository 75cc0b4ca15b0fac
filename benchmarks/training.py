"""Times a training step with AdamW, and counts its memory, beside eager PyTorch and `torch.compile`."""

import argparse
import copy
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build/python"))

from benchmarks.llm import positive, table
from luminal.training import AdamW, Trainer

Case = tuple[nn.Module, Tensor, Tensor]
PEERS = ("eager", "torch.compile")


def mlp() -> Case:
    model = nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))
    return model, torch.randn(256, 784), torch.randint(10, (256,))


def cnn() -> Case:
    stages = (
        nn.Sequential(nn.Conv2d(n, m, 3, padding=1, bias=False), nn.BatchNorm2d(m), nn.ReLU(), nn.MaxPool2d(2))
        for n, m in itertools.pairwise((3, 32, 64, 128))
    )
    model = nn.Sequential(*stages, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    return model, torch.randn(64, 3, 32, 32), torch.randint(10, (64,))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (y.unflatten(-1, (self.heads, -1)).transpose(1, 2) for y in self.project(x).chunk(3, -1))
        x = x + self.merge(F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Parameter(torch.randn(length, width))
        blocks = (Block(width, heads) for _ in range(depth))
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.tokens(tokens) + self.positions).flatten(0, 1)


def gpt() -> Case:
    return GPT(256, 128, 256, 4, 4), torch.randint(256, (8, 128)), torch.randint(256, (8 * 128,))


WORKLOADS = {"mlp": mlp, "cnn": cnn, "gpt": gpt}


def loss(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(model(x), labels)


@dataclass
class Contender:
    step: Callable[[], Tensor]
    own_bytes: Callable[[], int] = lambda: 0  # that PyTorch's allocator does not see
    milliseconds: list[float] = field(default_factory=list)

    def time(self, count: int) -> None:
        self.step()
        for _ in range(count):
            start = time.perf_counter()
            self.step()
            self.milliseconds.append((time.perf_counter() - start) * 1e3)

    def peak_bytes(self) -> int:
        """Of one step, beyond the parameters and the optimiser's state, which are the same for all."""
        with torch.profiler.profile(profile_memory=True) as profile:
            self.step()
        events = [each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"]
        changes = (each.nbytes() for each in sorted(events, key=lambda each: each.start_ns()))
        return int(max(itertools.accumulate(changes), default=0)) + self.own_bytes()


def with_autograd(function: Callable[..., Tensor], case: Case) -> Contender:
    model, x, labels = copy.deepcopy(case)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> Tensor:
        value = function(model, x, labels)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.detach()

    return Contender(step)


def with_trainer(case: Case, options: argparse.Namespace) -> Contender:
    model, x, labels = copy.deepcopy(case)
    cache = {"cache_dir": options.cache_dir} if options.cache_dir else {"no_cache": True}
    trainer = Trainer(loss, model, AdamW(), budget=options.budget, explain=options.explain, **cache)
    return Contender(lambda: trainer.step(x, labels), lambda: trainer.programs[0].report["arena_bytes"])


def measure(name: str, options: argparse.Namespace) -> list[str]:
    torch.manual_seed(0)
    case = WORKLOADS[name]()
    contenders = {
        "eager": with_autograd(loss, case),
        "torch.compile": with_autograd(torch.compile(loss, fullgraph=True, dynamic=False), case),
        "Luminal": with_trainer(case, options),
    }
    losses = {who: torch.stack([each.step() for _ in range(3)]) for who, each in contenders.items()}
    torch.testing.assert_close(losses["Luminal"], losses["eager"], rtol=1e-2, atol=0)
    for _ in range(options.rounds):
        for each in contenders.values():
            each.time(3)
    times = {who: statistics.median(each.milliseconds) for who, each in contenders.items()}
    speed = min(times[who] for who in PEERS) / times["Luminal"]
    memory = [f"{each.peak_bytes() / 2**20:.1f}" for each in contenders.values()]
    return [name, *(f"{each:.1f}" for each in times.values()), f"{speed:.2f}x", *memory]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--budget", type=float, default=120, help="seconds of search for each (default: 120)")
    parser.add_argument("--rounds", type=positive, default=15, help="turns of three timed steps (default: 15)")
    parser.add_argument("--cache-dir", type=Path, help="Luminal's cache (default: none)")
    parser.add_argument("--explain", action="store_true", help="show Luminal's kernels")
    options = parser.parse_args(arguments)
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {unknown.pop()}")
    torch._inductor.config.compile_threads = 1
    names = (*PEERS, "Luminal")
    rows = [["workload", *(f"{who} ms" for who in names), "speed", *(f"{who} MiB" for who in names)]]
    print(table(rows + [measure(name, options) for name in options.workloads or WORKLOADS]))


if __name__ == "__main__":
    main(sys.argv[1:])
