"""The usual torch and torch.nn operations, exported by torch-mlir, give what PyTorch gives."""

from functools import cached_property, partial
from math import inf, nan

import pytest

from harness import Case, check

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
fx = pytest.importorskip("torch_mlir.fx")
nn, F, rand, tensor = torch.nn, torch.nn.functional, torch.randn, torch.tensor
torch.manual_seed(0)


class Module(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *inputs):
        return self.fn(*inputs)


class Program(Case):
    decompositions = None

    def _call(self, function, **options):
        return function(Module(self.fn).eval(), *map(torch.from_numpy, self.inputs), **options)

    @cached_property
    def linalg(self):
        options = {"output_type": "linalg-on-tensors", "decomposition_table": self.decompositions}
        return str(self._call(fx.export_and_import, **options))

    @cached_property
    def answers(self):
        results = self._call(Module.__call__)
        return [r.detach().numpy() for r in (results if isinstance(results, tuple) else (results,))]

    @property
    def result_types(self):
        return [answer.dtype for answer in self.answers]


class Undecomposed(Program):
    decompositions = {}  # noqa: RUF012


def program(name, fn, *inputs, kind=Program, **options):
    return kind(name, fn, [x.numpy() for x in inputs], **options)


def each(*functions):
    return lambda *inputs: tuple(fn(*inputs) for fn in functions)


RANGE = tensor([-inf, -1e30, -89, -2.5, -1, -0.5, -1e-6, -0.0, 0, 1e-20, 1e-3, 0.5, 0.999, 1, 1.5, 30, 1e30, inf, nan])
TIES = tensor([[1, 7, 7, 1], [-inf] * 4, [inf] * 4, [0, -0.0, 0, -1]])
IMAGE = rand(1, 2, 7, 5)
FUNCTIONS = "asin acos atan sinh cosh asinh acosh atanh expm1 log2 log10 log1p round trunc isnan isinf erf reciprocal"
NORMS = nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm(5), nn.InstanceNorm2d(4), nn.RMSNorm(5)
sdpa = F.scaled_dot_product_attention
attend = each(sdpa, partial(sdpa, is_causal=True))

