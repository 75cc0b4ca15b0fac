"""Schedules with fragments: what the cost model picks, what the knobs reach, and that random ones are right."""

import math
import re

import jax
import jax.numpy as jnp
import pytest
from jax import nn

from cuda_tools import simulate
from harness import export
from tools import OPT, RUNNER, run

BF16, F16 = jnp.bfloat16, jnp.float16


def shaped(*shapes, dtype=BF16):
    return [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]


def attention(q, k, v):
    return nn.softmax(q @ k.mT * q.shape[-1] ** -0.5) @ v


def causal_attention(q, k, v):
    visible = jnp.arange(q.shape[-2])[:, None] >= jnp.arange(k.shape[-2])
    return nn.softmax(jnp.where(visible, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)) @ v


def projected(attend, heads):
    """Attention on the three parts of one projection."""

    def layer(x, w):
        return attend(*(part.reshape(len(x), heads, -1).swapaxes(0, 1) for part in jnp.split(x @ w, 3, -1)))

    return layer


def convolution(x, w):
    return nn.relu(jax.lax.conv(x, w, (1, 1), "SAME"))


def extract(fn, inputs, chip="sm_90a", options="", status=0):
    passes = ["--convert-linalg-to-luminal", "--luminal-partition", f"--luminal-extract=target=cuda:{chip} {options}"]
    return run(OPT, *passes, input=export(fn, inputs), status=status)


def pick(*arguments, **options):
    """The text of each kernel."""
    return re.findall(r"luminal\.kernel.*?luminal\.yield", extract(*arguments, **options).stdout, re.DOTALL)


def tile(kernel):
    return [int(size) for size in re.findall(r"by \[\d+, (\d+)\]", kernel)]


def results(kernel):
    shape = re.search(r"luminal\.store.*-> tensor<(.*?)x[a-z]", kernel)[1]
    return [int(size) for size in shape.split("x")]


SQUARES = shaped((4096, 4096), (4096, 4096))
HEADS = shaped(*[(32, 4096, 128)] * 3)


def test_hopper_matmul_has_bulk_copies_and_group_products():
    [kernel] = pick(jnp.matmul, SQUARES)
    assert sorted(tile(kernel)) == [64, 128, 256]
    assert "group_matrix" in kernel
    assert kernel.count("swizzled stages 4 bulk") == 2


def test_ampere_matmul_is_pipelined_and_keeps_its_epilogue():
    [kernel] = pick(lambda a, b, bias: nn.relu(a @ b + bias), SQUARES + shaped((4096,)), "sm_80")
    assert " matrix]" in kernel
    assert len(re.findall(r"swizzled stages [2-8] :", kernel)) == 2
    assert "group_matrix" not in kernel


def test_turing_has_fragments_of_f16_only():
    [kernel] = pick(jnp.matmul, shaped((2048, 2048), (2048, 2048), dtype=F16), "sm_75")
    assert " matrix]" in kernel
    assert "stages" not in kernel
    assert all(" matrix]" not in kernel for kernel in pick(jnp.matmul, shaped((2048, 2048), (2048, 2048)), "sm_75"))


@pytest.mark.parametrize("chip", ["sm_90a", "sm_90a+tf32"])
def test_f32_is_rounded_only_on_request(chip):
    [kernel] = pick(jnp.matmul, shaped((2048, 2048), (2048, 2048), dtype=jnp.float32), chip)
    assert (" matrix]" in kernel) == ("tf32" in chip)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
def test_attention_keeps_its_weights_in_registers(chip):
    [kernel] = pick(attention, HEADS, chip)
    assert kernel.count(" matrix]") == 2
    # The queries may stay in registers too.
    assert kernel.count("in shared") == kernel.count("swizzled stages") >= 2
    assert re.search(r"tile \[\w\.2 threads_y, \w\.2 threads_x\] in register : !luminal.term<bf16", kernel)
    assert kernel.count(" bulk :") == (3 if chip == "sm_90a" else 0)


@pytest.mark.parametrize("attend", [attention, causal_attention])
def test_attention_reads_a_fused_projection_where_it_lies(attend):
    projection, rest = pick(projected(attend, 16), shaped((2048, 1024), (1024, 3072)))
    assert results(projection) == [2048, 3072]
    assert re.match(r"luminal\.kernel\(%\d+\)", rest)
    assert rest.count(" matrix]") == 2


def test_few_queries_store_only_stacked_partial_results():
    first, join = pick(attention, shaped((8, 4, 128), (8, 32768, 128), (8, 32768, 128)))
    assert '"stack-partials"' in first
    assert math.prod(results(first)) <= 8 * 4 * 32768 / 4
    assert re.match(r"luminal\.kernel\(%\d+\)", join)


