"""Products with a model's matrices, and their rows, in any format."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from luminal import graph
from luminal.graph import Element, Value
from luminal.llm.checkpoint import Format
from luminal.llm.quantized import EACH, LAYOUTS, Runs, bytes_of
from luminal.llm.weights import GROUP

BLOCK = 32


class Activations:
    """Rows [tokens, columns] that meet matrices. For a quantised matrix they are rounded to 8 bits in blocks of 32,
    which changes the result, and so is written out here."""

    def __init__(self, rows: Value) -> None:
        self.rows = rows
        self._totals: dict[tuple[int, int], Value] = {}

    @cached_property
    def rounded(self) -> tuple[Value, Value]:
        """The scale of each block, and the words [tokens, columns / 4] with four signed codes in each."""
        blocks = self.rows.reshape((self.rows.shape[0], -1, BLOCK))
        scale = graph.reduce_max(abs(blocks), -1) * (1 / 127)
        inverse = graph.where(scale > 0, graph.recip(scale), 0)
        codes = graph.round_even(blocks * inverse.unsqueeze(-1)).cast(Element.I32).reshape((blocks.shape[0], -1, 4))
        return scale, graph.reduce_sum((codes & 255) << codes.graph.iota(codes.shape, lambda at: at[2] * 8, Element.I32), -1)

    def totals(self, length: int, factor: int) -> Value:
        """[tokens, columns / length]: `factor` times the sum of the codes in each run of that length."""
        if (length, factor) not in self._totals:
            words = self.rounded[1].reshape((self.rows.shape[0], -1, length // 4))
            ones = bytes_of(words.graph.full(words.shape, EACH, Element.U32), Element.U8)
            sums = graph.reduce_sum(graph.reduce_sum(ones * bytes_of(words, Element.I8), -1), -1)
            # Stored, so that the products get a region of their own, whose inputs are exact.
            self._totals[length, factor] = graph.stored(sums * factor)
        return self._totals[length, factor]


@dataclass(frozen=True)
class Matrix:
    format: Format
    rows: int
    planes: Mapping[str, Value]

    def times(self, x: Activations) -> Value:
        """[tokens, rows]"""
        if self.format in LAYOUTS:
            product = _quantized_product(LAYOUTS[self.format].unpack(self.planes), x)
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
        runs = LAYOUTS[self.format].unpack(taken)
        codes = (bytes_of(runs.codes.select(-1, 0), Element.U8) - runs.zero).cast(Element.F32)
        values = codes * runs.scale.unsqueeze(-1)
        return (values if runs.shift is None else values + runs.shift.unsqueeze(-1)).reshape((rows.shape[0], -1))


def _quantized_product(weights: Runs, x: Activations) -> Value:
    """[tokens, groups, rows of a group]. The codes of a run are multiplied as integers, and then scaled."""
    _, blocks, runs, words, _ = weights.codes.shape
    tokens, length = x.rows.shape[0], 4 * words
    each_run = (tokens, 1, blocks, runs, 1)
    scale, factors = x.rounded
    scale = scale.view(each_run, lambda at: [at[0], (at[2] * runs + at[3]) * length // BLOCK])
    factors = factors.reshape((tokens, 1, blocks, runs, words, 1))
    totals = x.totals(length, weights.zero or 1).reshape(each_run)
    sums = graph.reduce_sum(graph.reduce_sum(bytes_of(weights.codes, Element.U8) * bytes_of(factors, Element.I8), -1), 4)
    if weights.zero:
        sums -= totals
    product = graph.reduce_sum(sums.cast(Element.F32) * scale * weights.scale, (2, 3))
    if weights.shift is not None:
        product += graph.reduce_sum(totals.cast(Element.F32) * scale * weights.shift, (2, 3))
    return product
