"""Turns text into tokens, and a stream of tokens back into text."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from luminal import Error

# Files often name only one of the tokens with which their model ends a turn.
_ENDINGS = frozenset(["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "</s>"])

_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    def __init__(
        self,
        backend: Any,
        *,
        bos: int | None,
        add_bos: bool,
        stops: Iterable[int],
        roles: Mapping[str, str],
        template: str | None,
    ) -> None:
        self._backend = backend  # a `tokenizers.Tokenizer`
        self._lock = threading.Lock()
        added = backend.get_added_tokens_decoder()
        self.controls: Mapping[str, int] = {token.content: index for index, token in added.items() if token.special}
        self.bos = bos if add_bos else None  # what a text starts with
        self.stops = frozenset([*stops, *(index for text, index in self.controls.items() if text in _ENDINGS)])
        self.roles = roles  # `bos_token` and the like, for the template
        self.template = template

    @cached_property
    def control_pattern(self) -> re.Pattern[str]:
        """Matches a control token's text, as its only group."""
        longest_first = sorted(self.controls, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def encode(self, text: str, *, bos: bool = True, controls: bool = False) -> list[int]:
        """`bos` puts the start token first if the model wants one. Text that spells a control token, such as
        `<|im_end|>`, stays text unless `controls` is set."""
        if not isinstance(text, str):
            raise Error(f"the text should be a string, not a {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the text is not valid UTF-8: it holds {text[error.start]!r}") from None
        with self._lock:
            self._backend.encode_special_tokens = not controls
            tokens: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        return [self.bos, *tokens] if bos and self.bos is not None else tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """Leaves out control tokens, and those that only pad the vocabulary."""
        if stray := [token for token in tokens if not 0 <= token < 2**32]:
            raise Error(f"{stray[0]} is not a token")
        with self._lock:
            return str(self._backend.decode(list(tokens), skip_special_tokens=True))


class Decoder:
    """Gives the text of tokens as they come, in whole characters only.

    A token's text can depend on those before it, so each piece is decoded behind the one before."""

    def __init__(self, tokenizer: Tokenizer, before: Sequence[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._given = list(before)
        self._held: list[int] = []

    def push(self, token: int) -> str:
        self._held.append(token)
        text = self._held_text()
        if not text or text.endswith(_REPLACEMENT):
            return ""
        self._given, self._held = self._held, []
        return text

    def finish(self) -> str:
        """What was held back, without a last character that was cut short."""
        return self._held_text().rstrip(_REPLACEMENT)

    def _held_text(self) -> str:
        given, whole = self._tokenizer.decode(self._given), self._tokenizer.decode(self._given + self._held)
        return whole[len(given if whole.startswith(given) else given.rstrip(_REPLACEMENT)) :]
