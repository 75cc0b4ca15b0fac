"""A model as its user sees it: prompts in, streams of text out."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from luminal import Error
from luminal.llm.checkpoint import Checkpoint, open_checkpoint
from luminal.llm.sampling import Sampler
from luminal.llm.tokenizer import Decoder, Tokenizer
from luminal.program import StrPath

if TYPE_CHECKING:
    from luminal.llm.chat import Chat

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]

DEFAULT_CONTEXT = 4096
_SCORED_AT_ONCE = 256  # bounds the logits in memory


class ContextError(Error):
    """The prompt, or the prompt and its answer, do not fit in the context."""


def load(model: StrPath, context: int | None = None, **options: Any) -> "Model":
    """Loads a GGUF file, a Hugging Face folder or a hub name. The options are those of `luminal.compile`.

    `context` is the most tokens of a prompt and its answer: by default the model's own limit, but at most 4096."""
    return Model(open_checkpoint(model), context, **options)


class Model:
    """Calls share one KV cache, and each computes only what follows the tokens that it has in common with the last."""

    def __init__(self, checkpoint: Checkpoint, context: int | None = None, **options: Any) -> None:
        from luminal.llm.engine import Engine

        self.checkpoint = checkpoint
        context = _choose_context(checkpoint, context)
        # These are built while the engine reads the weights. If one fails, its first use says so.
        pool = ThreadPoolExecutor(1)
        self._tokenizer = pool.submit(_load_tokenizer, checkpoint)
        self._chat = pool.submit(_load_chat, self._tokenizer, checkpoint.name)
        pool.shutdown(wait=False)
        self.engine = Engine(checkpoint, context, **options)
        self._cached: list[int] = []  # the first tokens in the engine's cache
        self._lock = threading.Lock()

    @property
    def context(self) -> int:
        return int(self.engine.context)

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer.result()

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        *,
        raw: bool = False,
    ) -> "Generation":
        """Streams the answer to a string, to a list of messages, or to a list of tokens.

        A string is a user's message if the model has a chat template and `raw` is not set, and otherwise is text to
        continue. The answer ends before a stop token or any string of `stop`, or after `max_tokens`."""
        sampler = Sampler(temperature, top_p, seed)
        if max_tokens is not None:
            _check_count("max_tokens", max_tokens, 0)
        stops = list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop] * (stop is not None)
        strings = [text for text in stops if isinstance(text, str) and text]
        if len(strings) < len(stops):
            raise Error(f"stop should be a string or a list of strings, none of them empty, not {stop!r}")
        tokens, continues = self._encode(prompt, raw)
        if not tokens:
            raise Error("the prompt is empty")
        if len(tokens) > self.context:
            raise self._context_error(f"the prompt has {len(tokens)} tokens, and the context holds {self.context}")
        decoder = Decoder(self.tokenizer, tokens if continues else ())
        return Generation(self._tokens(tokens, max_tokens, sampler), self.tokenizer.stops, decoder, strings)

    def perplexity(self, text: str, window: int = 512, max_windows: int | None = None) -> float:
        """As `llama-perplexity` measures it: the text is cut into whole windows, each is run on an empty cache with
        the start token in place of its first, and the predictions made in its second half count."""
        _check_count("the window", window, 3)
        if max_windows is not None:
            _check_count("max_windows", max_windows, 1)
        if window > self.context:
            raise self._context_error(f"the window has {window} tokens, and the context holds {self.context}")
        tokens = self._checked(self.tokenizer.encode(text))
        if len(tokens) < window:
            raise Error(f"the text has {len(tokens)} tokens, fewer than one window of {window}")
        half, losses = window // 2, []
        with self._lock:
            self._cached = []
            self.engine.prepare([half])
            for start in range(0, len(tokens) - window + 1, window)[:max_windows]:
                chunk = tokens[start : start + window]
                if self.tokenizer.bos is not None:
                    chunk[0] = self.tokenizer.bos
                self.engine.truncate(0)
                self.engine.feed(chunk[:half])
                for begin in range(half, window - 1, _SCORED_AT_ONCE):
                    end = min(begin + _SCORED_AT_ONCE, window - 1)
                    for logits, actual in zip(self.engine.score(chunk[begin:end]), chunk[begin + 1 :], strict=False):
                        shifted = logits - logits.max()
                        losses.append(math.log(np.exp(shifted).sum(dtype=np.float64)) - float(shifted[actual]))
        return float(np.exp(np.mean(losses)))

    def _encode(self, prompt: Any, raw: bool) -> tuple[list[int], bool]:
        """The tokens, and whether the answer continues their text."""
        if isinstance(prompt, str):
            if raw or self.tokenizer.template is None:
                return self._checked(self.tokenizer.encode(prompt)), True
            prompt = [{"role": "user", "content": prompt}]
        if not (isinstance(prompt, list | tuple) or (isinstance(prompt, np.ndarray) and prompt.ndim == 1)):
            raise Error(f"the prompt should be a string or a list of messages or tokens, not a {type(prompt).__name__}")
        if all(isinstance(token, Integral) for token in prompt):
            return self._checked([int(token) for token in prompt]), True
        if raw:
            raise Error("a raw prompt should be a string or a list of tokens")
        return self._checked(self._chat.result().encode(list(prompt))), False

    def _checked(self, tokens: list[int]) -> list[int]:
        size = self.checkpoint.config.vocabulary
        for token in tokens:
            if not 0 <= token < size:
                raise self.checkpoint.error(f"the token {token} is outside the model's vocabulary of {size}")
        return tokens

    def _tokens(self, tokens: list[int], most: int | None, sampler: Sampler) -> Iterator[int]:
        prompt = len(tokens)
        while (made := len(tokens) - prompt) != most:
            if len(tokens) > self.context:
                raise self._context_error(
                    f"the context of {self.context} tokens is full, after {prompt} of prompt and {made} generated"
                )
            with self._lock:
                # At every step, since another generation may have had the cache in between.
                fresh = self._rewind(tokens)
                if not made:
                    self.engine.prepare([len(fresh)] if most == 1 else [len(fresh), 1])
                logits = self.engine.feed(fresh)
                self._cached += fresh
                tokens.append(sampler(logits))
            yield tokens[-1]

    def _rewind(self, tokens: list[int]) -> list[int]:
        """Cuts the cache to what it shares with `tokens`, and gives the rest: at least the last, for its logits."""
        cached = self._cached
        shared = min(len(cached), len(tokens) - 1, self.engine.length)
        if cached[:shared] != tokens[:shared]:
            shared = next(index for index in range(shared) if cached[index] != tokens[index])
        del cached[shared:]
        if self.engine.length != shared:
            self.engine.truncate(shared)
        return tokens[shared:]

    def _context_error(self, cause: str) -> ContextError:
        most = self.checkpoint.config.context
        advice = f"ask for a larger context, up to {most}" if self.context < most else "that is the model's limit"
        return ContextError(f"{cause}; {advice}")


