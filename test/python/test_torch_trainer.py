"""`luminal.training.Trainer` with PyTorch modules, against eager and PyTorch's optimisers."""

import copy
import re
import sys

import pytest

torch = pytest.importorskip("torch")

import luminal
from luminal.training import SGD, AdamW, Trainer
from tools import ROOT, run
from torch_training import GPT, VOCABULARY, cnn, counting, mlp, train

pytestmark = pytest.mark.full


def loss(model, *batch):
    result = model(*batch)
    return (result - 1).square().mean() if result.ndim else result


def assert_follows_eager(model, batches, optimizer, theirs, tolerance=1e-4, **options):
    twin = copy.deepcopy(model)
    want = train(twin, theirs(twin.parameters()), batches)
    trainer = Trainer(loss, model, optimizer, budget=0, **options)
    torch.manual_seed(1)
    torch.testing.assert_close(torch.stack([trainer.step(*batch) for batch in batches]), want, rtol=tolerance, atol=0)
    assert trainer.parameters is model
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=10 * tolerance)
    assert len(trainer.programs) == 1
    return want


def test_gpt_for_200_steps():
    torch.manual_seed(0)
    losses = assert_follows_eager(GPT(), [counting(8) for _ in range(200)], AdamW(), torch.optim.AdamW, 1e-3)
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(("device", "layout"), [("cpu", torch.contiguous_format), ("vulkan", torch.channels_last)])
def test_batch_norm_and_dropout(device, layout):
    torch.manual_seed(0)
    batches = [(torch.randn(4, 2, 9, 9),) for _ in range(5)]
    model = cnn().to(memory_format=layout)
    assert_follows_eager(
        model, batches, SGD(0.05, 0.9, 0.01), lambda p: torch.optim.SGD(p, 0.05, 0.9, 0, 0.01), device=device
    )


def test_frozen_and_unused_parameters_stay():
    torch.manual_seed(0)
    model = mlp(dropout=0.5)
    model[0].requires_grad_(False)
    model.register_parameter("unused", torch.nn.Parameter(torch.ones(3)))
    assert_follows_eager(
        model, [(torch.randn(4, 8),) for _ in range(3)], AdamW(0.1), lambda p: torch.optim.AdamW(p, 0.1)
    )


def test_a_layer_that_is_registered_twice():
    layer, x = torch.nn.Linear(4, 4), torch.randn(3, 4)
    model = torch.nn.Sequential(layer, torch.nn.Tanh(), layer)
    assert_follows_eager(model, [(x,)] * 2, SGD(0.1), lambda p: torch.optim.SGD(p, 0.1))
    assert model(x).isfinite().all()


def test_an_lstm():
    class Last(torch.nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0][-1]

    assert_follows_eager(Last(3, 4), [(torch.randn(2, 2, 3),)] * 2, SGD(0.1), lambda p: torch.optim.SGD(p, 0.1))


def test_changes_to_a_module_are_followed_or_refused():
    model, x = torch.nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last), torch.randn(1, 2, 3, 3)
    start, trainer = copy.deepcopy(model.state_dict()), Trainer(loss, model, SGD(0.1), budget=0)
    first = trainer.step(x)
    assert loss(model, x) < first
    model.load_state_dict(start)
    assert trainer.step(x) == first
    model.load_state_dict(start, assign=True)
    with pytest.raises(luminal.Error, match="was replaced"):
        trainer.step(x)


def test_numbers_in_a_batch_warn():
    trainer = Trainer(lambda model, scale: (model.bias * scale).sum(), torch.nn.Linear(1, 1), SGD(0.1), budget=0)
    with pytest.warns(RuntimeWarning, match="pass those as tensors"):
        for scale in range(2, 7):
            trainer.step(scale)


def clamping(model, x):
    with torch.no_grad():
        model[0].weight.clamp_(-1, 1)
    return model(x).sum()


OUTSIDE = torch.ones(4)


def test_a_compiled_model_sees_the_updates():
    model, x = mlp().eval(), torch.randn(4, 8)
    fast = torch.compile(model, backend="luminal", options={"budget": 0})
    trainer = Trainer(loss, model, SGD(0.5), budget=0)
    for _ in range(2):
        trainer.step(x)
        with torch.no_grad():
            torch.testing.assert_close(fast(x), model(x))


def test_a_bad_index_updates_nothing():
    model, (tokens, targets) = GPT(depth=1), counting(2)
    trainer, before = Trainer(loss, model, AdamW(), budget=0), copy.deepcopy(model.state_dict())
    with pytest.raises(luminal.Error, match="out of range"):
        trainer.step(tokens, targets + VOCABULARY)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not any(value.any() for name, value in trainer.state_dict().items() if name != "version")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (clamping, "writes to a parameter"),
        (lambda model, x: (model(x) * OUTSIDE).sum(), "a tensor from elsewhere"),
        (lambda model, x: model(x), "one tensor of shape ()"),
        (lambda model, x: model(x).sum() if x.sum() > 0 else 0, "depends on the data"),
        (lambda model, x: torch.linalg.det(model(x)), "cannot be part of a step"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(luminal.Error, match=re.escape(message)):
        Trainer(function, mlp(), SGD(0.1), budget=0).step(torch.randn(4, 8))


def test_benchmark():
    output = run(sys.executable, "-m", "benchmarks.training", "mlp", "--budget=0", "--rounds=1", cwd=ROOT).stdout
    assert re.search(r"\| mlp +(\| [\d.]+ +){3}\| [\d.]+x +(\| [1-9][\d.]+ +){3}", output)
