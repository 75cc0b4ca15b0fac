"""The rules, by family. An operator without one is converted through ONNX's own definition, if it has one."""

from luminal.onnx.ops import (  # noqa: F401
    activations,
    arithmetic,
    casts,
    constants,
    control,
    fourier,
    indexing,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    sequences,
    shapes,
)
