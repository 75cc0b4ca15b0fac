"""Training through `torch.compile(backend="luminal")` needs no eager, and gives eager's gradients."""

import copy
import os
import subprocess
import sys
from math import inf, nan

import pytest

torch = pytest.importorskip("torch")
from torch import nn, randn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import torch_training
from torch_backend import compiled, fresh_dynamo, programs  # noqa: F401
from torch_training import GPT, cnn, counting, descend, mlp, shared_problems, train

full = pytest.mark.full
pytestmark = pytest.mark.filterwarnings("error::luminal.torch.FallbackWarning")
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def check_gradients(cases, tolerances=CLOSE, **options):
    """A case is a function and its inputs, by name. All are one graph, and each has inputs of its own."""

    def every(inputs):
        return {name: cases[name][0](*inputs[name]) for name in cases}

    def run(function):
        inputs = {
            name: [x.clone().requires_grad_(x.is_floating_point()) for x in xs] for name, (_, *xs) in cases.items()
        }
        torch.manual_seed(1)
        with torch.enable_grad():
            results = function(inputs)
            torch.autograd.backward(list(results.values()), [randn(y.shape, dtype=y.dtype) for y in results.values()])
        return {name: (results[name], [x.grad for x in inputs[name]]) for name in cases}

    torch.testing.assert_close(run(compiled(every, **options)), run(every), equal_nan=True, **tolerances)


def check_training(model, batches, **options):
    """The losses, the last gradients, the weights and the buffers are eager's."""

    def run(model, prepare):
        losses = train(prepare(model), torch.optim.SGD(model.parameters(), lr=0.05), batches)
        return losses, [each.grad for each in model.parameters()], model.state_dict()

    expected = run(copy.deepcopy(model), lambda model: model)
    torch.testing.assert_close(run(model, lambda model: compiled(model, **options)), expected, **CLOSE)


PROBLEMS = {
    "mlp": lambda: (nn.Sequential(mlp(0.3), nn.BatchNorm1d(4)), [(randn(6, 8),) for _ in range(6)]),
    "cnn": lambda: (cnn(), [(randn(3, 2, 11, 12),) for _ in range(6)]),
    "gpt": lambda: (GPT(dropout=0.2), [counting(2) for _ in range(6)]),
}


@pytest.mark.parametrize("name", ["mlp", "cnn", pytest.param("gpt", marks=full)])
def test_a_model_trains_with_two_programs(name, programs):
    check_training(*PROBLEMS[name]())
    assert len(programs) == 2


@full
def test_the_loss_of_a_gpt_follows_eager(programs):
    model, batches = GPT(dropout=0.1), [counting(4) for _ in range(200)]
    twin = copy.deepcopy(model)
    got = train(compiled(model), torch.optim.AdamW(model.parameters(), lr=3e-3), batches)
    expected = train(twin, torch.optim.AdamW(twin.parameters(), lr=3e-3), batches)
    torch.testing.assert_close(got, expected, rtol=1e-3, atol=0)
    assert got[-10:].mean() < got[:10].mean() / 3
    assert len(programs) == 2


@full
def test_convolutions():
    def case(function, x, weight, outputs, **options):
        return lambda *inputs: function(*inputs, **options), randn(x), randn(weight), randn(outputs)

    last = randn(2, 5, 4, 3).permute(0, 3, 1, 2)
    cases = {
        "unread edge": case(F.conv1d, (2, 3, 10), (4, 3, 3), 4, stride=4),
        "padding past the taps": case(F.conv1d, (3, 5), (2, 3, 2), 2, padding=3),
        "grouped": case(
            F.conv2d, (2, 4, 7, 8), (6, 2, 3, 2), 6, stride=(2, 3), padding=(1, 0), dilation=(1, 2), groups=2
        ),
        "depthwise": case(F.conv2d, (2, 3, 5, 5), (6, 1, 3, 3), 6, padding="same", groups=3),
        "volume": case(F.conv3d, (1, 2, 4, 5, 3), (2, 2, 2, 3, 1), 2, stride=2, padding=1),
        "transposed": case(F.conv_transpose1d, (2, 3, 4), (3, 2, 3), 2, stride=3, output_padding=2),
        "transposed, dilated": case(F.conv_transpose1d, (2, 3, 4), (3, 2, 2), 2, dilation=3, output_padding=2),
        "transposed, grouped": case(F.conv_transpose2d, (2, 4, 3, 4), (4, 3, 3, 2), 6, stride=2, padding=1, groups=2),
        "channels last": (F.conv2d, last, randn(2, 3, 2, 2)),
        "frozen": (lambda x, weight: F.conv2d(x, weight.detach()), randn(1, 2, 3, 3), randn(2, 2, 2, 2)),
    }
    check_gradients(cases)


