"""ONNX's graphs and functions as plain objects, with their attributes and tensors decoded once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, helper

from luminal.graph import Unsupported
from luminal.onnx.storage import Storage
from luminal.onnx.tensors import Array


@dataclass(frozen=True)
class Attribute:
    """Inside a function, `reference` may name the attribute of the call that stands here."""

    kind: int
    value: Any
    reference: str = ""
    # What ONNX builds a function's definition from.
    serialized: bytes = b""


@dataclass(frozen=True)
class Operation:
    domain: str
    op: str
    label: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Attribute]
    overload: str


@dataclass(frozen=True)
class Body:
    inputs: list[str]
    outputs: list[str]
    operations: list[Operation]
    initializers: dict[str, Array] = field(default_factory=dict)

    def walk(self) -> Iterator[Operation]:
        """Those of nested graphs too."""
        for operation in self.operations:
            yield operation
            for attribute in operation.attributes.values():
                if isinstance(attribute.value, Body):
                    yield from attribute.value.walk()


@dataclass(frozen=True)
class Function:
    body: Body
    opsets: dict[str, int]
    defaults: dict[str, Attribute]


def read_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {read_domain(each.domain): each.version for each in imports}


def read_graph(graph: GraphProto, storage: Storage) -> Body:
    if graph.sparse_initializer:
        raise Unsupported(f"tensor {graph.sparse_initializer[0].values.name!r}: sparse tensors are not supported")
    return Body(
        [each.name for each in graph.input],
        [each.name for each in graph.output],
        [_read_node(node, storage) for node in graph.node],
        {tensor.name: storage.read(tensor) for tensor in graph.initializer},
    )


def read_function(function: FunctionProto, storage: Storage) -> Function:
    body = Body(list(function.input), list(function.output), [_read_node(node, storage) for node in function.node])
    defaults = {each.name: read_attribute(each, storage) for each in function.attribute_proto}
    return Function(body, read_opsets(function.opset_import), defaults)


def read_attribute(attribute: AttributeProto, storage: Storage) -> Attribute:
    kind = attribute.type
    if attribute.ref_attr_name:
        return Attribute(kind, None, attribute.ref_attr_name)
    if kind == AttributeProto.TENSOR:
        return Attribute(kind, storage.read(attribute.t))
    if kind in (AttributeProto.SPARSE_TENSOR, AttributeProto.SPARSE_TENSORS):
        raise Unsupported("sparse tensors are not supported")
    value = helper.get_attribute_value(attribute)
    if kind == AttributeProto.GRAPH:
        value = read_graph(value, storage)
    elif kind == AttributeProto.STRING:
        value = value.decode(errors="replace")
    elif kind == AttributeProto.STRINGS:
        value = [each.decode(errors="replace") for each in value]
    return Attribute(kind, value, serialized=attribute.SerializeToString())


def _read_node(node: NodeProto, storage: Storage) -> Operation:
    domain = read_domain(node.domain)
    name = node.name or next((output for output in node.output if output), "")
    label = f"{domain}{'.' if domain else ''}{node.op_type} {name!r}"
    try:
        attributes = {each.name: read_attribute(each, storage) for each in node.attribute}
    except (Unsupported, ValueError) as error:
        raise type(error)(f"{label}: {error}") from None
    return Operation(domain, node.op_type, label, list(node.input), list(node.output), attributes, node.overload)
