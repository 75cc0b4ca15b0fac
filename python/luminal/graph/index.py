"""Affine expressions of an element's position, which the compiler simplifies."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Index:
    """Adds to other indices, and multiplies and divides by integers. Division floors."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Index | int") -> "Index":
        return self if other == 0 else Index(f"({self} + {other})")

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def __mul__(self, factor: int) -> "Index":
        return self if factor == 1 else Index(f"({self} * {factor})")

    def __floordiv__(self, divisor: int) -> "Index":
        return self if divisor == 1 else Index(f"({self} floordiv {divisor})")

    def __mod__(self, divisor: int) -> "Index":
        return Index(f"({self} mod {divisor})")

    __radd__ = __add__
    __rmul__ = __mul__


Subscript = Index | int


def positions(rank: int) -> list[Index]:
    return [Index(f"d{axis}") for axis in range(rank)]


def flatten_index(subscripts: Sequence[Subscript], shape: Sequence[int]) -> Subscript:
    """The row-major offset of an element."""
    offset: Subscript = 0
    for subscript, extent in zip(subscripts, shape, strict=True):
        offset = offset * extent + subscript
    return offset


def unflatten_index(offset: Subscript, shape: Sequence[int]) -> list[Subscript]:
    subscripts: list[Subscript] = []
    stride = 1
    for extent in reversed(shape):
        subscripts.append(offset // stride % max(extent, 1))
        stride *= max(extent, 1)
    return subscripts[::-1]


def affine_map(rank: int, results: Sequence[Subscript]) -> str:
    return f"affine_map<({_join(positions(rank))}) -> ({_join(results)})>"


def affine_set(rank: int, zeros: Sequence[Subscript], non_negatives: Sequence[Subscript]) -> str:
    tests = [f"{index} == 0" for index in zeros] + [f"{index} >= 0" for index in non_negatives]
    return f"affine_set<({_join(positions(rank))}) : ({', '.join(tests)})>"


def _join(items: Sequence[Subscript]) -> str:
    return ", ".join(map(str, items))
