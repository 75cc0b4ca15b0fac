"""Sums over the bytes of words become integer dot products, which are exact in every form."""

import json

import numpy as np
import pytest

import luminal
from luminal import graph
from luminal.graph import Element, Graph
from luminal.llm.quantized import EACH, bytes_of
from tools import RUNNER, run

ROWS, COLUMNS = 5, 40


def product(mask, words, signs=(Element.U8, Element.I8)):
    g = Graph()
    w, x = g.input([words, COLUMNS], Element.U32), g.input([ROWS, words, 1], Element.I32)
    return g.text([graph.reduce_sum(bytes_of(w & mask * EACH, signs[0]) * bytes_of(x, signs[1]), (1, 3))])


@pytest.mark.parametrize(
    ("target", "mask", "words", "instructions"),
    [
        ("cpu:znver4", 255, 8, {"vpdpbusd"}),
        ("cpu:alderlake", 255, 8, {"vpdpbusd"}),
        ("cpu:x86-64-v3", 15, 8, {"vpmaddubsw", "vpaddw", "vpmaddwd"}),
        ("cpu:x86-64-v4", 15, 8, {"vpmaddubsw", "vpaddw", "vpmaddwd"}),
        ("cpu:x86-64-v3", 15, 9, {"vpmaddubsw", "vpmaddwd"}),
        ("cpu:x86-64-v3", 255, 8, {"vpmaddwd"}),
    ],
)
def test_instructions(target, mask, words, instructions):
    code = run(RUNNER, "-", f"--target={target}", "--budget=0", "--emit=asm", input=product(mask, words)).stdout
    assert {name for name in ("vpdpbusd", "vpmaddubsw", "vpaddw", "vpmaddwd") if name in code} == instructions


def targets():
    """This machine, and the same with AVX2 alone if it has that."""
    own = json.loads(run(RUNNER, "--print-target").stdout)
    return ["cpu", *(["cpu:x86-64-v3"] if "+avx2" in own["features"] else [])]


@pytest.mark.parametrize(
    ("mask", "words", "signs"),
    [
        (15, 8, (Element.U8, Element.I8)),
        (15, 9, (Element.U8, Element.I8)),
        (127, 8, (Element.U8, Element.I8)),
        (255, 8, (Element.U8, Element.I8)),
        (255, 8, (Element.I8, Element.I8)),
        (255, 8, (Element.I8, Element.U8)),
    ],
)
def test_the_largest_sums_are_exact(mask, words, signs):
    random = np.random.default_rng(0)
    w, x = (random.integers(0, 256, (*shape, 4), np.uint8) for shape in [(words, COLUMNS), (ROWS, words, 1)])
    w[:, 0], w[:, 1], x[0], x[1], x[2] = 255, 128, 128, 127, 255
    a, b = (bytes.view(sign.numpy_name).astype(np.int64) for bytes, sign in zip((w & mask, x), signs, strict=True))
    for options in [*({"target": target} for target in targets()), {"disable_rule": "matrix-unit"}]:
        program = luminal.compile_text(product(mask, words, signs), budget=0, **options)
        assert ("matrix-unit" in program.report["rules_used"]) == ("target" in options)
        (sums,) = program(w.view(np.uint32)[..., 0], x.view(np.int32)[..., 0])
        np.testing.assert_array_equal(sums, (a * b).sum((1, 3)))


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])
@pytest.mark.parametrize("mask", [15, 63, 255])
def test_random_candidates_agree_with_the_reference(mask, device, simulated_cuda):
    run(RUNNER, "-", f"--device={device}", "--budget=0", "--check-candidates=20", input=product(mask, 8))
