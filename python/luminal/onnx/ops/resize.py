"""Resize, one axis at a time. The taps and their weights follow from shapes and scales, so they are constants."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from luminal import graph as g
from luminal.graph import Element, Unsupported, Value
from luminal.onnx.node import Node, rule
from luminal.onnx.tensors import Array

MAX_EXTENT = 1 << 24


@dataclass(frozen=True)
class _Axis:
    axis: int
    old: int
    new: int
    scale: Fraction
    region: tuple[float, float]


def _plan(node: Node, x: Value) -> list[_Axis]:
    axes = node.axes(x.rank, range(x.rank))
    old = [x.shape[axis] for axis in axes]
    factors = [1, 1, node["height_scale"], node["width_scale"]] if node["width_scale"] else node.numbers("scales")
    new = node.integers("sizes", least=0)
    if bool(factors) == bool(new) or len(factors or new) != len(axes):
        raise ValueError(f"it needs either scales or sizes, one for each of {len(axes)} axes")
    if factors:
        if not all(0 < factor < math.inf for factor in factors):
            raise ValueError(f"its scales {factors} must be positive")
        scales = [Fraction(factor) for factor in factors]
        new = [extent if scale == 1 else math.floor(extent * scale) for extent, scale in zip(old, scales, strict=True)]
    else:
        pairs = zip(new, old, strict=True)
        scales = [Fraction(size, extent) if extent and size != extent else Fraction(1) for size, extent in pairs]
        policies = {None: None, "stretch": None, "not_larger": min(scales), "not_smaller": max(scales)}
        if (common := node.choice("keep_aspect_ratio_policy", policies)) is not None:
            scales, new = [common] * len(axes), [math.floor(extent * common + Fraction(1, 2)) for extent in old]
    if (longest := max(g.at_bounds(new))) > MAX_EXTENT:
        raise Unsupported(f"it makes an axis of {longest} elements, and the limit is {MAX_EXTENT}")
    crops = node["coordinate_transformation_mode"] == "tf_crop_and_resize"
    region = (node.numbers("roi", 2 * len(axes)) if crops else None) or [0.0] * len(axes) + [1.0] * len(axes)
    return [_Axis(axis, old[i], new[i], scales[i], (region[i], region[len(axes) + i])) for i, axis in enumerate(axes)]


def _sources(node: Node, axis: _Axis) -> Array:
    """Where in the input each element of the result lies."""
    at, (start, end), single = np.arange(axis.new, dtype=np.float64), axis.region, axis.new == 1

    def unscaled(position: Array) -> Array:
        return position * float(axis.scale.denominator) / float(axis.scale.numerator)

    centred, across = unscaled(at + 0.5) - 0.5, at * (axis.old - 1) / max(axis.new - 1, 1)
    modes = {
        None: unscaled(at),
        "asymmetric": unscaled(at),
        "half_pixel": centred,
        "half_pixel_symmetric": centred + float(axis.old - axis.new / axis.scale) / 2,
        "pytorch_half_pixel": at if single else centred,
        "tf_half_pixel_for_nn": unscaled(at + 0.5),
        "align_corners": across,
        "tf_crop_and_resize": start * (axis.old - 1) + (end - start) * (at + (axis.old - 1) / 2 if single else across),
    }
    return node.choice("coordinate_transformation_mode", modes)


def _nearest(node: Node, x: Value, axis: _Axis, sources: Array) -> Value:
    roundings = {
        # Opset 10 leaves this open, and its tests round up when they shrink.
        None: np.ceil(sources) if axis.scale < 1 else np.floor(sources),
        "round_prefer_floor": np.ceil(sources - 0.5),
        "round_prefer_ceil": np.floor(sources + 0.5),
        "floor": np.floor(sources),
        "ceil": np.ceil(sources),
    }
    taps, k = np.clip(node.choice("nearest_mode", roundings), 0, axis.old - 1).astype(np.int32), axis.axis
    times = axis.new // axis.old
    if times and np.array_equal(taps, np.arange(axis.new) // times):
        return x.view(g.replaced(x.shape, k, axis.new), lambda at: [*at[:k], at[k] // times, *at[k + 1 :]])
    return g.take(x, node.graph.constant(taps), k)


def _interpolate(node: Node, x: Value, axis: _Axis, sources: Array, cubic: bool) -> Value:
    squeeze = min(float(axis.scale), 1.0) if node["antialias"] else 1.0
    reach = math.ceil((2 if cubic else 1) / squeeze)
    taps = np.floor(sources)[:, None] + np.arange(1 - reach, reach + 1)
    d, a = np.abs(taps - sources[:, None]) * squeeze, node["cubic_coeff_a"]
    if cubic:
        weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, (d < 2) * a * (((d - 5) * d + 8) * d - 4))
    else:
        weights = np.maximum(1 - d, 0)
    if node["exclude_outside"]:
        weights *= (taps >= 0) & (taps < axis.old)
    total = weights.sum(axis=1, keepdims=True)
    weights = (weights / np.where(total == 0, 1, total)).astype(x.element.numpy_name)
    near = g.take(x, node.graph.constant(np.clip(taps, 0, axis.old - 1).astype(np.int32)), axis.axis)
    spread = node.graph.constant(weights).reshape(weights.shape + (1,) * (x.rank - 1 - axis.axis))
    return g.reduce_sum(near * spread, axis.axis + 1)


@rule("Resize", "Upsample")
def _resize(node: Node) -> Value:
    data = node.input(0, least_rank=1)
    degree = node.choice("mode", {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 3})
    x = data if not degree else data.widened() if data.element.is_float else data.cast(Element.F64)
    outside = []
    for axis in _plan(node, data):
        if axis.scale == 1 and axis.new == axis.old and axis.region == (0.0, 1.0):
            continue
        if not axis.new:
            x = x.slice(axis.axis, 0, 0)
            continue
        if not axis.old:
            raise ValueError(f"cannot fill axis {axis.axis} from nothing")
        sources = _sources(node, axis)
        x = _interpolate(node, x, axis, sources, degree == 3) if degree else _nearest(node, x, axis, sources)
        if node["coordinate_transformation_mode"] == "tf_crop_and_resize":
            outside.append(((sources < 0) | (sources > axis.old - 1)).reshape([-1] + [1] * (x.rank - 1 - axis.axis)))
    for mask in outside:
        x = g.where(node.graph.constant(mask), node["extrapolation_value"], x)
    return (g.round_even(x) if degree and not data.element.is_float else x).cast(data.element)
