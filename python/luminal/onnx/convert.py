"""Walks a graph: each node becomes the ops of its rule, or is replaced by its function."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from luminal.graph import Graph, NotBounded, Unsupported, Value
from luminal.onnx import ops  # noqa: F401 (fills the table of rules)
from luminal.onnx.folding import fold
from luminal.onnx.node import NEWEST_OPSET, RULES, Check, Decide, Node, Output, Rule
from luminal.onnx.schemas import CAPTURED, Schema, find_schema
from luminal.onnx.syntax import Attribute, Body, Function, Operation
from luminal.onnx.tensors import Item, Tensor

MAX_NODES = 200_000
MAX_DEPTH = 64

# By domain, name and overload.
Functions = Mapping[tuple[str, str, str], Function]


@contextmanager
def blaming(operation: Operation) -> Iterator[None]:
    """Puts the node's name before the cause of a refusal."""
    try:
        yield
    except (NotBounded, Unsupported) as error:
        raise type(error)(f"{operation.label}: {error}") from None
    except (ValueError, IndexError, ArithmeticError) as error:
        raise ValueError(f"{operation.label}: {error}") from error


def find_rule(operation: Operation, schema: Schema) -> Rule | None:
    """None if the operator is converted through its definition."""
    if not operation.domain and operation.op in RULES and schema.version <= NEWEST_OPSET:
        return RULES[operation.op]
    if schema.has_definition:
        return None
    if not operation.domain and operation.op in RULES:
        raise Unsupported(f"version {schema.version} of this operator is not supported")
    raise Unsupported("this operator is not supported")


def check_operators(body: Body, opsets: Mapping[str, int], functions: Functions) -> None:
    """Refuses, before any shape is known, what no shape would make right."""
    pending, seen = [(body, opsets)], set()
    while pending:
        body, opsets = pending.pop()
        for operation in body.walk():
            key = (operation.domain, operation.op, operation.overload)
            if key not in functions:
                with blaming(operation):
                    find_rule(operation, find_schema(operation, opsets))
            elif key not in seen:
                seen.add(key)
                pending.append((functions[key].body, {**opsets, **functions[key].opsets}))


@dataclass(frozen=True)
class Scope:
    """`attributes` are those of the function call that is being expanded."""

    opsets: Mapping[str, int]
    names: ChainMap[str, Item] = field(default_factory=ChainMap)
    attributes: Mapping[str, Attribute] = field(default_factory=dict)

    def look_up(self, name: str) -> Item:
        if name and name not in self.names:
            raise ValueError(f"no input, initializer or earlier node gives {name!r}")
        return self.names[name] if name else None


class Converter:
    def __init__(self, graph: Graph, functions: Functions, decide: Decide) -> None:
        self._graph, self._functions, self._decide = graph, functions, decide
        self.checks: list[Check] = []
        self._initializers: dict[int, Tensor] = {}
        self._nodes = self._depth = 0

    def run(self, body: Body, scope: Scope, inputs: Mapping[str, Item]) -> list[Item]:
        inner = self._enter(body, scope, inputs)
        return [inner.look_up(name) for name in body.outputs]

    def _enter(self, body: Body, scope: Scope, inputs: Mapping[str, Item]) -> Scope:
        if self._depth == MAX_DEPTH:
            raise Unsupported(f"functions and graphs nest more than {MAX_DEPTH} deep")
        scope = replace(scope, names=scope.names.new_child())
        for name, array in body.initializers.items():
            # The steps of a loop share them.
            scope.names[name] = self._initializers.setdefault(id(array), Tensor.known(self._graph, array, str(name)))
        scope.names.update(inputs)
        self._depth += 1
        for operation in body.operations:
            self._nodes += 1
            if self._nodes > MAX_NODES:
                raise Unsupported(f"unrolled, the model has more than {MAX_NODES:,} nodes")
            with blaming(operation), self._graph.at(operation.label):
                outputs = self._convert(operation, scope)
                if any(operation.outputs[len(outputs) :]):
                    raise ValueError(f"it gives {len(outputs)} outputs, not {len(operation.outputs)}")
            scope.names.update(pair for pair in zip(operation.outputs, outputs, strict=False) if pair[0])
        self._depth -= 1
        return scope

    def _convert(self, operation: Operation, scope: Scope) -> list[Item]:
        inputs = [scope.look_up(name) for name in operation.inputs]
        given = self._attributes(operation, scope)
        if function := self._functions.get((operation.domain, operation.op, operation.overload)):
            inner = Scope({**scope.opsets, **function.opsets}, attributes=function.defaults | given)
            return self._call(function, inner, operation, inputs)
        schema = find_schema(operation, scope.opsets)
        schema.check(operation, given, inputs)
        attributes = schema.defaults | given
        convert = find_rule(operation, schema)
        if convert is None:
            function = schema.definition(operation, attributes, inputs, scope.names)
            inner = Scope({**scope.opsets, **function.opsets}, attributes=attributes)
            if any(callable(attribute.value) for attribute in given.values()):
                inner.names.update({CAPTURED + name: item for name, item in scope.names.items()})
            return self._call(function, inner, operation, inputs)
        values = {name: attribute.value for name, attribute in attributes.items()}
        node = Node(
            operation.op,
            operation.label,
            schema,
            self._graph,
            self._decide,
            self.checks,
            inputs,
            operation.outputs,
            values,
        )
        result = convert(node)
        outputs = [self._item(each, node) for each in (result if isinstance(result, tuple) else [result])]
        if node.varies:
            return outputs
        for output in outputs:
            if isinstance(output, Tensor):
                output.varies = False
        return fold(node, outputs)

    def _call(self, function: Function, scope: Scope, operation: Operation, inputs: list[Item]) -> list[Item]:
        body = function.body
        if len(inputs) > len(body.inputs):
            raise ValueError(f"it takes {len(body.inputs)} inputs, not {len(inputs)}")
        inner = self._enter(body, scope, dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False)))
        return [inner.look_up(wanted and name) for name, wanted in zip(body.outputs, operation.outputs, strict=False)]

    def _attributes(self, operation: Operation, scope: Scope) -> dict[str, Attribute]:
        attributes = {}
        for name, attribute in operation.attributes.items():
            if isinstance(attribute.value, Body):
                attributes[name] = replace(attribute, value=_Closure(self, attribute.value, scope))
            elif not attribute.reference:
                attributes[name] = attribute
            elif attribute.reference in scope.attributes:
                attributes[name] = scope.attributes[attribute.reference]
        return attributes

    def _item(self, output: Output, node: Node) -> Item:
        if isinstance(output, Value):
            return Tensor.computed(output, producer=node)
        return Tensor.known(self._graph, output) if isinstance(output, np.ndarray) else output


@dataclass(frozen=True)
class _Closure:
    """A graph attribute, which sees the names around its node."""

    converter: Converter
    body: Body
    scope: Scope

    def __call__(self, *inputs: Item) -> Sequence[Item]:
        names = [name for name in self.body.inputs if name not in self.body.initializers]
        if len(inputs) != len(names):
            raise ValueError(f"its graph must have {len(inputs)} inputs, not {len(names)}")
        return self.converter.run(self.body, self.scope, dict(zip(names, inputs, strict=True)))
