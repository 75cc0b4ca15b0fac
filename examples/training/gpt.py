"""Trains a small GPT, written in PyTorch, on the bytes of Luminal's manual."""

import math
from pathlib import Path

import torch
from common import parse_options, plot
from torch import Tensor, nn
from torch.nn import functional as F

from luminal.training import AdamW, Trainer

WIDTH, HEADS, DEPTH, LENGTH, BATCH = 128, 4, 2, 64, 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.tokens(tokens) + self.positions[: tokens.shape[1]])


def loss(model: GPT, text: Tensor) -> Tensor:
    return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())


def continued(model: GPT, text: bytes, count: int) -> str:
    with torch.no_grad():
        for _ in range(count):
            scores = model(torch.tensor([list(text[-LENGTH:])]))[0, -1]
            text += bytes(torch.multinomial((scores / 0.6).softmax(-1), 1).tolist())
    return text.decode(errors="replace")


def main() -> None:
    options = parse_options(__doc__, "gpt", steps=1000, budget=20)
    pages = sorted((Path(__file__).resolve().parents[2] / "docs").glob("*.md"))
    corpus = torch.tensor(list(b"".join(page.read_bytes() for page in pages)))
    torch.manual_seed(0)

    trainer = Trainer(loss, GPT(), optimizer := AdamW(), device=options.device, budget=options.budget)
    losses = []
    for step in range(options.steps):
        optimizer.lr = 2e-3 * (1 + math.cos(math.pi * step / options.steps))
        starts = torch.randint(len(corpus) - LENGTH, (BATCH, 1))
        losses.append(float(trainer.step(corpus[starts + torch.arange(LENGTH + 1)])))

    print(continued(trainer.parameters, b"A kernel ", 200))
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    plot({"loss": losses}, options.plot)


if __name__ == "__main__":
    main()
