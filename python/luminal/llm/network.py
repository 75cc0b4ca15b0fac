"""The layers that an architecture is written in. They build one graph, for up to a number of tokens at a time."""

import math

from luminal import graph
from luminal.graph import Element, Graph, Value
from luminal.llm.checkpoint import Checkpoint
from luminal.llm.matrices import Activations, Matrix
from luminal.llm.weights import FLOATS, Weights


class Network:
    """The graph takes the tokens, their count, the position of the first, the length that the cache will have, and
    then the planes of `tensors`. It gives the logits, and updates `caches`. Activations are [tokens, width], in f32."""

    def __init__(self, checkpoint: Checkpoint, weights: Weights, tokens: int, context: int, scores_all: bool) -> None:
        self.config = checkpoint.config
        self.graph = Graph()
        self.tensors: dict[str, dict[str, Value]] = {}
        self.caches: list[tuple[Value, Value]] = []  # before and after
        self._checkpoint, self._weights, self._context, self._scores_all = checkpoint, weights, context, scores_all
        self._tokens = self.graph.input([tokens], Element.I32, "tokens")
        self._count, start, self._length = (self.graph.input([], Element.I32, n) for n in ("count", "start", "length"))
        # Clamped numbers can bound loops.
        self._start = graph.minimum(graph.maximum(start, 0), context - 1)
        self._activations: dict[str, Activations] = {}
        # As in llama.cpp, unless the weights are exact too.
        is_quantized = any(tensor.format not in FLOATS for tensor in checkpoint.tensors.values())
        self._cache_element = Element.F16 if is_quantized else Element.F32
        angles = self._positions([tokens, 1], 0).cast(Element.F32) * self.graph.constant(self.config.frequencies)
        self._cos, self._sin = (graph.stored(wave(angles)) for wave in (graph.cos, graph.sin))

    def has(self, name: str) -> bool:
        return f"{name}.weight" in self._checkpoint.tensors

    def embed(self, name: str) -> Value:
        return graph.stored(self._matrix(name, self.config.vocabulary, self.config.width).take(self._tokens))

    def linear(self, x: Value, name: str, rows: int) -> Value:
        """With the bias, if the checkpoint has one."""
        with self.graph.at(name):
            y = self._matrix(name, rows, x.shape[1]).times(self._activations.setdefault(x.name, Activations(x)))
            return y + self._vector(f"{name}.bias", rows) if f"{name}.bias" in self._checkpoint.tensors else y

    def rms_norm(self, x: Value, name: str) -> Value:
        with self.graph.at(name):
            factor = graph.rsqrt(graph.reduce_mean(x * x, -1) + self.config.epsilon)
            return x * factor.unsqueeze(-1) * self._vector(f"{name}.weight", x.shape[1])

    def rotate(self, x: Value) -> Value:
        """RoPE, which pairs the two halves of each head."""
        halves = x.reshape((x.shape[0], -1, 2, self.config.head_size // 2))
        sign = self.graph.iota([2, 1], lambda at: at[0] * 2 - 1, Element.I32).cast(Element.F32)
        cos, sin = (wave.reshape((x.shape[0], 1, 1, -1)) for wave in (self._cos, self._sin))
        return (halves * cos + halves.slice(2, step=-1) * sign * sin).reshape(x.shape)

    def attend(self, queries: Value, keys: Value, values: Value) -> Value:
        """Adds the keys and values to a cache of their own, and lets each token attend to those up to itself."""
        tokens, size = queries.shape[0], self.config.head_size
        with self.graph.at("attention"):
            queries, keys = graph.stored(queries), graph.stored(keys)
            keys, values = (
                cache.cast(Element.F32).unsqueeze(1) for cache in [self._remember(keys), self._remember(values)]
            )
            # The axes are tokens, key-value heads, the heads that share one, positions and features.
            heads = queries.reshape((tokens, self.config.kv_heads, -1, 1, size))
            scores = graph.reduce_sum(heads * keys, -1) * size**-0.5
            if tokens > 1:
                position = self.graph.position(scores.shape, 3, Element.I32)
                scores = graph.where(position <= self._positions(scores.shape, 0), scores, -math.inf)
            weights = graph.exp(scores - graph.reduce_max(self._in_cache(scores, -math.inf), 3).unsqueeze(-1))
            weights /= graph.reduce_sum(self._in_cache(weights, 0), 3).unsqueeze(-1)
            mixed = graph.reduce_sum(self._in_cache(weights.unsqueeze(-1) * values, 0), 3)
            return graph.stored(mixed.reshape(queries.shape))

    def wanted(self, x: Value) -> Value:
        """The rows whose logits are asked for."""
        return (
            x if self._scores_all or x.shape[0] == 1 else graph.stored(graph.take(x, (self._count - 1).reshape([1]), 0))
        )

    def text(self, logits: Value) -> str:
        results = [logits, *(after for _, after in self.caches)]
        return self.graph.text(results, updates={i: before for i, (before, _) in enumerate(self.caches, 1)})

    def _positions(self, shape: list[int] | tuple[int, ...], axis: int) -> Value:
        return self.graph.position(shape, axis, Element.I32) + self._start

    def _in_cache(self, x: Value, identity: float) -> Value:
        return graph.where(self.graph.position(x.shape, 3, Element.I32) < self._length, x, identity)

    def _remember(self, new: Value) -> Value:
        """The cache [key-value heads, context, features], with `new` from the first token's position on."""
        tokens, size = new.shape[0], self.config.head_size
        shape = (self.config.kv_heads, self._context, size)
        before = self.graph.input(shape, self._cache_element, f"cache{len(self.caches)}")
        row = self.graph.position(shape, 1, Element.I32) - self._start
        count = graph.minimum(graph.maximum(self._count, 0), tokens)
        head, feature = (self.graph.position(shape, axis) for axis in (0, 2))
        rows = graph.gather(new.reshape((tokens, -1, size)), [graph.minimum(row, self._count - 1), head, feature])
        after = graph.where((row >= 0) & (row < count), rows.cast(self._cache_element), before)
        self.caches.append((before, after))
        return after

    def _load(self, name: str, *shape: int) -> dict[str, Value]:
        if name not in self.tensors:
            planes = self._weights.load(name, self._checkpoint.tensor(name, *shape))
            self.tensors[name] = {key: self.graph.input(plane.shape, plane.element) for key, plane in planes.items()}
        return self.tensors[name]

    def _matrix(self, name: str, rows: int, columns: int) -> Matrix:
        planes = self._load(f"{name}.weight", rows, columns)
        return Matrix(self._checkpoint.tensors[f"{name}.weight"].format, rows, planes)

    def _vector(self, name: str, length: int) -> Value:
        planes = self._load(name, length)
        if "values" not in planes:
            raise self._checkpoint.unsupported(f"a quantised vector, {name}")
        return planes["values"].reshape([length]).cast(Element.F32)
