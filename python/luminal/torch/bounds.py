"""A graph gets one set of programs for a range of its symbolic sizes, where that is known to be right."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from luminal.graph import NotBounded
from luminal.torch.assembling import assemble
from luminal.torch.aten import has_lowering
from luminal.torch.fallback import Fallbacks
from luminal.torch.options import Options
from luminal.torch.padding import PaddedSegment
from luminal.torch.partition import Partition
from luminal.torch.symbols import Marks, Symbols, Trace, Values
from luminal.variants import Variants, check_bound, explain_refusal

Function = Callable[[list[Any]], Any]


class _Variant(NamedTuple):
    function: Function
    refusals: dict[str, str]


class BoundedGraph:
    """`weights` has the positions of the arguments that are worth packing."""

    def __init__(
        self, module: fx.GraphModule, marks: Marks, weights: frozenset[int], options: Options, fallbacks: Fallbacks
    ) -> None:
        self._module, self._weights, self._options, self._fallbacks = module, weights, options, fallbacks
        self._symbols = Symbols(module, marks, options.bounds or {})
        self._traced: tuple[Trace, Variants[_Variant]] | None = None
        self._is_refused = False
        # The arguments of the call that each thread is in, whose weights a new variant packs.
        self._call = threading.local()
        self._lock = threading.RLock()

    def find(self, arguments: list[Any]) -> Function | None:
        """None if these arguments need programs of their own."""
        values = self._symbols.values(arguments)
        for each, value in zip(self._symbols.dimensions, values, strict=True):
            check_bound(each.name, value, each.bound)
        traced = self._traced or self._trace(values)
        if traced is None or not traced[0].admits(values):
            return None
        trace, variants = traced
        self._call.arguments = arguments
        try:
            variant = variants.find([values[i] for i in trace.used])
        except NotBounded:
            return None
        finally:
            del self._call.arguments
        self._fallbacks.report(variant.refusals)
        return variant.function

    def _trace(self, values: Values) -> tuple[Trace, Variants[_Variant]] | None:
        dimensions = self._symbols.dimensions
        if self._is_refused or any(value < each.least for each, value in zip(dimensions, values, strict=True)):
            return None
        with self._lock, _disable_current_modes():
            if self._traced is None and not self._is_refused:
                try:
                    trace = Trace(self._module, self._symbols, values)
                except Exception as error:  # Tracing with numbers may still succeed, or else says why not.
                    self._is_refused = True
                    explain_refusal(str(error), self._symbols.has_bound)
                else:
                    used = [dimensions[i] for i in trace.used]
                    self._traced = trace, Variants(used, self._compile, self._options.runner, self._options.max_shapes)
        return self._traced

    def _compile(self, by_name: dict[str, int], runner: dict[str, Any]) -> _Variant:
        assert self._traced is not None
        trace = self._traced[0]
        extents = trace.by_symbol(by_name)

        def compiled_segment(*described: Any) -> PaddedSegment:
            segment = PaddedSegment(*described, trace=trace, extents=extents)  # type: ignore[misc]
            segment.compile(self._call.arguments)
            return segment

        with _disable_current_modes(), torch.no_grad(), trace.without_new_guards():
            partition = Partition(trace.module, extents)
            for node in trace.module.graph.nodes:
                # With static shapes it might be compiled.
                if has_lowering(node) and str(node.target) in partition.refusals:
                    raise NotBounded(f"{node.target}: {partition.refusals[str(node.target)]}")
            if partition.refusals and not self._fallbacks.allowed:
                raise NotBounded(f"{', '.join(partition.refusals)} would run in eager")
            function = assemble(partition, self._weights, runner, self._fallbacks, compiled_segment)
        return _Variant(function, partition.refusals)
