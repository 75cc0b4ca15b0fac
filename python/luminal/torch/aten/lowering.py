"""Walks an FX graph, and says of each node whether it can be lowered."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_leaves

from luminal.graph import Graph, NotBounded, Shape, Unsupported, Value, at_bounds, same
from luminal.torch.aten.elements import to_element
from luminal.torch.aten.registry import LOWERINGS, Call
from luminal.torch.aten.sizes import Extents, to_extent

# The result's example says all that these keywords do, or they do not change its elements.
_DESCRIPTIONS = frozenset(
    {"device", "dtype", "implicit", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"}
)


def has_lowering(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.name() in LOWERINGS


def why_unsupported(node: fx.Node, extents: Extents = None) -> str | None:
    """`None` if `lower` takes the node. It finds out by lowering the node alone, so the two cannot disagree."""
    if node.op in ("placeholder", "output"):
        return None
    if node.target is operator.getitem:
        source = node.args[0]
        return why_unsupported(source, extents) if source.op == "call_function" else "it picks from a list of inputs"
    graph = Graph()

    def stand_in(source: fx.Node) -> Any:
        example = _example(source)
        if isinstance(example, bool | int | float):
            return example
        if extents is not None and isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
            return to_extent(example, extents)
        return graph.input(_shape(example, extents), to_element(example.dtype))

    try:
        _lower_node(graph, node, stand_in, extents)
    except (Unsupported, ValueError) as error:
        return str(error)
    except NotBounded as error:
        raise NotBounded(f"{node.target}: {error}") from None
    return None


def lower(graph: Graph, module: fx.GraphModule, inputs: Sequence[Value], extents: Extents = None) -> list[Value]:
    """Appends a module of functional ATen ops to `graph`. There is an input for each placeholder."""
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    values: dict[fx.Node, Any] = dict(zip(placeholders, inputs, strict=True))
    results: list[Value] = []
    for node in module.graph.nodes:
        if node.op == "output":
            results = [values[result] for result in tree_leaves(node.args)]
        elif node.target is operator.getitem:
            values[node] = values[node.args[0]][node.args[1]]
        elif node.op != "placeholder":
            try:
                with graph.at(node.name):
                    values[node] = _lower_node(graph, node, values.__getitem__, extents)
            except Unsupported as error:
                raise Unsupported(f"{node.target}: {error}") from None
    return results


def _lower_node(graph: Graph, node: fx.Node, value_of: Callable[[fx.Node], Any], extents: Extents) -> Any:
    if node.op == "get_attr":
        return _constant(graph, operator.attrgetter(node.target)(node.graph.owning_module))
    op = node.target
    if not isinstance(op, torch._ops.OpOverload):
        raise Unsupported("it is not an ATen operator")
    if op.name() == "aten::_assert_tensor_metadata":
        return None  # Tracing has checked it.
    if op.name() not in LOWERINGS:
        raise Unsupported(_why_absent(op))
    example = _example(node)
    examples = example if isinstance(example, list | tuple) else [example]
    _check_devices([*examples, *map(_example, node.all_input_nodes)])
    args, kwargs = fx.node.map_arg(_bind(node), value_of)
    if any(isinstance(arg, complex) for arg in (*args, *kwargs.values())):
        raise Unsupported("complex numbers are not supported")

    call = Call(graph, node, value_of, extents)
    if all(each is not None and 0 in at_bounds(_shape(each, extents)) for each in examples):
        computed: Any = [None] * len(examples)
    else:
        computed = LOWERINGS[op.name()](call, *args, **kwargs)
    computed = [computed] if isinstance(computed, Value) else list(computed)
    computed += [None] * (len(examples) - len(computed))
    results = [_conform(graph, value, each, extents) for value, each in zip(computed, examples, strict=False)]
    for position, result in enumerate(results):
        if result is None and examples[position] is not None and call.needs(position):
            raise Unsupported(f"its result {position} is read, which is not computed")
    return results if examples is example else results[0]


def _why_absent(op: Any) -> str:
    if torch.Tag.nondeterministic_seeded in op.tags:
        return "it draws random numbers"
    if torch.Tag.dynamic_output_shape in op.tags or torch.Tag.data_dependent_output in op.tags:
        return "its result's shape, or a Python number, depends on the data"
    return "it writes in place" if op._schema.is_mutable else "it has no lowering"


def _example(node: fx.Node) -> Any:
    if "val" in node.meta:
        return node.meta["val"]
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(node.graph.owning_module)
    raise Unsupported(f"the type of {node.name} is not known")


def _shape(example: Any, extents: Extents = None) -> Shape:
    if not isinstance(example, torch.Tensor):
        raise Unsupported(f"it needs a {type(example).__name__} that is not known while compiling")
    if example.layout != torch.strided or example.is_nested:
        raise Unsupported("sparse, nested and opaque tensors are not supported")
    if example.is_neg():
        raise Unsupported("lazily negated tensors are not supported")
    if extents is None and not all(isinstance(extent, int) for extent in example.shape):
        raise Unsupported(f"the shape {tuple(example.shape)} is not known while compiling")
    return tuple(to_extent(extent, extents) for extent in example.shape)


def _check_devices(examples: Sequence[Any]) -> None:
    """Eager lets a scalar on the CPU join tensors anywhere."""
    result, *others = [each for each in examples if isinstance(each, torch.Tensor)] or [None]
    for other in others:
        if result is not None and other.device != result.device and (other.ndim or other.device.type != "cpu"):
            raise Unsupported(f"it moves data from {other.device} to {result.device}")


def _bind(node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
    """The arguments in the order of the schema."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for position, formal in enumerate(node.target._schema.arguments):
        given = node.args[position] if position < len(node.args) else node.kwargs.get(formal.name, formal.default_value)
        if not formal.kwarg_only:
            args.append(given)
        elif formal.name not in _DESCRIPTIONS:
            kwargs[formal.name] = given
    return args, kwargs


def _conform(graph: Graph, value: Value | None, example: Any, extents: Extents) -> Value | None:
    if example is None:
        return None  # A gradient that was not asked for.
    if value is None and not (isinstance(example, torch.Tensor) and any(map(_is_zero, example.shape))):
        return None
    shape, element = _shape(example, extents), to_element(example.dtype)
    if value is None or 0 in at_bounds(shape):
        return graph.full(shape, 0, element)
    if [n for n in value.shape if not same(n, 1)] != [n for n in shape if not same(n, 1)]:
        raise Unsupported(f"its lowering has the shape {value.shape}, where PyTorch has {shape}")
    return value.cast(element).reshape(shape)


def _is_zero(extent: Any) -> bool:
    return isinstance(extent, int) and extent == 0


def _constant(graph: Graph, tensor: Any) -> Value:
    _shape(tensor)
    element = to_element(tensor.dtype)
    with unset_fake_temporarily():
        # NumPy has no bfloat16.
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()
    return graph.constant(array).cast(element)
