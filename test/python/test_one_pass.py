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


def test_a_multiple_of_a_running_maximum_stays_finite(tmp_path):
    def sharpened(scores, q, k, v):
        s = scores + q @ k.T
        e = jnp.exp(4 * s - 4 * s.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True) @ v

    scores, *others = EXTREME[0].inputs
    case = Case("sharpened", sharpened, [scores[[4, 5] * 6], *others], tolerance=1e-4)
    assert "rebase-running" in check(case, tmp_path, "--budget=0", "--threads=2")["rules_used"]


def test_variance_far_from_zero(tmp_path):
    case = Case("variance", lambda x: x.var(-1), [rand(2, 2**23) + 1e4], tolerance=1e-4, per_element=True)
    assert "rebase-running" in check(case, tmp_path, "--budget=0", "--threads=2")["rules_used"]


def test_rows_that_see_no_key_are_nan(tmp_path):
    attend = one_pass.masked(lambda: one_pass.distance() > 300)
    case = Case("late_start", attend, one_pass.qkv, tolerance=1e-4)
    assert jnp.isnan(case.answers[0][:301]).all()
    assert "narrow-loops" in check(case, tmp_path, "--budget=0")["rules_used"]


POSITIONS = np.arange(one_pass.N, dtype=np.int32)
BANDS = {
    "magnitude": lambda i, j: abs(i - j) <= 20,
    "dilated": lambda i, j: (abs(i - j) <= 20) & ((i - j) % 2 == 0),
    "negated": lambda i, j: ~((j > i) | (i - j > 20)),
    "clamped": lambda i, j: (j <= i) & (j >= jnp.maximum(i - 20, 0)),
    "blocks": lambda i, j: i // 50 == j // 50,
    "in_floats": lambda i, j: abs(i.astype(jnp.float32) - j.astype(jnp.float32)) <= 20,
    "prefix": lambda i, j: (j <= i) | (j < 100),
}


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize("from_table", [False, True])
def test_masks_narrow_loops(band, from_table, tmp_path):
    def live():
        positions = jnp.asarray(POSITIONS) if from_table else jnp.arange(one_pass.N)
        return BANDS[band](positions[:, None], positions)

    case = Case(band, one_pass.masked(live), one_pass.qkv, tolerance=1e-4)
    assert "narrow-loops" in check(case, tmp_path, "--budget=0")["rules_used"]


def weighted_variance(x, w):
    return (w * (x - (x * w).sum(-1, keepdims=True)) ** 2).sum(-1)


def variance_of_the_first(x, n):
    live = jnp.arange(x.shape[-1]) < n
    mean = jnp.where(live, x, 0).sum(-1, keepdims=True) / n
    return jnp.where(live, (x - mean) ** 2, 0).sum(-1) / n


def collision(q, k):
    e = jnp.exp(q @ k.T + 50)
    return ((e / e.sum(-1, keepdims=True)) ** 2).sum(-1)


far = rand(4, 2**20) + 1000
falling = np.exp(-np.arange(2**20) / 2**14)
UNSAFE_TO_REWRITE = [
    Case("weighted_variance", weighted_variance, [far, (falling / falling.sum()).astype(np.float32)], tolerance=1e-2),
    Case("variance_of_the_first", variance_of_the_first, [far, np.array(1000, np.int32)], tolerance=1e-2),
    Case("large", lambda x, s: ((x / s) ** 2).sum(-1), [rand(64, 4096) * 1e20, rand(64, 1) * 1e19 + 1e20]),
    Case("small", lambda x: ((x / abs(x).sum(-1, keepdims=True)) ** 2).sum(-1), [rand(64, 4096) * 1e-25]),
    Case("collision", collision, [rand(256, 32) / 2, rand(2048, 32) / 2], tolerance=1e-3),
]


@pytest.mark.parametrize("case", UNSAFE_TO_REWRITE, ids=str)
def test_guards_keep_the_range_and_the_digits(case, tmp_path):
    check(case, tmp_path, "--budget=0")
