"""Programs give the right answer on the PTX simulator, and their PTX assembles."""

import json

import pytest

from cuda_tools import assemble, simulate
from harness import Case, check, rand
from programs import dtypes, edges, halves, models, named, one_pass, shapes
from tools import OPT, ROOT, RUNNER, run

CUDA = "--device=cuda"
BF16, F16 = ([case for case in halves.CASES if case.name.startswith(prefix)] for prefix in ("bf16", "f16"))
SAMPLES = {
    "sm_75": ("round_to_bfloat", "half_matmul", "max_of_nan"),
    "sm_80": ("large_angles", "divide_exactly", "tanh_range", "empty", "bfloat_softmax", "double_softmax"),
    "sm_90a": ("attend_masked_prefix", "no_inputs", "conv_uneven", "gather_clamped", "arithmetic_uint8", "bfloat_mlp"),
}
CASES = {
    "sm_75": named(dtypes.CASES + edges.CASES + F16, *SAMPLES["sm_75"], "f16_matmul_odd", "f16_attention"),
    "sm_80": edges.CASES + models.CASES + F16 + named(dtypes.CASES, "bfloat_softmax", "double_softmax"),
    "sm_90a": edges.CASES + models.CASES + BF16 + dtypes.CASES + shapes.CASES,
}


@pytest.mark.parametrize(
    ("chip", "case"),
    [
        pytest.param(chip, case, id=f"{chip}-{case}", marks=[] if case.name in SAMPLES[chip] else [pytest.mark.full])
        for chip, cases in CASES.items()
        for case in cases
    ],
)
def test_cost_model_pick(chip, case, tmp_path, monkeypatch):
    simulate(monkeypatch, chip)
    scheduled = run(RUNNER, "-", CUDA, "--budget=0", "--emit=mlir", input=case.linalg).stdout
    check(case, tmp_path, CUDA, program=scheduled)
    ptx = run(RUNNER, "-", CUDA, "--emit=ptx", input=scheduled).stdout
    assert f".target {chip}\n" in ptx
    assert assemble(ptx, disassemble=False).notes.count("Compiling entry") == ptx.count(".entry")


def test_present_card_is_described_by_its_driver(monkeypatch):
    simulate(monkeypatch, "sm_90a")
    card, named_target = (
        json.loads(run(RUNNER, f"--target={name}", "--print-target").stdout) for name in ("cuda:0", "cuda:sm_90a")
    )
    assert "H100" in card["name"]
    for key in ("processor", "cores", "caches", "gpu"):
        assert card[key] == named_target[key]
    assert json.loads(run(RUNNER, "--target=cuda+tf32", "--print-target").stdout)["gpu"]["tf32_fragments"]


def test_older_code_runs_on_a_newer_card(tmp_path, monkeypatch):
    simulate(monkeypatch, "sm_90a")
    case = Case("product", lambda a, b: a @ b, [rand(5, 7), rand(7, 3)])
    check(case, tmp_path, CUDA, "--target=cuda:sm_75", "--budget=0")


@pytest.mark.parametrize(
    ("chip", "target", "message"),
    [
        ("sm_80", "cuda:sm_90a", "it lacks sm_90a, with its compute capability of 8.0"),
        ("sm_75", "cuda:sm_80", "it lacks sm_80, with its compute capability of 7.5"),
        ("sm_80", "rocm:gfx942", "it takes only PTX"),
        ("sm_80", "vulkan:h100", "it takes only PTX"),
    ],
)
def test_card_names_what_it_lacks(chip, target, message, monkeypatch):
    simulate(monkeypatch, chip)
    assert message in run(RUNNER, ROOT / "examples/matmul.mlir", CUDA, f"--target={target}", status=1).stderr


def test_tensor_maps_reach_the_plan_the_host_code_and_the_cache(tmp_path, monkeypatch):
    simulate(monkeypatch, "sm_90a")
    [case] = named(BF16, "bf16_matmul")
    knobs = "fragments=2,down=4,across=1,rows=64,columns=64,depth=64,stages=2,bulk=1"
    passes = ["--luminal-import", "--luminal-partition", "--luminal-saturate=target=cuda:sm_90a"]
    scheduled = run(OPT, *passes, f"--luminal-extract=target=cuda:sm_90a knobs={knobs}", input=case.linalg).stdout

    options = ["--emit=ptx", "-o", tmp_path / "product.ptx", "--explain"]
    explanation = run(RUNNER, "-", CUDA, *options, input=scheduled).stdout
    for words in ("in a subgroup, group_matrix", "swizzled stages 2 bulk", "the copy engine fetches arg0"):
        assert words in explanation
    [kernel] = json.loads((tmp_path / "product.ptx.json").read_text())["kernels"]
    maps = [(m["operand"], m["sizes"], m["box"], m["swizzle_bytes"]) for m in kernel["tensor_maps"]]
    assert sorted(maps) == [(i, list(x.shape[::-1]), [64, 64], 128) for i, x in enumerate(case.inputs)]
    host = run(OPT, "--convert-luminal-to-gpu=target=cuda:sm_90a", input=scheduled).stdout
    assert host.count("llvm.call @cuTensorMapEncodeTiled") == 2

    cache = tmp_path / "cache"
    stamps = []
    for _ in range(2):
        check(case, tmp_path, CUDA, f"--cache-dir={cache}", program=scheduled)
        stamps.append({path: path.stat().st_ino for path in cache.rglob("*") if path.is_file()})
    assert stamps[0]
    assert stamps[0] == stamps[1], "the kernel was built again"


@pytest.mark.full
@pytest.mark.parametrize("case", named(one_pass.CASES, "without_nan", "through_log_softmax"), ids=str)
def test_partial_results_that_need_each_other_are_not_stacked(case, tmp_path, monkeypatch):
    simulate(monkeypatch, "sm_90a")
    check(case, tmp_path, CUDA, "--budget=0", limits=False)
