"""Reading and writing at the positions that a tensor gives."""

from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Combine, Element, Value
from luminal.onnx.node import Node, rule


def _checked(node: Node, indices: Value, extent: int) -> Value:
    """Counted from the front."""
    node.require_range("an index", indices, -extent, extent - 1)
    return g.wrap_negative(indices, extent)


def _indices(node: Node, extent: int) -> Value:
    """The second input. A constant needs no check in the program."""
    known = node.tensor(1).constant
    if known is None or not known.size:
        return _checked(node, node.input(1), extent)
    if int(known.min()) < -extent or int(known.max()) >= extent:
        raise ValueError(f"an index lies outside [{-extent}, {extent - 1}]")
    return node.input(1) if known.min() >= 0 else g.wrap_negative(node.input(1), extent)


@rule("Gather")
def _gather(node: Node) -> Value:
    x, known = node.input(0), node.tensor(1).constant
    axis = x.axis(node["axis"])
    indices = _indices(node, x.shape[axis])
    if known is not None and known.size == 1:
        return x.select(axis, known.item()).reshape(x.shape[:axis] + known.shape + x.shape[axis + 1 :])
    return g.take(x, indices, axis)


def _element_indices(node: Node, x: Value, axis: int) -> Value:
    shape = node.input(1, rank=x.rank).shape
    if any(shape[each] > x.shape[each] for each in range(x.rank) if each != axis):
        raise ValueError(f"indices of shape {shape} do not fit into {x.shape}")
    return _indices(node, x.shape[axis])


@rule("GatherElements")
def _gather_elements(node: Node) -> Value:
    x = node.input(0)
    axis = x.axis(node["axis"])
    return g.take_along(x, _element_indices(node, x, axis), axis)


def _tuples(node: Node, extents: g.Shape) -> list[Value]:
    indices = node.input(1, least_rank=1)
    if indices.shape[-1] > len(extents):
        raise ValueError(f"cannot index {len(extents)} axes with {indices.shape[-1]} subscripts")
    return [_checked(node, indices.select(-1, axis), extents[axis]) for axis in range(indices.shape[-1])]


@rule("GatherND")
def _gather_nd(node: Node) -> Value:
    x, batch = node.input(0), node.integer("batch_dims", least=0)
    outer = node.input(1, least_rank=batch + 1).shape[:-1]
    if outer[:batch] != x.shape[:batch]:
        raise ValueError(f"the batch axes of {x.shape} and {node.input(1).shape} differ")
    subscripts = [node.graph.position(outer, axis) for axis in range(batch)] + _tuples(node, x.shape[batch:])
    return g.gather(x, subscripts) if subscripts else x.broadcast_to(outer + x.shape)


def _scatter(node: Node, shape: g.Shape, write: Callable[[Value, Value, Combine], Value]) -> Value:
    x, updates = node.input(0), node.input(2)
    if updates.shape != shape:
        raise ValueError(f"its updates must have the shape {shape}, not {updates.shape}")
    if node["reduction"] != "mean":
        ways: dict[str | None, Combine] = {None: "replace", "none": "replace", "add": "add", "mul": "mul"}
        return write(x, updates, node.choice("reduction", ways | {"max": "max", "min": "min"}))
    if x.element is Element.BOOL:
        raise ValueError("booleans have no mean")
    wide = x.widened().element if x.element.is_float else Element.U64 if x.element.is_unsigned else Element.I64
    count = write(node.graph.full(x.shape, 1, wide), node.graph.full(shape, 1, wide), "add")
    total = write(x.cast(wide), updates.cast(wide), "add")
    return (total / count if wide.is_float else g.floor_divide(total, count)).cast(x.element)


@rule("Scatter", "ScatterElements")
def _scatter_elements(node: Node) -> Value:
    axis = node.input(0).axis(node["axis"])
    indices = _element_indices(node, node.input(0), axis)
    return _scatter(node, indices.shape, lambda x, updates, way: g.scatter_along(x, indices, updates, axis, way))


@rule("ScatterND")
def _scatter_nd(node: Node) -> Value:
    shape = node.input(0).shape
    tuples, outer = _tuples(node, shape), node.input(1).shape[:-1]
    subscripts = [node.graph.full(outer, 0, Element.I64), *tuples]

    def write(x: Value, updates: Value, way: Combine) -> Value:
        return g.scatter(x.unsqueeze(0), subscripts, updates, way).reshape(shape)

    return _scatter(node, outer + shape[len(tuples) :], write)


def _per_batch(vector: Value, x: Value, axis: int) -> Value:
    if vector.shape != (x.shape[axis],):
        raise ValueError(f"a batch of {x.shape[axis]} cannot have positions of shape {vector.shape}")
    return vector.view(x.shape, lambda at: [at[axis]])


@rule("TensorScatter")
def _tensor_scatter(node: Node) -> Value:
    cache, update = node.input(0), node.input(1, rank=node.input(0).rank)
    axis = cache.axis(node["axis"])
    length, room = update.shape[axis], cache.shape[axis]
    if axis == 0 or length > room or g.replaced(update.shape, axis, room) != cache.shape:
        raise ValueError(f"cannot write {update.shape} into {cache.shape} along axis {axis}")
    if not update.size:
        return cache
    source = node.graph.position(cache.shape, axis)
    source = source - _per_batch(node.input(2), cache, 0) if node.has(2) else source
    if node.one_of("mode", "linear", "circular") == "circular":
        source = g.floor_mod(source, room)
    elif node.has(2):
        node.require_range("a write index", node.input(2), 0, room - length)
    return g.where((source >= 0) & (source < length), g.take_along(update, source, axis), cache)


@rule("ReverseSequence")
def _reverse_sequence(node: Node) -> Value:
    x, time = node.input(0, least_rank=2), node.one_of("time_axis", 0, 1)
    lengths, step = (
        _per_batch(node.input(1), x, node.one_of("batch_axis", 1 - time)),
        node.graph.position(x.shape, time),
    )
    node.require_range("a length", node.input(1), 0, x.shape[time])
    return g.take_along(x, g.where(step < lengths, lengths - 1 - step, step), time)


@rule("OneHot")
def _one_hot(node: Node) -> Value:
    depth, values = node.integer("depth", least=0), node.input(2).reshape([2])
    indices = node.input(0).cast(Element.I64).unsqueeze(node["axis"])
    indices = g.wrap_negative(indices, depth) if node.version >= 11 else indices
    axis = indices.axis(node["axis"])
    hot = g.equal(indices, node.graph.position(g.replaced(indices.shape, axis, depth), axis))
    return g.where(hot, values.select(0, 1), values.select(0, 0))
