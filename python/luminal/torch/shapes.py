"""A graph that cannot be bounded gets programs for each value of its symbolic sizes and integers."""

import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes

from luminal.torch.assembling import assemble
from luminal.torch.bounds import BoundedGraph
from luminal.torch.checks import decompositions
from luminal.torch.fallback import Fallbacks
from luminal.torch.options import Options
from luminal.torch.partition import Partition
from luminal.torch.symbols import Marks

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_symbolic(example: Any) -> bool:
    if not isinstance(example, torch.Tensor):
        return isinstance(example, _SYMBOLS)
    return example.layout == torch.strided and any(isinstance(each, _SYMBOLS) for each in _geometry(example))


def _geometry(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


class Specializations:
    """Runs a functional ATen graph. `weights` has the positions of the arguments that are worth packing."""

    def __init__(
        self, module: fx.GraphModule, weights: frozenset[int], options: Options, is_decomposed: bool, marks: Marks
    ) -> None:
        self._boxed_call = True  # Has AOTAutograd pass the arguments as one list.
        self._module, self._weights, self._options = module, weights, options
        self._is_decomposed = is_decomposed
        self._fallbacks = Fallbacks(options.fallback)
        examples = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        self._numbers = [i for i, each in enumerate(examples) if isinstance(each, _SYMBOLS)]
        self._tensors = [i for i, each in enumerate(examples) if is_symbolic(each) and not isinstance(each, _SYMBOLS)]
        is_bounded = options.bounds is not None and bool(self._numbers or self._tensors)
        self._bounded = BoundedGraph(module, marks, weights, options, self._fallbacks) if is_bounded else None
        self._compiled: dict[Hashable, Callable[[list[Any]], Any]] = {}
        self._last_use: dict[Hashable, int] = {}
        self._calls = 0
        self._has_dropped = False
        self._lock = threading.RLock()

    def __call__(self, arguments: list[Any]) -> Any:
        if self._bounded and (function := self._bounded.find(arguments)):
            return function(arguments)
        key: Hashable = None
        if self._numbers or self._tensors:
            key = (*[arguments[i] for i in self._numbers], *[_geometry(arguments[i]) for i in self._tensors])
            self._calls = self._last_use[key] = self._calls + 1
        return (self._compiled.get(key) or self._compile(key, arguments))(arguments)

    def _compile(self, key: Hashable, arguments: list[Any]) -> Callable[[list[Any]], Any]:
        with self._lock, _disable_current_modes():
            if key not in self._compiled:
                module = self._module if key is None and self._is_decomposed else _specialized(self._module, arguments)
                partition = Partition(module)
                self._fallbacks.report(partition.refusals)
                compiled = assemble(partition, self._weights, self._options.runner, self._fallbacks)
                if len(self._compiled) == self._options.max_shapes:
                    self._drop_oldest()
                self._compiled[key] = compiled
            return self._compiled[key]

    def _drop_oldest(self) -> None:
        oldest = min(self._compiled, key=lambda key: self._last_use.get(key, 0))
        del self._compiled[oldest]
        self._last_use.pop(oldest, None)
        if not self._has_dropped:
            self._has_dropped = True
            warnings.warn(
                f"luminal has compiled one graph for more than {self._options.max_shapes} shapes or integer arguments, "
                'and keeps only the latest: pad the inputs to fewer shapes, or raise the option "max_shapes"',
                RuntimeWarning,
                stacklevel=2,
            )


def _specialized(module: fx.GraphModule, arguments: Sequence[Any]) -> fx.GraphModule:
    """Traced again, with constants in place of the symbols."""
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
    # Each tensor gets a stand-in of its own, since those that are one now may differ later.
    examples = [mode.from_tensor(each.detach()) if isinstance(each, torch.Tensor) else each for each in arguments]
    with mode, torch.no_grad():
        return make_fx(fx.Interpreter(module).run, decompositions(), "fake", _allow_non_fake_inputs=True)(*examples)
