"""What the user passes as `options`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from luminal import Error
from luminal.variants import parse_bounds


@dataclass(frozen=True)
class Options:
    fallback: bool
    pack_weights: bool
    max_shapes: int
    bounds: Mapping[str, int] | None  # None compiles for each shape.
    runner: Mapping[str, Any]

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Options":
        """Whatever is not the frontend's is the runner's, which checks it."""
        runner = {str(name).replace("-", "_"): value for name, value in given.items()}
        switches = {name: runner.pop(name, True) for name in ("fallback", "pack_weights")}
        for name, value in switches.items():
            if not isinstance(value, bool):
                raise Error(f"the option {name} should be True or False, not {value!r}")
        max_shapes = runner.pop("max_shapes", 8)
        if type(max_shapes) is not int or max_shapes < 1:
            raise Error(f"the option max_shapes should be a positive integer, not {max_shapes!r}")
        bound = runner.pop("bound", None)
        bounds = None if bound is False else parse_bounds(bound)
        return Options(**switches, max_shapes=max_shapes, bounds=bounds, runner=runner)


def placed(runner: Mapping[str, Any], card: torch.device | None) -> dict[str, Any]:
    """A program runs where its tensors lie, unless the options say otherwise."""
    options = dict(runner)
    if card is not None and options.get("device") in (None, "cuda"):
        options["device"] = str(card)
    return options


def with_torch_threads(runner: Mapping[str, Any]) -> dict[str, Any]:
    """A program on the CPU takes as many threads as PyTorch may."""
    options = dict(runner)
    if options.get("device") in (None, "cpu") and options.get("target") is None and options.get("threads") is None:
        options["threads"] = torch.get_num_threads()
    return options
