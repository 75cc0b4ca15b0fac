"""Matrix products, convolutions and the determinant."""

import math
import re
from collections import Counter

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule, unrolled
from luminal.onnx.ops.window import auto_pad, halves, window_over, written_window


def per_channel(vector: Value, x: Value) -> Value:
    """`vector`, to be broadcast along the second axis of `x`."""
    if vector.shape != x.shape[1:2]:
        raise ValueError(f"a tensor of shape {vector.shape} has no element for each of {x.shape[1]} channels")
    return vector.reshape(vector.shape + (1,) * (x.rank - 2))


@rule("MatMul")
def _matmul(node: Node) -> Value:
    return g.matmul(*node.inputs())


@rule("Gemm")
def _gemm(node: Node) -> Value:
    a, b = node.input(0, rank=2 if node.version < 29 else None), node.input(1, rank=2)
    a = a.move_axis(-2, -1) if node["transA"] and a.rank > 1 else a
    product = g.matmul(a, b.move_axis(-2, -1) if node["transB"] else b)
    terms = [(product, node["alpha"])]
    if node.has(2) and node["beta"] != 0:
        terms.append((node.input(2).broadcast_to(product.shape), node["beta"]))
    whole = a.element.is_float or all(float(factor).is_integer() for _, factor in terms)
    element = product.widened().element if whole else Element.F64
    first, *rest = (x.cast(element) if factor == 1 else x.cast(element) * factor for x, factor in terms)
    return sum(rest, first).cast(a.element)


def convolve(node: Node, x: Value, weight: Value) -> Value:
    window = window_over(node, x.shape[2:], weight.shape[2:])
    return g.convolution(x, weight, window.strides, window.dilations, window.pads, node.integer("group", least=1))


@rule("Conv")
def _conv(node: Node) -> Value:
    y = convolve(node, node.input(0, least_rank=3), node.input(1))
    return y + per_channel(node.input(2), y) if node.has(2) else y


@rule("ConvTranspose")
def _conv_transpose(node: Node) -> Value:
    x, weight = node.input(0, least_rank=3), node.input(1)
    rank, padding = x.rank - 2, auto_pad(node)
    window = written_window(node, rank, weight.shape[2:])
    extra, wanted = node.integers("output_padding", rank, [0] * rank, least=0), node.integers("output_shape")[-rank:]
    if padding.startswith("SAME") and not wanted:
        wanted = [extent * stride for extent, stride in zip(x.shape[2:], window.strides, strict=True)]
    crops = []
    for axis, (before, after) in enumerate(window.pads):
        if wanted:
            excess = (x.shape[2 + axis] - 1) * window.strides[axis] + window.spans[axis] + extra[axis] - wanted[axis]
            crop = halves(excess, padding == "SAME_UPPER") if excess > 0 else (0, excess)
        else:
            crop = (before, after)
        crops.append((crop[0], crop[1] - extra[axis]))
    y = g.transposed_convolution(x, weight, window.strides, window.dilations, crops, node.integer("group", least=1))
    return y + per_channel(node.input(2), y) if node.has(2) else y


def _letters(term: str, rank: int) -> list[str]:
    """The axes of an ellipsis are numbered from its end."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after)
    if not re.fullmatch("[A-Za-z]*", before + after) or hidden < 0 or (hidden and not dots):
        raise ValueError(f"{term!r} does not name {rank} axes")
    return [*before, *(str(axis) for axis in range(-hidden, 0)), *after]


def _arranged(x: Value, letters: list[str], order: list[str], extents: dict[str, int]) -> Value:
    """A repeated letter takes a diagonal."""
    pairs = list(zip(letters, x.shape, strict=True))
    return x.view(
        [extents[each] for each in order], lambda at: [0 if g.same(n, 1) else at[order.index(i)] for i, n in pairs]
    )


@rule("Einsum")
def _einsum(node: Node) -> Value:
    operands = node.inputs()
    left, arrow, right = node["equation"].replace(" ", "").partition("->")
    if len(left.split(",")) != len(operands):
        raise ValueError(f"{node['equation']!r} is no equation of {len(operands)} inputs")
    terms = [_letters(term, x.rank) for term, x in zip(left.split(","), operands, strict=True)]
    extents: dict[str, int] = {}
    for term, x in zip(terms, operands, strict=True):
        for letter, extent in zip(term, x.shape, strict=True):
            (extents[letter],) = g.broadcast_shapes([extents.get(letter, 1)], [extent])
    if not arrow:
        right = "..." + "".join(sorted(each for each, count in Counter(left).items() if each.isalpha() and count == 1))
    hidden = sum(not letter.isalpha() for letter in extents) if "..." in right else 0
    wanted = _letters(right, len(right.replace("...", "")) + hidden)
    if len(set(wanted) & set(extents)) != len(wanted):
        raise ValueError(f"{right!r} repeats a letter, or has one that no input has")
    # From left to right, each letter is summed as soon as nothing else needs it.
    total, letters = operands[0], terms[0]
    for index in range(1, len(operands)) or [0]:
        later = wanted + [letter for term in terms[index + 1 :] for letter in term]
        present = dict.fromkeys(letters + terms[index])
        kept = [letter for letter in dict.fromkeys(later) if letter in present]
        order = kept + [letter for letter in present if letter not in kept]
        product = _arranged(total, letters, order, extents)
        product = product * _arranged(operands[index], terms[index], order, extents) if index else product
        total, letters = g.reduce_sum(product, range(len(kept), len(order))), kept
    return total


@rule("Det")
def _determinant(node: Node) -> Value:
    """Gaussian elimination with the largest pivot of each column."""
    x = node.input(0, least_rank=2)
    if x.shape[-1] != x.shape[-2]:
        raise ValueError(f"matrices of shape {x.shape[-2:]} are not square")
    rest = x.widened().reshape((math.prod(x.shape[:-2]), *x.shape[-2:]))
    product = node.graph.full(rest.shape[:1], 1, rest.element)
    for _ in unrolled(x.shape[-1]):
        row, best = node.graph.position(rest.shape, 1), g.arg_max(abs(rest.slice(2, 0, 1)), 1, keep=True)
        rest = g.take_along(rest, g.where(g.equal(row, 0), best, g.where(g.equal(row, best), 0, row)), 1)
        top, below = rest.slice(1, 0, 1), rest.slice(1, 1)
        pivot = top.slice(2, 0, 1)
        product = product * g.where(g.equal(best, 0), pivot, -pivot).reshape(product.shape)
        rest = below.slice(2, 1) - below.slice(2, 0, 1) / g.where(g.equal(pivot, 0), 1, pivot) * top.slice(2, 1)
    return product.reshape(x.shape[:-2]).cast(x.element)
