"""Turns a conversation into tokens by the model's chat template, which is untrusted code and runs in a sandbox."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.ext import Extension
from jinja2.sandbox import ImmutableSandboxedEnvironment

from luminal import Error
from luminal.llm.tokenizer import Tokenizer

_PRIVATE_USE = range(0xF0000, 0xFFFFE)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class _Generation(Extension):
    """`{% generation %}` marks the assistant's turns for fine-tuning, and changes no text."""

    tags = frozenset(["generation"])

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class Chat:
    def __init__(self, tokenizer: Tokenizer, name: str) -> None:
        self._tokenizer, self._name = tokenizer, name
        if tokenizer.template is None:
            raise Error(f"{name}: has no chat template, so its prompt must be plain text")
        # The settings and the names that `transformers` gives a template.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise_exception, strftime_now=time.strftime, **tokenizer.roles)
        try:
            self._template = environment.from_string(tokenizer.template)
        except (TemplateError, SyntaxError, RecursionError) as error:
            raise Error(f"{name}: its chat template is not valid: {error}") from None

    def render(self, messages: Sequence[Mapping[str, Any]]) -> str:
        """The conversation's text, up to where the assistant's answer begins."""
        try:
            return str(self._template.render(messages=messages, add_generation_prompt=True, tools=None, documents=None))
        except Exception as error:  # A template can cause any of Python's.
            raise Error(f"{self._name}: its chat template fails on these messages: {error}") from None

    def encode(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """Control tokens come from the template alone: a message that spells one cannot end its own turn."""
        for index, message in enumerate(messages):
            if not isinstance(message, Mapping) or not all(
                isinstance(message.get(k), str) for k in ("role", "content")
            ):
                raise Error(f"message {index} should be a mapping with the strings 'role' and 'content'")
        tokenizer, text = self._tokenizer, self.render(messages)
        disguise = _Disguise(tokenizer.control_pattern, text)
        disguised = disguise.apply(messages)
        if not disguise.originals:
            return tokenizer.encode(text, bos=False, controls=True)
        tokens = []
        for index, piece in enumerate(tokenizer.control_pattern.split(self.render(disguised))):
            tokens += [tokenizer.controls[piece]] if index % 2 else tokenizer.encode(disguise.undo(piece), bos=False)
        return tokens


class _Disguise:
    """Replaces each match of a pattern by its number, between two of a character that `text` does not hold."""

    def __init__(self, pattern: re.Pattern[str], text: str) -> None:
        self._pattern = pattern
        used = set(text)
        self._mark = next((mark for mark in map(chr, _PRIVATE_USE) if mark not in used), "")
        self.originals: list[str] = []

    def apply(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub(self._replace, value)
        if isinstance(value, Mapping):
            return {self.apply(key): self.apply(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.apply(entry) for entry in value]
        return value

    def undo(self, text: str) -> str:
        return re.sub(rf"{self._mark}(\d+){self._mark}", lambda match: self.originals[int(match[1])], text)

    def _replace(self, match: re.Match[str]) -> str:
        if not self._mark:
            raise Error("the messages spell a control token and use every private-use character")
        self.originals.append(match[0])
        return f"{self._mark}{len(self.originals) - 1}{self._mark}"
