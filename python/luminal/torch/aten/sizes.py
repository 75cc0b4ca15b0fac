"""PyTorch's symbolic integers as extents of `luminal.graph`."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

from luminal import graph as g

# The extent that each symbol stands for. None for a graph of static shapes.
Extents = Mapping[Any, int] | None

_OPERATIONS: list[tuple[Any, Callable[[int, int], int]]] = [
    (sympy.Add, operator.add),
    (sympy.Mul, operator.mul),
    (functions.FloorDiv, operator.floordiv),
    ((functions.Mod, functions.PythonMod, sympy.Mod), operator.mod),
    ((functions.Min, sympy.Min), g.least),
    ((functions.Max, sympy.Max), g.greatest),
]


def to_extent(number: Any, extents: Extents) -> int:
    if isinstance(number, int):
        return number
    if extents is None:
        raise g.Unsupported(f"the size {number} is not known while compiling")
    if not isinstance(number, torch.SymInt):
        raise g.NotBounded(f"a {type(number).__name__} is computed from the sizes")
    return _convert(number.node.expr, extents)


def _convert(expression: Any, extents: Mapping[Any, int]) -> int:
    if expression.is_Integer:
        return int(expression)
    if expression in extents:
        return extents[expression]
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return math.prod([_convert(expression.base, extents)] * int(expression.exp))
    for kind, operation in _OPERATIONS:
        if isinstance(expression, kind):
            return functools.reduce(operation, (_convert(each, extents) for each in expression.args))
    raise g.NotBounded(f"a size is computed by {type(expression).__name__}")
