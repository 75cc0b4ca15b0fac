"""`torch.compile` with dynamic shapes gives eager's answers from few programs."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

import luminal
from luminal.torch import FallbackWarning, symbols
from torch_backend import assert_same, compiled, fresh_dynamo, programs  # noqa: F401

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
torch.manual_seed(0)
TABLE, KERNEL, IMAGE_KERNEL = torch.randn(20, 4), torch.randn(3, 4, 3), torch.randn(2, 1, 2, 2)


def marked(x, *axes, **limits):
    for axis in axes:
        torch._dynamo.mark_dynamic(x, axis, **limits)
    return x


def bounds_of(programs):
    return [program.inputs[0].shape for program in programs]


def heads(x):
    return x.unflatten(-1, (2, 2)).transpose(1, 2)


def written(x):
    y = x.clone()
    y[:, 1:] += x[:, :-1]
    y[:, -1] = 3
    return y


def rank_of(x):
    return x.nan_to_num().argmax(1)


BOUNDED = {
    "reductions": [
        lambda x: (x.sum(), x.mean((0, 1)), x.amax(1), x.amin(0), x.prod(1), (x > 1).any(1), (x > -1).all(0)),
        lambda x: (x.var(1), x.std((0, 1)), x.logsumexp(1), x.norm(dim=1), x.argmax(), x.min(1)),
        lambda x: (x.softmax(1), x.log_softmax(0), F.layer_norm(x, [4]), F.normalize(x, dim=1)),
        lambda x: (x.cumsum(1), x.cummax(1), x.sort(1), x.topk(2, 1), x.median(1)),
    ],
    "views": [
        lambda x: (x[:, 0] - x[:, -1], x[:, 1:] * 2, x[:, ::2] * 2, x[:, -2:] * 2, x.flip(0, 1), x.roll(1, 1)),
        lambda x: (x.flatten(0, 1) + x.transpose(0, 1).flatten(0, 1), x.transpose(1, 2).reshape(x.shape) * 2),
        lambda x: (torch.cat([x, x[:, :1], -x], 1), torch.stack([x, -x], 1), x.repeat(1, 2, 1), x.chunk(2, 2)[1] * 2),
        lambda x: (F.pad(x, (0, 0, 2, 1), value=3), F.pad(x.mT, (2, 1), "replicate"), x.unfold(1, 2, 1).sum(-1)),
        written,
    ],
    "sizes": [
        lambda x: (x / x.shape[1], x + TABLE[: x.shape[1]], x.new_ones(x.shape[1] + 1), x.shape[0] * 2),
        lambda x: x * x.shape[1] ** -0.5,
        lambda x: (torch.arange(x.shape[0], x.shape[0] + x.shape[1]), torch.full((3,), x.shape[1]), x > x.shape[0]),
        lambda x: (torch.ones(x.shape[1], x.shape[1]).tril(), torch.eye(x.shape[1]), (x * 2).sum(2).numel()),
    ],
    "indices": [
        lambda x: (F.embedding((x > 0).sum(2), TABLE), x.gather(1, rank_of(x)[:, None]), x[:, rank_of(x)[0] - 1]),
        lambda x: x.scatter(1, rank_of(x)[:, None], 5.0),
        lambda x: F.cross_entropy(x.flatten(0, 1), (x > 0).sum(2).flatten() % 4),
    ],
    "products": [
        lambda x: (F.linear(x, TABLE, TABLE[:, 0]).relu(), x @ x.mT, x.mT @ x, torch.einsum("bsd,bse->de", x, x)),
        lambda x: F.scaled_dot_product_attention(heads(x), heads(x), heads(x), is_causal=True),
        lambda x: (F.conv1d(x.mT, KERNEL, stride=2, padding=1), F.conv2d(x[:, None], IMAGE_KERNEL, padding=1)),
    ],
}
PER_SHAPE = {
    "avg_pool": lambda x: F.avg_pool2d(x[:, None], 2),
    "as_strided": lambda x: (x * 2).as_strided((2, x.shape[1]), (1, 2)) + 1,
    "float_range": lambda x: torch.arange(0.5, x.shape[1]),
}


def run_at_several_sizes(function, shapes):
    """The first call leaves NaN in the padding of the others."""
    ours = compiled(function)
    ours(marked(torch.full((7, 15, 4), torch.nan), 0, 1))
    for shape in shapes:
        x = torch.randn(*shape, 4)
        assert_same(ours(x), function(x), **CLOSE)


@pytest.mark.parametrize("family", BOUNDED)
def test_ops_that_stay_bounded(family, programs, caplog):
    with caplog.at_level(logging.INFO, "luminal"):
        run_at_several_sizes(lambda x: [function(x) for function in BOUNDED[family]], [(3, 9), (2, 5), (8, 16), (5, 6)])
    assert caplog.messages == []
    assert bounds_of(programs) == [(8, 16, 4)]


@pytest.mark.parametrize("name", PER_SHAPE)
def test_ops_that_are_compiled_for_each_shape(name, programs, caplog):
    with caplog.at_level(logging.INFO, "luminal"):
        run_at_several_sizes(PER_SHAPE[name], [(5, 9)])
    assert len(programs) == 2
    assert ["compiles for each shape" in message for message in caplog.messages] == [True]


def test_a_marked_dimension_goes_7_1_300_7(programs):
    model = nn.Sequential(nn.Linear(4, 8), nn.Softmax(1), nn.Linear(8, 3))
    ours, results = compiled(model), []
    for length in 7, 1, 300, 7, 40:
        x = torch.randn(2, length, 4)
        results.append((ours(x if results else marked(x, 1, min=2, max=300)), model(x)))
    assert_same(*zip(*results, strict=True), **CLOSE)
    assert bounds_of(programs) == [(2, 300, 4), (2, 32, 4), (2, 1, 4)], "Dynamo gives a size of 1 its own graph"
    assert all(len(each.parameters) == 4 for each in programs)


def test_a_bound_by_name(programs):
    ours = compiled(lambda x: x.softmax(0), dynamic=True, bound={"x.0": 20})
    for x in torch.randn(7), torch.randn(20):
        assert_same(ours(x), x.softmax(0))
    with pytest.raises(luminal.Error, match=r"the dimension 'x\.0' has the size 21, and its bound is 20"):
        ours(torch.randn(21))
    assert bounds_of(programs) == [(20,)]


def test_automatic_dynamic_shapes_double(programs):
    ours = compiled(lambda x: x - x.mean())
    for size in 3, 5, 8, 6, 11, 2:
        x = torch.randn(size)
        assert_same(ours(x), x - x.mean())
    assert bounds_of(programs) == [(3,), (8,), (16,)]


def test_a_size_that_a_weight_fixes(programs):
    layer = nn.Linear(4, 8)

    def function(x):
        batch, width = x.shape
        return layer(x.view(batch, 1, width) * width).view(batch, width, -1) + width

    ours = compiled(function, dynamic=True)
    for x in torch.randn(7, 4), torch.randn(3, 4):
        assert_same(ours(x), function(x), **CLOSE)
    assert bounds_of(programs) == [(8, 4)]


def test_what_a_decomposition_assumes_is_checked(programs, monkeypatch, caplog):
    def negate(x):
        return x * -1 if x.shape[0] % 2 else torch.full_like(x, torch.nan)

    table = symbols.decompositions() | {torch.ops.aten.neg.default: negate}
    monkeypatch.setattr(symbols, "decompositions", lambda: table)
    ours = compiled(lambda x: -x, dynamic=True)
    with caplog.at_level(logging.INFO, "luminal"):
        for x in torch.randn(7), torch.randn(6), torch.randn(5):
            assert_same(ours(x), -x)
    assert "a decomposition assumes Ne(Mod(x.0, 2), 0)" in caplog.text
    assert bounds_of(programs) == [(8,), (6,)]


def test_a_growing_cache(programs):
    def step(query, keys):
        keys = torch.cat([keys, query], 1)
        return F.scaled_dot_product_attention(query, keys, keys), keys

    ours, keys = compiled(step), marked(torch.randn(2, 3, 4), 1, max=12)
    for _ in range(8):
        query = torch.randn(2, 1, 4)
        got = ours(query, keys)
        assert_same(got, step(query, keys), **CLOSE)
        keys = got[1]
    assert len(programs) == 1


def test_strided_and_written_inputs(programs):
    def function(x, y):
        y.add_(x.sum(0))
        return x * 2, x[1:]

    ours = compiled(function, dynamic=True)
    for rows, columns in (7, 3), (5, 4), (6, 3):
        x, y = torch.randn(columns + 1, rows + 2).T[2:, 1:], torch.randn(columns)
        twin = y.clone()
        assert_same((ours(x, y), y), (function(x, twin), twin), **CLOSE)
    assert len(programs) == 1


def test_halves_are_summed_in_f32(programs):
    ours = compiled(lambda a, b: a @ b, dynamic=True)
    for dtype in torch.float16, torch.bfloat16:
        a, b = torch.tensor([[300, -300, 1]], dtype=dtype), torch.tensor([[300], [300], [2]], dtype=dtype)
        assert ours(a, b).item() == 2
    assert bounds_of(programs) == [(1, 4)] * 2


def test_an_integer_argument(programs):
    def function(x, start):
        return x[start : start + 2] * start

    ours, x = compiled(function), torch.randn(20)
    for start in 2, 15, 3, 9, 1, 0:
        assert_same(ours(x, start), function(x, start))
    assert len(programs) == 4, "the first call, the bounded ones, and one each for 1 and 0"


def test_an_index_is_checked_against_the_live_size():
    ours = compiled(lambda x, i: x[i] + 1, dynamic=True)
    assert ours(torch.arange(7.0), torch.tensor([6, -7, 0, 0])).tolist() == [7, 1, 1, 1]
    with pytest.raises(IndexError, match="out of bounds"):
        ours(torch.arange(6.0), torch.tensor([0, 6, 0]))
    assert ours(torch.arange(5.0), torch.tensor([-1, 2])).tolist() == [5, 3], "the padding has indices out of range"


def test_changed_weights_reach_every_variant():
    model = nn.Linear(4, 3)
    ours = compiled(model)
    ours(marked(torch.randn(5, 4), 0, max=64))
    model.weight.data.mul_(2)
    for x in torch.randn(6, 4), torch.randn(50, 4):
        assert_same(ours(x), model(x), **CLOSE)


def test_an_op_in_eager_between_bounded_programs(programs):
    def function(x):
        return torch.linalg.det(x * 2).softmax(0)

    ours = compiled(function, fallback=True)
    with pytest.warns(FallbackWarning, match="det"):
        for x in marked(torch.randn(7, 2, 2), 0), torch.randn(3, 2, 2):
            assert_same(ours(x), function(x), **CLOSE)
    assert bounds_of(programs) == [(8, 2, 2), (8,)]


def test_gradients(programs):
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh())
    ours = compiled(model)
    with torch.enable_grad():
        for x in marked(torch.randn(3, 7, 4), 0, 1), torch.randn(2, 5, 4):
            got, want = (torch.autograd.grad(f(x).square().sum(), list(model.parameters())) for f in (ours, model))
            torch.testing.assert_close(got, want, **CLOSE)
    assert len(programs) == 2


def test_buffers_outlast_inference_mode():
    ours = compiled(lambda x: x + 1, dynamic=True)
    x = torch.ones(3)
    with torch.inference_mode():
        assert ours(x).tolist() == [2] * 3
    assert ours(x * 2).tolist() == [3] * 3


def test_threads_keep_their_own_results():
    ours = compiled(lambda x: x.cumsum(0), dynamic=True)
    ours(torch.ones(31))

    def work(size):
        with torch.no_grad():
            return ours(torch.full((size,), float(size)))

    sizes = list(range(2, 33)) * 3
    with ThreadPoolExecutor(4) as pool:
        for size, got in zip(sizes, list(pool.map(work, sizes)), strict=True):
            assert got.tolist() == [size * (i + 1) for i in range(size)]


def test_a_declared_bound_that_cannot_be_kept_warns():
    x = marked(torch.ones(1, 4, 2), 1, min=4, max=9)
    with pytest.warns(RuntimeWarning, match=r"compiles for each shape: with x\.1 from \d to 9, aten\.avg_pool2d"):
        assert compiled(PER_SHAPE["avg_pool"])(x).flatten().tolist() == [1, 1]


@pytest.mark.parametrize("name", ["Bert", "GPT2", "Llama"])
def test_transformers(name, programs):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{name}Config")(**sizes, intermediate_size=24, use_cache=False)
    model = getattr(transformers, f"{name}Model")(config).eval()
    ours = compiled(model, dynamic=True)
    for batch, length in (3, 13), (4, 7), (2, 16):
        ids, mask = torch.randint(50, (batch, length)), torch.ones(batch, length, dtype=torch.int64)
        mask[0, -2:] = 0
        got, want = (f(input_ids=ids, attention_mask=mask).last_hidden_state for f in (ours, model))
        assert_same(got, want, **CLOSE)
    assert len(programs) == 1
