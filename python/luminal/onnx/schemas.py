"""What the onnx package says of each operator: its operands, its attributes and its definition as a function."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, defs, helper

from luminal.graph import Unsupported, is_dynamic
from luminal.onnx.storage import Storage
from luminal.onnx.syntax import Attribute, Function, Operation, read_attribute, read_function
from luminal.onnx.tensors import Item, Tensor, code_of, type_name

# Marks a name that a graph attribute takes from the caller, once that graph is part of a definition.
CAPTURED = "captured/"


class Schema:
    """One version of an operator."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self._schema = schema
        self._inputs, self._attributes = schema.inputs, schema.attributes
        self._types = [formal.types for formal in self._inputs]
        self.version: int = schema.since_version
        self.input_names: list[str] = [formal.name for formal in self._inputs]
        self.has_definition: bool = schema.has_function or schema.has_context_dependent_function
        self.defaults = {
            name: read_attribute(attribute.default_value, Storage())
            for name, attribute in self._attributes.items()
            if attribute.default_value.name
        }

    def check(self, operation: Operation, attributes: Mapping[str, Attribute], inputs: Sequence[Item]) -> None:
        schema = self._schema
        if not schema.min_input <= len(inputs) <= schema.max_input:
            raise ValueError(f"it cannot have {len(inputs)} inputs")
        if not schema.min_output <= len(operation.outputs) <= schema.max_output:
            raise ValueError(f"it cannot have {len(operation.outputs)} outputs")
        for name, attribute in attributes.items():
            if name not in self._attributes:
                raise ValueError(f"version {self.version} of this operator has no attribute {name!r}")
            if attribute.kind != self._attributes[name].type.value:
                raise ValueError(f"its attribute {name!r} must be of type {self._attributes[name].type.name}")
        for name, formal in self._attributes.items():
            if formal.required and name not in attributes:
                raise ValueError(f"it lacks the attribute {name!r}")
        self._check_types(operation, inputs)

    def _check_types(self, operation: Operation, inputs: Sequence[Item]) -> None:
        bound: dict[str, str] = {}
        for position, item in enumerate(inputs):
            index = min(position, len(self._inputs) - 1)
            formal, allowed = self._inputs[index], self._types[index]
            if not operation.inputs[position] and formal.option.name == "Single":
                raise ValueError(f"it lacks the input {formal.name!r}")
            if not item:
                continue
            first = item if isinstance(item, Tensor) else item[0]
            name = f"tensor({type_name(code_of(first.dtype))})"
            name = name if first is item else f"seq({name})"
            if name not in allowed and f"optional({name})" not in allowed:
                raise ValueError(f"its input {formal.name!r} cannot be a {name}")
            if formal.is_homogeneous and bound.setdefault(formal.type_str, name) != name:
                raise ValueError(
                    f"its input {formal.name!r} is a {name}, but an earlier one a {bound[formal.type_str]}"
                )

    def definition(
        self,
        operation: Operation,
        attributes: Mapping[str, Attribute],
        inputs: Sequence[Item],
        outer: Mapping[str, Any],
    ) -> Function:
        """The function that a node stands for. Names that its graphs take from `outer` get the prefix `CAPTURED`."""
        schema = self._schema
        if schema.has_function:
            return _read_definition(schema.get_function_with_opset_version(max(schema.function_opset_versions)))
        node = NodeProto(op_type=operation.op, domain=operation.domain)
        node.input.extend(name and f"input{index}" for index, name in enumerate(operation.inputs))
        node.output.extend(name and f"output{index}" for index, name in enumerate(operation.outputs))
        for name, attribute in attributes.items():
            node.attribute.append(AttributeProto.FromString(attribute.serialized))
            node.attribute[-1].name = name
            if attribute.kind == AttributeProto.GRAPH:
                _mark_captured(node.attribute[-1].g, outer)
        version = max(schema.context_dependent_function_opset_versions)
        types = [_type_proto(item).SerializeToString() for item in inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
        except Exception as error:  # Each builder throws a C++ exception of its own choice.
            raise ValueError(f"ONNX rejects it: {error}") from None
        function = _read_definition(body)
        if not function.body.operations:
            raise ValueError("ONNX has no definition for these attributes and input types")
        return function


@functools.cache
def _schema_at(domain: str, op: str, opset: int) -> Schema:
    newest = defs.C.schema_version_map().get(domain, (0, opset))[1]
    if opset > newest:
        raise Unsupported(f"the model has opset {opset}, and the installed onnx package ends at {newest}")
    if not defs.has(op, domain):
        raise Unsupported("this operator is not supported")
    if opset < 1 or not defs.has(op, opset, domain):
        raise ValueError(f"opset {opset} has no such operator")
    return Schema(defs.get_schema(op, opset, domain))


def find_schema(operation: Operation, opsets: Mapping[str, int]) -> Schema:
    if not isinstance(operation.op, str) or not isinstance(operation.domain, str):
        raise ValueError("its operator's name is not UTF-8")
    if operation.domain not in opsets:
        raise ValueError(f"the model imports no opset of the domain {operation.domain!r}")
    return _schema_at(operation.domain, operation.op, opsets[operation.domain])


@functools.lru_cache(maxsize=64)
def _read_definition(serialized: bytes) -> Function:
    return read_function(FunctionProto.FromString(serialized), Storage())


def _type_proto(item: Item) -> TypeProto:
    if isinstance(item, list):
        element = helper.make_tensor_type_proto(code_of(item[0].dtype), None) if item else TypeProto()
        return helper.make_sequence_type_proto(element)
    if item is None:
        return TypeProto()
    shape = [str(extent) if is_dynamic(extent) else extent for extent in item.shape]
    return helper.make_tensor_type_proto(code_of(item.dtype), shape)


def _mark_captured(graph: GraphProto, outer: Mapping[str, Any], local: frozenset[str] = frozenset()) -> None:
    local |= {each.name for each in (*graph.input, *graph.initializer)}
    local |= {name for node in graph.node for name in node.output}

    def marked(name: str) -> str:
        return CAPTURED + name if name in outer and name not in local else name

    for output in graph.output:
        output.name = marked(output.name)
    for node in graph.node:
        node.input[:] = [marked(name) for name in node.input]
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                _mark_captured(attribute.g, outer, local)
