"""Reads a model's files, and the settings in them, with errors that name the file."""

import json
import os
import stat
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luminal import Error

# Far above any real header or JSON file, so that a length that lies causes no large allocation.
HEADER_LIMIT = 128 << 20


class File:
    """Several threads may read at once. Nothing is mapped, since mapped pages would count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Without O_NONBLOCK, opening a named pipe waits for a writer.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise self.error(f"cannot be opened: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise self.error("is not a regular file")
        self.size = status.st_size

    def error(self, cause: str) -> Error:
        return Error(f"{self.path}: {cause}")

    def require(self, end: int, what: str) -> None:
        if end > self.size:
            raise self.error(f"is truncated or damaged: {what} ends at byte {end}, but the file has {self.size}")

    def read(self, offset: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        done = 0
        while done < size:
            try:
                count = os.preadv(self._descriptor, [data[done:].data], offset + done)
            except OSError as error:
                raise self.error(f"cannot be read: {error.strerror}") from None
            if count == 0:
                raise self.error(f"was truncated to {offset + done} bytes or fewer while it was open")
            done += count
        return data


class Settings:
    """A JSON object or GGUF's metadata. A null is the same as no entry, and an entry without a default is required."""

    def __init__(self, path: Path, values: Mapping[str, Any]) -> None:
        self.path = path
        self.values = values

    def error(self, cause: str) -> Error:
        return Error(f"{self.path}: {cause}")

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def count(self, key: str, default: int | None = None) -> int:
        value = self.get(key, default)
        if type(value) is not int or value <= 0:
            raise self.wrong(key, "a positive integer")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < float(np.finfo(np.float32).max):
            raise self.wrong(key, "a positive number")
        return float(value)

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str):
            raise self.wrong(key, "a string")
        return value

    def group(self, key: str) -> "Settings":
        value = self.get(key, {})
        if not isinstance(value, dict):
            raise self.wrong(key, "an object")
        return Settings(self.path, value)

    def wrong(self, key: str, expected: str) -> Error:
        if self.get(key) is None:
            return self.error(f"has no {key}")
        return self.error(f"{key} should be {expected}, not {self.get(key)!r:.60}")


def read_text(path: Path) -> str:
    file = File(path)
    if file.size > HEADER_LIMIT:
        raise file.error(f"has {file.size} bytes, too many for what it should hold")
    try:
        return str(file.read(0, file.size).data, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise file.error(f"is not UTF-8 at byte {error.start}") from None


def parse_json(path: Path, text: str | bytes, what: str) -> Settings:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"{path}: {what} is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise Error(f"{path}: {what} is not a JSON object")
    return Settings(path, values)


def read_json(path: Path, *, optional: bool = False) -> Settings:
    if optional and not path.exists():
        return Settings(path, {})
    return parse_json(path, read_text(path), "the content")
