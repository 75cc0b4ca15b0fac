"""Extents that each run chooses within a range, and what can be proven of them."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn

from luminal._native import Error

# To the type checker a size is an `int`, since it stands in shapes. At run time it must not be mistaken for one.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class NotBounded(Error):
    """One program cannot be shown to be right for every size in range. The message says why."""


@dataclass(frozen=True)
class _Atom:
    """A named dimension, or a quotient or a minimum of two polynomials. `low` is less than `high`."""

    low: int
    high: int
    name: str
    operands: tuple["_Terms", ...] = ()

    def at(self, sizes: Mapping[str, int]) -> int:
        if not self.operands:
            return sizes[self.name]
        a, b = (evaluate(_polynomial(each), sizes) for each in self.operands)
        return min(a, b) if self.name == "min" else a // b

    def __str__(self) -> str:
        if not self.operands:
            return self.name
        a, b = map(_polynomial, self.operands)
        return f"min({a}, {b})" if self.name == "min" else f"(({a}) // {b})"


# The factors of a product are sorted, and no coefficient is zero.
_Product = tuple[_Atom, ...]
_Terms = frozenset[tuple[_Product, int]]


def _arithmetic(function: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    def method(self: "Size", other: Any) -> Any:
        if isinstance(other, Size | Integral):
            return function(self, other if isinstance(other, Size) else int(other))
        if isinstance(other, Real):
            raise NotBounded(f"{self} is combined with the float {other}")
        return NotImplemented

    return method


def _comparison(sign: str, holds: Callable[[Any, Any], bool], fails: Callable[[Any, Any], bool]) -> Any:
    """`holds` and `fails` see the least and the greatest difference of the two sides."""

    def method(self: "Size", other: Any) -> Any:
        if isinstance(other, Size):
            low, high = lower(self - other), upper(self - other)
        elif isinstance(other, Real):
            number = int(other) if isinstance(other, Integral) else float(other)
            low, high = self.low - number, self.high - number  # type: ignore[assignment]
        else:
            return NotImplemented
        if holds(low, high) or fails(low, high):
            return holds(low, high)
        raise NotBounded(f"whether {self} {sign} {other} depends on the sizes")

    return method


class Size(_Integer):
    """A polynomial of dimensions, which lies from `low` to `high`. One that cannot vary is an `int` instead.

    It computes as an `int` does. A comparison gives the answer that holds for all sizes in range, and if there is none
    raises `NotBounded`, as does any conversion to a number. `same` and `always_at_most` never raise.
    """

    terms: _Terms
    low: int
    high: int

    __add__ = __radd__ = _arithmetic(lambda a, b: _sum([*_terms(a), *_terms(b)]))
    __mul__ = __rmul__ = _arithmetic(lambda a, b: _product(a, b))  # noqa: PLW0108 (defined below)
    __sub__ = _arithmetic(lambda a, b: a + b * -1)
    __rsub__ = _arithmetic(lambda a, b: a * -1 + b)
    __floordiv__ = _arithmetic(lambda a, b: _floor_divide(a, b))  # noqa: PLW0108 (defined below)
    __rfloordiv__ = _arithmetic(lambda a, b: _floor_divide(b, a))
    __mod__ = _arithmetic(lambda a, b: a - a // b * b)
    __rmod__ = _arithmetic(lambda a, b: b - b // a * a)
    __lt__ = _comparison("<", lambda low, high: high < 0, lambda low, high: low >= 0)
    __le__ = _comparison("<=", lambda low, high: high <= 0, lambda low, high: low > 0)
    __gt__ = _comparison(">", lambda low, high: low > 0, lambda low, high: high <= 0)
    __ge__ = _comparison(">=", lambda low, high: low >= 0, lambda low, high: high < 0)
    __eq__ = _comparison("==", lambda low, high: low == high == 0, lambda low, high: low > 0 or high < 0)

    def __hash__(self) -> int:
        return hash(self.terms)

    def __neg__(self) -> int:
        return _product(self, -1)

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> NoReturn:
        raise NotBounded(f"{self} is needed as a number while compiling")

    __int__ = __float__ = __index__

    def __repr__(self) -> str:
        words = []
        for product, factor in sorted(self.terms, key=_degree, reverse=True):
            parts = [*([abs(factor)] if abs(factor) != 1 or not product else []), *product]
            words.append(("- " if factor < 0 else "+ ") + "*".join(map(str, parts)))
        text = " ".join(words)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"


def dimension(name: str, low: int, high: int) -> int:
    """A size from `low` to `high`, both included."""
    if low > high:
        raise ValueError(f"the dimension {name!r} cannot lie from {low} to {high}")
    return _of_atom(_Atom(low, high, name))


def lower(extent: int) -> int:
    return extent.low if isinstance(extent, Size) else extent


def upper(extent: int) -> int:
    return extent.high if isinstance(extent, Size) else extent


def at_bounds(shape: Iterable[int]) -> tuple[int, ...]:
    """The shape in memory."""
    return tuple(map(upper, shape))


def is_dynamic(*extents: object) -> bool:
    return Size in map(type, extents)


def same(a: int, b: int) -> bool:
    """Whether they are one expression. If not, they may still be equal at some sizes."""
    return _terms(a) == _terms(b) if is_dynamic(a, b) else a == b


def same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def always_at_most(a: int, b: int) -> bool:
    return upper(a - b) <= 0


def least(a: int, b: int) -> int:
    """`min`, also where it depends on the sizes which is less."""
    if always_at_most(a, b) or always_at_most(b, a):
        return a if always_at_most(a, b) else b
    operands = tuple(map(_terms, sorted((a, b), key=str)))
    return _of_atom(_Atom(min(lower(a), lower(b)), min(upper(a), upper(b)), "min", operands))


def greatest(a: int, b: int) -> int:
    return -least(-a, -b)


def evaluate(extent: int, sizes: Mapping[str, int]) -> int:
    """`sizes` has each dimension by name."""
    if not isinstance(extent, Size):
        return extent
    return sum(factor * math.prod(atom.at(sizes) for atom in product) for product, factor in extent.terms)


def exact_quotient(a: int, b: int) -> int | None:
    """None unless `b` divides `a` as a polynomial."""
    if same(b, 0):
        return None
    divisor, scale = max(_terms(b), key=_degree)
    result = 0
    while not same(a, 0):
        product, factor = max(_terms(a), key=_degree)
        if factor % scale or Counter(divisor) - Counter(product):
            return None
        step = _sum([(_sorted((Counter(product) - Counter(divisor)).elements()), factor // scale)])
        result, a = result + step, a - step * b
    return result


def _floor_divide(a: int, b: int) -> int:
    if (exact := exact_quotient(a, b)) is not None:
        return exact
    if isinstance(b, Size):
        for whole in (0, -1):
            if b.low > 0 and always_at_most(whole * b, a) and always_at_most(a + 1, (whole + 1) * b):
                return whole
        raise NotBounded(f"{a} is divided by {b}")
    if b < 0:
        return _floor_divide(-a, -b)
    # Equal quotients must get one form, however a frontend has written them.
    whole = _sum((product, factor // b) for product, factor in _terms(a))
    rest: int = a - whole * b
    if not isinstance(rest, Size):
        return whole
    if (common := math.gcd(b, *(factor for product, factor in rest.terms if product))) > 1:
        reduced = _sum((product, factor // common) for product, factor in rest.terms)
        return whole + _floor_divide(reduced, b // common)
    for product, factor in sorted(rest.terms, key=_degree):
        if factor == len(product) == 1 and product[0].operands and product[0].name == "//":
            inner, divisor = map(_polynomial, product[0].operands)
            return whole + _floor_divide(inner + (rest - _of_atom(product[0])) * divisor, divisor * b)
    return whole + _of_atom(_Atom(rest.low // b, rest.high // b, "//", (rest.terms, _terms(b))))


def _terms(number: int) -> _Terms:
    return number.terms if isinstance(number, Size) else frozenset([((), number)] if number else [])


def _of_atom(atom: _Atom) -> int:
    return atom.low if atom.low == atom.high else _sum([((atom,), 1)])


def _sorted(atoms: Iterable[_Atom]) -> _Product:
    return tuple(sorted(atoms, key=str))


def _degree(term: tuple[_Product, int]) -> tuple[int, list[str]]:
    return len(term[0]), list(map(str, term[0]))


def _product(a: int, b: int) -> int:
    return _sum((_sorted(p + q), m * n) for p, m in _terms(a) for q, n in _terms(b))


def _sum(terms: Iterable[tuple[_Product, int]]) -> int:
    factors: Counter[_Product] = Counter()
    for product, factor in terms:
        factors[product] += factor
    return _polynomial(frozenset(term for term in factors.items() if term[1]))


@lru_cache(maxsize=4096)
def _polynomial(terms: _Terms) -> int:
    if not any(product for product, _ in terms):
        return sum(factor for _, factor in terms)
    # With each atom counted from its least value, the terms of a product such as (n - 1) * m no longer oppose.
    shifted: Counter[_Product] = Counter()
    for product, factor in terms:
        for kept in itertools.product((False, True), repeat=len(product)):
            lows = (atom.low for atom, is_kept in zip(product, kept, strict=True) if not is_kept)
            shifted[tuple(itertools.compress(product, kept))] += factor * math.prod(lows)
    start = shifted.pop((), 0)
    spans = [factor * math.prod(atom.high - atom.low for atom in product) for product, factor in shifted.items()]
    size = Size()
    size.terms = terms
    size.low, size.high = start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans)
    return size
