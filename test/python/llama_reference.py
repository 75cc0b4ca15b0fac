"""An oracle for luminal.llm: tiny random models in files that other libraries write, and a Llama in NumPy.

    reference = write_gguf(path, "Q4_K", Tiny(architecture="qwen2"))   # or write_folder(path, "BF16")
    reference.logits(tokens, round_activations=True)                   # [len(tokens), vocabulary]

Nothing here reads a file through Luminal but `Reference.of`, on which `FakeEngine` runs.
"""

import json
import sys
import types
from dataclasses import dataclass

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy
import tokenizers

from benchmarks.random_gguf import random_blocks

FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
FORMATS = [*FLOATS, "Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]

MERGES = [("h", "e"), ("l", "l"), ("he", "ll"), ("hell", "o"), ("Ġ", "t"), ("Ġt", "he"), ("1", "2"), ("Ã", "©")]
CONTROLS = ["<|begin|>", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]
TOKENS = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *(a + b for a, b in MERGES), *CONTROLS]
BOS, START, EOS, END_OF_TEXT = map(TOKENS.index, CONTROLS)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Tiny:
    """The K formats need `width`, `hidden` and `heads * head_size` to be multiples of 256, the other blocks of 32."""

    architecture: str = "llama"  # "qwen2" has biases on queries, keys and values
    vocabulary: int = 288
    width: int = 256
    hidden: int = 512
    layers: int = 2
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 64
    context: int = 512
    epsilon: float = 1e-5
    theta: float = 10000.0
    tied: bool = False

    @property
    def frequencies(self):
        return (self.theta ** -(np.arange(0, self.head_size, 2) / self.head_size)).astype(np.float32)

    def shapes(self):
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        layer = {
            "attn_norm.weight": (self.width,),
            "attn_q.weight": (queries, self.width),
            "attn_k.weight": (keys, self.width),
            "attn_v.weight": (keys, self.width),
            "attn_output.weight": (self.width, queries),
            "ffn_norm.weight": (self.width,),
            "ffn_gate.weight": (self.hidden, self.width),
            "ffn_up.weight": (self.hidden, self.width),
            "ffn_down.weight": (self.width, self.hidden),
        }
        if self.architecture == "qwen2":
            layer |= {"attn_q.bias": (queries,), "attn_k.bias": (keys,), "attn_v.bias": (keys,)}
        shapes = {"token_embd.weight": (self.vocabulary, self.width), "output_norm.weight": (self.width,)}
        shapes |= {f"blk.{n}.{name}": shape for n in range(self.layers) for name, shape in layer.items()}
        return shapes if self.tied else shapes | {"output.weight": (self.vocabulary, self.width)}


TINY = Tiny()
SMALLEST = Tiny(width=32, hidden=64, head_size=8)


def dequantize(data, format):
    """From bytes [rows, bytes per row] to float32 [rows, columns]."""
    return gguf.dequantize(data, gguf.GGMLQuantizationType[format]).astype(np.float32)


def round_to_8_bits(x):
    """As llama.cpp's Q8_0 on x86: each 32 are scaled to ±127 and rounded to even, and the scale is kept in f16."""
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], -1, 32)
    most = np.abs(blocks).max(-1, keepdims=True)
    integers = np.rint(blocks * np.divide(np.float32(127), most, out=np.zeros_like(most), where=most > 0))
    return (integers * (most / np.float32(127)).astype(np.float16).astype(np.float64)).reshape(x.shape)


