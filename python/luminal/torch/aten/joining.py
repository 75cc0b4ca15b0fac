"""Operators that put tensors beside or into one another, at positions that are known while compiling."""

from collections.abc import Sequence

from luminal import graph as g
from luminal.graph import Border, Index, Scalar, Subscript, Value
from luminal.torch.aten.elements import convert
from luminal.torch.aten.registry import Call, lowers


@lowers("cat prims::cat")
def cat(call: Call, parts: Sequence[Value], dim: int) -> Value:
    # An empty vector may join tensors of any rank.
    return g.concatenate([part.cast(call.element) for part in parts if part.size], dim)


@lowers("stack")
def stack(call: Call, parts: Sequence[Value], dim: int) -> Value:
    return cat(call, [part.unsqueeze(dim) for part in parts], dim)


def _widths(x: Value, pads: Sequence[int]) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(pads[::2], pads[1::2], strict=True))
    return [(0, 0)] * (x.rank - len(pairs)) + pairs[::-1]


@lowers("constant_pad_nd")
def constant_pad(call: Call, x: Value, pads: Sequence[int], fill: Scalar) -> Value:
    return g.pad(x, _widths(x, pads), fill)


def _border(name: str, border: Border) -> None:
    @lowers(f"{name}_pad1d {name}_pad2d {name}_pad3d")
    def lowering(call: Call, x: Value, pads: Sequence[int]) -> Value:
        return g.pad_border(x, _widths(x, pads), border)


_border("reflection", "reflect")
_border("replication", "edge")


@lowers("slice_scatter")
def slice_scatter(
    call: Call, x: Value, source: Value, dim: int, start: int | None, end: int | None, step: int
) -> Value:
    axis, source = x.axis(dim), convert(source, x.element)
    first, count = g.sliced(x.shape[axis], start, end, step)
    if not count:
        return x
    source = source.broadcast_to(g.replaced(x.shape, axis, count))
    if step == 1 or g.same(count, 1):
        return g.concatenate([x.slice(axis, None, first), source, x.slice(axis, first + count)], axis)

    def subscripts(at: list[Index]) -> list[Subscript]:
        return [*at[:axis], (at[axis] - first) // step, *at[axis + 1 :]]

    everywhere = call.graph.full(source.shape, True, g.Element.BOOL)
    written = everywhere.view(x.shape, subscripts, where_zero=lambda at: [(at[axis] - first) % step])
    return g.where(written, source.view(x.shape, subscripts), x)


@lowers("select_scatter")
def select_scatter(call: Call, x: Value, source: Value, dim: int, index: int) -> Value:
    start = g.counted_from_front(index, x.shape[dim])
    return slice_scatter(call, x, source.unsqueeze(x.axis(dim)), dim, start, start + 1, 1)


@lowers("diagonal_scatter")
def diagonal_scatter(call: Call, x: Value, source: Value, offset: int, dim1: int, dim2: int) -> Value:
    rows, columns = x.axis(dim1), x.axis(dim2)
    others = [axis for axis in range(x.rank) if axis not in (rows, columns)]
    spread = source.view(x.shape, lambda at: [*(at[axis] for axis in others), at[rows if offset >= 0 else columns]])
    above = call.graph.iota(x.shape, lambda at: at[columns] - at[rows])
    return g.where(g.equal(above, offset), convert(spread, x.element), x)


@lowers("diag_embed")
def diag_embed(call: Call, x: Value, offset: int, dim1: int, dim2: int) -> Value:
    return diagonal_scatter(call, call.full(0), x, offset, dim1, dim2)
