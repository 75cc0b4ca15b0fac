"""Matrix products, and convolutions with their gradients."""

from collections.abc import Sequence
from typing import Any

from luminal import graph as g
from luminal.graph import Element, Scalar, Value
from luminal.torch.aten.arithmetic import scaled
from luminal.torch.aten.elements import computed_in
from luminal.torch.aten.registry import Call, lowers, per_axis, window_widths


def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    """Not yet rounded to 16 bits."""
    product = g.matmul(x.widened(), weight.permute([1, 0]).widened())
    return product if bias is None else product + bias.widened()


@lowers("mm bmm mv dot vdot _int_mm mm.dtype bmm.dtype")
def mm(call: Call, a: Value, b: Value, out_dtype: Any = None) -> Value:
    return _product(a, b, call.element)


def _product(a: Value, b: Value, element: Element) -> Value:
    if a.element is not b.element:
        raise g.Unsupported(f"it multiplies {a.element.numpy_name} by {b.element.numpy_name}")
    return g.matmul(a.cast(element), b.cast(element))


def _accumulated(call: Call, x: Value, product: Value, beta: Scalar, alpha: Scalar) -> Value:
    """With a `beta` of 0, not even a NaN of `x` counts."""
    product = scaled(product, alpha)
    return product + scaled(call.operand(x), beta) if beta != 0 else product


@lowers("addmm baddbmm addmv")
def addmm(call: Call, x: Value, a: Value, b: Value, beta: Scalar, alpha: Scalar) -> Value:
    return _accumulated(call, x, _product(a, b, computed_in(call.element)), beta, alpha)


@lowers("addbmm")
def addbmm(call: Call, x: Value, a: Value, b: Value, beta: Scalar, alpha: Scalar) -> Value:
    return _accumulated(call, x, g.reduce_sum(_product(a, b, computed_in(call.element)), 0), beta, alpha)


@lowers("convolution _convolution")
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *_: bool,
) -> Value:
    count = weight.rank - 2
    strides, dilations, pads = (per_axis(numbers, count) for numbers in (stride, dilation, padding))
    if transposed:
        crops = [(pad, pad - extra) for pad, extra in zip(pads, per_axis(output_padding, count), strict=True)]
        result = g.transposed_convolution(x, weight, strides, dilations, crops, groups)
    else:
        result = g.convolution(x, weight, strides, dilations, [(pad, pad) for pad in pads], groups)
    return result if bias is None else result + bias.cast(result.element).reshape((-1,) + (1,) * count)


@lowers("convolution_backward")
def convolution_backward(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_shape: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Value, Value, Value]:
    """A convolution and its transpose are each other's gradient, so only their two sides change places."""
    count, taps = weight.rank - 2, weight.shape[2:]
    strides, dilations, pads = (per_axis(numbers, count) for numbers in (stride, dilation, padding))
    gradient, x, weight = gradient.widened(), x.widened(), weight.widened()
    image, responses = (gradient, x) if transposed else (x, gradient)
    widths = window_widths(image.shape[2:], responses.shape[2:], taps, strides, dilations, pads)
    opposite = g.convolution if transposed else g.transposed_convolution
    return (
        opposite(gradient, weight, strides, dilations, widths, groups),
        _weight_gradient(g.windows(image, taps, strides, dilations, widths), responses, groups),
        g.reduce_sum(gradient, [0, *range(2, x.rank)]),
    )


def _weight_gradient(patches: Value, responses: Value, groups: int) -> Value:
    """`responses` is batch, channels and space. `patches` has its own channels, and then also taps."""
    batch, outputs, *space = responses.shape
    depth, taps, end = patches.shape[1] // groups, patches.shape[responses.rank :], responses.rank + 1
    # The axes are group, output channel, input channel, taps, batch and space.
    shape = (groups, outputs // groups, depth, *taps, batch, *space)
    left = responses.view(shape, lambda at: [at[end], at[0] * shape[1] + at[1], *at[end + 1 :]])
    right = patches.view(shape, lambda at: [at[end], at[0] * depth + at[2], *at[end + 1 :], *at[3:end]])
    return g.reduce_sum(left * right, range(end, len(shape))).reshape((outputs, depth, *taps))


@lowers("im2col")
def im2col(
    call: Call, x: Value, size: Sequence[int], dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int]
) -> Value:
    sizes, strides, dilations, pads = (per_axis(numbers, 2) for numbers in (size, stride, dilation, padding))
    patches = g.windows(x, sizes, strides, dilations, [(pad, pad) for pad in pads])
    return patches.permute([*range(x.rank - 2), -2, -1, -4, -3]).reshape(call.shape)
