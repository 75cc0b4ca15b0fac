"""Reading GGUF files and Hugging Face folders that other libraries wrote, and refusing bad ones."""

import json
import os
import shutil
import struct
import sys
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import gguf
import numpy as np
import pytest

import luminal
from benchmarks import random_gguf
from llama_reference import FLOATS, FORMATS, SMALLEST, TINY, Reference, dequantize, write_folder, write_gguf
from luminal.llm.checkpoint import Format, open_checkpoint

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}


def assert_same(checkpoint, reference):
    read = Reference.of(checkpoint)
    assert read.formats == reference.formats
    for name, values in reference.weights.items():
        np.testing.assert_array_equal(read.weights[name], values, name)
    sizes = {name: value for name, value in asdict(reference.config).items() if name not in ("theta", "tied")}
    assert {name: getattr(checkpoint.config, name) for name in sizes} == pytest.approx(sizes)
    assert checkpoint.config.frequencies.dtype == np.float32
    np.testing.assert_allclose(checkpoint.config.frequencies, reference.config.frequencies, 1e-6)


def refusal(model):
    """The message, which names the model and comes without a large allocation."""
    tracemalloc.start()
    try:
        with pytest.raises(luminal.Error) as caught:
            _ = open_checkpoint(model).config
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert str(model) in str(caught.value)
    return str(caught.value)


@pytest.fixture
def file(tmp_path):
    write_gguf(tmp_path / "model.gguf", "Q8_0", SMALLEST)
    return tmp_path / "model.gguf"


@pytest.fixture
def folder(tmp_path):
    write_folder(tmp_path / "model", "F32", SMALLEST)
    return tmp_path / "model"


def patch(file, after, skip, code, value):
    """Overwrites a field that lies `skip` bytes behind the text `after`."""
    data = bytearray(file.read_bytes())
    struct.pack_into("<" + code, data, data.index(after) + len(after) + skip, value)
    file.write_bytes(data)


def test_formats_are_ggufs():
    assert [format.name for format in Format] == FORMATS
    for format in Format:
        kind = gguf.GGMLQuantizationType[format.name]
        assert (format.value, format.block, format.bytes) == (kind.value, *gguf.GGML_QUANT_SIZES[kind])


@pytest.mark.parametrize("format", FORMATS)
def test_gguf(tmp_path, format):
    reference = write_gguf(tmp_path / "m.gguf", format, replace(TINY, layers=1, hidden=256))
    assert_same(open_checkpoint(tmp_path / "m.gguf"), reference)


@pytest.mark.parametrize("change", [{"architecture": "qwen2"}, {"tied": True}, {"head_size": 12, "kv_heads": 1}])
@pytest.mark.parametrize("write", [write_gguf, write_folder])
def test_variants(tmp_path, write, change):
    reference = write(tmp_path / "m", "F16", replace(SMALLEST, **change))
    assert_same(open_checkpoint(str(tmp_path / "m")), reference)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("format", FLOATS)
def test_folder(tmp_path, format, shards):
    reference = write_folder(tmp_path, format, SMALLEST, shards=shards)
    assert_same(open_checkpoint(tmp_path), reference)


def test_other_alignment_and_a_long_header(tmp_path):
    metadata = {"general.alignment": 256, "notes": ["é" * 50_000] * 30, "scores": [0.5] * 7}
    reference = write_gguf(tmp_path / "m.gguf", "Q4_0", SMALLEST, metadata=metadata)
    assert_same(checkpoint := open_checkpoint(tmp_path / "m.gguf"), reference)
    assert checkpoint.metadata.get("notes").decode() == metadata["notes"]


def test_ranges_of_rows_from_several_threads(file):
    tensors = open_checkpoint(file).tensors
    for tensor in (tensors["blk.0.attn_q.weight"], tensors["blk.1.attn_k.weight"], tensors["blk.0.attn_v.weight"]):
        whole = tensor.read()
        ranges = [(begin, end) for begin in range(0, tensor.rows + 1, 3) for end in range(begin, tensor.rows + 5, 5)]
        with ThreadPoolExecutor(3) as pool:
            for (begin, end), rows in zip(ranges, pool.map(tensor.read, *zip(*ranges, strict=True)), strict=True):
                np.testing.assert_array_equal(rows, whole[begin:end], strict=True)
                assert rows.flags.c_contiguous and rows.flags.writeable