@full
def test_max_pools_send_a_tie_to_eagers_winner():
    def ties(*shape):
        return torch.randint(3, shape).float()

    edges = torch.tensor([[[1, 7, 7, 1], [-inf] * 4, [-inf] * 4, [0, nan, 5, nan], [inf, 2, inf, 2]]])
    cases = {
        "apart": (lambda x: F.max_pool2d(x, 2), ties(2, 2, 5, 6)),
        "overlapping": (lambda x: F.max_pool2d(x, 3, (2, 1), 1, ceil_mode=True), ties(2, 2, 6, 5)),
        "dilated": (lambda x: F.max_pool1d(x, 3, 2, 1, dilation=2), ties(2, 11)),
        "with gaps": (lambda x: F.max_pool3d(x, 2, 3), ties(1, 2, 5, 6, 4)),
        "edge values": (lambda x: F.max_pool2d(x, 2, 1), edges),
        "adaptive": (lambda x: F.adaptive_max_pool2d(x, (3, 7)), ties(2, 2, 8, 5)),
        "adaptive, even": (lambda x: F.adaptive_max_pool3d(x, (1, 2, 6)), ties(2, 3, 4, 3)),
    }
    check_gradients(cases)


@full
def test_average_pools():
    cases = {
        "apart": (lambda x: F.avg_pool2d(x, 2), randn(2, 2, 5, 6)),
        "overlapping": (lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), randn(2, 6, 7)),
        "without padding": (lambda x: F.avg_pool1d(x, 5, 3, 2, count_include_pad=False), randn(2, 2, 11)),
        "with gaps": (lambda x: F.avg_pool3d(x, 2, 3, divisor_override=5), randn(1, 2, 5, 6, 4)),
        "adaptive": (lambda x: F.adaptive_avg_pool2d(x, (3, 7)), randn(2, 2, 8, 5)),
        "adaptive, even": (lambda x: F.adaptive_avg_pool3d(x, (1, 2, 6)), randn(2, 3, 4, 3)),
    }
    check_gradients(cases)


@full
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 5e-2)])
def test_attention(dtype, tolerance):
    keep = randn(5, 7) > 0
    keep[2] = False
    bias = randn(2, 1, 5, 7).masked_fill(~keep, -inf).to(dtype)

    def case(groups=4, **options):
        inputs = (randn(2, heads, length, 8, dtype=dtype) for heads, length in ((4, 5), (groups, 7), (groups, 7)))
        return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=groups < 4, **options), *inputs

    cases = {
        "one key head": case(groups=1, scale=-0.5),
        "causal": case(groups=2, is_causal=True),
        "a hidden row": case(attn_mask=keep),
        "biased": case(attn_mask=bias),
        "dropout": case(is_causal=True, dropout_p=0.3),
    }
    check_gradients(cases, {"rtol": tolerance, "atol": tolerance})


@full
@pytest.mark.parametrize("rows", [5, 40])
def test_embeddings(rows):
    indices = torch.tensor([[4, 1, 1, 0], [1, 4, 3, 4]])
    cases = {
        "plain": (F.embedding, indices.int(), randn(rows, 3)),
        "one index": (F.embedding, torch.tensor(2), randn(rows, 3)),
        "padding": (lambda i, table: F.embedding(i, table, padding_idx=1), indices, randn(rows, 3)),
        "frequency": (lambda i, table: F.embedding(i, table, 0, scale_grad_by_freq=True), indices, randn(rows, 3)),
        "NaN": (lambda i, table: F.embedding(i, table).sqrt(), indices, randn(rows, 3)),
    }
    check_gradients(cases)


@full
def test_the_embedding_of_gpt2_is_within_the_limit_of_pairs():
    from torch.fx.experimental.proxy_tensor import make_fx

    from luminal.torch import aten

    def gradient(x, indices):
        return torch.ops.aten.embedding_dense_backward(x.expand(8, 1024, 768), indices, 50257, -1, False)

    traced = make_fx(gradient, aten.decompositions(), "fake")(randn(1), torch.zeros(8, 1024, dtype=torch.long))
    assert not any(map(aten.why_unsupported, traced.graph.nodes))


