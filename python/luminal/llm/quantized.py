"""GGUF's quantised blocks, unpacked by a graph.

Each field of a block is a tensor [groups, blocks, elements of the field, rows of a group]. The bits stay as the file
has them, and are unpacked four weights at a time, in the bytes of a 32-bit word.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from luminal import graph
from luminal.graph import Element, Index, Subscript, Value
from luminal.llm.checkpoint import Format

# Times a byte, that byte in each of a word's.
EACH = 0x01010101


class Field(NamedTuple):
    offset: int  # in bytes
    element: Element
    length: int  # in elements


@dataclass(frozen=True)
class Runs:
    """Weights that share a scale. Each is `scale * code + shift`, or `scale * (code - zero)` with its layout's zero."""

    codes: Value  # [groups, blocks, runs, words, rows]
    scale: Value  # [groups, blocks, runs, rows]
    shift: Value | None = None


class Blocks:
    """Reads the fields for each word of each run, or with `words=1` for each run."""

    def __init__(self, fields: Mapping[str, Value], runs: int, words: int) -> None:
        self._fields = fields
        groups, blocks, _, rows = fields["d"].shape
        self._shape = (groups, blocks, runs, words, rows)

    def read(self, name: str, where: Callable[[Index, Index], Subscript] = lambda run, word: 0) -> Value:
        return self._fields[name].view(self._shape, lambda at: [at[0], at[1], where(at[2], at[3]), at[4]])

    def count(self, index: Callable[[Index, Index], Subscript]) -> Value:
        return self._fields["d"].graph.iota(self._shape, lambda at: index(at[2], at[3]), Element.U32)


def bytes_of(words: Value, element: Element) -> Value:
    """A new last axis with the four bytes of each word, as `I32`. `element` says whether they have a sign."""
    shape = (*words.shape, 4)
    counts = words.graph.iota(shape, lambda at: at[-1] * 8, words.element)
    return (words.unsqueeze(-1).broadcast_to(shape) >> counts).cast(element).cast(Element.I32)


def _per_run(values: Value) -> Value:
    return values.cast(Element.F32).select(3, 0)


def _half(fields: Mapping[str, Value], name: str, runs: int = 1) -> Value:
    return _per_run(Blocks(fields, runs, 1).read(name))


def _nibbles(blocks: Blocks) -> Value:
    """The low halves of 16 bytes, and then the high ones."""
    return (blocks.read("qs", lambda _, word: word % 4) >> blocks.count(lambda _, word: word // 4 * 4)) & 15 * EACH


def _five_bits(fields: Mapping[str, Value]) -> Value:
    blocks = Blocks(fields, 1, 8)
    high = (blocks.read("qh") >> blocks.count(lambda _, word: word % 4 * 4 + word // 4 * 16)) & 15
    # The product has bit n of `high` at bit 4 of byte n.
    return _nibbles(blocks) | ((high * 0x02040810) & 16 * EACH)


def _q8_0(fields: Mapping[str, Value]) -> Runs:
    return Runs(Blocks(fields, 1, 8).read("qs", lambda _, word: word) ^ 128 * EACH, _half(fields, "d"))


def _q4_0(fields: Mapping[str, Value]) -> Runs:
    return Runs(_nibbles(Blocks(fields, 1, 8)), _half(fields, "d"))


def _q5_0(fields: Mapping[str, Value]) -> Runs:
    return Runs(_five_bits(fields), _half(fields, "d"))


def _q5_1(fields: Mapping[str, Value]) -> Runs:
    return Runs(_five_bits(fields), _half(fields, "d"), shift=_half(fields, "m"))


def _six_bits(fields: Mapping[str, Value], which: int) -> Value:
    """The scales of eight runs, or with `which=1` their minima. Four lie in the low bits of a word's bytes. The
    others have their top two bits above these, and the rest in the third word."""
    blocks = Blocks(fields, 8, 1)
    own, third = blocks.read("scales", lambda *_: which), blocks.read("scales", lambda *_: 2)
    later = ((third >> 4 * which) & 15 * EACH) | ((own >> 2) & 48 * EACH)
    word = graph.where(blocks.count(lambda run, _: run // 4) < 1, own, later)
    return _per_run(((word >> blocks.count(lambda run, _: run % 4 * 8)) & 63).cast(Element.I32))


def _k_runs(fields: Mapping[str, Value]) -> Runs:
    blocks = Blocks(fields, 8, 8)
    low = blocks.read("qs", lambda run, word: run // 2 * 8 + word) >> blocks.count(lambda run, _: run % 2 * 4)
    codes = low & 15 * EACH
    if "qh" in fields:
        codes |= ((blocks.read("qh", lambda _, word: word) >> blocks.count(lambda run, _: run)) & EACH) << 4
    scale = _half(fields, "d", 8) * _six_bits(fields, 0)
    return Runs(codes, scale, shift=-_half(fields, "dmin", 8) * _six_bits(fields, 1))


def _q6_k(fields: Mapping[str, Value]) -> Runs:
    blocks, runs = Blocks(fields, 16, 4), Blocks(fields, 16, 1)
    low = blocks.read("ql", lambda run, word: run // 8 * 16 + run % 4 * 4 + word)
    high = blocks.read("qh", lambda run, word: run // 8 * 8 + run % 2 * 4 + word)
    low = (low >> blocks.count(lambda run, _: run % 8 // 4 * 4)) & 15 * EACH
    high = (high >> blocks.count(lambda run, _: run % 8 // 2 * 2)) & 3 * EACH
    scale = runs.read("scales", lambda run, _: run).cast(Element.I32)
    return Runs(low | (high << 4), _half(fields, "d", 16) * _per_run(scale))


class Layout(NamedTuple):
    fields: Mapping[str, Field]
    unpack: Callable[[Mapping[str, Value]], Runs]
    zero: int = 0
    run: int = 32  # weights


def _fields(**sizes: tuple[Element, int]) -> dict[str, Field]:
    """In the order of a block."""
    fields, offset = {}, 0
    for name, (element, count) in sizes.items():
        fields[name] = Field(offset, element, count)
        offset += count * element.bits // 8
    return fields


_HALF, _WORD = (Element.F16, 1), Element.U32

LAYOUTS = {
    Format.Q8_0: Layout(_fields(d=_HALF, qs=(_WORD, 8)), _q8_0, zero=128),
    Format.Q4_0: Layout(_fields(d=_HALF, qs=(_WORD, 4)), _q4_0, zero=8),
    Format.Q5_0: Layout(_fields(d=_HALF, qh=(_WORD, 1), qs=(_WORD, 4)), _q5_0, zero=16),
    Format.Q5_1: Layout(_fields(d=_HALF, m=_HALF, qh=(_WORD, 1), qs=(_WORD, 4)), _q5_1),
    Format.Q4_K: Layout(_fields(d=_HALF, dmin=_HALF, scales=(_WORD, 3), qs=(_WORD, 32)), _k_runs),
    Format.Q5_K: Layout(_fields(d=_HALF, dmin=_HALF, scales=(_WORD, 3), qh=(_WORD, 8), qs=(_WORD, 32)), _k_runs),
    Format.Q6_K: Layout(
        _fields(ql=(_WORD, 32), qh=(_WORD, 16), scales=(Element.I8, 16), d=_HALF), _q6_k, zero=32, run=16
    ),
}
