"""`torch.compile(backend="luminal")` behaves as eager does."""

import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
from torch import nn, randn
from torch.nn import functional as F

import luminal
from luminal.torch import FallbackWarning, segment
from torch_backend import assert_same, check, compiled, fresh_dynamo, programs  # noqa: F401

pytestmark = pytest.mark.full


def network():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4)).eval()


def test_a_model_is_one_program_with_its_weights_as_parameters(programs):
    check(network(), randn(3, 8))
    assert [(len(each.inputs), len(each.parameters)) for each in programs] == [(1, 6)]


def test_a_search_keeps_the_answer(programs):
    check(lambda a, b: (a @ b).relu(), randn(48, 40), randn(40, 56), budget=1, tolerance=1e-4)
    assert programs[0].report["candidates_measured"] > 0


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 3e-2), (torch.float16, 4e-3), (torch.float64, 1e-9)])
def test_types(dtype, tolerance):
    check(network().to(dtype), randn(3, 8, dtype=dtype), tolerance=tolerance)


def test_autocast():
    model, x = network(), randn(3, 8)
    ours = compiled(model)
    with torch.autocast("cpu", torch.bfloat16):
        assert_same(ours(x), model(x), rtol=3e-2, atol=3e-2)
    assert_same(ours(x), model(x))


def test_inference_mode():
    with torch.inference_mode():
        model = network()
        ours = compiled(model)
        for rows in (3, 5):
            x = randn(rows, 8)
            assert_same(ours(x), model(x))
            model[0].weight.mul_(2)


def test_strided_inputs():
    inputs = randn(6, 4).T, randn(8, 13)[::2, 1::2], randn(6).expand(4, 6), randn(30)[6:].view(4, 6), randn(0, 3)
    check(lambda *tensors: [x.exp() + x.sum(0) for x in tensors], *inputs)


def test_channels_last():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).to(memory_format=torch.channels_last)
    check(model, randn(2, 3, 6, 6).contiguous(memory_format=torch.channels_last))


def test_results_alias_as_in_eager():
    def views(x):
        y = x * 2
        return y, y, y.T, y[1:, ::2], *y.split(2), y.clone(), x * 2, x, x[1], x.clone(), x.sum(0).expand(3, 6), None, 7

    check(views, randn(4, 6))


def test_a_result_with_gaps():
    check(lambda x: torch.empty_strided((2, 3), (8, 2)).copy_(x), randn(2, 3))


def test_the_same_view_at_another_offset():
    ours, memory = compiled(lambda x: (x[1:], x[1:] + 1)), randn(20)
    for x in (memory[:5], memory[7:12]):
        assert_same((*ours(x), memory), (x[1:], x[1:] + 1, memory))


def test_results_are_not_overwritten():
    ours = compiled(lambda x: x + 1)
    first = ours(torch.zeros(3))
    assert ours(first).tolist() == [2, 2, 2]
    assert first.tolist() == [1, 1, 1]


def test_mutated_inputs():
    def swap(a, b, c):
        kept = a.clone()
        a.copy_(b)
        b.copy_(kept)
        c[:, 1].mul_(a[0])
        return c.T, a.add_(1)

    check(swap, randn(3), randn(3), randn(3, 4).T)


def test_mutated_inputs_that_overlap():
    def step(a, b):
        a.add_(1)
        return a * b

    memory = randn(6)
    with pytest.warns(FallbackWarning, match="as_strided"):
        check(step, memory[:4], memory[2:], fallback=True)