CASES = [
    program("conv_1d", nn.Conv1d(3, 4, 3, 2, 1), rand(2, 3, 9)),
    program("conv_3d", nn.Conv3d(2, 3, 2, padding=1), rand(1, 2, 3, 4, 3)),
    program("conv_grouped", nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2), rand(1, 4, 6, 5)),
    program("conv_depthwise", nn.Conv2d(2, 2, 3, 2, 1, groups=2), IMAGE),
    program("conv_transposed", nn.ConvTranspose2d(2, 3, 3, 2, 1, 1), IMAGE),
    program(
        "max_pool",
        lambda x: (F.max_pool2d(x, 2, ceil_mode=True), F.max_pool1d(x[0], 2), F.max_pool3d(x[None], 2)),
        IMAGE,
    ),
    program("max_pool_indices", nn.MaxPool2d(3, 2, 1, return_indices=True), IMAGE),
    program("avg_pool", each(nn.AvgPool2d(3, 2, 1), nn.AvgPool2d(3, 2, 1, count_include_pad=False)), IMAGE),
    program(
        "adaptive_pool", each(nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d((3, 2)), nn.AdaptiveMaxPool2d(2)), IMAGE
    ),
    program("unfold", lambda x: (F.unfold(x, 2), x.unfold(2, 3, 2)), IMAGE),
    program("fold", nn.Fold((4, 5), 2), rand(1, 8, 12)),
    program("norms", nn.Sequential(*NORMS), rand(2, 4, 3, 5)),
    program("embedding", nn.Embedding(7, 3), tensor([[0, 6], [2, 2]])),
    program("index", lambda x, i: (x[i], x[:, i], x[i, i], x.gather(1, i.abs()[None])), rand(4, 5), tensor([0, -1, 3])),
    program(
        "scatter",
        lambda x, i, u: (x.index_put((i,), u), x.scatter(0, i[:, None].expand(2, 3), u)),
        rand(4, 3),
        tensor([3, 1]),
        rand(2, 3),
    ),
    program(
        "scatter_add",
        lambda x, i, u: (x.index_add(0, i, u), x.scatter_add(0, i[:, None].expand(3, 3), u)),
        rand(4, 3),
        tensor([3, 1, 3]),
        rand(3, 3),
    ),
    program(
        "slice_scatter",
        lambda x, u: (x.slice_scatter(u, 1, 1, 5, 2), x.select_scatter(u[:, 0], 1, 2)),
        rand(3, 6),
        rand(3, 2),
    ),
    program("softmax", lambda x: (x.softmax(1), x.log_softmax(0), x.logsumexp(1)), rand(3, 1100)),
    program("argmax", lambda x: (x.argmax(1), x.argmin(1), *x.max(1), *x.min(0), x.argmax(), x.min()), TIES),
    program("argmax_long", lambda x: (*x.max(1), *x.min(1), *x.long().max(1)), rand(3, 1100).round()),
    program("reductions", lambda x: (x.prod(1), (x > 1).any(1), (x > -1).all(), x.var(1), x.norm(dim=1)), rand(3, 9)),
    program("cumulative", lambda x: (x.cumsum(1), x.cumprod(0), (x > 0).cumsum(1)), rand(3, 19)),
    program("sort", lambda x: (*x.sort(), *x.topk(2)), rand(3, 7)),
    program("attention", attend, rand(1, 2, 5, 4), rand(1, 2, 5, 4), rand(1, 2, 5, 4)),
    program("attention_op", attend, rand(1, 2, 5, 4), rand(1, 2, 5, 4), rand(1, 2, 5, 4), kind=Undecomposed),
    program("encoder", nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), rand(2, 5, 8)),
    program("lstm_cell", lambda x, w: torch.lstm_cell(x, (x, x), w, w), rand(2, 3), rand(12, 3)),
    program("pad", lambda x: tuple(F.pad(x, (2, 1, 1, 2), m) for m in ("reflect", "replicate", "circular")), IMAGE),
    program("crop", partial(F.pad, pad=(1, 2, -1, 1), value=3.0), IMAGE),
    program(
        "rearrange",
        lambda x: (x.flip(0, 1), x.roll(2, 1), x.repeat(2, 3), x.tril(), x.diagonal(), x.diag_embed()),
        rand(4, 5),
    ),
    program(
        "join", lambda x: (torch.stack([x, -x], 1), torch.cat([x, x[:0], x[::2]]), x.t().reshape(2, 10)), rand(4, 5)
    ),
    program("pixel_shuffle", nn.PixelShuffle(2), rand(1, 4, 3, 3)),
    program("one_hot", partial(F.one_hot, num_classes=5), tensor([0, 4, 2])),
    program(
        "resize", lambda x: tuple(F.interpolate(x, (9, 3), mode=m) for m in ("nearest", "bilinear", "bicubic")), IMAGE
    ),
    program("grid_sample", partial(F.grid_sample, align_corners=True), IMAGE, rand(1, 3, 3, 2)),
    program(
        "activations", each(F.elu, F.gelu, F.silu, F.hardswish, F.mish, F.softplus, F.logsigmoid, F.glu), rand(3, 8)
    ),
    program("functions", each(*(getattr(torch, name) for name in FUNCTIONS.split())), RANGE, per_element=True),
    program(
        "powers",
        lambda x, i: (x**2, x**3, x**-1, x**0.5, 2**x, x**i),
        tensor([-2, 0.5, 3, 1]),
        tensor([-3, 2, 5, 0]),
        per_element=True,
    ),
    program(
        "integers",
        lambda a, b: (a // b, a % b, a / b, a & b, ~a, a.abs(), a.clamp(-2, 3), a.char(), a.bool()),
        tensor([-7, 7, 2**40, 0]),
        tensor([2, -3, 5, 1]),
        per_element=True,
    ),
    program("doubles", lambda x: (x.exp() @ x.t(), x.float().half()), rand(3, 4).double()),
    program("losses", each(F.cross_entropy, partial(F.nll_loss, reduction="none")), rand(3, 5), tensor([0, 4, 2])),
    program("ranges", lambda x: x + torch.arange(5) + torch.linspace(0, 1, 5) + torch.eye(5), rand(5)),
]


@pytest.mark.parametrize("option", ["--device=reference", "--budget=0"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_program(case, option, tmp_path):
    check(case, tmp_path, option)
