"""Calls from a JAX function to one that is written in MLIR. JAX knows no `luminal` ops, so it carries their text."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from luminal._native import Error
from luminal.graph import Definition

_DEFINITION = "luminal.definition"

_call = Primitive("luminal.grad")
_call.multiple_results = True
_call.def_abstract_eval(lambda *_, definition, types: types)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise Error("JAX cannot batch or differentiate luminal.grad: use jax.grad there")


ad.primitive_jvps[_call] = batching.fancy_primitive_batchers[_call] = _refuse


def call(definition: Definition, arguments: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """For a function that is being traced. `types` are those of the results."""
    return list(_call.bind(*arguments, definition=definition, types=tuple(types)))


def _emit_call(context: Any, *arguments: ir.Value, definition: Definition, **_: Any) -> Any:
    results = [mlir.aval_to_ir_type(context.module_context, each) for each in context.avals_out]
    attributes = {
        "call_target_name": ir.StringAttr.get(definition.name),
        _DEFINITION: ir.StringAttr.get(definition.text),
    }
    return ir.Operation.create("stablehlo.custom_call", results, list(arguments), attributes).results


mlir.register_lowering(_call, _emit_call)


def emit_stop(context: Any, x: ir.Value) -> Any:
    """The identity that `luminal-autodiff` passes no gradient through."""
    if not isinstance(x.type.element_type, ir.FloatType):
        return [x]
    name = "stop_" + hashlib.sha256(str(x.type).encode()).hexdigest()[:16]
    header = f"func.func private @{name}(%x: {x.type}) -> {x.type} attributes {{luminal.stop_gradient}}"
    return _emit_call(context, x, definition=Definition(name, f"{header} {{ return %x : {x.type} }}"))


def declare_callees(module: ir.Module) -> dict[str, str]:
    """Makes each such call one of a declared function, and gives the definitions by name."""
    definitions: dict[str, str] = {}

    def visit(op: ir.Operation) -> ir.WalkResult:
        if _DEFINITION not in op.attributes:
            return ir.WalkResult.ADVANCE
        name, results = op.attributes["call_target_name"].value, [result.type for result in op.results]
        with op.location:
            if name not in definitions:
                definitions[name] = op.attributes[_DEFINITION].value
                signature = ir.FunctionType.get([operand.type for operand in op.operands], results)
                func.FuncOp(name, signature, visibility="private", ip=ir.InsertionPoint(module.body))
            called = func.CallOp(results, ir.FlatSymbolRefAttr.get(name), list(op.operands), ip=ir.InsertionPoint(op))
        for old, new in zip(op.results, called.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return definitions


def with_definitions(text: str, definitions: Mapping[str, str]) -> str:
    """A printed module, with these in place of their declarations."""
    if not definitions:
        return text
    return re.sub(r"^ *func\.func private @(\w+)\(.*", lambda line: definitions.get(line[1], line[0]), text, flags=re.M)