def test_mutated_buffers():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    twin = copy.deepcopy(model)
    ours = compiled(model)
    for x in randn(3, 5, 4):
        assert_same(ours(x), twin(x), rtol=1e-4, atol=1e-5)
    assert_same(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("dynamic", [None, True])
def test_changed_shapes(dynamic, programs):
    model = network()

    def function(x):
        return model(x).reshape(2, -1) / x.shape[0], x.shape[0] + 1

    ours = compiled(function, dynamic=dynamic)
    for rows in (7, 3, 30, 1):
        x = randn(rows, 8)
        assert_same(ours(x), function(x))
    count = len(programs)
    for x in (randn(3, 8), randn(30, 8)):
        assert_same(ours(x), function(x))
    assert len(programs) == count
    assert all(len(each.parameters) == 6 for each in programs)


def test_the_least_recent_shape_is_dropped(programs):
    ours = compiled(lambda x: x.sum(), dynamic=True, max_shapes=2, bound=False)
    with pytest.warns(RuntimeWarning, match="max_shapes"):
        sums = [ours(torch.ones(size)).item() for size in (2, 3, 2, 4, 2, 3)]
    assert sums == [2, 3, 2, 4, 2, 3]
    assert [each.inputs[0].shape for each in programs] == [(2,), (3,), (4,), (3,)]


def test_scalar_arguments():
    def function(x, factor, count, flag):
        return (x * factor + count)[:count] if flag else x - factor

    ours, x = compiled(function), randn(6)
    for scalars in [(0.5, 2, True), (1.5, 3, True), (-2.5, 4, True), (0.25, 4, True), (0.1, 4, False)]:
        assert_same(ours(x, *scalars), function(x, *scalars))


def test_constants():
    check(lambda x: (x + torch.tensor([1.0, 2.0, 3.0]), torch.tensor([4, 5]), torch.arange(3)), randn(3))


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x, i: F.embedding(i, x), [0, 3], [[0, 4], [-1, 0]]),
        (lambda x, i: x[i], [-4, 3], [[0, 4], [-5, 0]]),
        (lambda x, i: x[:, i + 1], [-4, 1], [[0, 2]]),
        (lambda x, i: x.gather(1, i[None]), [0, 2], [[0, 3], [-1, 0]]),
        (lambda x, i: x.index_select(0, i), [0, 3], [[0, 4]]),
        (lambda x, i: x.scatter(1, i[None], 5.0), [0, 2], [[0, 3]]),
        (lambda x, i: x.index_put((i,), x[0]), [-1, 2], [[0, 4]]),
        (lambda x, i: 7 // i, [-1, 2], [[1, 0]]),
    ],
)
def test_bad_indices_raise_as_in_eager(function, good, bad):
    ours, x = compiled(function), randn(4, 3)
    for index in map(torch.tensor, bad):
        with pytest.raises((IndexError, RuntimeError)) as expected:
            function(x, index)
        with pytest.raises(expected.type) as raised:
            ours(x, index)
        assert str(raised.value) == str(expected.value)
    assert_same(ours(x, torch.tensor(good)), function(x, torch.tensor(good)))


@pytest.mark.parametrize("function", [torch.index_add, torch.index_copy])
def test_ops_that_take_no_negative_index(function):
    ours, x, source = compiled(lambda x, i, source: function(x, 0, i, source)), randn(3), randn(2)
    for each in (ours, lambda x, i, source: function(x, 0, i, source)):
        with pytest.raises(IndexError):
            each(x, torch.tensor([1, -1]), source)
    assert_same(ours(x, torch.tensor([2, 0]), source), function(x, 0, torch.tensor([2, 0]), source))


def test_a_bad_index_leaves_the_inputs_unwritten():
    x = torch.zeros(3)
    with pytest.raises(IndexError):
        compiled(lambda x, i: x.index_put_((i,), torch.ones(2)))(x, torch.tensor([0, 3]))
    assert x.tolist() == [0, 0, 0]


def test_assertions():
    def function(x):
        torch._assert_async((x > 0).all(), "not positive")
        return x.log()

    ours = compiled(function)
    assert ours(torch.ones(2)).tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="not positive"):
        ours(-torch.ones(2))


def determinants(x):
    y = torch.linalg.det((x * 2).mT)
    return torch.linalg.det(x + y[:, None, None]) * y + x.sum((1, 2))


