"""The cost model of GPUs with fragments, against schedules that were timed on an H100. Nothing is timed here."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gpu_cost_model import Score, fit, half, overall, price, score, score_problems
from benchmarks.measured_schedules import CORES, KINDS, read_table

TRAINING, HELD_OUT = half(held_out=False), half(held_out=True)


def test_score():
    # 100 and 105 are a tie. Of the other five pairs, only 200 and 400 are ordered wrongly.
    assert score([100, 105, 200, 400], [2, 1, 4, 3]) == Score(rows=4, pairs=5, right=4, pick=1.05)
    assert score([100, 200], [1, 1]) == Score(rows=2, pairs=1, right=0, pick=2)


def test_held_out_half_is_ordered_and_its_picks_are_near_the_best():
    assert len(TRAINING) + len(HELD_OUT) >= 200
    assert len(HELD_OUT) > 0.8 * len(TRAINING)
    assert {row.kind for row in HELD_OUT} == set(KINDS)
    with price(HELD_OUT) as pricer:
        total = overall(list(score_problems(HELD_OUT, pricer.microseconds()).values()))
    assert total.right >= 0.85 * total.pairs > 0
    assert total.pick <= 1.15


def test_picks_among_all_rows_are_near_the_best_of_the_whole_table():
    rows = TRAINING + HELD_OUT
    with price(rows) as pricer:
        ranked = [rows[i] for i in np.argsort(pricer.microseconds())]
    picks = {row.problem: row.microseconds for row in reversed(ranked)}
    worst = max(picks[row.problem] / row.microseconds for row in read_table() if row.problem in picks)
    print(f"{len(picks)} problems, at worst {worst:.3f} of the best")
    assert worst <= 1.15


def test_constants_are_the_fit_of_the_training_half():
    with price(TRAINING) as pricer:
        refitted = pricer.microseconds(np.array(list(fit(pricer).values())))
        assert pricer.microseconds() == pytest.approx(refitted, rel=0.05)


def test_kernels_have_the_threads_and_grids_of_their_rows():
    with price(TRAINING + HELD_OUT) as pricer:
        for row, kernel in zip(pricer.rows, pricer.kernels, strict=True):
            grid = min(kernel["groups"], CORES) if row.parameters["persistent"] == str(CORES) else kernel["groups"]
            assert (32 * kernel["subgroups"], grid) == (int(row.results["threads"]), int(row.results["grid"])), row


def test_spills_are_foreseen():
    with price(TRAINING) as pricer:
        foreseen = [kernel["spilled"] > 0 for kernel in pricer.kernels]
    # The assembler may spill one register of its own accord, to fit another workgroup.
    assert foreseen == [int(row.results["spill_bytes"]) > 4 for row in TRAINING]
    assert any(foreseen)


def variant(kind, problem, **changes):
    row = next(row for row in TRAINING if (row.kind, row.problem) == (kind, problem))
    return replace(row, parameters=row.parameters | {name: str(value) for name, value in changes.items()})


GROUPS = ("matmul_wgmma", "matmul 8192x8192x8192 kn")
FRAGMENTS = ("matmul_mma", "matmul 8192x8192x8192 kn")
CAUSAL = ("attention_wgmma", "attention 32x8x4096 causal")
SOFTMAX = ("softmax", "softmax 262144x256")


@pytest.mark.parametrize(
    ("base", "better", "worse"),
    [
        (GROUPS, {"group": 8}, {"group": 1}),
        (GROUPS, {"stages": 4}, {"stages": 2}),
        (GROUPS, {"staged_output": 1}, {"staged_output": 0}),
        (GROUPS, {"persistent": CORES}, {"persistent": 0}),
        (FRAGMENTS, {"prefetch": 1}, {"prefetch": 0}),
        (FRAGMENTS, {"shared_layout": "xor"}, {"shared_layout": "pad"}),
        (FRAGMENTS, {"shared_layout": "pad"}, {"shared_layout": "plain"}),
        (CAUSAL, {"heads_first": 1}, {"heads_first": 0}),
        (CAUSAL, {"persistent": 0}, {"persistent": CORES}),
        (SOFTMAX, {"threads_per_row": 32, "width": 8}, {"threads_per_row": 32, "width": 4}),
    ],
    ids=lambda value: ",".join(map(str, value)),
)
def test_each_knob_has_a_price(base, better, worse):
    with price([variant(*base, **better), variant(*base, **worse)]) as pricer:
        first, second = pricer.microseconds()
    assert first < second


def test_a_single_bulk_stage_overlaps_nothing():
    with price([variant(*GROUPS, stages=1), variant(*GROUPS, stages=4)]) as pricer:
        single, ring = pricer.microseconds()
    assert single > 1.5 * ring


def test_sums_that_ptxas_cannot_fit_are_refused():
    four_groups = {"consumers": 4, "tile_m": 256, "stages": 3}
    with price([variant(*GROUPS, **four_groups, tile_n=128)]) as pricer:
        assert pricer.kernels[0]["spilled"] == 0
    too_wide = variant(*GROUPS, **four_groups, tile_n=160)
    with pytest.raises(RuntimeError, match=r"needs 110 registers .* has 96"), price([too_wide]):
        pass
