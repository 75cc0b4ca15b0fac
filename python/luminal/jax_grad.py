"""`luminal.grad`: JAX traces the function, and `luminal-autodiff` differentiates it."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax._src.ad_util import stop_gradient_p
from jax.extend.core import jaxpr_as_fun, primitives
from jax.interpreters import mlir

from luminal import jax_calls
from luminal._native import Error
from luminal.autodiff import differentiate
from luminal.graph import Definition
from luminal.jax_jit import Function, tracing
from luminal.jax_lowering import to_linalg


class Differentiated(NamedTuple):
    """`definition` takes the `constants` and the leaves. It gives the results and then the gradients."""

    definition: Definition
    constants: Sequence[Any]
    structure: Any
    results: Sequence[Any]


def trace(function: Callable[..., Any], leaves: Sequence[Any], wanted: int, has_aux: bool) -> Differentiated:
    """`function` takes the `leaves`, of which the first `wanted` get gradients."""
    if not wanted:
        raise Error("there is no array to take a gradient for")
    with tracing():
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*leaves)
    for type_ in traced.in_avals[:wanted]:
        if not jnp.issubdtype(type_.dtype, jnp.floating):
            raise Error(f"only floats have gradients, and an argument holds {type_.dtype}")
    if has_aux and not (isinstance(shapes, tuple | list) and len(shapes) == 2):
        raise Error("with has_aux, the function must return a pair")
    loss = shapes[0] if has_aux else shapes
    if not isinstance(loss, jax.ShapeDtypeStruct) or loss.shape or not jnp.issubdtype(loss.dtype, jnp.floating):
        raise Error(f"the function must return one float of shape () to have a gradient, not {loss}")
    if traced.effects:
        raise Error("the function has side effects, which a program cannot have")

    jaxpr = traced.jaxpr
    constants, inputs = ([_spec(each.aval) for each in listed] for listed in (jaxpr.constvars, jaxpr.invars))

    def main(given: Sequence[Any], arguments: Sequence[Any]) -> Any:
        return jax.core.eval_jaxpr(jaxpr, given, *arguments)

    text = to_linalg(main, (constants, inputs), rules=_RULES)
    definition = differentiate(text, range(len(constants), len(constants) + wanted))
    return Differentiated(definition, traced.consts, jax.tree.structure(shapes), traced.out_avals)


def _spec(type_: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(type_.shape, type_.dtype, weak_type=type_.weak_type)


def _log_add(a: Any, b: Any, log_of_base: float = 1) -> Any:
    large, small = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    return jnp.where(jnp.isnan(a - b), a + b, large + jnp.log1p(jnp.exp((small - large) * log_of_base)) / log_of_base)


def _asinh(x: Any) -> Any:
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    size = jnp.where(x < 0, -wide, wide)
    near = jnp.log1p(size + size * size / (1 + jnp.sqrt(1 + size * size)))
    result = jnp.where(size < 1e9, near, jnp.log(size) + math.log(2))
    return jnp.where(x < 0, -result, result).astype(x.dtype)


# JAX writes these with a maximum, `abs` or `sign`, whose slopes at a corner are not those of the whole.
_BODIES: dict[str, Callable[..., Any]] = {
    "logaddexp": _log_add,
    "logaddexp2": lambda a, b: _log_add(a, b, math.log(2)),
    "relu": lambda x: jnp.where(x <= 0, 0, x),
    "relu6": lambda x: jnp.where(x <= 0, 0, jnp.where(x >= 6, 6, x)),
}


def _emit_custom(context: Any, *arguments: Any, call_jaxpr: Any, **_: Any) -> Any:
    """JAX's own rules restate the derivative of a function's body, but for corners. Any other may say anything."""
    source = call_jaxpr.jaxpr.debug_info
    is_built_in = Path(source.func_filename or "").is_relative_to(Path(jax.__file__).parent)
    if not is_built_in or "bitcast_convert_type" in str(call_jaxpr):
        raise Error(
            f"{source.func_name} has a derivative rule of its own, which luminal.grad cannot follow: "
            "use luminal.jit(jax.grad(f))"
        )
    body = _BODIES.get(source.func_name)
    return mlir.lower_fun(body or jaxpr_as_fun(call_jaxpr), multiple_results=not body)(context, *arguments)


_RULES = (
    (stop_gradient_p, jax_calls.emit_stop),
    (primitives.asinh_p, mlir.lower_fun(_asinh, multiple_results=False)),
    (primitives.custom_jvp_call_p, _emit_custom),
    (primitives.custom_vjp_call_p, _emit_custom),
)


def gradient_function(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, with_value: bool, **options: Any
) -> Function:
    if not callable(function):
        raise Error(f"a gradient needs a function, not a {type(function).__name__}")
    numbers = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    if not all(type(number) is int for number in numbers):
        raise Error(f"argnums should be an integer or a sequence of them, not {argnums!r}")

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise Error(f"argnums is {argnums}, and the call has {len(args)} positional arguments")
        leaves, structure = jax.tree.flatten({number % len(args): args[number] for number in numbers})

        def flat(*values: Any) -> Any:
            given = structure.unflatten(values)
            return function(*(given.get(position, each) for position, each in enumerate(args)), **kwargs)

        found = trace(flat, leaves, len(leaves), has_aux)
        types = [*found.results, *map(jax.typeof, leaves)]
        results = jax_calls.call(found.definition, [*found.constants, *leaves], types)
        value = found.structure.unflatten(results[: len(found.results)])
        by_position = structure.unflatten(results[len(found.results) :])
        listed = tuple(by_position[number % len(args)] for number in numbers)
        gradients = listed if isinstance(argnums, Sequence) else listed[0]
        if with_value:
            return value, gradients
        return (gradients, value[1]) if has_aux else gradients

    return Function(differentiated, options.pop("static_argnums", None), options.pop("static_argnames", None), options)
