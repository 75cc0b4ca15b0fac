"""ATen operators give eager's answers where OpInfo's samples do not look: at edge values, and in other types."""

from math import inf, nan

import pytest

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
nn, F, tensor, ops = torch.nn, torch.nn.functional, torch.tensor, torch.ops.aten

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from luminal.torch import aten  # noqa: E402
from luminal.torch.aten.registry import LOWERINGS  # noqa: E402

torch.manual_seed(0)
rand = torch.randn
RANGE = tensor([-inf, -1e30, -89, -20, -2.5, -1, -0.5, -1e-6, -0.0, 0, 1e-20, 1e-3, 0.5, 0.999, 1, 1.5, 30, 89, 1e30])
RANGE = torch.cat([RANGE, tensor([inf, nan])])
FEW = tensor([-inf, -1e30, -7.5, -2, -1, -0.0, 0, 0.1, 1, 3, 1e30, inf, nan])
ROWS = tensor([[1, 7, 7, 1], [-inf] * 4, [inf] * 4, [0, nan, 5, nan], [-inf, 2, inf, 2], [1e4, 1e4 + 1, 1e4 - 1, 1e4]])
NARROW = [torch.bfloat16, torch.float16]


def check(functions, *inputs, **tolerance):
    """Each function, by name or in a list, gives eager's result on the inputs. All are one program."""
    named = functions if isinstance(functions, dict) else dict(enumerate(functions))
    listed = list(named.values())

    def every(*arguments):
        return [function(*arguments) for function in listed]

    torch._dynamo.reset()
    options = {"budget": 0, "threads": 1, "fallback": False}
    with torch.no_grad():
        actual = torch.compile(every, backend="luminal", fullgraph=True, dynamic=False, options=options)(*inputs)
        expected = every(*inputs)
    failures = []
    for name, ours, eager in zip(named, actual, expected, strict=True):
        try:
            torch.testing.assert_close(ours, eager, equal_nan=True, **tolerance)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)


def named(module, names):
    return {name: getattr(module, name) for name in names.split()}


def traced(function, *inputs):
    return make_fx(function, aten.decompositions(), tracing_mode="fake")(*inputs)


def test_every_lowering_names_an_operator():
    for name in LOWERINGS:
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        assert getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default").name() == name


def test_functions_at_their_edges():
    names = """abs acos acosh angle asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac
        isfinite isinf isnan isneginf log log10 log1p log2 logit nan_to_num neg reciprocal round rsqrt sigmoid sign
        signbit sin sinh sqrt tan tanh trunc"""
    check(named(torch, names), RANGE, rtol=2e-6, atol=1e-37)


def test_activations_at_their_edges():
    names = (
        "celu elu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6 selu silu softplus"
    )
    check(named(F, f"{names} softshrink softsign tanhshrink"), RANGE)
    check([F.gelu, lambda x: F.gelu(x, approximate="tanh")], RANGE[~RANGE.isposinf()])


def test_constant_powers():
    check(
        {n: lambda x, n=n: x**n for n in (0, 1, 2, 3, 4, 7, -1, -2, -3, 0.5, -0.5, 1.5, inf)}, RANGE, rtol=2e-6, atol=0
    )


def test_pairs_of_edge_values():
    names = """add atan2 copysign div eq floor_divide fmax fmin ge gt heaviside hypot le logaddexp logaddexp2
        logical_and logical_xor lt maximum minimum mul ne nextafter pow sub xlogy"""
    check(named(torch, names) | {"clamp": lambda a, b: a.clamp(b, b + 1)}, FEW[:, None], FEW)
    moderate = FEW[FEW.abs() != 1e30]
    check(named(torch, "fmod remainder"), moderate[:, None], moderate)


def test_reductions_of_ties_infinities_and_nan():
    names = """all amax amin any argmax argmin cummax cummin cumprod cumsum log_softmax logcumsumexp logsumexp max mean
        min nansum prod softmax sort std sum var"""
    along_rows = {name: lambda x, f=function: f(x, 1) for name, function in named(torch, names).items()}
    medians = [lambda x: x.median(1).values, lambda x: x.nanmedian(1).values]
    check(along_rows | dict(enumerate(medians)), ROWS)