@dataclass
class Reference:
    config: Tiny  # or Luminal's `Config`
    weights: dict  # float32, by GGUF's names, with the rows of queries and keys in Hugging Face's order
    formats: dict

    @staticmethod
    def of(checkpoint):
        tensors = checkpoint.tensors.items()
        weights = {name: dequantize(t.read(), t.format.name).reshape(t.shape) for name, t in tensors}
        return Reference(checkpoint.config, weights, {name: t.format.name for name, t in tensors})

    def logits(self, tokens, round_activations=False, cache_type=None):
        """After each token, computed in float64. `round_activations` applies to the inputs of quantised matrices, and
        `cache_type` (such as `np.float16`) rounds keys and values."""
        config, weights, count = self.config, self.weights, len(tokens)
        angles = np.arange(count)[:, None] * config.frequencies.astype(np.float64)
        cos, sin = np.cos(angles), np.sin(angles)

        def norm(x, name):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + config.epsilon) * weights[f"{name}.weight"]

        def linear(x, name):
            if round_activations and self.formats[f"{name}.weight"] not in FLOATS:
                x = round_to_8_bits(x)
            return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

        def heads(x):
            return x.reshape(count, -1, config.head_size).swapaxes(0, 1)

        def rope(x):
            a, b = np.split(x, 2, -1)
            return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

        def cached(x):
            return x.astype(cache_type or x.dtype).astype(np.float64).repeat(config.heads // config.kv_heads, 0)

        x = weights["token_embd.weight"][list(tokens)].astype(np.float64)
        for layer in (f"blk.{n}" for n in range(config.layers)):
            h = norm(x, f"{layer}.attn_norm")
            q, k, v = (heads(linear(h, f"{layer}.attn_{name}")) for name in "qkv")
            scores = rope(q) @ cached(rope(k)).swapaxes(1, 2) / np.sqrt(config.head_size)
            scores = np.where(np.tri(count, dtype=bool), scores, -np.inf)
            odds = np.exp(scores - scores.max(-1, keepdims=True))
            mixed = odds / odds.sum(-1, keepdims=True) @ cached(v)
            x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.attn_output")
            h = norm(x, f"{layer}.ffn_norm")
            gate = linear(h, f"{layer}.ffn_gate")
            x = x + linear(gate / (1 + np.exp(-gate)) * linear(h, f"{layer}.ffn_up"), f"{layer}.ffn_down")
        return linear(norm(x, "output_norm"), "output" if "output.weight" in weights else "token_embd").astype(
            np.float32
        )

    def greedy(self, tokens, count, **options):
        """The next `count` tokens, through any stop token."""
        made = []
        for _ in range(count):
            made.append(int(self.logits([*tokens, *made], **options)[-1].argmax()))
        return made


def _random_model(config, format_of, vector_format, seed):
    """The reference, and each tensor's bytes [rows, bytes per row]."""
    random = np.random.default_rng(seed)
    data, formats, weights = {}, {}, {}
    for name, shape in config.shapes().items():
        formats[name] = format = format_of(name) if len(shape) == 2 else vector_format
        if len(shape) == 1:
            values = random.normal("norm" in name, 0.2, (1, *shape))
            data[name] = values.astype(FLOATS[format]).view(np.uint8)
        elif format in FLOATS:
            data[name] = random.normal(0, shape[1] ** -0.5, shape).astype(FLOATS[format]).view(np.uint8)
        else:
            block = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format]][0]
            assert shape[1] % block == 0, f"{name} has no whole blocks of {format}"
            count = shape[0] * shape[1] // block
            data[name] = random_blocks(format, count, shape[1] ** -0.5, random).reshape(shape[0], -1)
        weights[name] = dequantize(data[name], format).reshape(shape)
    return Reference(config, weights, formats), data


