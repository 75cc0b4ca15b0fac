"""Branches and loops. The program holds the branch that is taken and the steps that run."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from luminal import graph as g
from luminal.graph import Unsupported, Value
from luminal.onnx.node import MAX_STEPS, Node, Output, rule, unrolled
from luminal.onnx.tensors import Item, Tensor


def _holds(node: Node, condition: Item) -> bool:
    if not isinstance(condition, Tensor) or condition.dtype != np.bool_ or set(condition.shape) - {1}:
        raise ValueError("its condition must be one boolean")
    return bool(node.elements(condition).item())


def _stack(steps: Sequence[Item], axis: int) -> Tensor:
    tensors = [step for step in steps if isinstance(step, Tensor)]
    if len(tensors) < len(steps):
        raise ValueError("a scan output must be a tensor")
    return Tensor.computed(g.concatenate([each.value.unsqueeze(axis) for each in tensors], axis), tensors[0].dtype)


def _emptied(step: Item, axis: int) -> Tensor:
    """The scan output of no steps, given what one step would give."""
    stacked = _stack([step], axis)
    return Tensor.computed(stacked.value.slice(axis, 0, 0), stacked.dtype)


@contextmanager
def _not_run(node: Node) -> Iterator[None]:
    """A step that is converted only for its shapes cannot fail."""
    count = len(node.checks)
    yield
    del node.checks[count:]


@rule("If")
def _if(node: Node) -> tuple[Output, ...]:
    return tuple(node["then_branch" if _holds(node, node.items[0]) else "else_branch"]())


@rule("Loop")
def _loop(node: Node) -> tuple[Output, ...]:
    limit, conditional = node.integer("M") if node.has(0) else None, node.has(1)
    condition: Item = node.tensor(1) if conditional else Tensor.known(node.graph, np.array(True))
    state, rows = node.items[2:], []

    def body(step: int) -> list[Item]:
        outputs = list(node["body"](Tensor.known(node.graph, np.array(step, np.int64)), condition, *state))
        if len(outputs) <= len(state):
            raise ValueError(f"its graph must have at least {1 + len(state)} outputs, not {len(outputs)}")
        return outputs

    for step in itertools.count() if limit is None else range(limit) if conditional else unrolled(limit):
        if conditional and not _holds(node, condition):
            break
        if step == MAX_STEPS:
            raise Unsupported(f"it takes more than the {MAX_STEPS} steps that are unrolled")
        condition, *outputs = body(step)
        state, row = outputs[: len(state)], outputs[len(state) :]
        rows.append(row)
    if not rows and len(node.outputs) > len(state):
        with _not_run(node):
            return (*state, *(_emptied(each, 0) for each in body(0)[1 + len(state) :]))
    return (*state, *(_stack(column, 0) for column in zip(*rows, strict=True)))


def _scan(node: Node, state: Sequence[Item], scanned: Sequence[Tensor]) -> list[Item]:
    count, gathered = len(scanned), len(node.outputs) - len(state)
    axes = node.integers("scan_input_axes", count, [0] * count)
    backward = node.integers("directions" if node.version == 8 else "scan_input_directions", count, [0] * count)
    sources = [
        x.value.move_axis(axis, 0).slice(0, step=-1 if back else 1)
        for x, axis, back in zip(scanned, axes, backward, strict=True)
    ]
    steps = sources[0].shape[0]
    if any(source.shape[0] != steps for source in sources):
        raise ValueError(f"its scan inputs have the lengths {[source.shape[0] for source in sources]}")

    def element(source: Value, step: int) -> Value:
        return source.select(0, step) if steps else node.graph.full(source.shape[1:], 0, source.element)

    rows = []
    for step in unrolled(steps) or [0]:
        elements = [Tensor.computed(element(source, step), x.dtype) for source, x in zip(sources, scanned, strict=True)]
        with nullcontext() if steps else _not_run(node):
            outputs = node["body"](*state, *elements)
        if len(outputs) != len(node.outputs) or gathered < 0:
            raise ValueError(f"its graph has {len(outputs)} outputs for {len(node.outputs)}, with {len(state)} states")
        rows.append(outputs[len(state) :])
        state = outputs[: len(state)] if steps else state
    axes, backward = (node.integers(f"scan_output_{name}", gathered, [0] * gathered) for name in ("axes", "directions"))
    columns = zip(zip(*rows, strict=True), axes, backward, strict=True)
    return [
        *state,
        *(_stack(c[:: -1 if back else 1], axis) if steps else _emptied(c[0], axis) for c, axis, back in columns),
    ]


@rule("Scan")
def _scan_node(node: Node) -> tuple[Output, ...]:
    operands = [node.tensor(index) for index in range(node.version == 8, len(node.items))]
    states = len(operands) - node.integer("num_scan_inputs", least=1)
    if states < 0:
        raise ValueError(f"it has fewer than {node['num_scan_inputs']} inputs")
    if node.version > 8:
        return tuple(_scan(node, operands[:states], operands[states:]))
    # In opset 8, every tensor begins with a batch axis.
    if node.has(0) or not operands[0].shape[0]:
        raise Unsupported("sequence_lens and an empty batch are not supported")
    batches = [[Tensor.computed(x.value.select(0, row)) for x in operands] for row in unrolled(operands[0].shape[0])]
    results = [_scan(node, batch[:states], batch[states:]) for batch in batches]
    return tuple(_stack(column, 0) for column in zip(*results, strict=True))