@full
def test_dropouts_draw_the_masks_of_eager(programs):
    cases = {
        "first": (lambda x: F.dropout(x, 0.3), randn(4, 9)),
        "alike": (lambda x: F.dropout(x, 0.3), randn(4, 9)),
        "all": (lambda x: F.dropout(x, 1.0), randn(5)),
        "none": (lambda x: F.dropout(x, 0.0) * 2, randn(5)),
        "transposed": (lambda x: F.dropout(x.permute(2, 0, 1), 0.5), randn(3, 4, 5)),
        "with gaps": (lambda x: F.dropout(x[:, ::2], 0.5), randn(4, 9)),
        "in place": (lambda x: F.dropout(x * 2, 0.5, inplace=True), randn(4, 9)),
        "channels": (lambda x: F.dropout2d(x, 0.5), randn(3, 6, 2, 2)),
        "alpha": (lambda x: F.alpha_dropout(x, 0.2, training=True), randn(4, 9)),
        "double": (lambda x: F.dropout(F.dropout(x, 0.2).sin(), 0.2), randn(30, dtype=torch.float64)),
    }
    check_gradients(cases)
    assert len(programs) == 2


@full
def test_a_checkpoint_draws_its_mask_again():
    def block(x, weight):
        return F.dropout(x @ weight, 0.5).tanh()

    check_gradients({"block": (lambda *xs: checkpoint(block, *xs, use_reentrant=False), randn(5, 4), randn(4, 6))})


@full
def test_batches_of_several_sizes_share_their_programs(programs):
    layers = nn.Embedding(9, 4), nn.Conv1d(6, 3, 2), nn.MaxPool1d(2, 1), nn.Dropout(0.3)
    batches = [(torch.randint(9, (rows, 6)),) for rows in (7, 3, 5)]
    torch._dynamo.mark_dynamic(batches[0][0], 0)
    check_training(nn.Sequential(*layers), batches)
    assert len(programs) == 2


@full
def test_a_last_batch_that_is_smaller():
    check_training(nn.Sequential(mlp(0.3), nn.BatchNorm1d(4)), [(randn(rows, 8),) for rows in (6, 6, 5, 6)])


@full
def test_an_lstm_whose_input_needs_no_gradient():
    class Last(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0][-1]

    check_training(Last(3, 4), [(randn(2, 2, 3),)] * 2)


@full
def test_only_a_model_in_eval_mode_computes_its_forward_pass_again(programs):
    model, batches = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 4)), [(randn(3, 8),)]
    model[0].bias.requires_grad_(False)
    ours = compiled(model)
    for mode in (False, True):
        descend(ours.train(mode), batches)
    inferring, _, training, _ = programs
    assert (len(inferring.parameters), len(training.parameters)) == (4, 1)
    assert [each.shape for each in inferring.results] == [(3, 4), (3, 8)]
    assert (3, 6) in [each.shape for each in training.results]


@full
def test_a_result_or_a_buffer_may_be_written_before_backward():
    class Counter(nn.Linear):
        def forward(self, x):
            self.calls += 1
            y = super().forward(x)
            return y, y.tanh() * self.calls.exp()

    def gradient(model, function):
        with torch.enable_grad():
            (y, z), (_, later) = function(x), function(x)
            return torch.autograd.grad((y.add_(1) + z + later).sum(), model.weight)

    model, x = Counter(3, 3), randn(2, 3)
    model.register_buffer("calls", torch.zeros(()))
    twin = copy.deepcopy(model)
    torch.testing.assert_close(gradient(model, compiled(model)), gradient(twin, twin))


@full
@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
def test_two_processes_train_as_one_with_the_joint_batch(tmp_path):
    """They meet through files, so nothing listens but gloo, on the loopback interface."""
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agent'}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    subprocess.run(
        [*torchrun, *rendezvous, torch_training.__file__, tmp_path], env=environment, check=True, timeout=600
    )
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    for name, (model, batches) in shared_problems().items():
        descend(model, batches)
        for weights, program_count in (outcomes[name] for outcomes in ranks):
            torch.testing.assert_close(weights, model.state_dict(), **CLOSE)
            assert program_count == {"one bucket": 2, "several buckets": 4}[name]
