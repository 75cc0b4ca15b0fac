"""`luminal.export` writes a file that gives the model's answer without PyTorch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch import nn, randn
from torch.nn import functional as F

import luminal
from tools import RUNNER, run
from torch_backend import fresh_dynamo  # noqa: F401

pytestmark = pytest.mark.full


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(10, 8), nn.Linear(8, 10)
        self.head.weight = self.table.weight
        self.unused = nn.Parameter(randn(2, dtype=torch.complex64))
        self.register_buffer("shift", randn(8), persistent=False)
        self.plain = randn(8, 8).T

    def forward(self, ids, scale, causal=False):
        x = (self.table(ids) + self.shift) @ self.plain * scale
        x = F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=causal)[0]
        return {"logits": self.head(F.layer_norm(x, (8,))), "nothing": None, "first": x[0, :, 0] * torch.tensor(2.0)}


def test_a_saved_model(tmp_path):
    model, path = Model().eval(), tmp_path / "model.luminal"
    examples = {"ids": torch.zeros(2, 5, dtype=torch.int64), "scale": torch.ones(8), "causal": True}
    returned = luminal.export(model, examples, path, budget=0)
    ids, scale = torch.randint(10, (2, 5)), randn(8) / 4
    expected = model(ids, scale, causal=True)
    model.table.weight.zero_()
    for program in (returned, luminal.load(path)):
        assert [each.name for each in program.inputs] == ["ids", "scale"]
        logits, first = map(torch.from_numpy, program(ids.numpy(), scale.numpy()))
        torch.testing.assert_close((logits, first), (expected["logits"], expected["first"]), rtol=1e-4, atol=1e-4)


def test_an_argument_with_the_name_of_a_weight(tmp_path):
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.full((3,), 2.0))

        def forward(self, scale):
            return self.scale * scale

    luminal.export(Scale(), torch.ones(3), tmp_path / "scale.luminal", budget=0)
    assert luminal.load(tmp_path / "scale.luminal")(torch.full((3,), 5.0))[0].tolist() == [10, 10, 10]


def test_a_function_in_the_runner(tmp_path):
    x, path = torch.ones(3), tmp_path / "function.luminal"
    luminal.export(lambda a, b: a - b, (x, x), path, budget=0)
    assert run(RUNNER, path, "--input=3xf32=5 6 7", "--input=3xf32=1").stdout.strip() == "3xf32=4 5 6"


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (nn.LSTM(4, 3), randn(2, 1, 4)),
        (nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Upsample(scale_factor=2)), randn(1, 2, 5, 5)),
        (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), randn(1, 3, 8)),
    ],
    ids=["lstm", "convolution", "encoder"],
)
def test_layers(model, x, tmp_path):
    luminal.export(model.eval(), x, tmp_path / "layer.luminal", budget=0)
    got = luminal.load(tmp_path / "layer.luminal")(x)
    for ours, theirs in zip(got, torch.utils._pytree.tree_leaves(model(x)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (torch.linalg.det, "aten._linalg_det"),
        (nn.Dropout(), "random"),
        (nn.BatchNorm1d(3), "writes to running_mean"),
        (lambda x: x.add_(1), "writes to x"),
        (lambda x: x + 1 if x.sum() > 0 else x, "branch .* depends on the data"),
        (lambda x: x @ x[:2], "cannot trace"),
        (lambda x: (x, 3), "other than tensors"),
        (lambda x: x[x > 0], "aten.index.* is not known while compiling$"),
    ],
)
def test_what_a_file_cannot_hold(model, message, tmp_path):
    path = tmp_path / "model.luminal"
    path.write_text("earlier")
    with pytest.raises(luminal.Error, match=message):
        luminal.export(model, (randn(3, 3),), path, budget=0)
    assert path.read_text() == "earlier"
