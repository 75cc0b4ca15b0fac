"""What the rules make of 16-bit programs for a target with fragments. Any target can run that, so the CPU does."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn

from cuda_tools import simulate
from harness import Case, check, rand, seed, write
from programs import dtypes, halves, named, one_pass
from programs.halves import BF16, F16
from tools import OPT, RUNNER, run

PARTITION = ["--convert-linalg-to-luminal", "--canonicalize", "--cse", "--luminal-partition"]


def saturated(case, options="target=cuda:sm_90a"):
    return run(OPT, *PARTITION, f"--luminal-saturate={options}", input=case.linalg).stdout


def scheduled(case, folder, options="target=cuda:sm_90a"):
    """The CPU's pick, as IR."""
    program = write(case, folder, saturated(case, options))[0]
    return run(RUNNER, program, "--budget=0", "--target=cpu:x86-64-v3", "--threads=4", "--emit=mlir").stdout


def ops_along(kernels, count):
    """The pointwise ops on floats that vary along `count` whole axes, as `name:type`."""
    pattern = r"= luminal\.(?:call )?(\w+).*!luminal\.term<(b?f\d+)((?:, \w+)*)>$"
    return sorted(
        f"{name}:{element}"
        for name, element, axes in re.findall(pattern, kernels, re.MULTILINE)
        if axes.count(",") == count and name not in ("load", "contiguous", "sum_reduce", "max_reduce")
    )


def made_by(rule, graph):
    return [line for line in graph.splitlines() if f'luminal.rule = "{rule}"' in line]


OLDER = [case for case in dtypes.CASES + one_pass.CASES if re.search("half|bfloat|f16", case.name)]
SLOW = [pytest.param(case, marks=pytest.mark.full) for case in halves.CASES[len(halves.PROGRAMS) :] + OLDER]


@pytest.mark.parametrize("case", halves.CASES[: len(halves.PROGRAMS)] + halves.ROUNDINGS + SLOW, ids=str)
def test_results_are_right(case, tmp_path):
    check(case, tmp_path, "--budget=0", program=saturated(case), limits=False)


@pytest.mark.full
@pytest.mark.parametrize("case", halves.ROUNDINGS, ids=str)
def test_roundings_on_the_simulator(case, tmp_path, monkeypatch):
    simulate(monkeypatch)
    check(case, tmp_path, "--budget=0", "--device=cuda")


@pytest.mark.full
@pytest.mark.parametrize("case", halves.CASES + halves.ROUNDINGS, ids=str)
def test_random_candidates_agree_with_the_reference(case, tmp_path):
    run(RUNNER, *write(case, tmp_path, saturated(case)), "--budget=0", "--check-candidates=3")


@pytest.mark.parametrize("case", [case for case in halves.CASES if "attention" in case.name], ids=str)
def test_each_form_of_attention_rounds_its_weights_once(case):
    element = case.name.split("_")[0]
    graph = saturated(case)
    for rule in ("rebase-running", "rebase-chunk"):
        nodes = made_by(rule, graph)
        assert len([n for n in nodes if "luminal.cast" in n and f"-> !luminal.term<{element}," in n]) == 1, rule
        assert not [n for n in nodes if re.search(r"call (div|exp)\(", n)]


seed(51)
LONG = [rand(256, 16), rand(2**14, 16), rand(2**14, 16)]
PER_SCORE = ["cast:f32", "exp2:f32", "mul:f32", "sub:f32"]


def masked_attention(q, k, v):
    live = jnp.arange(len(q))[:, None] * 64 >= jnp.arange(len(k))
    return nn.softmax(jnp.where(live, halves.scores(q, k) / 1.3, -jnp.inf)) @ v


@pytest.mark.parametrize(("dtype", "element"), [(BF16, "bf16"), (F16, "f16")])
@pytest.mark.parametrize("fn", [halves.attention, halves.wide_softmax_attention, masked_attention])
def test_a_score_takes_one_multiply(fn, dtype, element, tmp_path):
    kernels = scheduled(halves.in_type(dtype, "long", fn, LONG), tmp_path)
    assert "rebase-running" in kernels
    assert ("narrow-loops" in kernels) == (fn is masked_attention)
    [kernel] = (text for text in kernels.split("luminal.kernel") if "exp2 %" in text)
    [scores] = set(re.findall(r"luminal\.exp2 .*<f32, (\w+, \w+)>$", kernel, re.MULTILINE))
    at_scores = "\n".join(line for line in kernel.splitlines() if line.endswith(f", {scores}>"))
    masks = ["select:f32"] * (fn is masked_attention)
    assert ops_along(at_scores, 2) == sorted([*PER_SCORE, f"cast:{element}", *masks])


@pytest.mark.parametrize("name", ["softmax", "add_layer_norm"])
def test_a_row_is_rounded_once_and_never_divided(name, tmp_path):
    [case] = named(halves.CASES, f"bf16_{name}")
    ops = ops_along(scheduled(case, tmp_path), 2)
    assert [op for op in ops if op.endswith("bf16")] == ["cast:bf16"]
    assert not {"div:f32", "exp:f32", "recip:f32"} & set(ops)


