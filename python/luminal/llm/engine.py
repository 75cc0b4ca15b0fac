"""Runs a model on its KV cache, through a few programs for different numbers of tokens."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from luminal import Error, Resident
from luminal.llm import architectures
from luminal.llm.checkpoint import Checkpoint
from luminal.llm.network import Network
from luminal.llm.store import Store
from luminal.llm.weights import Weights
from luminal.program import Device, Program, compile_text

# The most tokens of each program, and its share of the budget.
VARIANTS = {1: 0.4, 32: 0.2, 512: 0.4}
# The logits of more tokens at once would take much memory.
_SCORED_TOKENS = 128
_USUAL_BUDGET = 10


class _Variant(NamedTuple):
    program: Program
    tokens: NDArray[np.int32]
    weights: list[Resident]
    logits: NDArray[np.float32]


class Engine:
    """`options` are those of `luminal.compile`. One thread at a time may use it."""

    def __init__(self, checkpoint: Checkpoint, context: int, **options: Any) -> None:
        self._forward = architectures.find(checkpoint)
        device = Device(options.pop("device", None), options.pop("threads", None))
        self._checkpoint, self._options = checkpoint, {**options, "device": device}
        self._store = Store(checkpoint, self._options)
        self._budget = _USUAL_BUDGET if options.get("budget") is None else float(options["budget"])
        self._weights = Weights(device)
        self._variants: dict[tuple[int, bool], _Variant] = {}
        self._caches: list[Resident] = []
        self.context = context
        self.length = 0

    @property
    def weight_bytes(self) -> int:
        """What one token reads. That is only a row of the embeddings, unless they also give the logits."""
        tensors = self._checkpoint.tensors
        unread = tensors["token_embd.weight"].nbytes if "output.weight" in tensors else 0
        return sum(tensor.nbytes for tensor in tensors.values()) - unread

    def truncate(self, length: int) -> None:
        if not 0 <= length <= self.length:
            raise Error(f"the cache holds {self.length} tokens, so it cannot be cut to {length}")
        self.length = length

    def prepare(self, counts: Iterable[int]) -> None:
        """Compiles now what feeds of these sizes would."""
        for count in counts:
            for chunk in _chunks(range(count), max(VARIANTS)):
                self._variant_for(len(chunk))

    def feed(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """The logits after the last token. The next call overwrites them."""
        self._check(tokens)
        for chunk in _chunks(tokens, max(VARIANTS)):
            logits = self._run(self._variant_for(len(chunk)), chunk)
        return logits[0]  # type: ignore[no-any-return]

    def score(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """The logits after each token."""
        self._check(tokens)
        variant = self._variant(_SCORED_TOKENS, share=1, scores_all=True)
        return np.concatenate(
            [self._run(variant, chunk)[: len(chunk)].copy() for chunk in _chunks(tokens, _SCORED_TOKENS)]
        )

    def _check(self, tokens: Sequence[int]) -> None:
        if len(tokens) == 0:
            raise Error("there are no tokens to feed")
        if self.length + len(tokens) > self.context:
            raise Error(f"{self.length + len(tokens)} tokens do not fit the context of {self.context}")
        vocabulary = self._checkpoint.config.vocabulary
        for token in (min(tokens), max(tokens)):
            if not 0 <= token < vocabulary:
                raise Error(f"token {token} is outside the vocabulary of {vocabulary}")

    def _run(self, variant: _Variant, tokens: Sequence[int]) -> NDArray[np.float32]:
        count = len(tokens)
        variant.tokens[:count] = tokens
        sizes = (np.array(size, np.int32) for size in (count, self.length, self.length + count))
        variant.program.run([variant.tokens, *sizes, *variant.weights], [variant.logits, *self._caches])
        self.length += count
        return variant.logits

    def _variant_for(self, count: int) -> _Variant:
        most = min(most for most in VARIANTS if most >= count)
        return self._variant(most, VARIANTS[most], scores_all=False)

    def _variant(self, most: int, share: float, scores_all: bool) -> _Variant:
        key = (min(most, self.context), scores_all)
        if key not in self._variants:
            try:
                self._variants[key] = self._load(*key, share * self._budget)
            except BaseException:
                self._weights.cancel()
                raise
        return self._variants[key]

    def _load(self, tokens: int, scores_all: bool, budget: float) -> _Variant:
        name = f"{tokens} {self.context} {scores_all}"
        if found := self._store.find(name, budget):
            program, tensors = found
        else:
            program, tensors = self._compile(tokens, scores_all, budget)
            self._store.add(name, budget, program, tensors)
        logits, *caches = program.results
        if not self._caches:
            self._caches = [self._weights.zeros(cache.shape, cache.dtype) for cache in caches]
        planes = [self._weights.load(name, self._checkpoint.tensors[name]) for name in tensors]
        weights = [plane.resident() for fields in planes for plane in fields.values()]
        return _Variant(program, np.zeros(tokens, np.int32), weights, np.empty(logits.shape, np.float32))

    def _compile(self, tokens: int, scores_all: bool, budget: float) -> tuple[Program, list[str]]:
        net = Network(self._checkpoint, self._weights, tokens, self.context, scores_all)
        logits = self._forward(net)
        if unused := sorted(self._checkpoint.tensors.keys() - {*net.tensors, "rope_freqs.weight"}):
            raise self._checkpoint.unsupported(f"the tensor {unused[0]}")
        return compile_text(net.text(logits), **{**self._options, "budget": budget}), list(net.tensors)


def _chunks(tokens: Sequence[int], most: int) -> Iterator[Sequence[int]]:
    return (tokens[first : first + most] for first in range(0, len(tokens), most))
