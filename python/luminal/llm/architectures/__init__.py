"""Each module is named as GGUF names its architecture, and has `forward(net) -> logits`."""

import importlib
import pkgutil
from collections.abc import Callable

from luminal.graph import Value
from luminal.llm.checkpoint import Checkpoint
from luminal.llm.network import Network

Forward = Callable[[Network], Value]


def find(checkpoint: Checkpoint) -> Forward:
    known = sorted(module.name for module in pkgutil.iter_modules(__path__))
    if checkpoint.architecture not in known:
        raise checkpoint.error(f"unknown architecture {checkpoint.architecture!r}; Luminal has {', '.join(known)}")
    forward: Forward = importlib.import_module(f"{__name__}.{checkpoint.architecture}").forward
    return forward
