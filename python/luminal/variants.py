"""Chooses the ranges of sizes for which a function with dynamic dimensions is compiled, and keeps the results."""

import itertools
import logging
import math
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, NamedTuple, TypeVar

from luminal._native import Error
from luminal.graph import NotBounded, dimension

# Up to this size a dimension gets kernels of its own, since the best schedule for a few rows is not that for many.
SHORT = 32
# Each variant packs its own weights.
MAX_VARIANTS = 8
MAX_VARIANTS_AHEAD = 4
MAX_BOUND = (1 << 31) - 1
_RUNNER_BUDGET = 10

_log = logging.getLogger("luminal")

Compiled = TypeVar("Compiled")
# For each dimension, its least and its greatest size.
Ranges = tuple[tuple[int, int], ...]


class Dimension(NamedTuple):
    """`bound` is the user's. The frontend asks for no size below `least` or above `most`."""

    name: str
    bound: int | None = None
    least: int = 0
    most: int | None = None


def parse_bounds(given: Any) -> dict[str, int]:
    """The option `bound`: a mapping by name, the runner's `"NAME=N"`, a list of those, or None."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        words = given if isinstance(given, list | tuple | set | frozenset) else [given]
        if not all(isinstance(word, str) and "=" in word for word in words):
            raise Error(f'bound should be like {{"NAME": N}} or "NAME=N", not {given!r}')
        splits = (word.rpartition("=") for word in words)
        pairs = [(name, int(number) if number.isdecimal() else number) for name, _, number in splits]
    bounds: dict[str, int] = {}
    for name, number in pairs:
        if not isinstance(name, str) or not name:
            raise Error(f"a bound needs the name of a dimension, not {name!r}")
        if isinstance(number, bool) or not isinstance(number, Integral) or not 1 <= int(number) <= MAX_BOUND:
            raise Error(f"the bound of {name!r} should be an integer from 1 to {MAX_BOUND}, not {number!r}")
        if bounds.setdefault(name, int(number)) != number:
            raise Error(f"the dimension {name!r} has two bounds")
    return bounds


def check_bound(name: str, size: int, bound: int | None) -> None:
    if bound is not None and size > bound:
        raise Error(f"the dimension {name!r} has the size {size}, and its bound is {bound}")


@dataclass
class _Kept(Generic[Compiled]):
    ranges: Ranges
    compiled: Compiled
    last_use: int


class Variants(Generic[Compiled]):
    """`compile_at` gets each dimension's extent by name, a `Size` or an `int`, and the options with its budget.

    Whatever it raises leaves those sizes to the frontend's compilation for each shape. A lowering that has met a `Size`
    may fail in any way, and an error that has another cause comes up again there. Several threads may share this.
    Unless the frontend `falls_back` so, the `NotBounded` of a call is all that tells of it.
    """

    def __init__(
        self,
        dimensions: Sequence[Dimension],
        compile_at: Callable[[dict[str, int], dict[str, Any]], Compiled],
        options: Mapping[str, Any],
        limit: int = MAX_VARIANTS,
        falls_back: bool = True,
    ) -> None:
        self.dimensions = tuple(dimensions)
        self._compile_at, self._options, self._limit = compile_at, dict(options), limit
        # Smallest first. It is replaced, never changed, so a call reads it without the lock.
        self._kept: list[_Kept[Compiled]] = []
        self._refusals: dict[Ranges, str] = {}
        self._falls_back = falls_back
        self._has_warned = False
        self._clock = itertools.count()
        self._lock = threading.RLock()

    @property
    def kept(self) -> list[Compiled]:
        """With the last one used at the end."""
        return [each.compiled for each in sorted(self._kept, key=lambda each: each.last_use)]

    def compile_ahead(self) -> None:
        """Compiles now if every dimension has a bound."""
        bounds = [each.bound for each in self.dimensions if each.bound is not None]
        if len(bounds) == len(self.dimensions):
            with self._lock:
                self._compile(self._plan(bounds))

    def find(self, sizes: Sequence[int]) -> Compiled:
        """Takes a size for each dimension. Raises `NotBounded` if no variant can serve them."""
        found = self._holding(sizes)
        if found is None:
            for each, size in zip(self.dimensions, sizes, strict=True):
                check_bound(each.name, size, each.bound)
            plan = self._plan(sizes)
            with self._lock:
                if (found := self._holding(sizes)) is None:
                    self._compile(plan)
                    found = self._holding(sizes)
            if found is None:
                reasons = (self._refusals[ranges] for ranges in plan if _holds(ranges, sizes))
                raise NotBounded(next(reasons, f"no variant takes the sizes {list(sizes)}"))
        found.last_use = next(self._clock)
        return found.compiled

    def _holding(self, sizes: Sequence[int]) -> _Kept[Compiled] | None:
        return next((each for each in self._kept if _holds(each.ranges, sizes)), None)

    def _plan(self, sizes: Sequence[int]) -> list[Ranges]:
        """The variants for all sizes within the declared bounds, and for sizes like these of the other dimensions."""
        full = [_widest(each, size) for each, size in zip(self.dimensions, sizes, strict=True)]
        declared = [i for i, each in enumerate(self.dimensions) if each.bound is not None and full[i][0] < full[i][1]]
        plan = []
        for i in [i for i in declared if full[i][0] == 1][: MAX_VARIANTS_AHEAD - 1]:
            plan.append((*full[:i], (1, 1), *full[i + 1 :]))
            full[i] = (2, full[i][1])
        short = [(low, SHORT if i in declared and low <= SHORT < high else high) for i, (low, high) in enumerate(full)]
        if short != full and len(plan) + 1 < MAX_VARIANTS_AHEAD:
            plan.append(tuple(short))
        return [tuple(full), *plan]

    def _compile(self, plan: Sequence[Ranges]) -> None:
        options = {**self._options, "budget": _share(self._options.get("budget"), len(plan))}
        for ranges in plan:
            if ranges in self._refusals or any(each.ranges == ranges for each in self._kept):
                continue
            spans = {each.name: span for each, span in zip(self.dimensions, ranges, strict=True)}
            try:
                compiled = self._compile_at({name: dimension(name, *span) for name, span in spans.items()}, options)
            except Exception as error:
                self._refuse(ranges, error)
            else:
                self._keep(_Kept(ranges, compiled, next(self._clock)), plan)

    def _refuse(self, ranges: Ranges, error: Exception) -> None:
        self._refusals[ranges] = str(error) or type(error).__name__
        if not self._falls_back:
            return
        spans = (f"{each.name} from {low} to {high}" for each, (low, high) in zip(self.dimensions, ranges, strict=True))
        is_declared = any(each.bound is not None for each in self.dimensions)
        explain_refusal(f"with {' and '.join(spans)}, {self._refusals[ranges]}", is_declared and not self._has_warned)
        self._has_warned = True

    def _keep(self, new: _Kept[Compiled], plan: Sequence[Ranges]) -> None:
        """Drops the variants that `new` has outgrown, and then the least recently used."""
        planned = [new, *(each for each in self._kept if each.ranges in plan)]
        others = [each for each in self._kept if each.ranges not in plan and not _covers(new.ranges, each.ranges)]
        others.sort(key=lambda each: -each.last_use)
        kept = planned + others[: max(self._limit - len(planned), 0)]
        self._kept = sorted(kept, key=lambda each: math.prod(high for _, high in each.ranges))


def explain_refusal(reason: str, is_declared: bool) -> None:
    """A user who has declared a bound counts on it, and is warned."""
    message = f"luminal compiles for each shape: {reason}"
    _log.info("%s", message)
    if is_declared:
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _widest(each: Dimension, size: int) -> tuple[int, int]:
    """An empty axis has a variant to itself, since lowerings treat it apart."""
    if size < 1 or (size == 1 and each.bound is None):
        return size, size
    low, high = (1, each.bound) if each.bound else (2 if size <= SHORT else SHORT + 1, 1 << (size - 1).bit_length())
    high = high if each.most is None else min(high, each.most)
    return min(max(low, each.least), high), high


def _holds(ranges: Ranges, sizes: Sequence[int]) -> bool:
    return all(low <= size <= high for (low, high), size in zip(ranges, sizes, strict=True))


def _covers(outer: Ranges, inner: Ranges) -> bool:
    return all(_holds(outer, corner) for corner in zip(*inner, strict=True))


def _share(budget: Any, count: int) -> Any:
    """What is no budget is left for the compiler to refuse."""
    if count == 1 or not (budget is None or type(budget) in (int, float)):
        return budget
    return (_RUNNER_BUDGET if budget is None else budget) / count
