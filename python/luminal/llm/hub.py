"""Finds the folder of a model on the Hugging Face hub: in the cache, or else by downloading it."""

import os
import re
from pathlib import Path

from luminal import Error
from luminal.llm.huggingface import weight_files

_OPTIONAL = [
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
]


def is_name(text: str) -> bool:
    """Whether this is OWNER/NAME. A mistyped path to a model's file should not be sent to the hub."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII)) and not text.endswith((".gguf", ".safetensors"))


def find(name: str) -> Path:
    cached = _cached(name)
    if cached and all((cached / file).exists() for file in ("tokenizer.json", "tokenizer_config.json")):
        return cached
    try:
        return _download(name)
    except Error:
        # The weights alone are enough for a benchmark.
        if cached:
            return cached
        raise


def _cache() -> Path:
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser()


def _cached(name: str) -> Path | None:
    """Follows the cache's documented layout, since importing huggingface_hub takes longer than opening a model."""
    repository = _cache() / f"models--{name.replace('/', '--')}"
    try:
        folder = repository / "snapshots" / (repository / "refs/main").read_text().strip()
    except (OSError, ValueError):
        return None
    return folder if all(file.exists() for file in [folder / "config.json", *weight_files(folder)]) else None


def _download(name: str) -> Path:
    """File by file, since not every mirror lists a repository. The weights come last, and mark it as complete."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise Error(f"{name}: no such file or folder, and downloading needs the package huggingface_hub") from None
    try:
        folder = Path(hf_hub_download(name, "config.json", cache_dir=_cache())).parent
        for optional in _OPTIONAL:
            try:
                hf_hub_download(name, optional, cache_dir=_cache())
            except Exception as error:
                if not _is_absence(error):
                    raise
        for weights in weight_files(folder):
            hf_hub_download(name, weights.name, cache_dir=_cache())
        return folder
    except Exception as error:  # Its errors have no common base, and include those of its HTTP library.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise Error(f"{name}: no such file or folder, and it cannot be downloaded from the hub: {cause}") from error


def _is_absence(error: Exception) -> bool:
    """A mirror's plain 404 is only the cause of an error that also stands for a lost connection."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return any(getattr(response, "status_code", None) == 404 for response in responses)
