"""Dynamo's symbolic sizes: their names and bounds, and a graph that is decomposed with them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.numbers import int_oo

from luminal.graph import NotBounded
from luminal.torch.checks import decompositions
from luminal.variants import MAX_BOUND, Dimension, explain_refusal

# PyTorch traces a symbol as if it were at least this.
LEAST_SIZE = 2
# So many sets of sizes keep what has been worked out for them.
CACHED_SIZES = 1024

# A size that `mark_dynamic` was given for, and its `max`.
Marks = Sequence[tuple[Any, int]]
Values = tuple[int, ...]


def marked_bounds(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Marks:
    """A symbol's own range will not do: Dynamo also narrows it to what the code allows, such as a table's length."""
    return [
        (node.meta["example_value"].shape[marked.dim], marked.max)
        for node, example in zip(module.graph.find_nodes(op="placeholder"), example_inputs, strict=False)
        for marked in getattr(example, "_dynamo_dynamic_range", ())
        if marked.max is not None and marked.max <= MAX_BOUND
    ]


class _Place(NamedTuple):
    """Where a call has the value of a symbol: in an argument, or in the extent of one of its axes."""

    position: int
    axis: int | None


class Symbols:
    """Those in the arguments of a graph. `bounds` are by name, as in the option."""

    def __init__(self, module: fx.GraphModule, marks: Marks, bounds: Mapping[str, int]) -> None:
        self.examples = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        places: dict[Any, _Place] = {}
        dimensions = {}
        for place, number in _numbers(self.examples):
            if isinstance(number, torch.SymInt) and number.node.expr.is_Symbol and number.node.expr not in places:
                places[number.node.expr] = place
                dimensions[number.node.expr] = _dimension(number, marks, bounds)
        self.symbols, self.places, self.dimensions = list(places), list(places.values()), list(dimensions.values())
        self.has_bound = any(each.bound is not None for each in self.dimensions)

    def values(self, arguments: Sequence[Any]) -> Values:
        return tuple(arguments[i] if axis is None else arguments[i].shape[axis] for i, axis in self.places)


def _numbers(examples: Sequence[Any]) -> Iterator[tuple[_Place, Any]]:
    for position, example in enumerate(examples):
        if isinstance(example, torch.Tensor):
            yield from ((_Place(position, axis), extent) for axis, extent in enumerate(example.shape))
        else:
            yield _Place(position, None), example


def _dimension(number: Any, marks: Marks, bounds: Mapping[str, int]) -> Dimension:
    symbol, environment = number.node.expr, number.node.shape_env
    aliases = [each for each in environment.var_to_sources if environment.replace(each) == symbol]
    names = [_name(source) for each in aliases for source in environment.var_to_sources[each]] or [str(symbol)]
    declared = [(bounds[name], name) for name in names if name in bounds]
    declared += [
        (most, names[0]) for size, most in marks if isinstance(size, torch.SymInt) and size.node.expr == symbol
    ]
    bound, name = min(declared) if declared else (None, names[0])
    known = environment.var_to_range[symbol]
    least = max(int(known.lower), LEAST_SIZE) if known.lower.is_Integer else LEAST_SIZE
    return Dimension(name, bound, least, int(known.upper) if known.upper.is_Integer else None)


def _name(source: Any) -> str:
    """`L['x'].size()[1]` is `x.1`."""
    return re.sub(r"\.size\(\)\[(\d+)\]$", r".\1", re.sub(r"^[LG]\['(\w+)'\]", r"\1", source.name))


class Trace:
    """A graph, decomposed with symbols of its own, so that what this assumes of them adds nothing to Dynamo's guards.

    `values` are those of one call. The graph is right only for values that it `admits`.
    """

    def __init__(self, module: fx.GraphModule, symbols: Symbols, values: Values) -> None:
        self.symbols, self._environment = symbols, ShapeEnv()
        self._own = [self._new_symbol(each, value) for each, value in zip(symbols.dimensions, values, strict=True)]
        self.first_values = values
        with FakeTensorMode(shape_env=self._environment, allow_non_fake_inputs=True), torch.no_grad():
            examples = list(map(self._stand_in, symbols.examples))

            def run(*arguments: Any) -> Any:
                # Tracing makes a new symbol of each plain number.
                pairs = zip(examples, arguments, strict=True)
                return fx.Interpreter(module).run(*(a if isinstance(a, int | float) else b for a, b in pairs))

            trace = make_fx(run, decompositions(), "symbolic", _allow_non_fake_inputs=True)
            self.module: fx.GraphModule = trace(*examples)
        deferred = (each for asserts in self._environment.deferred_runtime_asserts.values() for each in asserts)
        self._guards = list({guard.expr for guard in (*self._environment.guards, *deferred)})
        self._has_warned = False
        self.admits = lru_cache(CACHED_SIZES)(self._admits)
        # A symbol that is only a stride or an offset decides nothing in a program.
        used = {symbol for node in self.module.graph.nodes for symbol in _symbols_of(node)}
        if used - set(self._own):
            raise NotBounded("a size or a number depends on the data")
        self.used = [position for position, symbol in enumerate(self._own) if symbol in used]
        self._detach_sizes()

    def by_symbol(self, by_name: Mapping[str, int]) -> dict[Any, int]:
        return {self._own[i]: by_name[self.symbols.dimensions[i].name] for i in self.used}

    def evaluate(self, number: Any, values: Values) -> int:
        return (
            _evaluate(number.node.expr, tuple(self._own), values) if isinstance(number, torch.SymInt) else int(number)
        )

    def without_new_guards(self) -> Any:
        """A context in which it is an error to decide anything by the sizes that were traced with."""
        return self._environment.error_on_new_guards()

    def _admits(self, values: Values) -> bool:
        for each, value in zip(self.symbols.dimensions, values, strict=True):
            if value < each.least or (each.most is not None and value > each.most):
                return False
        numbers = dict(zip(self._own, map(sympy.Integer, values), strict=True))
        broken = next((guard for guard in self._guards if guard.xreplace(numbers) is not sympy.true), None)
        if broken is not None:
            names = {str(own): each.name for own, each in zip(self._own, self.symbols.dimensions, strict=True)}
            reason = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(broken))
            explain_refusal(f"a decomposition assumes {reason}", self.symbols.has_bound and not self._has_warned)
            self._has_warned = True
        return broken is None

    def _new_symbol(self, dimension: Dimension, value: int) -> Any:
        symbol = self._environment.create_symbol(value, ConstantSource(dimension.name), DimDynamic.DYNAMIC)
        self._environment.constrain_symbol_range(symbol, dimension.least, dimension.most or int_oo)
        return symbol

    def _stand_in(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return self._number(example)
        if example.layout != torch.strided or example.is_neg() or example.is_conj():
            raise NotBounded("a tensor is sparse, or lazily negated or conjugated")
        shape, strides = ([self._number(each) for each in numbers] for numbers in (example.shape, example.stride()))
        offset = self._number(example.storage_offset())
        if isinstance(offset, int) and offset == 0:
            return torch.empty_strided(shape, strides, dtype=example.dtype, device=example.device)
        reach = offset + 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        return torch.empty(reach, dtype=example.dtype, device=example.device).as_strided(shape, strides, offset)

    def _number(self, number: Any) -> Any:
        if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
            return number
        if not isinstance(number, torch.SymInt) or number.node.expr.free_symbols - set(self.symbols.symbols):
            raise NotBounded(f"the argument {number} is no size")
        expression = number.node.expr.xreplace(dict(zip(self.symbols.symbols, self._own, strict=True)))
        hint = _evaluate(expression, tuple(self._own), self.first_values)
        return self._environment.create_symintnode(expression, hint=hint)

    def _detach_sizes(self) -> None:
        """Asking an intermediate tensor for its size would cut the program in two, so the arguments are asked."""
        graph, aten = self.module.graph, torch.ops.aten
        arguments = graph.find_nodes(op="placeholder")
        for node in list(graph.nodes):
            packet = getattr(node.target, "overloadpacket", None)
            if packet in (aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset):
                with graph.inserting_before(node):
                    values = tuple(
                        arguments[i] if axis is None else graph.call_function(aten.sym_size.int, (arguments[i], axis))
                        for i, axis in self.symbols.places
                    )
                node.target, node.args, node.kwargs = self._evaluator(node.meta["val"]), values, {}
        self.module.recompile()

    def _evaluator(self, number: Any) -> Any:
        def size(*values: int) -> int:
            return self.evaluate(number, values)

        return size


@lru_cache(16 * CACHED_SIZES)
def _evaluate(expression: Any, symbols: tuple[Any, ...], values: Values) -> int:
    return int(expression.xreplace(dict(zip(symbols, map(sympy.Integer, values), strict=True))))


def _symbols_of(node: fx.Node) -> Iterator[Any]:
    for example in tree_leaves(node.meta.get("val")):
        for number in example.shape if isinstance(example, torch.Tensor) else [example] if node.users else []:
            if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
                yield from number.node.expr.free_symbols
