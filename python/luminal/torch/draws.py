"""Splits dropout into a mask, which PyTorch draws, and arithmetic, which is compiled.

A draw reads no tensor, so all those of a graph run before its program, in eager's order and with eager's numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

_library = torch.library.Library("luminal", "FRAGMENT")
# `order` has the axes as they lie in memory. `fused` is the type of a tensor that a card's own dropout would get.
_library.define(
    "draw_mask(SymInt[] size, int[] order, float keep, Device device, ScalarType? fused) -> Tensor",
    tags=[torch.Tag.nondeterministic_seeded, torch.Tag.flexible_layout],
)
_DRAW = torch.ops.luminal.draw_mask.default


def _blank_mask(size: Sequence[int], order: Sequence[int], keep: float, device: torch.device, fused: Any) -> Any:
    return torch.empty_permuted(size, order, dtype=torch.bool, device=device)


def _draw_mask(size: Sequence[int], order: Sequence[int], keep: float, device: torch.device, fused: Any) -> Any:
    if fused is None:
        return _blank_mask(size, order, keep, device, fused).bernoulli_(keep)
    return torch.native_dropout(torch.empty_permuted(size, order, dtype=fused, device=device), 1 - keep, True)[1]


_library.impl("draw_mask", _draw_mask, "CompositeExplicitAutograd")
torch.library.register_fake(_DRAW, _blank_mask, lib=_library)


def is_draw(node: fx.Node) -> bool:
    """Checkpointing passes the op to a wrapper, which saves or restores the generator's state."""
    return any(each is _DRAW for each in (node.target, *node.args))


def decompositions() -> dict[Any, Callable[..., Any]]:
    """The dropouts of channels, in place and with `alpha` are traced to `bernoulli`."""
    return {torch.ops.aten.native_dropout.default: _dropout, torch.ops.aten.bernoulli.p: _bernoulli}


def _mask_for(x: torch.Tensor, keep: float, fused: torch.dtype | None = None) -> torch.Tensor:
    return _DRAW(x.shape, x.dim_order(), keep, x.device, fused)


def _dropout(x: torch.Tensor, probability: float, train: bool | None) -> Any:
    if train is False or probability == 0 or not x.is_floating_point():
        return NotImplemented
    if probability == 1:
        return x * 0, torch.zeros_like(x, dtype=torch.bool)  # Eager draws nothing.
    keep = 1 - probability
    if x.device.type == "cpu":
        mask = _mask_for(x, keep)
        return x * (mask.to(x.dtype) / keep), mask
    mask = _mask_for(x, keep, x.dtype)
    return x * mask * (1 / keep), mask


def _bernoulli(x: torch.Tensor, probability: float, *, generator: torch.Generator | None = None) -> Any:
    return _mask_for(x, probability).to(x.dtype) if generator is None else NotImplemented
