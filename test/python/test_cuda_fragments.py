"""Each way of lowering a product in fragments, on the PTX simulator, which also reports races and missing waits."""

import json
import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn

from cuda_tools import simulate
from harness import Case, check
from tools import OPT, run

GROUP = "fragments=2,across=1"
generator = np.random.default_rng(5)


def run_with_knobs(case, chip, knobs, folder, monkeypatch, tf32=False):
    """Checks the case, and gives its kernels and what the simulator counted of the one with the most products."""
    target = f"target=cuda:{chip}" + "+tf32" * tf32
    passes = [
        "--convert-linalg-to-luminal",
        "--luminal-partition",
        f"--luminal-saturate={target} disable-rule=rebase-chunk",
    ]
    scheduled = run(OPT, *passes, f"--luminal-extract={target} knobs={knobs}", input=case.linalg).stdout
    simulate(monkeypatch, chip)
    monkeypatch.setenv("LUMINAL_SIMULATED_CORES", "2")
    monkeypatch.setenv("LUMINAL_SIMULATOR_COUNTS", str(folder / "counts"))
    check(case, folder, "--device=cuda", "--budget=0", "--no-cache", *["--tf32"] * tf32, program=scheduled)
    launches = [json.loads(line) for line in (folder / "counts").read_text().splitlines()]
    return scheduled, max(launches, key=lambda launch: executed(launch, "mma"))


def executed(launch, pattern):
    return sum(count for opcode, count in launch["opcodes"].items() if re.search(pattern, opcode))


def matmul(m, k, n, dtype=jnp.bfloat16, layout="mk,kn"):
    """Small integers, so that every order of the sum gives the same bits."""
    sizes = {"m": m, "k": k, "n": n}
    a, b = (generator.integers(-1, 2, [sizes[c] for c in side]).astype(dtype) for side in layout.split(","))
    return Case("matmul", lambda a, b: jnp.einsum(f"{layout}->mn", a, b), [a, b], tolerance=0)


@pytest.mark.parametrize("layout", ["mk,kn", "mk,nk", "km,kn"])
@pytest.mark.parametrize(
    ("chip", "knobs", "instruction"),
    [
        ("sm_80", "fragments=1,down=2,across=2,stages=3,swizzle=1", r"^cp\.async\.cg"),
        ("sm_90a", f"{GROUP},down=4,stages=3,bulk=1", r"^cp\.async\.bulk\.tensor"),
    ],
)
@pytest.mark.parametrize(("depth", "columns"), [(16, 16), (32, 32), (64, 128)])
def test_each_swizzle_and_layout(depth, columns, chip, knobs, instruction, layout, tmp_path, monkeypatch):
    knobs += f",rows=64,columns={columns},depth={depth},restage=0"
    _, launch = run_with_knobs(matmul(136, 328, 200, layout=layout), chip, knobs, tmp_path, monkeypatch)
    assert executed(launch, instruction)
    assert launch["bank_conflicts"] == 0


MMA = "fragments=1,down=2,across=2,rows=64,columns=64,depth=32"
WGMMA = f"{GROUP},down=8,rows=128,columns=64,depth=64"


@pytest.mark.parametrize(
    ("chip", "shape", "knobs", "word"),
    [
        ("sm_80", (200, 168, 136), f"{MMA},stages=0,swizzle=0,pad=8", "padding"),
        ("sm_80", (200, 168, 136), f"{MMA},stages=1", "stages 1"),
        ("sm_80", (200, 168, 136), f"{MMA},stages=2,prefetch=1,restage=1", "prefetched"),
        ("sm_80", (200, 168, 136), f"{MMA},stages=4,prefetch=1,persist=1", "persistent"),
        ("sm_80", (70, 166, 74), f"{MMA},stages=3", "stages 3"),
        ("sm_80", (70, 40, 72), f"{MMA},stages=4", "stages 4"),
        ("sm_80", (67, 99, 71), MMA, "matrix"),
        ("sm_90a", (67, 99, 71), WGMMA, "group_matrix"),
        ("sm_90a", (300, 328, 136), f"{WGMMA},stages=3,bulk=0", "stages 3"),
        ("sm_90a", (300, 328, 136), f"{WGMMA},stages=1,bulk=1,persist=1", "stages 1 bulk"),
        ("sm_90a", (300, 328, 136), f"{WGMMA},stages=2,bulk=1,persist=1,restage=1", "staged"),
        ("sm_90a", (300, 328, 136), f"{GROUP},down=4,rows=128,columns=64,depth=64,stages=4,bulk=1", "bulk"),
        ("sm_90a", (200, 168, 136), f"{MMA},stages=3,bulk=1,persist=1", "bulk"),
    ],
)
def test_each_way_of_copying(chip, shape, knobs, word, tmp_path, monkeypatch):
    scheduled, launch = run_with_knobs(matmul(*shape), chip, knobs, tmp_path, monkeypatch)
    assert word in scheduled
    assert executed(launch, "^wgmma.mma" if knobs.startswith(GROUP) else "^mma.sync")