def test_bias_of_interleaved_queries(tmp_path):
    write_gguf(tmp_path / "m.gguf", "F32", SMALLEST, extra={"blk.0.attn_k.bias": np.arange(16, dtype=np.float32)})
    bias = open_checkpoint(tmp_path / "m.gguf").tensors["blk.0.attn_k.bias"].read().view(np.float32)
    assert bias.tolist() == [[0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15]]


def test_gguf_rope_scaling(tmp_path):
    factors = np.array([1, 1, 2.5, 8], np.float32)
    metadata = {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 2.0}
    write_gguf(tmp_path / "m.gguf", "F32", SMALLEST, metadata=metadata, extra={"rope_freqs.weight": factors})
    checkpoint = open_checkpoint(tmp_path / "m.gguf")
    np.testing.assert_allclose(checkpoint.config.frequencies, SMALLEST.frequencies / factors / 2, 1e-6)
    assert "rope_freqs.weight" not in checkpoint.tensors


@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "mistral", "sliding_window": None},
        {"model_type": "mistral", "sliding_window": 512},
        {"sliding_window": 16, "use_sliding_window": False},
        {"rope_theta": None, "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0}},
        {"head_dim": None, "rope_scaling": None},
    ],
)
def test_settings_that_change_nothing(tmp_path, settings):
    reference = write_folder(tmp_path, "F32", SMALLEST, settings=settings)
    assert_same(open_checkpoint(tmp_path), reference)


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "scaling"),
    [({}, LLAMA3), ({"tied": True}, {"rope_type": "linear", "factor": 4.0}), ({"architecture": "qwen2"}, None)],
)
def test_against_transformers(tmp_path, change, scaling):
    """Checks the oracle of the other tests too."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    write_folder(tmp_path / "old", "F32", replace(TINY, **change), settings={"rope_scaling": scaling})
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "old")
    model.save_pretrained(tmp_path / "new")
    tokens = list(range(3, 280, 7))
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].numpy()
    for name in ("old", "new"):
        checkpoint = open_checkpoint(tmp_path / name)
        np.testing.assert_allclose(checkpoint.config.frequencies, model.model.rotary_emb.inv_freq.numpy(), 5e-7)
        np.testing.assert_allclose(Reference.of(checkpoint).logits(tokens), expected, atol=5e-5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n" * 9, r"not a GGUF file: it starts with b'\x89PNG'"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x02\0\0\0\0\0\0\0{}", "give the folder"),
        (b"GGUF\x01\0\0\0" + bytes(16), "version 1"),
        (b"GGUF\x03\0\0\0" + bytes(16), "has no general.architecture"),
    ],
)
def test_foreign_file(tmp_path, content, cause):
    (tmp_path / "m.gguf").write_bytes(content)
    assert cause in refusal(tmp_path / "m.gguf")


def test_what_is_no_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.gguf")
    assert "without config.json" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")
    with pytest.raises(luminal.Error, match="not a int"):
        open_checkpoint(3)


def test_big_endian(tmp_path):
    write_gguf(tmp_path / "m.gguf", "F32", SMALLEST, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in refusal(tmp_path / "m.gguf")


def test_truncated_anywhere(file, folder):
    for model, path in ((file, file), (folder, folder / "model.safetensors")):
        size = path.stat().st_size
        for length in (size - 1, size // 2, *range(7000, 100, -397), 30, 9, 5):
            os.truncate(path, length)
            assert "truncated" in refusal(model)


def test_truncated_while_open(file):
    tensor = open_checkpoint(file).tensors["output.weight"]
    os.truncate(file, tensor.offset + 10)
    with pytest.raises(luminal.Error, match="truncated"):
        tensor.read()


@pytest.mark.parametrize(
    ("after", "skip", "code", "value", "cause"),
    [
        (b"GGUF", 4, "Q", 1 << 60, f"claims {1 << 60} tensors"),
        (b"GGUF", 12, "Q", 1 << 40, "metadata entries"),
        (b"GGUF", 20, "Q", 1 << 29, "header claims"),
        (b"GGUF", 20, "Q", (1 << 64) - 1, "truncated or damaged"),
        (b"general.architecture", 0, "I", 77, "values of type 77"),
        (b"ggml.tokens", 8, "Q", 1 << 33, "strings in 'tokenizer.ggml.tokens'"),
        (b"ggml.tokens", 16, "Q", (1 << 64) - 1, "truncated or damaged"),
        (b"ggml.token_type", 8, "Q", 1 << 27, "header claims"),
        (b"token_embd.weight", 0, "I", 1 << 30, "dimensions"),
        (b"token_embd.weight", 4, "Q", 33, "token_embd.weight of type Q8_0 has shape [288, 33]"),
        (b"token_embd.weight", 12, "Q", 1 << 62, "tensor token_embd.weight ends at byte"),
        (b"token_embd.weight", 12, "Q", 400, "overlaps"),
        (b"token_embd.weight", 20, "I", 11, "tensor token_embd.weight has type Q3_K"),
        (b"token_embd.weight", 20, "I", 999, "tensor token_embd.weight has type 999"),
        (b"token_embd.weight", 24, "Q", 1, "misaligned"),
    ],
)
def test_lying_gguf(file, after, skip, code, value, cause):
    patch(file, after, skip, code, value)
    os.truncate(file, 1 << 30)  # sparse, so that a lie can lie within the file
    assert cause in refusal(file)


def test_damage_never_gives_another_exception(file):
    original = file.read_bytes()
    header = open_checkpoint(file).tensors["token_embd.weight"].offset
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        data = bytearray(original)
        data[random.integers(header)] = random.integers(256)
        file.write_bytes(data)
        try:
            for tensor in (checkpoint := open_checkpoint(file)).tensors.values():
                tensor.read()
            _ = checkpoint.config
        except luminal.Error:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"split.count": 3}, "one of 3 parts"),
        ({"llama.expert_count": 8}, "mixture of experts"),
        ({"llama.attention.sliding_window": 64}, "sliding-window"),
        ({"llama.attention.causal": False}, "not causal"),
        ({"llama.rope.scaling.type": "yarn"}, "'yarn'"),
        ({"llama.rope.dimension_count": 4}, "part of each head"),
        ({"llama.attention.value_length": 4}, "different sizes"),
        ({"llama.block_count": None}, "has no llama.block_count"),
        ({"llama.block_count": 1 << 31}, "layers, but has only 21 tensors"),
        ({"llama.attention.head_count": 0}, "llama.attention.head_count should be a positive integer, not 0"),
        ({"llama.attention.head_count_kv": 3}, "cannot share"),
        (
            {"llama.attention.key_length": 6, "llama.attention.value_length": 6, "llama.rope.dimension_count": 6},
            "is not made of heads of 6",
        ),
        ({"llama.embedding_length": 64}, "token_embd.weight has shape [288, 32], but the model's sizes need [288, 64]"),
        ({"llama.rope.freq_base": float("nan")}, "should be a positive number"),
    ],
)
def test_refused_metadata(tmp_path, metadata, cause):
    write_gguf(tmp_path / "m.gguf", "F32", SMALLEST, metadata=metadata)
    assert cause in refusal(tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"num_local_experts": 8}, "mixture of experts"),
        ({"model_type": "mistral", "sliding_window": 64}, "sliding-window"),
        ({"model_type": "mistral", "max_position_embeddings": 8192}, "sliding-window"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "'yarn'"),
        ({"rope_scaling": LLAMA3 | {"high_freq_factor": 1}}, "above low_freq_factor"),
        ({"partial_rotary_factor": 0.5}, "part of each head"),
        ({"quantization_config": {"bits": 4}}, "quantised safetensors"),
        ({"hidden_size": "32"}, "hidden_size should be a positive integer, not '32'"),
        ({"head_dim": 1 << 40}, "head size"),
        ({"model_type": None}, "has no model_type"),
    ],
)
def test_refused_settings(tmp_path, settings, cause):
    write_folder(tmp_path, "F32", SMALLEST, settings=settings)
    assert cause in refusal(tmp_path)


def test_untied_model_without_its_head(tmp_path):
    write_folder(tmp_path, "F32", replace(SMALLEST, tied=True), settings={"tie_word_embeddings": False})
    assert "has no tensor lm_head.weight" in refusal(tmp_path)


def test_unknown_architecture_opens(tmp_path):
    write_gguf(
        tmp_path / "m.gguf", "F32", replace(SMALLEST, architecture="mamba"), metadata={"mamba.block_count": None}
    )
    patch(tmp_path / "m.gguf", b"token_embd.weight", 20, "I", 11)
    write_folder(tmp_path / "m", "F32", SMALLEST, settings={"model_type": "gpt2", "hidden_size": None})
    assert [open_checkpoint(tmp_path / name).architecture for name in ("m.gguf", "m")] == ["mamba", "gpt2"]


def rewrite_header(path, change):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header["model.norm.weight"] |= change
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)  # so that the data is unaligned
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])


def test_unaligned_safetensors(tmp_path):
    reference = write_folder(tmp_path, "F32", SMALLEST)
    rewrite_header(tmp_path / "model.safetensors", {})
    assert_same(open_checkpoint(tmp_path), reference)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [1 << 40]}, "needs 4398046511104 bytes, but has 128"),
        ({"shape": [-32]}, "lacks a valid"),
        ({"data_offsets": [0, 1 << 40]}, "truncated or damaged"),
        ({"data_offsets": [4, 132]}, "overlaps"),
        ({"dtype": "I32"}, "tensor model.norm.weight has type I32"),
    ],
)
def test_lying_safetensors(folder, change, cause):
    rewrite_header(folder / "model.safetensors", change)
    assert cause in refusal(folder)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", b"PK\x03\x04" * 9, "not a safetensors file"),
        ("model.safetensors", b"\xff" * 8 + b"{}", "truncated or damaged"),
        ("model.safetensors", b"\x02" + bytes(7) + b"{{", "not valid JSON"),
        ("config.json", b"[]", "not a JSON object"),
        ("config.json", b"\xff", "not UTF-8"),
    ],
)
def test_foreign_file_in_a_folder(folder, name, content, cause):
    (folder / name).write_bytes(content)
    message = refusal(folder)
    assert name in message and cause in message


def test_bad_shards(tmp_path):
    write_folder(tmp_path, "F32", SMALLEST, shards=2)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    assert "model-00002-of-00002.safetensors: cannot be opened" in refusal(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../b.safetensors"}}')
    assert "a file of the same folder" in refusal(tmp_path)


def test_hub_is_asked_only_for_what_the_cache_lacks(tmp_path, monkeypatch):
    asked, repository = [], tmp_path / "models--owner--name"

    served = tmp_path / "served"
    write_folder(served, "F32", SMALLEST, shards=2)

    def hf_hub_download(name, file, **_):
        asked.extend([name] * (file == "config.json"))
        if name != "owner/name" or not (served / file).exists():
            absence = OSError()
            absence.response = types.SimpleNamespace(status_code=404)
            raise OSError("404\nNot Found") from absence
        for folder in ("snapshots/abc", "refs"):
            (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text("abc")
        return shutil.copy(served / file, repository / "snapshots/abc")

    monkeypatch.setitem(sys.modules, "huggingface_hub", types.SimpleNamespace(hf_hub_download=hf_hub_download))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert [open_checkpoint("owner/name").name for _ in range(2)] == ["owner/name"] * 2
    assert "No such file" in refusal("models/typo.gguf")
    assert asked == ["owner/name"]
    (repository / "snapshots/abc/model-00002-of-00002.safetensors").unlink()
    assert open_checkpoint("owner/name").config.layers == 2
    assert "cannot be downloaded from the hub: 404 Not Found" in refusal("owner/other")
    assert asked == ["owner/name", "owner/name", "owner/other"]


@pytest.mark.parametrize("kind", random_gguf.FACTORS)
def test_random_blocks_have_the_deviation_asked_for(kind):
    values = dequantize(random_gguf.random_blocks(kind, 500, 0.02, np.random.default_rng(0)), kind)
    assert values.std() == pytest.approx(0.02, rel=0.05)
    assert abs(values.mean()) < 0.001


def test_random_model(tmp_path):
    assert random_gguf.main(["tiny", "q4_k_m", str(tmp_path / "m.gguf")]) == 0
    reference = Reference.of(open_checkpoint(tmp_path / "m.gguf"))
    finer = {f"blk.{layer}.{name}.weight" for layer in (0, 3, 6, 7) for name in ("attn_v", "ffn_down")}
    assert {name for name, format in reference.formats.items() if format == "Q6_K"} == finer | {"output.weight"}
    assert 0.5 < reference.logits([1, 2, 3]).std() < 2
