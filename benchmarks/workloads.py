"""The benchmark's programs, as a PyTorch user writes them, with no fused operators.

KERNELS are sized for a CPU and run in f32. GPU_KERNELS are sized for a data-centre GPU and run in bf16.
Each entry builds (module, inputs) in f32 from the current random seed. `fused` is the hand-fused form
that a careful user would pick instead; it is a peer, never an input to the compiler.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Function = Callable[..., Tensor]
Case = tuple[nn.Module, tuple[Tensor, ...]]


@dataclass(frozen=True)
class Workload:
    build: Callable[[], Case]
    flops: float = 0  # multiply-adds counted twice; 0 where memory traffic is the floor
    fused: Function | None = None

    def build_in(self, dtype: torch.dtype, device: str = "cpu") -> Case:
        """On the device "meta" the tensors have shapes and no data."""
        with torch.device(device):
            module, inputs = self.build()
        return module.to(dtype).eval(), tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)


class Fn(nn.Module):
    """A function of inputs, then weights. Weights are constant, so a compiler may repack them."""

    def __init__(self, fn: Function, *weights: Tensor):
        super().__init__()
        self.fn, self.names = fn, [f"weight{i}" for i in range(len(weights))]
        for name, value in zip(self.names, weights, strict=True):
            self.register_parameter(name, nn.Parameter(value, requires_grad=False))

    @property
    def weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self.names]

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.fn(*inputs, *self.weights)


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in module.state_dict().items() if value.is_floating_point()}


def rand(*shape: int) -> Tensor:
    return torch.randn(*shape)


def weight(rows: int, columns: int) -> Tensor:
    return torch.randn(rows, columns) / math.sqrt(columns)


def softmax(x: Tensor) -> Tensor:
    e = torch.exp(x - x.amax(-1, keepdim=True))
    return e / e.sum(-1, keepdim=True)


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5) * gain


def add_layer_norm(x: Tensor, residual: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    x = x + residual
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * gain + bias


def gelu_mlp(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    return F.gelu(x @ w1.T + b1, approximate="tanh") @ w2.T + b2


def swiglu_block(x: Tensor, gain: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    h = rms_norm(x, gain)
    return x + (F.silu(h @ gate.T) * (h @ up.T)) @ down.T


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return softmax(q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])) @ v


def causal_grouped_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    group = q.shape[1] // k.shape[1]
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    position = torch.arange(q.shape[-2], device=q.device)
    scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
    return softmax(scores.masked_fill(position[:, None] < position, -math.inf)) @ v


def softcap_window_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    position = torch.arange(q.shape[-2], device=q.device)
    distance = position[:, None] - position
    scores = 30 * torch.tanh(q @ k.transpose(-1, -2) / (30 * math.sqrt(q.shape[-1])))
    return softmax(scores.masked_fill((distance < 0) | (distance >= 256), -math.inf)) @ v


def decode_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    grouped = q.reshape(1, k.shape[1], -1, q.shape[-1])
    return attention(grouped, k, v).reshape(q.shape)


def linear_cross_entropy(x: Tensor, labels: Tensor, w: Tensor) -> Tensor:
    logits = x @ w.T
    top = logits.amax(-1, keepdim=True)
    log_total = top + torch.log(torch.exp(logits - top).sum(-1, keepdim=True))
    return log_total - logits.gather(-1, labels[:, None])


def conv_block(batch: int, side: int) -> Case:
    block = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU())
    block[1].running_mean.normal_()
    block[1].running_var.uniform_(0.5, 2)
    return block, (rand(batch, 64, side, side),)


def matmul_of(m: int, k: int, n: int) -> Workload:
    return Workload(lambda: (Fn(torch.matmul), (rand(m, k), rand(k, n))), 2 * m * k * n)


def matvec_of(rows: int, columns: int) -> Workload:
    return Workload(lambda: (Fn(F.linear, weight(rows, columns)), (rand(1, columns),)))


def softmax_of(rows: int, width: int) -> Workload:
    return Workload(lambda: (Fn(softmax), (rand(rows, width),)), fused=lambda x: x.softmax(-1))


def add_layer_norm_of(rows: int, width: int) -> Workload:
    return Workload(
        lambda: (Fn(add_layer_norm, rand(width), rand(width)), (rand(rows, width), rand(rows, width))),
        fused=lambda x, residual, gain, bias: F.layer_norm(x + residual, (width,), gain, bias),
    )


def gelu_mlp_of(rows: int, width: int, hidden: int) -> Workload:
    def build() -> Case:
        weights = weight(hidden, width), rand(hidden), weight(width, hidden), rand(width)
        return Fn(gelu_mlp, *weights), (rand(rows, width),)

    return Workload(build, 4 * rows * width * hidden)


def swiglu_block_of(rows: int, width: int, hidden: int) -> Workload:
    def build() -> Case:
        weights = rand(width), weight(hidden, width), weight(hidden, width), weight(width, hidden)
        return Fn(swiglu_block, *weights), (rand(rows, width),)

    return Workload(build, 6 * rows * width * hidden)


def attention_of(
    fn: Function,
    heads: int,
    kv_heads: int,
    queries: int,
    keys: int,
    width: int,
    live: float = 1.0,
    fused: Function | None = None,
) -> Workload:
    """`live` is the share of the score matrix that the mask leaves."""

    def build() -> Case:
        k, v = rand(2, 1, kv_heads, keys, width)
        return Fn(fn), (rand(1, heads, queries, width), k.clone(), v.clone())

    return Workload(build, 4 * heads * queries * keys * width * live, fused)


def linear_cross_entropy_of(rows: int, width: int, classes: int) -> Workload:
    return Workload(
        lambda: (
            Fn(linear_cross_entropy, weight(classes, width)),
            (rand(rows, width), torch.randint(classes, (rows,))),
        ),
        2 * rows * width * classes,
        fused=lambda x, labels, w: F.cross_entropy(x @ w.T, labels, reduction="none")[:, None],
    )


def conv_block_of(batch: int, side: int = 56) -> Workload:
    return Workload(lambda: conv_block(batch, side), 2 * batch * 64 * 64 * 9 * side * side)


sdpa = partial(F.scaled_dot_product_attention, enable_gqa=True)
causal_sdpa = partial(sdpa, is_causal=True)

KERNELS = {
    "matmul": matmul_of(1024, 1024, 1024),
    "matmul_odd": matmul_of(383, 769, 1021),
    "matvec": matvec_of(14336, 4096),
    "softmax": softmax_of(2048, 1024),
    "add_layer_norm": add_layer_norm_of(2048, 768),
    "gelu_mlp": gelu_mlp_of(128, 768, 3072),
    "swiglu_block": swiglu_block_of(64, 576, 1536),
    "attention": attention_of(attention, 12, 12, 1024, 1024, 64, fused=sdpa),
    "causal_grouped_attention": attention_of(causal_grouped_attention, 9, 3, 2048, 2048, 64, 0.5, causal_sdpa),
    "softcap_window_attention": attention_of(softcap_window_attention, 8, 8, 2048, 2048, 64, 240 / 2048),
    "linear_cross_entropy": linear_cross_entropy_of(512, 256, 32000),
    "conv_block": conv_block_of(4),
}

GPU_KERNELS = {
    "matmul": matmul_of(4096, 4096, 4096),
    "matmul_odd": matmul_of(4093, 4091, 4099),
    "matvec": matvec_of(14336, 4096),
    "softmax": softmax_of(16384, 4096),
    "add_layer_norm": add_layer_norm_of(16384, 4096),
    "gelu_mlp": gelu_mlp_of(4096, 1024, 4096),
    "swiglu_block": swiglu_block_of(16, 4096, 14336),
    "attention": attention_of(attention, 32, 32, 4096, 4096, 128, fused=sdpa),
    "causal_grouped_attention": attention_of(causal_grouped_attention, 32, 8, 4096, 4096, 128, 0.5, causal_sdpa),
    "softcap_window_attention": attention_of(softcap_window_attention, 16, 16, 8192, 8192, 128, 252 / 8192),
    "decode_attention": attention_of(decode_attention, 32, 8, 1, 32768, 128, fused=sdpa),
    "linear_cross_entropy": linear_cross_entropy_of(4096, 2048, 128256),
    "conv_block": conv_block_of(64),
}

# The same programs at sizes that a simulator can run.
SMALL_GPU_KERNELS = {
    "matmul": matmul_of(256, 256, 256),
    "matmul_odd": matmul_of(131, 125, 67),
    "matvec": matvec_of(256, 1024),
    "softmax": softmax_of(32, 4096),
    "add_layer_norm": add_layer_norm_of(32, 4096),
    "gelu_mlp": gelu_mlp_of(128, 128, 256),
    "swiglu_block": swiglu_block_of(16, 256, 512),
    "attention": attention_of(attention, 2, 2, 256, 256, 128, fused=sdpa),
    "causal_grouped_attention": attention_of(causal_grouped_attention, 4, 2, 256, 256, 128, 0.5, causal_sdpa),
    "softcap_window_attention": attention_of(softcap_window_attention, 1, 1, 512, 512, 128, 192 / 512),
    "decode_attention": attention_of(decode_attention, 8, 2, 1, 2048, 128, fused=sdpa),
    "linear_cross_entropy": linear_cross_entropy_of(128, 128, 1000),
    "conv_block": conv_block_of(1, 12),
}