def test_an_op_in_eager_warns_once(programs):
    ours = compiled(determinants, fallback=True, dynamic=True, bound=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (randn(2, 3, 3), randn(2, 3, 3), randn(4, 3, 3)):
            assert_same(ours(x), determinants(x), rtol=1e-4, atol=1e-4)
    [warning] = [each for each in caught if each.category is FallbackWarning]
    assert "aten._linalg_det" in str(warning.message)
    assert len(programs) == 6


def test_fallback_can_be_forbidden():
    with pytest.raises(luminal.Error, match=r"aten\._linalg_det.*fallback"):
        compiled(determinants)(randn(2, 3, 3))


def test_a_piece_that_the_compiler_refuses(monkeypatch):
    def refuse_sums(text, *args, **kwargs):
        if "sum_reduce" in text:
            raise luminal.Error("too large")
        return luminal.compile_text(text, *args, **kwargs)

    monkeypatch.setattr(segment, "compile_text", refuse_sums)
    with pytest.warns(FallbackWarning, match="aten.sum.*too large"):
        check(lambda x: x.sum(0), randn(2, 3), fallback=True)
    with pytest.raises(luminal.Error, match="too large"):
        check(lambda x: x.sum(0), randn(2, 3))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: (x * 2)[x > 0].sum() + x, "aten.index"),
        (lambda x: torch.linalg.inv(x.diag()) + 1, "aten._linalg_check_errors"),
        (lambda x: torch.fft.rfft(x + 1).abs() * 2, "aten._fft_r2c"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1, "cond"),
        (lambda x: (x * 2)[2:4].as_strided((3,), (1,), 1) + 1, "aten.as_strided"),
    ],
)
def test_kinds_of_fallback(function, name):
    with pytest.warns(FallbackWarning) as caught:
        check(function, randn(6), fallback=True)
    assert any(name in str(each.message) for each in caught)


def test_graph_breaks():
    def function(x):
        y = x * 2
        return y + 1 if y.sum() > 0 else y - 1

    for sign in (1, -1):
        check(function, torch.full((3,), sign * 1.5), fullgraph=False)


@pytest.mark.filterwarnings("ignore::luminal.torch.FallbackWarning")
def test_random_numbers_are_those_of_eager():
    def function(x):
        return F.dropout(x * 2, 0.5) + torch.rand(40), torch.randn_like(x) * torch.randint(9, (40,))

    ours, x = compiled(function, fallback=True), randn(40)
    torch.manual_seed(1)
    got = [ours(x), ours(x)]
    torch.manual_seed(1)
    assert_same(got, [function(x), function(x)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgte": 1}, "budgte"),
        ({"budget": -1}, "budget"),
        ({"device": "abacus"}, "abacus"),
        ({"cache_only": True}, "cache"),
        ({"fallback": "no"}, "fallback should be True or False"),
        ({"max_shapes": 0}, "max_shapes"),
    ],
)
def test_bad_options_are_no_reason_to_fall_back(options, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(lambda x: x + 1, **{"fallback": True, **options})(randn(2))


def gradients(function, model, x):
    x = x.clone().requires_grad_()
    torch.manual_seed(1)
    with torch.enable_grad():
        y = function(x)
        return y, torch.autograd.grad((y * torch.linspace(0, 1, y.shape[-1])).sum(), [x, *model.parameters()])


def test_gradients(programs):
    model = network()
    ours = compiled(model)
    for x in (randn(3, 8), randn(5, 8)):
        torch.testing.assert_close(gradients(ours, model, x), gradients(model, model, x))
    assert (len(programs[0].parameters), len(programs[0].results)) == (6, 2), "the result, and a copy of the input"


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
def test_an_input_may_be_written_before_backward(dynamic, training):
    block, x = nn.Sequential(nn.Tanh(), nn.Linear(4, 4)).train(training), randn(4, 6)[:, ::2].T

    def residual(function):
        def step(x):
            h = x * 2
            h += function(h)
            return h

        return step

    got = gradients(residual(compiled(block, dynamic=dynamic)), block, x)
    torch.testing.assert_close(got, gradients(residual(block), block, x))


def test_threads_with_models_of_one_class():
    models, x = [network(), network()], randn(3, 8)
    ours = [compiled(model) for model in models]
    ours[0](x)

    def work(which):
        with torch.no_grad():
            return all(torch.allclose(ours[which](x), models[which](x), atol=1e-5) for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [0, 1, 0, 1]))


@pytest.mark.parametrize("kind", ["lstm", "attention"])
def test_gradients_of_fused_ops(kind):
    model, x = nn.LSTM(4, 4) if kind == "lstm" else nn.Linear(4, 4), randn(2, 1, 4)

    def function(x):
        if kind == "lstm":
            return model(x)[0]
        return F.scaled_dot_product_attention(*[model(x).view(1, 1, 2, 4)] * 3, is_causal=True)

    torch.testing.assert_close(gradients(compiled(function), model, x), gradients(function, model, x))
