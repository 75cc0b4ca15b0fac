"""A model's sizes and weights, the same whichever kind of file they come from."""

import enum
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from luminal import Error
from luminal.llm.files import File
from luminal.program import StrPath


class Format(enum.Enum):
    """How elements are stored. The values are GGUF's."""

    F32 = 0
    F16 = 1
    BF16 = 30
    Q8_0 = 8
    Q4_0 = 2
    Q5_0 = 6
    Q5_1 = 7
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14

    @property
    def block(self) -> int:
        """Elements in a block."""
        return _BLOCKS[self][0]

    @property
    def bytes(self) -> int:
        """Bytes in a block."""
        return _BLOCKS[self][1]


_BLOCKS = {
    Format.F32: (1, 4),
    Format.F16: (1, 2),
    Format.BF16: (1, 2),
    Format.Q8_0: (32, 34),
    Format.Q4_0: (32, 18),
    Format.Q5_0: (32, 22),
    Format.Q5_1: (32, 24),
    Format.Q4_K: (256, 144),
    Format.Q5_K: (256, 176),
    Format.Q6_K: (256, 210),
}


@dataclass(frozen=True)
class Tensor:
    """Where a tensor lies in a file. Its shape is row-major, and a vector is one row."""

    format: Format
    shape: tuple[int, ...]
    file: File
    offset: int

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[-1:]) // self.format.block * self.format.bytes

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_bytes

    def read(self, begin: int = 0, end: int | None = None) -> NDArray[np.uint8]:
        """The rows from `begin` up to `end`, in new memory of shape [rows, bytes per row]. As in a slice, `end` may
        lie past the last row."""
        begin, end, _ = slice(begin, end).indices(self.rows)
        return self._read(begin, max(begin, end))

    def _read(self, begin: int, end: int) -> NDArray[np.uint8]:
        data = self.file.read(self.offset + begin * self.row_bytes, (end - begin) * self.row_bytes)
        return data.reshape(end - begin, self.row_bytes)


@dataclass(frozen=True, eq=False)
class Config:
    architecture: str
    vocabulary: int
    width: int
    hidden: int  # the width inside the feed-forward layer
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context: int  # what the model was trained for
    epsilon: float
    frequencies: NDArray[np.float32]  # [head_size / 2] radians per position, after any scaling


class Checkpoint(ABC):
    """`config` and `tensors` are worked out at first use, so that an unknown `architecture` can be reported before
    whatever else is strange about such a model."""

    name: str  # for messages: the path or hub name
    architecture: str

    @cached_property
    def config(self) -> Config:
        config = self._config()
        if config.heads % config.kv_heads:
            raise self.error(f"its {config.heads} heads cannot share {config.kv_heads} key-value heads evenly")
        if config.layers > len(self.tensors):
            raise self.error(f"claims {config.layers} layers, but has only {len(self.tensors)} tensors")
        self.tensor("token_embd.weight", config.vocabulary, config.width)
        return config

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        """By GGUF's names. The rows of queries and keys are in Hugging Face's order: RoPE pairs a head's halves."""
        return self._tensors()

    def tensor(self, name: str, *shape: int) -> Tensor:
        """A tensor that must be there, with this shape."""
        if name not in self.tensors:
            raise self.error(f"has no tensor {name}")
        found = self.tensors[name]
        if found.shape != shape:
            raise self.error(f"tensor {name} has shape {list(found.shape)}, but the model's sizes need {list(shape)}")
        return found

    def error(self, cause: str) -> Error:
        return Error(f"{self.name}: {cause}")

    def unsupported(self, feature: str) -> Error:
        return self.error(f"the model uses {feature}, which Luminal does not support")

    def _frequencies(self, base: float, head_size: int) -> NDArray[np.float32]:
        """Unscaled, and rounded at the same steps as in `transformers`."""
        if head_size % 2 or not 0 < head_size <= 1 << 16:
            raise self.error(f"the head size should be even and from 2 to 65536, not {head_size}")
        exponents = np.arange(0, head_size, 2, dtype=np.float32) / np.float32(head_size)
        return np.reciprocal((base ** exponents.astype(np.float64)).astype(np.float32))

    @abstractmethod
    def _config(self) -> Config: ...

    @abstractmethod
    def _tensors(self) -> Mapping[str, Tensor]: ...


def open_checkpoint(model: StrPath) -> Checkpoint:
    """Opens a GGUF file, a Hugging Face folder or, if nothing has that path, a model on the hub."""
    # These modules import this one.
    from luminal.llm import gguf, hub, huggingface

    if not isinstance(model, str | os.PathLike):
        raise Error(f"the model should be a path or a hub name, not a {type(model).__name__}")
    name = os.fspath(model)
    if not name or "\0" in name:
        raise Error(f"{name!r} is neither a path nor a hub name")
    if os.path.isdir(name):  # noqa: PTH112 (`Path` raises for a name that is too long)
        return huggingface.Folder(Path(name), name)
    if isinstance(model, str) and not os.path.lexists(name) and hub.is_name(name):
        return huggingface.Folder(hub.find(name), name)
    return gguf.Gguf(Path(name))
