"""Reads GGUF, llama.cpp's file format: metadata, a table of tensors, and then their data."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luminal.llm.checkpoint import Checkpoint, Config, Format, Tensor
from luminal.llm.files import HEADER_LIMIT, File, Settings

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")

# Counts beyond these are lies, and walking that many entries would take long.
_MOST_ENTRIES = 1 << 17
_MOST_STRINGS = 1 << 22

_FORMATS = {format.value: format for format in Format}
_OTHER_TYPES = {
    3: "Q4_1", 9: "Q8_1", 10: "Q2_K", 11: "Q3_K", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS",
    19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS", 24: "I8", 25: "I16", 26: "I32", 27: "I64",
    28: "F64", 29: "IQ1_M", 34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0",
    43: "F8_E4M3",
}  # fmt: skip

# The architectures for which llama.cpp's converter reorders queries and keys.
_INTERLEAVED = frozenset(["llama"])

# Keys under the architecture's name that change the model unless they are zero.
_FEATURES = {
    "expert_count": "a mixture of experts",
    "attention.max_alibi_bias": "ALiBi",
    "attention.clamp_kqv": "clamped attention",
    "attention.scale": "an attention scale of its own",
    "attn_logit_softcapping": "soft-capped attention",
    "final_logit_softcapping": "soft-capped logits",
}


@dataclass(frozen=True, repr=False)
class Strings:
    """An array of strings as the file has it. Only a tokenizer needs them one by one."""

    count: int
    data: bytes

    def decode(self) -> list[str]:
        data, unpack = self.data, _LENGTH.unpack_from
        strings, end = [], 0
        for _ in range(self.count):
            begin = end + 8
            end = begin + unpack(data, end)[0]
            strings.append(data[begin:end].decode("utf-8", "replace"))
        return strings

    def __repr__(self) -> str:
        return f"{self.count} strings"


class _Header:
    """A cursor over the start of the file, which is read as far as the cursor goes."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.position = 0
        self._data = bytearray()

    def _reach(self, end: int) -> None:
        have = len(self._data)
        if end <= have:
            return
        self.file.require(end, "the header")
        if end > HEADER_LIMIT:
            raise self.file.error(f"is damaged: the header claims at least {end} bytes")
        self._data += self.file.read(have, min(end + (1 << 20), self.file.size) - have).data

    def take(self, size: int) -> bytes:
        begin, self.position = self.position, self.position + size
        self._reach(self.position)
        return bytes(self._data[begin : self.position])

    def scalar(self, code: str) -> Any:
        return struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0]

    def count(self, what: str, most: int) -> int:
        count: int = self.scalar("Q")
        if count > most:
            raise self.file.error(f"is damaged: the header claims {count} {what}")
        return count

    def string(self) -> str:
        return self.take(self.scalar("Q")).decode("utf-8", "replace")

    def value(self, key: str) -> Any:
        kind = self.scalar("I")
        if kind in _SCALARS:
            return self.scalar(_SCALARS[kind])
        if kind == _STRING:
            return self.string()
        if kind == _ARRAY:
            kind = self.scalar("I")
            if kind == _STRING:
                return self._strings(self.count(f"strings in {key!r:.80}", _MOST_STRINGS))
            if kind in _SCALARS:
                element = np.dtype("<" + _SCALARS[kind])
                return np.frombuffer(self.take(self.scalar("Q") * element.itemsize), element)
        raise self.file.error(f"is damaged: {key!r:.80} has values of type {kind}")

    def _strings(self, count: int) -> Strings:
        # This loop is most of the time that opening takes.
        data, unpack, end = self._data, _LENGTH.unpack_from, self.position
        for _ in range(count):
            try:
                end += 8 + unpack(data, end)[0]
            except (struct.error, OverflowError):
                self._reach(end + 8)
                end += 8 + unpack(data, end)[0]
        return Strings(count, self.take(end - self.position))