@pytest.mark.parametrize(
    ("chip", "dtype", "knobs", "instruction"),
    [
        ("sm_75", np.float16, MMA, "m16n8k8.row.col.f32.f16"),
        ("sm_80", np.float16, MMA, "m16n8k16.row.col.f32.f16"),
        ("sm_90a", np.float16, WGMMA, "m64n64k16.f32.f16"),
        ("sm_80", np.float32, MMA, "m16n8k8.row.col.f32.tf32"),
    ],
)
@pytest.mark.parametrize("layout", ["mk,kn", "km,nk"])
def test_each_type(chip, dtype, knobs, instruction, layout, tmp_path, monkeypatch):
    case = matmul(136, 168, 72, dtype, layout)
    _, launch = run_with_knobs(case, chip, knobs, tmp_path, monkeypatch, tf32=dtype == np.float32)
    assert executed(launch, instruction)


def test_a_column_of_a_plain_tile_lies_in_few_banks(tmp_path, monkeypatch):
    _, launch = run_with_knobs(matmul(64, 64, 64), "sm_80", f"{MMA},swizzle=0,pad=0", tmp_path, monkeypatch)
    assert launch["bank_conflicts"] > executed(launch, "ldmatrix")


MASKS = {
    "none": lambda distance: True,
    "causal": lambda distance: distance >= 0,
    "window": lambda distance: (distance >= 0) & (distance < 330),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("chip", "knobs"),
    [
        ("sm_80", "fragments=1,down=4,across=1,rows=64,stages=2"),
        ("sm_90a", f"{GROUP},down=4,rows=64,stages=2,bulk=1,persist=1"),
    ],
)
def test_attention_keeps_its_weights_in_registers(chip, knobs, mask, tmp_path, monkeypatch):
    def attention(q, k, v):
        distance = jnp.arange(q.shape[1])[:, None] - jnp.arange(k.shape[1])
        scores = jnp.einsum("hid,hjd->hij", q, k) / 8
        return nn.softmax(jnp.where(MASKS[mask](distance), scores, -jnp.inf)) @ v

    inputs = list(generator.standard_normal((3, 2, 523, 64)).astype(jnp.bfloat16))
    case = Case("attention", attention, inputs, tolerance=2e-2, kernels=1)
    _, launch = run_with_knobs(case, chip, f"form=2,{knobs},columns=64,restage=0", tmp_path, monkeypatch)
    assert executed(launch, "mma")
    assert not executed(launch, r"^st\.shared")


STAGED_SUM = """
!x = tensor<512x10xf32>
!y = tensor<512xf32>
!t = !luminal.term<f32, i, j>
luminal.region @r axes() constants [] {
^bb0(%x: !x):
  %k = luminal.kernel (%x) axes(i = 512 by [1, 64], j = 10) threads [32, 1, 1] lanes [32, 1, 1] runs [1, 1, 1]
      : (!x) -> !y {
  ^bb0(%X: !x):
    %0 = luminal.load %X[i, j] : !x -> !t
    %1 = luminal.contiguous %0 tile [i.2 dealt, j.0 dealt] in shared stages 2 : !t
    %2 = luminal.sum_reduce %1 over [j.0 threads_x, j.1, j.2] tile [i.2 unrolled] in register
        : !t -> !luminal.term<f32, i>
    %s = luminal.store %2 to [i] tile [i.0, i.2 unrolled] : !luminal.term<f32, i> -> !y
    luminal.yield %s : !y
  }
  luminal.yield %k : !y
}
func.func @main(%x: !x) -> !y {
  %0 = luminal.launch @r(%x) : (!x) -> !y
  return %0 : !y
}
"""


def test_lanes_beyond_the_extent_stay_inside_their_stage(tmp_path, simulated_cuda):
    case = Case("sums", lambda x: x.sum(1), [generator.standard_normal((512, 10), np.float32)])
    check(case, tmp_path, "--device=cuda", program=STAGED_SUM)