def write_gguf(path, format="F32", config=TINY, *, seed=0, tokenizer=True, metadata=None, extra=None, **writer_options):
    """`format` is that of the matrices, or a function from a matrix's name to it. `metadata` replaces entries, or
    with `None` removes them, and `extra` does so for float32 tensors."""
    reference, data = _random_model(config, format if callable(format) else lambda _: format, "F32", seed)
    entries = {
        "context_length": config.context,
        "embedding_length": config.width,
        "feed_forward_length": config.hidden,
        "block_count": config.layers,
        "vocab_size": config.vocabulary,
        "attention.head_count": config.heads,
        "attention.head_count_kv": config.kv_heads,
        "attention.key_length": config.head_size,
        "attention.value_length": config.head_size,
        "attention.layer_norm_rms_epsilon": config.epsilon,
        "rope.dimension_count": config.head_size,
        "rope.freq_base": config.theta,
    }
    entries = {f"{config.architecture}.{key}": value for key, value in entries.items()}
    entries["tokenizer.ggml.model"] = "gpt2" if tokenizer else "none"
    if tokenizer:
        fillers = [f"[PAD{n}]" for n in range(len(TOKENS), config.vocabulary)]
        entries |= {
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": TOKENS + fillers,
            "tokenizer.ggml.token_type": [3 if token in CONTROLS else 1 for token in TOKENS] + [5] * len(fillers),
            "tokenizer.ggml.merges": [" ".join(merge) for merge in MERGES],
            "tokenizer.ggml.bos_token_id": BOS,
            "tokenizer.ggml.eos_token_id": EOS,
            "tokenizer.ggml.add_bos_token": True,
            "tokenizer.chat_template": TEMPLATE,
        }
    writer = gguf.GGUFWriter(path, config.architecture, **writer_options)
    for key, value in (entries | (metadata or {})).items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif value is not None:
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for name, shape in config.shapes().items():
        if name in (extra or {}):
            continue
        rows = data[name] if len(shape) == 2 else data[name].view(np.float32)[0]
        if config.architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            rows = rows.reshape(-1, 2, config.head_size // 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)
        writer.add_tensor(name, rows, raw_dtype=gguf.GGMLQuantizationType[reference.formats[name]])
    for name, values in (extra or {}).items():
        if values is not None:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return reference


_HUGGING_FACE_NAMES = {
    "token_embd.": "model.embed_tokens.",
    "output_norm.": "model.norm.",
    "blk.": "model.layers.",
    "attn_norm.": "input_layernorm.",
    "ffn_norm.": "post_attention_layernorm.",
    "attn_output.": "self_attn.o_proj.",
    "output.": "lm_head.",
    **{f"attn_{name}.": f"self_attn.{name}_proj." for name in "qkv"},
    **{f"ffn_{name}.": f"mlp.{name}_proj." for name in ("gate", "up", "down")},
}


def write_folder(path, format="F32", config=TINY, *, seed=0, tokenizer=True, shards=1, settings=None):
    """A Hugging Face model. In F32 it has the weights that `write_gguf` gives. `settings` go into config.json."""
    reference, data = _random_model(config, lambda _: format, format, seed)
    path.mkdir(parents=True, exist_ok=True)
    tensors = {}
    for name, shape in config.shapes().items():
        renamed = name
        for old, new in _HUGGING_FACE_NAMES.items():
            renamed = renamed.replace(old, new)
        tensors[renamed] = data[name].view(FLOATS[format]).reshape(shape)
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)] if shards > 1 else []
    places = {name: files[n % shards] if files else "model.safetensors" for n, name in enumerate(tensors)}
    for file in set(places.values()):
        part = {name: tensor for name, tensor in tensors.items() if places[name] == file}
        safetensors.numpy.save_file(part, path / file, {"format": "pt"})
    if files:
        (path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    entries = {
        "model_type": config.architecture,
        "vocab_size": config.vocabulary,
        "hidden_size": config.width,
        "intermediate_size": config.hidden,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.kv_heads,
        "head_dim": config.head_size,
        "max_position_embeddings": config.context,
        "rms_norm_eps": config.epsilon,
        "rope_theta": config.theta,
        "tie_word_embeddings": config.tied,
        "hidden_act": "silu",
        "bos_token_id": BOS,
        "eos_token_id": EOS,
    }
    (path / "config.json").write_text(json.dumps(entries | (settings or {})))
    if tokenizer:
        _write_tokenizer(path)
    return reference


def _write_tokenizer(path):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({token: n for n, token in enumerate(TOKENS)}, MERGES))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROLS)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=f"{TOKENS[BOS]} $A", special_tokens=[(TOKENS[BOS], BOS)]
    )
    tokenizer.save(str(path / "tokenizer.json"))
    settings = {"bos_token": TOKENS[BOS], "eos_token": {"content": TOKENS[EOS]}, "chat_template": TEMPLATE}
    (path / "tokenizer_config.json").write_text(json.dumps(settings))


class FakeEngine:
    """Stands in for `luminal.llm.engine.Engine`, so that what lies above it is tested without compiling."""

    def __init__(self, checkpoint, context, **options):
        if checkpoint.architecture not in ("llama", "qwen2"):
            raise checkpoint.error(f"the architecture {checkpoint.architecture!r} is unknown")
        self.reference = Reference.of(checkpoint)
        self.context, self.options = context, options
        self.weight_bytes = sum(tensor.nbytes for tensor in checkpoint.tensors.values())
        self.tokens = []
        self.feeds = []  # each as (tokens in the cache, tokens fed)
        self.prepared = []

    @property
    def length(self):
        return len(self.tokens)

    def truncate(self, length):
        assert 0 <= length <= self.length
        del self.tokens[length:]

    def prepare(self, counts):
        self.prepared.append(list(counts))

    def score(self, tokens):
        assert 0 < len(tokens) <= self.context - self.length
        self.feeds.append((self.length, len(tokens)))
        self.tokens += tokens
        return self.reference.logits(self.tokens)[-len(tokens) :]

    def feed(self, tokens):
        return self.score(tokens)[-1]


def use_engine(engine=FakeEngine, monkeypatch=None):
    """Without `monkeypatch`, for the rest of the process."""
    module = types.ModuleType("luminal.llm.engine")
    module.Engine = engine
    if monkeypatch:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    else:
        sys.modules[module.__name__] = module