@dataclass(frozen=True)
class _Interleaved(Tensor):
    """Queries or keys that the file stores with the two halves of each head interleaved."""

    head_size: int

    def _read(self, begin: int, end: int) -> NDArray[np.uint8]:
        size = self.head_size
        if len(self.shape) == 1:
            pairs = super()._read(begin, end).reshape(-1, size // 2, 2, self.format.bytes)
            return pairs.swapaxes(1, 2).reshape(end - begin, self.row_bytes)
        first = begin // size * size
        heads = super()._read(first, -(-end // size) * size)
        head, within = np.divmod(np.arange(begin - first, end - first), size)
        half, index = np.divmod(within, size // 2)
        return np.asarray(heads[head * size + 2 * index + half])


class Gguf(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        header = _Header(File(path))
        self._read_version(header)
        tensors = header.count("tensors", _MOST_ENTRIES)
        self.metadata = Settings(path, self._read_metadata(header))
        if (parts := self.metadata.get("split.count")) is not None and str(parts) not in ("0", "1"):
            raise self.error(f"is one of {parts} parts of a split model; join them with `llama-gguf-split --merge`")
        self.architecture = self.metadata.text("general.architecture")
        self._stored: dict[str, Tensor] = {}
        self._other_types: dict[str, int] = {}
        self._read_table(header, tensors)

    def _read_version(self, header: _Header) -> None:
        start = header.take(min(header.file.size, 9))
        if not start.startswith(b"GGUF"):
            if start[8:] == b"{":
                raise self.error("is not a GGUF file; if it is safetensors, give the folder that holds it")
            if start.startswith(b"version h"):
                raise self.error("is not a GGUF file, but a Git LFS pointer; fetch the file with `git lfs pull`")
            raise self.error(f"is not a GGUF file: it {f'starts with {start[:4]!r}' if start else 'is empty'}")
        header.position = 4
        version = header.scalar("I")
        if version and not version & 0xFFFF:
            raise self.error("is a big-endian GGUF file, and only little-endian ones are supported")
        if version not in (2, 3):
            raise self.error(f"has GGUF version {version}, and only 2 and 3 are supported")

    def _read_metadata(self, header: _Header) -> dict[str, Any]:
        values = {}
        for _ in range(header.count("metadata entries", _MOST_ENTRIES)):
            key = header.string()
            if key in values:
                raise self.error(f"is damaged: it has the key {key!r:.80} twice")
            values[key] = header.value(key)
        return values

    def _read_table(self, header: _Header, count: int) -> None:
        entries = {}
        for _ in range(count):
            name, rank = header.string(), header.scalar("I")
            if name in entries or len(name) > 256 or not name.isprintable():
                raise self.error(f"is damaged: the tensor name {name!r:.80} is repeated or malformed")
            if rank > 4:
                raise self.error(f"is damaged: tensor {name} claims {rank} dimensions")
            shape = tuple(reversed([header.scalar("Q") for _ in range(rank)]))
            entries[name] = shape, header.scalar("I"), header.scalar("Q")

        alignment = self.metadata.count("general.alignment", 32)
        if alignment & (alignment - 1):
            raise self.metadata.wrong("general.alignment", "a power of two")
        start = -(-header.position // alignment) * alignment
        taken = start
        for name, (shape, kind, offset) in sorted(entries.items(), key=lambda entry: entry[1][2]):
            if kind not in _FORMATS:
                self._other_types[name] = kind
                continue
            tensor = Tensor(_FORMATS[kind], shape, header.file, start + offset)
            if 0 in shape or (shape[-1] if shape else 1) % tensor.format.block:
                raise self.error(f"is damaged: tensor {name} of type {tensor.format.name} has shape {list(shape)}")
            header.file.require(tensor.offset + tensor.nbytes, f"tensor {name}")
            if offset % alignment or tensor.offset < taken:
                raise self.error(f"is damaged: tensor {name} is misaligned or overlaps another")
            taken = tensor.offset + tensor.nbytes
            self._stored[name] = tensor

    def _key(self, name: str) -> str:
        return f"{self.architecture}.{name}"

    def _count(self, name: str, default: int | None = None) -> int:
        return self.metadata.count(self._key(name), default)

    def _head_size(self) -> int:
        size = self._count(
            "attention.key_length", self._count("embedding_length") // self._count("attention.head_count")
        )
        if size % 2:
            raise self.error(f"the head size should be even, not {size}")
        return size

    def _tensors(self) -> Mapping[str, Tensor]:
        for name, kind in self._other_types.items():
            known = ", ".join(format.name for format in Format)
            raise self.error(f"tensor {name} has type {_OTHER_TYPES.get(kind, kind)}; the supported types are {known}")
        tensors = {name: tensor for name, tensor in self._stored.items() if name != "rope_freqs.weight"}
        if self.architecture in _INTERLEAVED:
            size = self._head_size()
            for name, tensor in tensors.items():
                if name.endswith((".attn_q.weight", ".attn_q.bias", ".attn_k.weight", ".attn_k.bias")):
                    matrix = len(tensor.shape) == 2
                    if not (matrix or (len(tensor.shape) == 1 and tensor.format.block == 1)) or tensor.shape[0] % size:
                        raise self.error(f"tensor {name} of shape {list(tensor.shape)} is not made of heads of {size}")
                    tensors[name] = _Interleaved(tensor.format, tensor.shape, tensor.file, tensor.offset, size)
        return tensors

    def _config(self) -> Config:
        heads, head_size, context = (
            self._count("attention.head_count"),
            self._head_size(),
            self._count("context_length"),
        )
        for name, feature in _FEATURES.items():
            if np.any(self.metadata.get(self._key(name), 0)):
                raise self.unsupported(feature)
        window = "attention.sliding_window"
        if np.any(self.metadata.get(self._key(window), 0)) and self._count(window) < context:
            raise self.unsupported("sliding-window attention")
        if not np.all(self.metadata.get(self._key("attention.causal"), True)):
            raise self.unsupported("attention that is not causal")
        if self._count("attention.value_length", head_size) != head_size:
            raise self.unsupported("keys and values of different sizes")
        if self._count("rope.dimension_count", head_size) != head_size:
            raise self.unsupported("RoPE on a part of each head")
        if "token_embd.weight" not in self.tensors:
            raise self.error("has no tensor token_embd.weight")
        return Config(
            architecture=self.architecture,
            vocabulary=self.tensors["token_embd.weight"].rows,
            width=self._count("embedding_length"),
            hidden=self._count("feed_forward_length"),
            layers=self._count("block_count"),
            heads=heads,
            kv_heads=self._count("attention.head_count_kv", heads),
            head_size=head_size,
            context=context,
            epsilon=self.metadata.number(self._key("attention.layer_norm_rms_epsilon")),
            frequencies=self._scaled_frequencies(head_size),
        )

    def _scaled_frequencies(self, head_size: int) -> NDArray[np.float32]:
        metadata = self.metadata
        frequencies = self._frequencies(metadata.number(self._key("rope.freq_base"), 10000.0), head_size)
        scaling = metadata.text(self._key("rope.scaling.type"), "linear")
        if scaling not in ("none", "linear"):
            raise self.unsupported(f"RoPE scaling of type {scaling!r}")
        if metadata.number(self._key("rope.scaling.attn_factor"), 1.0) != 1:
            raise self.unsupported("RoPE with an attention factor")
        # The second key is the older name of the first, and a factor of zero stands for none.
        keys = [self._key("rope.scaling.factor"), self._key("rope.scale_linear")]
        keys = [key for key in keys if np.any(metadata.get(key, 0))]
        if scaling == "linear" and keys:
            frequencies /= np.float32(metadata.number(keys[0]))
        if tensor := self._stored.get("rope_freqs.weight"):
            fits = (tensor.format, tensor.shape) == (Format.F32, frequencies.shape)
            if not fits or not np.all((factors := tensor.read().view(np.float32)[0]) > 0):
                raise self.error(f"tensor rope_freqs.weight should hold {head_size // 2} positive F32 values")
            frequencies /= factors
        return frequencies
