"""Expressions of an element's position. The compiler simplifies those that are affine."""

from collections.abc import Sequence
from dataclasses import dataclass

from luminal.graph.size import NotBounded, greatest, is_dynamic, lower, same, upper


@dataclass(frozen=True, eq=False)
class Index:
    """Adds to other indices, and multiplies and divides by integers. Division floors.

    It is the position along `axis`, or else `op` of two `operands`. With a `Size` in it, it is not affine.
    """

    text: str
    axis: int | None = None
    op: str = ""
    operands: tuple["Index | int", ...] = ()
    is_affine: bool = True

    def __str__(self) -> str:
        return self.text

    def _apply(self, op: str, other: "Index | int", neutral: int | None = None) -> "Index":
        if neutral is not None and not isinstance(other, Index) and same(other, neutral):
            return self
        return Index(f"({self} {op} {other})", None, op, (self, other), self.is_affine and is_affine(other))

    def __add__(self, other: "Index | int") -> "Index":
        return self._apply("+", other, 0)

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def __mul__(self, factor: int) -> "Index":
        return self._apply("*", factor, 1)

    def __floordiv__(self, divisor: int) -> "Index":
        return self._apply("floordiv", divisor, 1)

    def __mod__(self, divisor: int) -> "Index":
        return self._apply("mod", divisor)

    __radd__ = __add__
    __rmul__ = __mul__


Subscript = Index | int


def positions(rank: int) -> list[Index]:
    return [Index(f"d{axis}", axis) for axis in range(rank)]


def is_affine(index: Subscript) -> bool:
    return index.is_affine if isinstance(index, Index) else not is_dynamic(index)


def axes_of(index: Subscript) -> set[int]:
    """Those along which it may vary."""
    if not isinstance(index, Index):
        return set()
    return set().union(*map(axes_of, index.operands)) if index.axis is None else {index.axis}


def extremes(index: Subscript, shape: Sequence[int]) -> tuple[int, int] | None:
    """It lies between these at every position of `shape`. None if that is not known."""
    if not isinstance(index, Index):
        return index, index
    if index.axis is not None:
        return 0, shape[index.axis] - 1
    left, right = (extremes(operand, shape) for operand in index.operands)
    if right is not None and index.op == "mod" and lower(right[0]) > 0:
        return 0, right[1] - 1
    if left is None or right is None:
        return None
    (low, high), number = left, right[0]
    if index.op == "+":
        return low + right[0], high + right[1]
    if index.op == "*" and (lower(number) >= 0 or upper(number) <= 0):
        return (low * number, high * number) if lower(number) >= 0 else (high * number, low * number)
    if index.op == "floordiv" and not is_dynamic(number) and number > 0:
        return low // number, high // number
    return None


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
        subscripts.append(offset // stride % greatest(extent, 1))
        stride *= greatest(extent, 1)
    return subscripts[::-1]


def tiled(at: Sequence[Index], shape: Sequence[int], whole: Sequence[int]) -> list[Subscript]:
    """The subscripts of a tensor that is repeated to the shape `whole`."""
    return [i if same(extent, total) else i % extent for i, extent, total in zip(at, shape, whole, strict=True)]


def affine_map(rank: int, results: Sequence[Subscript]) -> str:
    return f"affine_map<({_join(positions(rank))}) -> ({_join(results)})>"


def affine_set(rank: int, zeros: Sequence[Subscript], non_negatives: Sequence[Subscript]) -> str:
    tests = [f"{_text(index)} == 0" for index in zeros] + [f"{_text(index)} >= 0" for index in non_negatives]
    return f"affine_set<({_join(positions(rank))}) : ({', '.join(tests)})>"


def _join(items: Sequence[Subscript]) -> str:
    return ", ".join(map(_text, items))


def _text(index: Subscript) -> str:
    if not is_affine(index):
        raise NotBounded(f"the index {index} is not affine")
    return str(index)
