"""Tiny random models on the real engine, against a reference in NumPy."""

import dataclasses
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import luminal
from llama_reference import TINY, write_folder, write_gguf
from luminal.llm.checkpoint import open_checkpoint
from luminal.llm.engine import Engine
from tools import run

# No multiple of the 32 rows of a group.
SMALL = dataclasses.replace(TINY, layers=1, vocabulary=300)
TOKENS = np.random.default_rng(1).integers(0, SMALL.vocabulary, 200).tolist()
QUANTIZED = ["Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]


def quick(values, count):
    return [*values[:count], *(pytest.param(value, marks=pytest.mark.full) for value in values[count:])]


def engine_for(path, context=200, **options):
    return Engine(open_checkpoint(path), context, **{"budget": 0, **options})


def check(engine, reference, counts, format):
    is_quantized = format in QUANTIZED
    expected = reference.logits(TOKENS[: sum(counts)], is_quantized, np.float16 if is_quantized else None)
    for count in counts:
        logits = engine.feed(TOKENS[engine.length : engine.length + count])
        # An activation at a tie may round the other way.
        tolerance = (2e-2 if is_quantized else 1e-4) * expected.std()
        assert np.sqrt(np.mean((logits - expected[engine.length - 1]) ** 2)) < tolerance


@pytest.mark.parametrize(
    "format", quick(["F32", "Q4_0", "Q4_K", "F16", "BF16", "Q8_0", "Q5_0", "Q5_1", "Q5_K", "Q6_K"], 2)
)
def test_each_format(format, tmp_path):
    reference = write_gguf(tmp_path / "m.gguf", format, SMALL)
    check(engine_for(tmp_path / "m.gguf"), reference, [1, 1, 7, 1], format)


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_feeds_of_any_size_share_one_cache(architecture, tmp_path):
    reference = write_folder(tmp_path / "m", config=dataclasses.replace(SMALL, architecture=architecture, layers=2))
    engine = engine_for(tmp_path / "m")
    check(engine, reference, [7, 1, 150, 7, 35], "F32")
    engine.truncate(3)
    np.testing.assert_allclose(engine.score(TOKENS[3:140]), reference.logits(TOKENS[:140])[3:], atol=1e-3)


@pytest.mark.full
@pytest.mark.parametrize("format", ["F32", "Q4_0", "Q6_K"])
@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_gpus(device, format, tmp_path, bounded_cuda):
    # A process finds its CUDA driver when it starts.
    run(sys.executable, __file__, device, format, tmp_path, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)})


@pytest.mark.full
@pytest.mark.parametrize("rule", ["update-in-place", "matrix-unit", "narrow-loops"])
def test_rules_change_no_answer(rule, tmp_path):
    reference = write_gguf(tmp_path / "m.gguf", "Q8_0", SMALL)
    check(engine_for(tmp_path / "m.gguf", disable_rule=rule), reference, [7, 1], "Q8_0")


def test_an_unknown_architecture_is_named(tmp_path):
    write_gguf(tmp_path / "m.gguf", config=dataclasses.replace(SMALL, architecture="mamba"))
    with pytest.raises(luminal.Error, match="unknown architecture 'mamba'; Luminal has llama, qwen2"):
        engine_for(tmp_path / "m.gguf")


def test_a_tensor_that_no_layer_reads_is_refused(tmp_path):
    write_gguf(tmp_path / "m.gguf", config=SMALL, extra={"blk.0.attn_q_norm.weight": np.ones(64, np.float32)})
    with pytest.raises(luminal.Error, match=r"uses the tensor blk\.0\.attn_q_norm\.weight"):
        engine_for(tmp_path / "m.gguf").feed([1])


@pytest.mark.parametrize(
    ("tokens", "message"),
    [([], "no tokens"), ([0] * 201, "201 tokens do not fit the context of 200"), ([1, 300], "token 300 is outside")],
)
def test_bad_tokens_are_refused(tokens, message, tmp_path):
    write_gguf(tmp_path / "m.gguf", config=SMALL)
    with pytest.raises(luminal.Error, match=message):
        engine_for(tmp_path / "m.gguf").feed(tokens)


def test_a_warm_start_compiles_nothing_and_survives_damage(tmp_path, monkeypatch):
    reference = write_gguf(tmp_path / "m.gguf", config=SMALL)
    options = {"cache_dir": tmp_path / "cache"}
    engine_for(tmp_path / "m.gguf", **options).feed([1])
    with monkeypatch.context() as patch:
        patch.delattr("luminal.llm.engine.Network")
        check(engine_for(tmp_path / "m.gguf", **options), reference, [1, 1], "F32")
    [program] = (tmp_path / "cache/programs").iterdir()
    program.write_bytes(program.read_bytes()[:-100])
    check(engine_for(tmp_path / "m.gguf", **options), reference, [1, 1], "F32")


if __name__ == "__main__":
    device, format, path = sys.argv[1], sys.argv[2], Path(sys.argv[3]) / "m.gguf"
    reference = write_gguf(path, format, SMALL)
    check(engine_for(path, 64, device=device), reference, [5, 1, 1], format)