def test_odd_rows_are_copied_to_aligned_ones():
    *copies, product = pick(jnp.matmul, shaped((4093, 4091), (4091, 4099)))
    assert [results(copy)[-1] % 8 for copy in copies] == [0, 0]
    assert product.count(" bulk :") == 2


def test_convolution_gives_its_channels_to_the_matrix_unit():
    assert " matrix]" in pick(convolution, shaped((64, 64, 56, 56), (64, 64, 3, 3)))[-1]


SMALL = shaped((512, 512), (512, 512))
WORDS = {
    "matrix-unit": ("fragments=1", " matrix]"),
    "group-matrix": ("fragments=2", "group_matrix"),
    "swizzle-shared": ("fragments=1,swizzle=1", " swizzled"),
    "pad-shared": ("fragments=1,swizzle=0,pad=8", "padding [8, 0]"),
    "pipeline-copies": ("fragments=1,stages=5", "stages 5"),
    "bulk-copy": ("fragments=1,bulk=1", " bulk :"),
    "prefetch-fragments": ("fragments=1,prefetch=1", " prefetched"),
    "persist-workgroups": ("fragments=2,persist=1", " persistent"),
    "stage-store": ("fragments=2,restage=1", " staged"),
}


@pytest.mark.parametrize("rule", WORDS)
def test_each_knob_needs_its_rule(rule):
    knobs, word = WORDS[rule]
    [kernel] = pick(jnp.matmul, SMALL, options=f"knobs={knobs}")
    assert word in kernel
    assert f'"{rule}"' in kernel
    refused = extract(jnp.matmul, SMALL, options=f"knobs={knobs} disable-rule={rule}", status=1)
    assert "no kernel offers" in refused.stderr
    assert all(word not in kernel for kernel in pick(jnp.matmul, SMALL, options=f"disable-rule={rule}"))


def test_knobs_set_the_workgroup():
    [kernel] = pick(
        jnp.matmul, SMALL, options="knobs=fragments=1,down=2,across=4,rows=96,columns=192,depth=32,block0=2"
    )
    assert tile(kernel) == [96, 32, 192]
    assert "threads [16, 16, 1]" in kernel
    assert "[i.0 cores, k.0 cores, i.1 cores," in kernel


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ("rows", "NAME=NUMBER"),
        ("colour=1", "there is no knob 'colour'"),
        ("fragments=2,across=2", "no kernel offers across=2"),
        ("fragments=1,rows=256,columns=256,depth=256,stages=8", "beyond the target's limits"),
    ],
)
def test_bad_knobs_are_refused(knobs, message):
    assert message in extract(jnp.matmul, SMALL, options=f"knobs={knobs}", status=1).stderr


CHECKED = {
    "matmul": (jnp.matmul, shaped((144, 160), (160, 136))),
    "odd_matmul": (lambda a, b: a @ b.T, shaped((67, 45), (35, 45), dtype=F16)),
    "attention": (attention, shaped((2, 80, 32), (2, 144, 32), (2, 144, 48))),
    "odd_causal_attention": (causal_attention, shaped((75, 24), (75, 24), (75, 19), dtype=F16)),
    "fused_projection": (projected(causal_attention, 2), shaped((80, 48), (48, 192))),
    "few_queries": (attention, shaped((2, 4, 32), (2, 300, 32), (2, 300, 32))),
    "convolution": (convolution, shaped((2, 16, 6, 10), (24, 16, 3, 3))),
}


def check_candidates(name, chip, count, monkeypatch):
    simulate(monkeypatch, chip)
    options = ["--device=cuda", "--budget=0", "--no-cache", f"--check-candidates={count}", "--emit=mlir"]
    done = run(RUNNER, "-", *options, input=export(*CHECKED[name]))
    assert f"checked {count} candidates" in done.stderr


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", ["matmul", "odd_causal_attention"])
def test_some_random_candidates_are_right(name, chip, monkeypatch):
    check_candidates(name, chip, 3, monkeypatch)


@pytest.mark.full
@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", CHECKED)
def test_many_random_candidates_are_right(name, chip, monkeypatch):
    check_candidates(name, chip, 8, monkeypatch)


PLACING = ["inline", "reorder", "tile", "unroll", "share-loops", "parallelize", "map-threads", "reduce-across-threads"]
STORING = ["store-global", "store-cache", "store-register", "align-rows", "stack-partials"]


@pytest.mark.full
@pytest.mark.parametrize("rule", [*WORDS, *PLACING, *STORING])
def test_attention_is_right_without_each_rule(rule, monkeypatch):
    simulate(monkeypatch)
    options = ["--device=cuda", "--budget=0", "--no-cache", "--check-candidates=1", "--emit=mlir"]
    scheduled = run(RUNNER, "-", *options, f"--disable-rule={rule}", input=export(*CHECKED["few_queries"])).stdout
    assert "luminal.kernel" in scheduled
    assert all(f'"{rule}"' not in used for used in re.findall(r"rules = \[.*?\]", scheduled))
