"""Every program gives the right answer: from the cost model's pick, the reference and a search."""

import pytest

from harness import check
from programs import dtypes, edges, families, fusion, models, named, one_pass, shapes
from tools import OPT, run

SMALL = edges.CASES + shapes.CASES + dtypes.CASES
NETWORKS = models.CASES + families.CASES
LARGE = fusion.CASES + one_pass.CASES
ALL = SMALL + NETWORKS + LARGE


def slow(cases):
    return [pytest.param(case, marks=pytest.mark.full) for case in cases]


@pytest.mark.parametrize("case", ALL, ids=str)
def test_cost_model_pick(case, tmp_path):
    assert check(case, tmp_path, "--budget=0")["candidates_measured"] == 0


@pytest.mark.parametrize(
    "case", edges.CASES + models.CASES + slow(shapes.CASES + dtypes.CASES + families.CASES), ids=str
)
def test_reference(case, tmp_path):
    check(case, tmp_path, "--device=reference")


@pytest.mark.parametrize(
    "case", named(ALL, "attend_rising", "pad_flip_reshape", "softmax", "quantised_linear", "training_step"), ids=str
)
def test_short_search(case, tmp_path):
    assert check(case, tmp_path, "--budget=2")["candidates_measured"] > 0


@pytest.mark.full
@pytest.mark.parametrize("case", SMALL, ids=str)
def test_search_of_small_program(case, tmp_path):
    check(case, tmp_path, "--budget=2")


@pytest.mark.full
@pytest.mark.parametrize("case", NETWORKS + LARGE, ids=str)
def test_search(case, tmp_path):
    assert check(case, tmp_path, "--budget=10")["candidates_measured"] > 0


@pytest.mark.full
@pytest.mark.parametrize("seed", [1, 2, 2**31])
def test_any_seed(seed, tmp_path):
    [case] = named(ALL, "training_step")
    check(case, tmp_path, "--budget=4", f"--seed={seed}")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("case", named(ALL, "matmul_67x521x65", "rms_norm", "convnet"), ids=str)
def test_any_thread_count(case, threads, tmp_path):
    check(case, tmp_path, "--budget=0", f"--threads={threads}")


@pytest.mark.full
@pytest.mark.parametrize("case", edges.CASES + dtypes.CASES, ids=str)
def test_twelve_ops_suffice(case, tmp_path):
    expanded = run(OPT, "--convert-linalg-to-luminal", "--luminal-expand-calls", input=case.linalg).stdout
    assert "luminal.call" not in expanded
    check(case, tmp_path, "--budget=0", program=expanded)
