"""Which of PyTorch's decompositions run while a graph is traced."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import _decomp

from luminal.torch.aten.registry import LOWERINGS

# Those that PyTorch has beyond its own list for Core ATen.
_FURTHER = """
    _addmm_activation _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d batch_norm_backward dist elu
    grid_sampler_2d ldexp leaky_relu narrow_copy native_batch_norm norm special_ndtr tril_indices triu_indices
    upsample_bicubic2d upsample_bilinear2d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
"""


@cache
def _table() -> dict[Any, Callable[..., Any]]:
    further = [getattr(torch.ops.aten, name) for name in _FURTHER.split() if hasattr(torch.ops.aten, name)]
    table = _decomp._core_aten_decompositions_post_autograd() | _decomp.get_decompositions(further)
    # A decomposed random operator would draw other numbers than eager does from the same seed.
    return {
        op: decomposition
        for op, decomposition in table.items()
        if op.name() not in LOWERINGS and torch.Tag.nondeterministic_seeded not in op.tags
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    """For `aot_autograd` or `make_fx`. An operator with a lowering of its own stays whole."""
    return dict(_table())
