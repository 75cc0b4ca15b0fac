"""How near a test program's result must be to its answer. It needs only NumPy, so the CUDA bundle holds it too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def allowance(want: Array, tolerance: float, per_element: bool) -> Array:
    """The error that each element may have: relative to itself, or to the largest of its row."""
    if want.dtype.kind != "f" or not want.size:
        return np.zeros(want.shape)
    scale = np.where(np.isfinite(want), np.abs(want), 0)
    if not per_element and want.ndim:
        scale = scale.max(-1 if want.shape[-1] > 1 else None, keepdims=True)
    return np.broadcast_to(tolerance * scale, want.shape)


def difference(got: Array, want: Array, allowed: Array) -> str | None:
    """How `got` differs from `want` by more than is allowed, or None."""
    if got.shape != want.shape:
        return f"shape {got.shape}, expected {want.shape}"
    right = got == want
    if want.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            right |= (np.abs(got - want) <= allowed) | (np.isnan(got) & np.isnan(want))
    if right.all():
        return None
    at = tuple(int(i) for i in np.argwhere(~right)[0])
    return f"{(~right).sum()} wrong; at {at} got {got[at]}, expected {want[at]}"