def residual(x, w):
    y = x * x + x
    return y + nn.relu((y * 3) @ w) @ w.T


@pytest.mark.parametrize(
    ("fn", "roundings"),
    [
        (lambda x, w: jnp.sin(x @ w) * 3 + w[0], 1),
        (lambda x, w: halves.rms_norm(w[1] + x @ w, w[0]), 2),
        (lambda x, w: (x * x + x)[1:] * (x * x + x)[:-1], 2),
        (residual, 4),
    ],
    ids=["fused", "normed", "viewed", "residual"],
)
def test_what_is_likely_to_be_stored_stays_narrow(fn, roundings):
    case = halves.in_type(BF16, "stored", fn, [rand(64, 96), rand(96, 32)])
    graph = saturated(case, "target=cuda:sm_90a disable-rule=push-view,hoist-factor,rebase-running,rebase-chunk")
    assert len(re.findall(r"luminal\.cast .*-> !luminal\.term<bf16", graph)) == roundings


def rounds_after_hoisting(case, options="target=cuda:sm_90a"):
    nodes = made_by("hoist-factor", saturated(case, options))
    assert nodes
    return any(re.search(r"luminal\.cast.*-> !luminal\.term<b?f16, \w+, ", node) for node in nodes)


def test_hoisting_rounds_only_where_the_range_allows():
    inputs = [rand(32, 256), rand(256), rand(256, 64)]
    assert rounds_after_hoisting(halves.in_type(BF16, "norm", halves.normed_matmul, inputs))
    assert not rounds_after_hoisting(halves.in_type(F16, "norm", halves.normed_matmul, inputs))
    assert not rounds_after_hoisting(*named(halves.ROUNDINGS, "f16_offset_weights"))


def test_hoisting_rounds_only_for_fragments_of_that_type():
    bf16, f16 = named(halves.CASES, "bf16_attention", "f16_attention")
    assert rounds_after_hoisting(f16, "target=cuda:sm_75")
    assert not rounds_after_hoisting(bf16, "target=cuda:sm_75")


@pytest.mark.parametrize("target", ["cpu", "vulkan:h100"])
def test_targets_without_fragments_keep_each_rounding(target):
    [case] = named(halves.CASES, "f16_attention")
    assert saturated(case, f"target={target}") == saturated(case, "")
    assert not made_by("excess-precision", saturated(case, ""))


def test_programs_on_f32_stay_as_they_are():
    [case] = named(one_pass.CASES, "softcap_window")
    assert saturated(case) == saturated(case, "")


def test_excess_precision_can_be_disabled(tmp_path):
    x, y = halves.a, halves.b
    kept = Case("kept", lambda x, y: x * y - y, [x, y], x * y - y, tolerance=0)
    check(kept, tmp_path, "--budget=0", program=saturated(kept, "target=cuda:sm_90a disable-rule=excess-precision"))
    once = (x.astype(np.float32) * y.astype(np.float32) - y.astype(np.float32)).astype(BF16)
    assert (once != kept.expected).any()
    dropped = Case("dropped", kept.fn, [x, y], once, tolerance=0)
    assert "excess-precision" in check(dropped, tmp_path, "--budget=0", program=saturated(dropped))["rules_used"]


def test_tanh_is_right_at_every_value(tmp_path):
    every = np.arange(2**16, dtype=np.uint16).view(F16)
    x = every[~(abs(every) < 2**-14) | (every == 0)]
    case = Case("tanh", jnp.tanh, [x], tolerance=1.25 * 2**-11, per_element=True)
    assert "use-reciprocal" in check(case, tmp_path, "--budget=0", program=saturated(case))["rules_used"]


@pytest.mark.parametrize(("dtype", "huge"), [(BF16, 1e30), (F16, 6e4)])
def test_attention_on_extreme_scores(dtype, huge, tmp_path):
    """One column of the keys holds the scores, which meet each edge of a running maximum."""
    keys = 2**13
    ramp = np.arange(keys) // 64 * 16.0
    late = np.where(np.arange(keys) < keys // 2, -np.inf, 0)
    for column in (ramp, -ramp, late, np.full(keys, -huge), np.where(np.arange(keys) == keys - 1, huge, 0)):
        q, k = np.zeros((256, 16), np.float32), np.zeros((keys, 16), np.float32)
        q[:, 0], k[:, 0] = 1, column
        case = halves.in_type(dtype, "extreme", halves.attention, [q, k, rand(keys, 16) + 3])
        assert "rebase-running" in check(case, tmp_path, "--budget=0", program=saturated(case))["rules_used"]


def test_unknown_target_is_an_error():
    done = run(OPT, "--luminal-saturate=target=abacus", input="module {}", status=1)
    assert "abacus" in done.stderr