def test_largest_of_a_long_row():
    x = rand(3, 5000)
    x[1, 77], x[2, 1:] = nan, -inf
    check([lambda x: x.topk(3).values, lambda x: x[:2].topk(3).indices], x)


def test_norms_of_data_far_from_zero():
    x = (torch.randint(-8, 8, (2, 4, 32)) + 10000).float()
    check([lambda x: F.layer_norm(x, [32]), lambda x: F.group_norm(x, 2), lambda x: x.var(-1)], x, rtol=0, atol=1e-3)


def test_pools_of_ties_infinities_and_nan():
    pools = [
        lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True, return_indices=True),
        lambda x: F.adaptive_max_pool2d(x, (4, 3), return_indices=True),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: F.adaptive_avg_pool2d(x, (4, 3)),
    ]
    check(pools, ROWS[None])


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64])
def test_integers_wrap_and_round_as_in_eager(dtype):
    info = torch.iinfo(dtype)
    a = tensor([info.min + 1, info.max, 0, 1, -1, 7, -7, 100]).to(dtype)[:, None]
    b = tensor([1, 2, -2, 3, 7, -1, 9]).to(dtype)
    names = "add bitwise_left_shift bitwise_right_shift bitwise_xor div floor_divide fmod lt maximum mul remainder sub"
    others = [
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        lambda a, b: (a**3, b ** b.abs(), a.abs(), -a, ~a, a.sign(), a.clamp(1, 5)),
        lambda a, b: (a.sum(), b.prod(), a.cumsum(0), a.argmin(), b.sort(descending=True)),
        lambda a, b: (a + 100, a * 0.5, a > 0.5, b.sin()),
    ]
    check(named(torch, names) | dict(enumerate(others)), a, b)


def test_truth_values():
    names = "add bitwise_and bitwise_or div eq ge lt maximum minimum mul"
    others = [
        lambda a, b: (~a, a.sum(), a.amin(), b.cumsum(0), a.sum(dtype=torch.bool), b.prod(), b.sign(), b.signbit()),
        lambda a, b: (a * 2.5, a + 1, a * True, a**2, b.sort(), b.max(0), a * tensor([inf, nan])),
    ]
    check(named(torch, names) | dict(enumerate(others)), tensor([[False], [True]]), tensor([True, False]))


def test_promotion():
    whole, half, double = tensor([2**24 + 1, 3, -5]), tensor([0.1, 3, 1e-3]).half(), tensor(1e5, dtype=torch.float64)
    functions = [
        lambda i, h, d: (i == 2**24, i == 2.0**24, i + h, i * d, h * d, h == 0.1, h < d, i / 2),
        lambda i, h, d: (torch.where(i > 3, h, 2), torch.cat([i, h]), h.sum(dtype=torch.float64), h * 1e5),
        lambda i, h, d: (i.float().to(torch.uint8), h.bool(), i.to(torch.int8), h.view(torch.int16), i.clamp(max=2.5)),
    ]
    check(functions, whole, half, double)


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_round_once_in_each_operator(dtype):
    functions = [
        lambda x, w: (x * 0.1, x / 3, torch.add(x, w, alpha=0.375), x**3, x.rsqrt(), torch.lerp(x, w, 0.3)),
        lambda x, w: (F.gelu(x), F.silu(x), x.sigmoid(), F.softplus(x), x.softmax(-1), x.log_softmax(-1)),
        lambda x, w: (F.layer_norm(x + 100, [300], w), F.rms_norm(x * 300, [300], w), x.var(1), (x * 300).norm(dim=1)),
        lambda x, w: ((x + 300).mean(), x.sum(1), x.cumsum(1), F.avg_pool1d(x, 5), x @ w),
        lambda x, w: F.linear(x, x, -(x * x).sum(1)),
    ]
    check(functions, rand(4, 300).to(dtype), rand(300).to(dtype), rtol=torch.finfo(dtype).eps, atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention(dtype):
    q, k, v = (rand(2, heads, length, 8).to(dtype) for heads, length in ((4, 5), (2, 7), (2, 7)))
    keep = rand(5, 7) > 0
    keep[2] = False
    bias = rand(2, 1, 5, 7).masked_fill(~keep, -inf).to(dtype)

    def attend(q, k, v, **options):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)

    functions = [
        lambda q, k, v, keep, bias: attend(q, k, v, scale=-0.5),
        lambda q, k, v, keep, bias: attend(q, k, v, is_causal=True),
        lambda q, k, v, keep, bias: attend(q, k, v, attn_mask=keep),
        lambda q, k, v, keep, bias: attend(q, k, v, attn_mask=bias),
        lambda q, k, v, keep, bias: attend(q[0], k[0], v[0, ..., :3], attn_mask=keep),
    ]
    check(functions, q, k, v, keep, bias, **({"rtol": 0.02, "atol": 0.02} if dtype in NARROW else {}))