class Generation(Iterator[str]):
    """The pieces of an answer, each computed when it is asked for."""

    def __init__(self, tokens: Iterator[int], endings: frozenset[int], decoder: Decoder, stops: list[str]) -> None:
        self.tokens: list[int] = []  # so far, with the stop token if there was one
        self.reason: Literal["stop", "max_tokens"] | None = None  # why it ended
        self._pieces = self._until(stops, self._decode(tokens, endings, decoder))

    def __next__(self) -> str:
        return next(self._pieces)

    def _decode(self, tokens: Iterator[int], endings: frozenset[int], decoder: Decoder) -> Iterator[str]:
        try:
            for token in tokens:
                self.tokens.append(token)
                if token in endings:
                    self.reason = "stop"
                    break
                yield decoder.push(token)
            else:
                self.reason = "max_tokens"
        except ContextError:
            yield decoder.finish()
            raise
        yield decoder.finish()

    def _until(self, stops: list[str], pieces: Iterator[str]) -> Iterator[str]:
        held = ""  # what may yet turn out to begin a stop string
        try:
            for piece in pieces:
                held += piece
                if found := [index for stop in stops if (index := held.find(stop)) >= 0]:
                    held, self.reason = held[: min(found)], "stop"
                    break
                open_ends = (n for n in range(len(held)) if any(stop.startswith(held[n:]) for stop in stops))
                if safe := next(open_ends, len(held)):
                    yield held[:safe]
                    held = held[safe:]
        except ContextError:
            if held:
                yield held
            raise
        if held:
            yield held


def _choose_context(checkpoint: Checkpoint, context: int | None) -> int:
    if context is not None:
        _check_count("the context", context, 1)
    try:
        most = checkpoint.config.context
    except Error:
        # The engine raises this again, unless it has the better cause: an unknown architecture.
        return context or DEFAULT_CONTEXT
    if context is not None and context > most:
        raise ContextError(f"{checkpoint.name}: was trained for a context of {most} tokens, fewer than {context}")
    return int(context or min(most, DEFAULT_CONTEXT))


def _check_count(what: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{what} should be an integer of at least {least}, not {value!r}")


def _load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    try:
        from luminal.llm.vocabulary import load_tokenizer
    except ModuleNotFoundError as error:
        raise _missing(error) from error
    return load_tokenizer(checkpoint)


def _load_chat(tokenizer: Future[Tokenizer], name: str) -> "Chat":
    try:
        from luminal.llm.chat import Chat
    except ModuleNotFoundError as error:
        raise _missing(error) from error
    return Chat(tokenizer.result(), name)


def _missing(error: ModuleNotFoundError) -> Error:
    return Error(f"this needs the package {error.name}, which comes with the extra `llm` of luminal-mlir")
