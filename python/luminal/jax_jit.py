"""`luminal.jit`: a JAX function that is compiled for each kind of arguments that it meets."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import MethodType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.config import trace_context

from luminal._native import Array, Error
from luminal.jax_lowering import lower
from luminal.program import Program, compile_text

_is_tracing = ContextVar("is_tracing", default=False)


@contextmanager
def tracing() -> Iterator[None]:
    """Meanwhile, a `Function` that is called is inlined."""
    token = _is_tracing.set(True)
    try:
        yield
    finally:
        _is_tracing.reset(token)


@dataclass(frozen=True)
class _Compiled:
    program: Program
    structure: Any
    types: Sequence[Any]  # of the results, as JAX sees them


class Function:
    """Takes and gives what the function under `jax.jit` does."""

    def __init__(
        self,
        function: Callable[..., Any],
        static_argnums: int | Iterable[int] | None,
        static_argnames: str | Iterable[str] | None,
        options: dict[str, Any],
    ) -> None:
        if not callable(function):
            raise Error(f"luminal.jit needs a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._numbers, self._names = _static_arguments(function, static_argnums, static_argnames)
        self._options = options
        self._compiled: dict[object, _Compiled] = {}
        self._lock = threading.Lock()

    @property
    def programs(self) -> list[Program]:
        """Those compiled so far, oldest first."""
        return [compiled.program for compiled in self._compiled.values()]

    def clear_cache(self) -> None:
        self._compiled.clear()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_tracing.get():
            return self._function(*args, **kwargs)
        static: dict[int | str, Any] = {n % len(args): args[n] for n in self._numbers if -len(args) <= n < len(args)}
        static |= {name: kwargs[name] for name in self._names if name in kwargs}
        dynamic = (
            [None if position in static else value for position, value in enumerate(args)],
            {name: value for name, value in kwargs.items() if name not in static},
        )
        leaves, structure = jax.tree.flatten(dynamic)
        types = tuple(map(type_of, leaves))
        # 1, 1.0 and True are equal, and give different programs.
        key = (structure, types, tuple((place, type(v), v) for place, v in static.items()), trace_context())
        try:
            compiled = self._compiled.get(key)
        except TypeError as error:
            raise Error(f"static arguments must be hashable: {error}") from error
        if compiled is None:
            with self._lock:
                compiled = self._compiled.get(key) or self._compile(dynamic, static, types)
                self._compiled[key] = compiled
        results = compiled.program.call_dlpack(*map(to_tensor, leaves, types))
        return compiled.structure.unflatten(map(_to_jax, results, compiled.types))

    def _compile(self, dynamic: Any, static: dict[int | str, Any], types: Sequence[Any]) -> _Compiled:
        leaves, structure = jax.tree.flatten_with_path(dynamic)

        def flat(*values: Any) -> Any:
            args, kwargs = structure.unflatten(values)
            for place, value in static.items():
                (args if isinstance(place, int) else kwargs)[place] = value
            return self._function(*args, **kwargs)

        inputs = [jax.ShapeDtypeStruct(type_.shape, type_.dtype, weak_type=type_.weak_type) for type_ in types]
        names = [("args", "kwargs")[path[0].idx] + jax.tree_util.keystr(path[1:]) for path, _ in leaves]
        with tracing():
            traced, results = jax.make_jaxpr(flat, return_shape=True)(*inputs)
        program = compile_text(*lower(traced, inputs, names), **self._options)
        return _Compiled(program, jax.tree.structure(results), traced.out_avals)


def _static_arguments(
    function: Callable[..., Any], numbers: int | Iterable[int] | None, names: str | Iterable[str] | None
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """As in JAX, if only one of the two is given, the other follows from the signature."""
    by_number = (numbers,) if isinstance(numbers, int) else tuple(numbers or ())
    by_name = (names,) if isinstance(names, str) else tuple(names or ())
    try:
        # JAX refuses those that the function does not have.
        jax.jit(function, static_argnums=by_number, static_argnames=by_name)
    except (TypeError, ValueError) as error:
        raise Error(str(error)) from error
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return by_number, by_name
    either = {number: p.name for number, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD}
    if numbers is None:
        by_number = tuple(number for number, name in either.items() if name in by_name)
    elif names is None:
        by_name = tuple(name for number, name in either.items() if number in by_number)
    return by_number, by_name


def type_of(leaf: Any) -> Any:
    if isinstance(leaf, jax.core.Tracer):
        raise Error(
            "a JAX transformation is tracing an argument: apply luminal.jit last, as in luminal.jit(jax.grad(f))"
        )
    try:
        return jax.typeof(leaf)
    except TypeError as error:
        raise Error(f"an argument holds a {type(leaf).__name__}, which is no array: make it static") from error


def is_key(type_: Any) -> bool:
    return not isinstance(type_.dtype, np.dtype)


def to_tensor(leaf: Any, type_: Any) -> Any:
    if is_key(type_):
        return jax.random.key_data(leaf)
    if isinstance(leaf, jax.Array) and leaf.dtype == type_.dtype and len(leaf.devices()) == 1:
        return leaf
    return np.asarray(leaf, type_.dtype)


def _to_jax(result: Array, type_: Any) -> Any:
    if type_.dtype == jax.dtypes.float0:
        return np.zeros(type_.shape, type_.dtype)
    array = jnp.from_dlpack(result)
    if is_key(type_):
        return jax.random.wrap_key_data(array, dtype=type_.dtype)
    if type_.weak_type:
        return jax.lax.convert_element_type_p.bind(array, new_dtype=type_.dtype, weak_type=True, sharding=None)
    return array
