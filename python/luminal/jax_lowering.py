"""From a traced JAX function to linalg."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.mlir import LoweringParameters
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from luminal._native import Error
from luminal.jax_calls import declare_callees, with_definitions

# A larger constant is handed over as a parameter, not as text.
MAX_INLINE_ELEMENTS = 4096

stablehlo.register_stablehlo_passes()


def lower(traced: Any, inputs: Sequence[jax.ShapeDtypeStruct], names: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The text and the parameters of a closed jaxpr."""
    if traced.effects:
        raise Error("the function has side effects, which a program cannot have")
    constants = list(traced.consts)
    if any(isinstance(constant, jax.core.Tracer) for constant in constants):
        raise Error("the function uses a value that a JAX transformation is tracing: apply luminal.jit last")
    large = [position for position, constant in enumerate(constants) if _is_large(constant)]
    # JAX's own arrays cannot change, so only the others are copied.
    weights = [c if isinstance(c := constants[position], jax.Array) else jnp.array(c) for position in large]

    def main(arguments: Sequence[Any], given: Sequence[Any]) -> Any:
        bound = dict(zip(large, given, strict=True))
        return jax.core.eval_jaxpr(traced.jaxpr, [bound.get(i, c) for i, c in enumerate(constants)], *arguments)

    specs = [jax.ShapeDtypeStruct(weight.shape, weight.dtype) for weight in weights]
    parameters = {f"constant {position}": weight for position, weight in zip(large, weights, strict=True)}
    labels = [("luminal.name", name) for name in names] + [("luminal.parameter", name) for name in parameters]
    return to_linalg(main, (list(inputs), specs), labels), parameters


def _is_large(constant: Any) -> bool:
    return bool(constant.size > MAX_INLINE_ELEMENTS and not jnp.issubdtype(constant.dtype, jax.dtypes.extended))


def to_linalg(
    function: Callable[..., Any], specs: Sequence[Any], labels: Sequence[tuple[str, str]] = (), rules: Any = None
) -> str:
    """`labels` has an attribute for each argument, and `rules` has pairs of a primitive and its lowering."""
    traced = jax.jit(function, keep_unused=True).trace(*specs)
    parameters = LoweringParameters(override_lowering_rules=rules)
    module = traced.lower(lowering_platforms=("cpu",), _private_parameters=parameters).compiler_ir()
    with module.context:
        definitions = declare_callees(module)
        try:
            _run(module, "inline,func.func(chlo-legalize-to-stablehlo)")
            module.operation.walk(_drop_sharding)
            module.operation.walk(_widen_integer_factors)
            _run(module, "stablehlo-legalize-to-linalg,canonicalize")
        except ir.MLIRError as error:
            raise Error(f"JAX cannot write this function as linalg: {error}") from error
        main = ir.SymbolTable(module.operation)["main"]
        attributes = [ir.DictAttr.get({key: ir.StringAttr.get(name)}) for key, name in labels]
        attributes += [ir.DictAttr.get()] * (len(main.type.inputs) - len(labels))
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(attributes)
        if "res_attrs" in main.attributes:
            del main.attributes["res_attrs"]
        if definitions:
            main.attributes["luminal.recomputes"] = ir.UnitAttr.get()
        return with_definitions(str(module.operation.get_asm(enable_debug_info=True)), definitions)


def _run(module: ir.Module, passes: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def _drop_sharding(op: ir.Operation) -> ir.WalkResult:
    """A program has one device. JAX states a sharding even then, for random keys."""
    if op.name == "sdy.sharding_constraint":
        op.result.replace_all_uses_with(op.operands[0])
    if op.name in ("sdy.sharding_constraint", "sdy.mesh"):
        op.erase()
    return ir.WalkResult.ADVANCE


def _widen_integer_factors(op: ir.Operation) -> ir.WalkResult:
    """The conversion to linalg would extend unsigned factors as if they had a sign."""
    if op.name in ("stablehlo.dot_general", "stablehlo.convolution"):
        element = op.result.type.element_type
        for position, factor in enumerate(op.operands):
            if isinstance(factor.type.element_type, ir.IntegerType) and factor.type.element_type != element:
                with ir.InsertionPoint(op), op.location:
                    op.operands[position] = stablehlo.convert(
                        ir.RankedTensorType.get(factor.type.shape, element), factor
                    )
    return ir.WalkResult.ADVANCE
