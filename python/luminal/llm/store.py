"""Keeps a model's compiled programs in the cache, so that a start need not even build their graphs."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from luminal import Error
from luminal.llm.checkpoint import Checkpoint
from luminal.program import Program, describe_cache, load

# With any other option the compiler has to run.
_KNOWN = frozenset(["budget", "cache_dir", "cache_only", "device", "disable_rule", "no_cache", "seed"])


class Store:
    """A program is a file `programs/KEY.luminal`. It holds no weights, so models of one shape and format share it."""

    def __init__(self, checkpoint: Checkpoint, options: Mapping[str, Any]) -> None:
        self._device = options["device"]
        self._folder: Path | None = None
        if self._device.name == "reference" or any(value and name not in _KNOWN for name, value in options.items()):
            return
        folder, identity = describe_cache(**options)
        self._folder = Path(folder) / "programs" if folder else None
        config = dataclasses.replace(checkpoint.config, frequencies=checkpoint.config.frequencies.tolist())
        tensors = [(name, tensor.format.name, tensor.shape) for name, tensor in checkpoint.tensors.items()]
        self._key = hashlib.sha256(identity + repr((config, tensors, options.get("disable_rule"))).encode())
        here = Path(__file__).resolve().parent
        for source in sorted([*here.rglob("*.py"), *(here.parent / "graph").glob("*.py")]):
            self._key.update(source.read_bytes())

    def find(self, name: str, budget: float) -> tuple[Program, list[str]] | None:
        """The program and the tensors that it takes, if it has had that budget. A damaged file is a miss."""
        if path := self._path(name):
            with contextlib.suppress(Error, KeyError, TypeError, ValueError):
                program = load(path, device=self._device)
                notes = json.loads(program.metadata["llm"])
                if notes["budget"] >= budget:
                    return program, notes["tensors"]
        return None

    def add(self, name: str, budget: float, program: Program, tensors: list[str]) -> None:
        if path := self._path(name):
            with contextlib.suppress(Error, OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                program.save(path, {"llm": json.dumps({"budget": budget, "tensors": tensors})})

    def _path(self, name: str) -> Path | None:
        if self._folder is None:
            return None
        key = self._key.copy()
        key.update(name.encode())
        return self._folder / f"{key.hexdigest()[:32]}.luminal"
