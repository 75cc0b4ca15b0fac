"""Products with a model's matrices, and their rows, in any format."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from luminal import graph
from luminal.graph import Element, Value
from luminal.llm.checkpoint import Format
from luminal.llm.quantized import EACH, LAYOUTS, Layout, bytes_of
from luminal.llm.weights import GROUP

BLOCK = 32


class Rounded:
    """Rows in 8 bits, with a scale for each block of 32. That changes the result, and so is written out here."""

    def __init__(self, rows: Value) -> None:
        blocks = rows.reshape((rows.shape[0], -1, BLOCK))
        scale = graph.reduce_max(abs(blocks), -1) * (1 / 127)
        inverse = graph.where(scale > 0, graph.recip(scale), 0)
        codes = graph.round_even(blocks * inverse.unsqueeze(-1)).cast(Element.I32).reshape((rows.shape[0], -1, 4))
        words = graph.reduce_sum((codes & 255) << rows.graph.iota(codes.shape, lambda at: at[2] * 8, Element.I32), -1)
        # So the products get a region of their own, which can be checked on exact inputs.
        self.scale, self.words = graph.stored(scale), graph.stored(words)
        self._totals: dict[tuple[int, int], Value] = {}

    def totals(self, length: int, zero: int) -> Value:
        """For each run of that length, the sum of its codes times `zero`. If that is 0, the sum of its values."""
        if (length, zero) not in self._totals:
            words = self.words.reshape((self.words.shape[0], -1, length // 4))
            sums = graph.reduce_sum(_dot(words.graph.full(words.shape, EACH, Element.U32), words), -1)
            self._totals[length, zero] = graph.stored(sums * zero if zero else sums.cast(Element.F32) * self.scale)
        return self._totals[length, zero]


class Activations:
    """Rows [tokens, columns] that several matrices may meet."""

    def __init__(self, rows: Value) -> None:
        self.rows = rows

    @cached_property
    def rounded(self) -> Rounded:
        return Rounded(self.rows)


@dataclass(frozen=True)
class Matrix:
    format: Format
    rows: int
    planes: Mapping[str, Value]

    def times(self, x: Activations) -> Value:
        """[tokens, rows]"""
        if self.format in LAYOUTS:
            product = _quantized_product(x.rounded, LAYOUTS[self.format], self.planes)
        else:
            weights = self.planes["values"].select(2, 0).cast(Element.F32)
            product = graph.reduce_sum(x.rows.unsqueeze(1).unsqueeze(-1) * weights, 2)
        return product.reshape((x.rows.shape[0], -1)).slice(1, 0, self.rows)

    def take(self, rows: Value) -> Value:
        """Those rows in f32, [tokens, columns]."""
        group, within = (index.reshape((-1, 1, 1, 1)) for index in (rows >> GROUP.bit_length() - 1, rows & GROUP - 1))
        taken = {}
        for name, plane in self.planes.items():
            shape = (rows.shape[0], *plane.shape[1:3], 1)
            taken[name] = graph.gather(plane, [group, *(rows.graph.position(shape, axis) for axis in (1, 2)), within])
        if self.format not in LAYOUTS:
            return taken["values"].cast(Element.F32).reshape((rows.shape[0], -1))
        layout = LAYOUTS[self.format]
        runs = layout.unpack(taken)
        codes = (bytes_of(runs.codes.select(-1, 0), Element.U8) - layout.zero).cast(Element.F32)
        values = codes * runs.scale.unsqueeze(-1)
        return (values if runs.shift is None else values + runs.shift.unsqueeze(-1)).reshape((rows.shape[0], -1))


def _dot(unsigned: Value, signed: Value) -> Value:
    """The sum of the products of the bytes of each pair of words."""
    return graph.reduce_sum(bytes_of(unsigned, Element.U8) * bytes_of(signed, Element.I8), -1)


def _quantized_product(x: Rounded, layout: Layout, planes: Mapping[str, Value]) -> Value:
    """[tokens, groups, rows of a group]. The codes of a run are multiplied as integers, and then scaled."""
    totals = x.totals(layout.run, layout.zero)
    weights = layout.unpack(planes)
    _, blocks, runs, words, _ = weights.codes.shape
    each_run = (x.words.shape[0], 1, blocks, runs, 1)
    scale = x.scale.view(each_run, lambda at: [at[0], (at[2] * runs + at[3]) * layout.run // BLOCK])
    sums = graph.reduce_sum(_dot(weights.codes, x.words.reshape((*each_run[:4], words, 1))), 4)
    if weights.shift is None:
        return graph.reduce_sum((sums - totals.reshape(each_run)).cast(Element.F32) * scale * weights.scale, (2, 3))
    product = graph.reduce_sum(sums.cast(Element.F32) * scale * weights.scale, (2, 3))
    return product + graph.reduce_sum(totals.reshape(each_run) * weights.shift, (2, 3))
