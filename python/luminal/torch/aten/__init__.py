"""From PyTorch's functional ATen graphs to `luminal.graph`."""

# Importing a family registers its lowerings.
from luminal.torch.aten import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    creation,
    encoder,
    functions,
    indexing,
    joining,
    logic,
    normalization,
    ordering,
    pooling,
    products,
    recurrent,
    reductions,
    views,
)
from luminal.torch.aten.decomposing import decompositions
from luminal.torch.aten.elements import to_element
from luminal.torch.aten.lowering import has_lowering, lower, why_unsupported
from luminal.torch.aten.sizes import Extents, to_extent

__all__ = ["Extents", "decompositions", "has_lowering", "lower", "to_element", "to_extent", "why_unsupported"]
