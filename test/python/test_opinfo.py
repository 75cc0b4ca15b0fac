"""A fixed part of PyTorch's OpInfo suite, and that utils/opinfo.py tells the outcomes apart."""

import os
import signal

import pytest

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

import opinfo  # noqa: E402
from luminal.torch.aten.registry import LOWERINGS  # noqa: E402

OPERATORS = opinfo.operators(torch.float32)
COMPILED = """
    addmm arange argmin baddbmm bucketize cat cummax diag_embed diagonal_scatter div.floor_rounding einsum
    flip gather index_add index_reduce.mean kthvalue linalg.vector_norm masked_scatter median native_batch_norm repeat
    roll scatter scatter_reduce.prod slice_scatter split_with_sizes topk tril unfold var_mean where
"""
LAYERS = """
    adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d conv2d conv_transpose2d cross_entropy group_norm
    interpolate.bilinear layer_norm max_pool2d pad.constant pad.reflect unfold
"""


@pytest.mark.parametrize("name", COMPILED.split() + [f"nn.functional.{name}" for name in LAYERS.split()])
def test_operator_compiles_and_equals_eager(name):
    result = opinfo.check(OPERATORS[name], limit=6)
    assert result.outcome == "passed", result.reason


@pytest.mark.parametrize("name", ["as_strided.partial_views", "fft.rfft", "linalg.det", "nonzero", "randn_like"])
def test_operator_falls_back_and_equals_eager(name):
    result = opinfo.check(OPERATORS[name], limit=3)
    assert result.outcome == "fallback", result.reason


def test_a_wrong_lowering_is_found(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "aten::neg", lambda call, x: x * -1.0001)
    assert opinfo.check(OPERATORS["neg"]).outcome == "wrong"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_crash_costs_one_operator():
    def run(name):
        if name == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        return opinfo.Outcome(name, "passed")

    outcomes = [(each.operator, each.outcome) for each in opinfo.check_apart(["a", "fatal", "b"], run, timeout=60)]
    assert outcomes == [("a", "passed"), ("fatal", "crashed"), ("b", "passed")]
