"""Rules change speed, never answers."""

import pytest

from harness import check, write
from programs import dtypes, edges, families, fusion, models, named, shapes
from tools import RUNNER, rules, run

PROGRAMS = [
    *named(edges.CASES, "attend_masked_prefix", "pad_flip_reshape"),
    *named(shapes.CASES, "matmul_67x521x65", "conv_uneven"),
    *named(fusion.CASES, "rms_norm"),
    *named(models.CASES, "training_step"),
]


@pytest.mark.full
@pytest.mark.parametrize("case", PROGRAMS, ids=str)
def test_each_rule_disabled(case, tmp_path, subtests):
    for rule in rules():
        with subtests.test(rule):
            report = check(case, tmp_path, "--budget=0", f"--disable-rule={rule}", limits=False)
            assert rule not in report["rules_used"]


@pytest.mark.parametrize("case", PROGRAMS, ids=str)
def test_all_rules_disabled(case, tmp_path):
    report = check(case, tmp_path, "--budget=0", *(f"--disable-rule={rule}" for rule in rules()), limits=False)
    assert report["rules_used"] == []


def test_fusion_comes_from_rules(tmp_path):
    [case] = named(fusion.CASES, "rms_norm")
    fused = check(case, tmp_path, "--budget=0")
    assert fused["rules_used"]
    assert set(fused["rules_used"]) <= set(rules())
    plain = check(case, tmp_path, "--budget=0", *(f"--disable-rule={rule}" for rule in rules()), limits=False)
    assert plain["kernels"] > fused["kernels"]


@pytest.mark.full
@pytest.mark.parametrize("case", [c for m in (models, families, shapes, dtypes) for c in m.CASES], ids=str)
def test_random_candidates_agree_with_the_reference(case, tmp_path):
    run(RUNNER, *write(case, tmp_path), "--budget=0", "--check-candidates=10")
