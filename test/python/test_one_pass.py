"""The one-pass forms are taken where they pay, and stay right on extreme values."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn

from harness import Case, check, rand, seed
from programs import named, one_pass

DERIVED = {
    "attention": {"hoist-factor", "rebase-running"},
    "bf16": {"rebase-running"},
    "bf16_wide_softmax": {"rebase-running"},
    "f16": {"rebase-running"},
    "f16_wide_softmax": {"rebase-running"},
    "causal": {"narrow-loops"},
    "causal_added": {"narrow-loops"},
    "huge_window": {"narrow-loops"},
    "long_context": {"rebase-running"},
    "linear_attention": {"swap-sums"},
    "prefix_sum": {"scan-prefix"},
}


@pytest.mark.parametrize("name", DERIVED)
def test_pick_is_derived(name, tmp_path):
    [case] = named(one_pass.CASES, name)
    assert DERIVED[name] <= set(check(case, tmp_path, "--budget=0", "--threads=2")["rules_used"])


seed(31)
KEYS = 2**18


def extreme_rows():
    """Scores whose running maximum meets each of its edges."""
    rows = rand(12, KEYS)
    ramp = np.linspace(-3000, 3000, KEYS, dtype=np.float32)
    rows[0] += ramp
    rows[1] -= ramp
    rows[2] -= 1e4
    rows[3, -1] = 1e4
    rows[4, : KEYS // 2] = -np.inf
    rows[5, :-1] = -np.inf
    rows[6] = -np.inf
    rows[7, : KEYS // 2] = np.finfo(np.float32).min
    rows[8] = np.finfo(np.float32).min
    rows[9, KEYS // 3] = np.nan
    rows[10, KEYS // 3] = np.inf
    rows[11, 0] = 3e38
    return rows


def weighted_mean(scores, q, k, v):
    return nn.softmax(scores + q @ k.T) @ v


def log_sum_exp(scores, q, k):
    return nn.logsumexp(scores + q @ k.T, -1)


# The products are all 0, so the scores are exact; they make a second pass costly.
products = [np.zeros((12, 16), np.float32), rand(KEYS, 16)]
EXTREME = [
    Case("weighted_mean", weighted_mean, [extreme_rows(), *products, rand(KEYS, 16) + 3], tolerance=1e-4),
    Case("log_sum_exp", log_sum_exp, [extreme_rows(), *products], tolerance=1e-5, per_element=True),
]


@pytest.mark.parametrize("case", EXTREME, ids=str)
def test_running_form_on_extreme_scores(case, tmp_path):
    assert "rebase-running" in check(case, tmp_path, "--budget=0", "--threads=2")["rules_used"]


def test_chunks_on_extreme_scores(tmp_path):
    """One row at a time, since chunks pay only where the rows cannot keep the threads busy."""
    scores, q, k, v = EXTREME[0].inputs
    for row in scores:
        case = Case("one_row", weighted_mean, [row[None], q[:1], k, v], tolerance=1e-4)
        assert "rebase-chunk" in check(case, tmp_path, "--budget=0", "--threads=4")["rules_used"]


def test_variance_far_from_zero(tmp_path):
    case = Case("variance", lambda x: x.var(-1), [rand(2, 2**23) + 1e4], tolerance=1e-4, per_element=True)
    assert "rebase-running" in check(case, tmp_path, "--budget=0", "--threads=2")["rules_used"]


def test_rows_that_see_no_key_are_nan(tmp_path):
    attend = one_pass.masked(lambda: one_pass.distance() > 300)
    case = Case("late_start", attend, one_pass.qkv, tolerance=1e-4)
    assert jnp.isnan(case.answers[0][:301]).all()
    assert "narrow-loops" in check(case, tmp_path, "--budget=0")["rules_used"]
