"""Sums of products, and the sliding windows of convolutions and pools."""

from collections.abc import Sequence

from luminal.graph.elements import Element, Scalar
from luminal.graph.index import Index, Subscript
from luminal.graph.movement import pad
from luminal.graph.reductions import reduce_sum
from luminal.graph.size import is_dynamic
from luminal.graph.value import Value

Widths = Sequence[tuple[int, int]]


def matmul(a: Value, b: Value) -> Value:
    """As in NumPy. A product of 16-bit floats is rounded only after its sum."""
    if not a.rank or not b.rank or a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if is_dynamic(a.shape[-1]) and a.element is b.element and a.element in (Element.F16, Element.BF16):
        # With a mask between them, the product is no longer the sum's own operand.
        return matmul(a.widened(), b.widened()).cast(a.element)
    if b.rank == 1:
        return reduce_sum(a * b, -1)
    if a.rank == 1:
        return reduce_sum(a.unsqueeze(-1) * b, -2)
    return reduce_sum(a.unsqueeze(-2) * b.move_axis(-2, -1).unsqueeze(-3), -1)


def windows(
    x: Value, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int], widths: Widths, fill: Scalar = 0
) -> Value:
    """Slides over the last axes, once they are padded. They count the windows, and as many new ones run within each."""
    kept = x.rank - len(sizes)
    padded = pad(x, [(0, 0)] * kept + list(widths), fill)
    spans = zip(padded.shape[kept:], sizes, strides, dilations, strict=True)
    counts = [max((extent - (size - 1) * dilation - 1) // stride + 1, 0) for extent, size, stride, dilation in spans]

    def subscripts(at: list[Index]) -> list[Subscript]:
        steps = zip(at[kept : x.rank], strides, at[x.rank :], dilations, strict=True)
        return [*at[:kept], *(start * stride + tap * dilation for start, stride, tap, dilation in steps)]

    return padded.view([*x.shape[:kept], *counts, *sizes], subscripts, fill)


def convolution(
    x: Value, weight: Value, strides: Sequence[int], dilations: Sequence[int], widths: Widths, groups: int = 1
) -> Value:
    """`x` is batch, channels and space; `weight` is output channels, the channels of a group, and taps."""
    outputs, depth, *taps = weight.shape
    if x.rank != weight.rank or x.shape[1] != depth * groups or outputs % groups:
        raise ValueError(f"cannot convolve {x.shape} with {weight.shape} in {groups} groups")
    patches = windows(x, taps, strides, dilations, widths)
    batch, space, end = x.shape[0], patches.shape[2 : x.rank], x.rank + 1
    # The axes are batch, group, output channel, space, input channel and taps.
    shape = (batch, groups, outputs // groups, *space, depth, *taps)
    left = patches.view(shape, lambda at: [at[0], at[1] * depth + at[end], *at[3:end], *at[end + 1 :]])
    right = weight.view(shape, lambda at: [at[1] * shape[2] + at[2], *at[end:]])
    return reduce_sum(left * right, range(end, len(shape))).reshape((batch, outputs, *space))


def transposed_convolution(
    x: Value, weight: Value, strides: Sequence[int], dilations: Sequence[int], crops: Widths, groups: int = 1
) -> Value:
    """`weight` is input channels, the output channels of a group, and taps. A negative crop extends the result."""
    channels, outputs, *taps = weight.shape
    if x.rank != weight.rank or x.shape[1] != channels or channels % groups:
        raise ValueError(f"cannot transpose the convolution of {x.shape} with {weight.shape} in {groups} groups")
    sizes = zip(x.shape[2:], strides, taps, dilations, crops, strict=True)
    space = [(n - 1) * stride + (tap - 1) * dilation + 1 - sum(crop) for n, stride, tap, dilation, crop in sizes]
    depth, end = channels // groups, x.rank + 1
    shape = (x.shape[0], groups, outputs, *space, depth, *taps)

    def sources(at: list[Index]) -> list[tuple[Index, int]]:
        """Where each tap comes from, times its stride, and that stride."""
        steps = zip(at[3:end], crops, at[end + 1 :], dilations, strides, strict=True)
        return [(i + crop[0] - tap * dilation, stride) for i, crop, tap, dilation, stride in steps]

    left = x.view(
        shape,
        lambda at: [at[0], at[1] * depth + at[end], *(i // stride for i, stride in sources(at))],
        where_zero=lambda at: [i % stride for i, stride in sources(at) if stride > 1],
    )
    right = weight.view(shape, lambda at: [at[1] * depth + at[end], at[2], *at[end + 1 :]])
    return reduce_sum(left * right, range(end, len(shape))).reshape((x.shape[0], groups * outputs, *space))
