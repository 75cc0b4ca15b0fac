"""Reads a Hugging Face model's folder: config.json, and safetensors in one file or in shards."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luminal.llm.checkpoint import Checkpoint, Config, Format, Tensor
from luminal.llm.files import HEADER_LIMIT, File, Settings, parse_json, read_json

_FORMATS = {"F32": Format.F32, "F16": Format.F16, "BF16": Format.BF16}

# GGUF's names for the modules, outside the layers and within one.
_MODULES = {"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output"}
_LAYER_MODULES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}

# Keys of config.json that change the model if they are set.
_FEATURES = {
    "num_local_experts": "a mixture of experts",
    "num_experts": "a mixture of experts",
    "quantization_config": "quantised safetensors (a GGUF file of it may work)",
    "rope_interleaved": "interleaved RoPE",
    "attn_logit_softcapping": "soft-capped attention",
    "final_logit_softcapping": "soft-capped logits",
}


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that the folder should hold."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists() or not index.exists():
        return [single]
    shards = read_json(index).group("weight_map")
    names = sorted({shards.text(tensor) for tensor in shards.values})
    for name in names:
        if "/" in name or not name.isprintable():
            raise shards.error(f"the shard {name!r} should be a file of the same folder")
    return [folder / name for name in names]


def _read_safetensors(path: Path) -> dict[str, Tensor | str]:
    """Each tensor, or the name of its type if that is not supported."""
    file = File(path)
    file.require(8, "the header")
    length = int.from_bytes(file.read(0, 8).tobytes(), "little")
    if file.size > 8 and file.read(8, 1).tobytes() != b"{":
        raise file.error("is not a safetensors file")
    file.require(8 + length, "the header")
    if length > HEADER_LIMIT:
        raise file.error(f"is damaged: the header claims {length} bytes")
    header = parse_json(path, file.read(8, length).tobytes(), "the header")
    tensors: dict[str, Tensor | str] = {}
    spans = []
    for name in header.values:
        if name == "__metadata__":
            continue
        kind, shape, span = map(header.group(name).get, ("dtype", "shape", "data_offsets"))
        if not (isinstance(kind, str) and _are_sizes(shape) and _are_sizes(span) and len(span) == 2):
            raise file.error(f"is damaged: tensor {name} lacks a valid dtype, shape or data_offsets")
        file.require(8 + length + span[1], f"tensor {name}")
        spans.append((span[0], span[1], name))
        if kind not in _FORMATS:
            tensors[name] = kind
            continue
        tensors[name] = tensor = Tensor(_FORMATS[kind], tuple(shape), file, 8 + length + span[0])
        if tensor.nbytes != span[1] - span[0]:
            raise file.error(f"is damaged: tensor {name} needs {tensor.nbytes} bytes, but has {span[1] - span[0]}")
    taken = 0
    for begin, end, name in sorted(spans):
        if begin < taken:
            raise file.error(f"is damaged: tensor {name} overlaps another")
        taken = end
    return tensors


def _are_sizes(values: Any) -> bool:
    return isinstance(values, list) and len(values) <= 8 and all(type(n) is int and 0 <= n < 1 << 63 for n in values)


def _gguf_name(name: str) -> str:
    """A name that GGUF has no counterpart of stays as it is."""
    module, _, kind = name.removeprefix("model.").rpartition(".")
    if module in _MODULES:
        return f"{_MODULES[module]}.{kind}"
    if (layer := re.fullmatch(r"layers\.(\d+)\.(.*)", module)) and layer[2] in _LAYER_MODULES:
        return f"blk.{layer[1]}.{_LAYER_MODULES[layer[2]]}.{kind}"
    return name


class Folder(Checkpoint):
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        if not (path / "config.json").exists():
            hint = "; to load a GGUF file in it, name that file" if any(path.glob("*.gguf")) else ""
            raise self.error(f"is a folder without config.json, so it is not a Hugging Face model{hint}")
        self.settings = read_json(path / "config.json")
        kind = self.settings.text("model_type")
        self.architecture = "llama" if kind == "mistral" else kind
        if not any(path.glob("*.safetensors*")):
            raise self.error("has no weights in safetensors files, and other kinds are not supported")
        self._stored: dict[str, Tensor | str] = {}
        for file in weight_files(path):
            tensors = _read_safetensors(file)
            if twice := tensors.keys() & self._stored.keys():
                raise self.error(f"tensor {min(twice)} is in {file.name} and in another shard")
            self._stored |= tensors

    def _tensors(self) -> Mapping[str, Tensor]:
        tensors = {}
        for name, tensor in self._stored.items():
            # Older checkpoints hold the frequencies, which `transformers` ignores too.
            if name.endswith("rotary_emb.inv_freq"):
                continue
            if isinstance(tensor, str):
                raise self.error(f"tensor {name} has type {tensor}; the supported types are {', '.join(_FORMATS)}")
            tensors[_gguf_name(name)] = tensor
        if self.settings.get("tie_word_embeddings"):
            if head := tensors.pop("output.weight", None):
                tensors.setdefault("token_embd.weight", head)
        elif "output.weight" not in tensors:
            raise self.error("has no tensor lm_head.weight, and config.json does not set tie_word_embeddings")
        return tensors

    def _config(self) -> Config:
        settings = self.settings
        width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
        head_size, context = settings.count("head_dim", width // heads), settings.count("max_position_embeddings", 2048)
        for key, feature in _FEATURES.items():
            if settings.get(key):
                raise self.unsupported(feature)
        if (activation := settings.text("hidden_act", "silu")) not in ("silu", "swish"):
            raise self.unsupported(f"the activation {activation!r}")
        # Qwen2 states a window that it does not use unless told to.
        windowed = settings.get("use_sliding_window", self.architecture != "qwen2")
        # Mistral has one unless it says null.
        implied = settings.get("model_type") == "mistral" and "sliding_window" not in settings.values
        if windowed and settings.count("sliding_window", 4096 if implied else context) < context:
            raise self.unsupported("sliding-window attention")
        return Config(
            architecture=self.architecture,
            vocabulary=settings.count("vocab_size"),
            width=width,
            hidden=settings.count("intermediate_size"),
            layers=settings.count("num_hidden_layers"),
            heads=heads,
            kv_heads=settings.count("num_key_value_heads", heads),
            head_size=head_size,
            context=context,
            epsilon=settings.number("rms_norm_eps", 1e-6),
            frequencies=self._scaled_frequencies(head_size, context),
        )

    def _scaled_frequencies(self, head_size: int, context: int) -> NDArray[np.float32]:
        # `transformers` 5 writes in rope_parameters what earlier versions write at the top and in rope_scaling.
        group = self.settings.group("rope_scaling" if self.settings.get("rope_scaling") else "rope_parameters")
        rope = Settings(group.path, {**self.settings.values, **group.values})
        if rope.number("partial_rotary_factor", 1.0) != 1:
            raise self.unsupported("RoPE on a part of each head")
        frequencies = self._frequencies(rope.number("rope_theta", 10000.0), head_size)
        scaling = group.text("rope_type", group.text("type", "default"))
        if scaling == "default":
            return frequencies
        if scaling == "linear":
            return frequencies / np.float32(rope.number("factor"))
        if scaling == "llama3":
            return _llama3_frequencies(frequencies, rope, context)
        raise self.unsupported(f"RoPE scaling of type {scaling!r}")


def _llama3_frequencies(frequencies: NDArray[np.float32], rope: Settings, context: int) -> NDArray[np.float32]:
    """Slows the long waves by a factor, keeps the short ones, and blends those between."""
    factor, low, high = map(rope.number, ("factor", "low_freq_factor", "high_freq_factor"))
    if high <= low:
        raise rope.wrong("high_freq_factor", "above low_freq_factor")
    turns = rope.number("original_max_position_embeddings", context) / (2 * math.pi / frequencies)
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray((1 - kept) * frequencies / factor + kept * frequencies, np.float32)