def test_fast_paths_of_encoder_layers():
    early, late = (
        nn.TransformerEncoderLayer(8, 2, 16, activation=activation, batch_first=True, norm_first=first).eval()
        for activation, first in (("gelu", True), ("relu", False))
    )
    for parameter in (*early.parameters(), *late.parameters()):
        nn.init.normal_(parameter, std=0.3)
    padding, future = tensor([[False, False, True], [True] * 3]), torch.ones(3, 3).triu(1).bool()
    functions = [
        lambda x, padding, future: early(x, src_key_padding_mask=padding),
        lambda x, padding, future: late(x, future),
        lambda x, padding, future: late.self_attn(x, x, x, padding),
    ]
    check(functions, rand(2, 3, 8), padding, future)


def test_recurrent_layers():
    layers = [nn.LSTM(3, 4, bias=False, batch_first=True, bidirectional=True), nn.GRU(3, 4), nn.RNN(3, 4, 2)]
    check([layer.eval() for layer in layers], rand(2, 3, 3))


def test_empty_tensors_and_scalars():
    functions = [
        lambda e, s: (e.sum(0), e.mean(0), e.prod(0), e.all(0), e.any(), e.logsumexp(0), e.norm(dim=0), e.T @ e),
        lambda e, s: (e.softmax(1), e.sort(0), torch.cat([e, s.expand(2, 3)]), F.pad(e, (0, 0, 1, 1), value=2), e + s),
        lambda e, s: (s.sum(0), s.softmax(-1), s.cumsum(0), s.argmax(0), s.sort(), s.flip(0), s.max(0, keepdim=True)),
    ]
    check(functions, rand(0, 3), tensor(2.5))


def test_indices_that_are_negative_or_repeated():
    functions = [
        lambda x, i: (x[i], x[:, i], x[i, :, i], x[:, i[:, None], i]),
        lambda x, i: (x.index_put((i,), x[0], accumulate=True), x.index_put((i[:2],), tensor(inf))),
        lambda x, i: (x.index_add(1, i % 3, x.new_ones(3, 4, 5)), x.index_put((x > 0,), tensor(nan))),
    ]
    check(functions, rand(3, 4, 5), tensor([-1, 0, 2, 0]))


REFUSALS = {
    "random numbers": (torch.rand_like, rand(3)),
    "complex64": (torch.neg, rand(3, dtype=torch.complex64)),
    "no lowering": (torch.linalg.matrix_exp, rand(3, 3)),
    "pairs of elements": (torch.sort, rand(50000)),
    "outside its tensor": (lambda x: (x + 1)[:2].as_strided([3], [1]), rand(4)),
    "gaps or overlaps": (lambda x: x[::2].as_strided([2], [1]), rand(4)),
    "offset of an input": (lambda x: x.as_strided([2], [1], 1), rand(4)),
    "another width": (lambda x: x.view(torch.int8), rand(4)),
    "moves data": (lambda x: x.to("meta"), rand(4)),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals_give_their_reason(reason):
    reasons = [aten.why_unsupported(node) for node in traced(*REFUSALS[reason]).graph.nodes]
    assert any(reason in each for each in reasons if each), reasons
