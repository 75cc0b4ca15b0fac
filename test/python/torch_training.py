"""Small models and their training loop. Under `torchrun` it trains them with `DistributedDataParallel`."""

import sys
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from torch import distributed, nn
from torch.nn import functional as F

import luminal
from luminal.torch import segment

VOCABULARY, LENGTH = 24, 8


def mlp(dropout=0.0):
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(dropout), nn.Linear(16, 4))


def cnn():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=2, padding=2, dilation=2, groups=2, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Dropout2d(0.25),
        nn.ConvTranspose2d(4, 3, 3, stride=2, padding=1, output_padding=1),
        nn.AvgPool2d(2, 1),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(12, 4),
    )


class Block(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, x, mask):
        query, key, value = self.project(x).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    """Every second block sees only a window, which is given as a mask. The head shares the embedding's table."""

    def __init__(self, width=16, depth=2, dropout=0.0):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.register_buffer("window", torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril().triu(-3))
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=width**-0.5)

    def forward(self, tokens, targets):
        x = self.tokens(tokens) + self.positions(torch.arange(LENGTH))
        for i, block in enumerate(self.blocks):
            x = block(x, self.window if i % 2 else None)
        return F.cross_entropy(F.linear(self.norm(x), self.tokens.weight).flatten(0, 1), targets.flatten())


def counting(rows):
    """Tokens that count up by a random step, and those that follow them."""
    start, step = torch.randint(VOCABULARY, (rows, 1)), torch.randint(1, 3, (rows, 1))
    text = (start + step * torch.arange(LENGTH + 1)) % VOCABULARY
    return text[:, :-1].contiguous(), text[:, 1:].contiguous()


def train(model, optimiser, batches):
    """The loss of each step. It is the model's result if that is one number."""
    losses = []
    torch.manual_seed(1)
    with torch.enable_grad():
        for batch in batches:
            optimiser.zero_grad()
            result = model(*batch)
            loss = (result - 1).square().mean() if result.ndim else result
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
    return torch.stack(losses)


def shared_problems():
    """The same in every process. The GPT has 1.5 MiB of weights, which is more than DDP's first bucket."""
    torch.manual_seed(0)
    return {
        "one bucket": (mlp(), [(torch.randn(4, 8),) for _ in range(5)]),
        "several buckets": (GPT(width=128), [counting(4) for _ in range(5)]),
    }


def descend(model, batches):
    train(model, torch.optim.SGD(model.parameters(), lr=0.05), batches)


def main(folder):
    """The other arguments are in the environment."""
    rank = distributed.get_node_local_rank()
    distributed.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    share = partial(nn.parallel.DistributedDataParallel, bucket_cap_mb=1)
    tune = partial(torch.compile, backend="luminal", options={"budget": 0, "fallback": False})
    outcomes = {}
    for name, (model, batches) in shared_problems().items():
        # Inside DDP, Dynamo skips a module whose `forward` is PyTorch's own.
        ours = share(tune(model)) if isinstance(model, nn.Sequential) else tune(share(model))
        with mock.patch.object(segment, "compile_text", wraps=luminal.compile_text) as compile_text:
            descend(ours, [[x.chunk(2)[rank] for x in batch] for batch in batches])
        outcomes[name] = model.state_dict(), compile_text.call_count
    torch.save(outcomes, folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
