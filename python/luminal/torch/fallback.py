"""Tells the user what runs in eager."""

import warnings
from collections.abc import Mapping

from luminal import Error


class FallbackWarning(UserWarning):
    """A part of a graph runs in eager PyTorch."""


class Fallbacks:
    """Those of one graph, over all its shapes."""

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self._named: set[str] = set()

    def report(self, reasons: Mapping[str, str]) -> None:
        """Takes the reason for each op by its name. Raises unless they are allowed."""
        if reasons and not self.allowed:
            listed = "; ".join(f"{op} cannot be compiled: {reason}" for op, reason in reasons.items())
            raise Error(f'{listed} (and "fallback": False forbids eager)')
        for op, reason in reasons.items():
            if op not in self._named:
                warnings.warn(f"luminal runs {op} in eager: {reason}", FallbackWarning, stacklevel=2)
                self._named.add(op)
