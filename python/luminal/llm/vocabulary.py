"""Builds a checkpoint's tokenizer, from tokenizer.json or from the vocabulary in a GGUF file."""

from typing import Any, NamedTuple

import numpy as np
import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from luminal import Error
from luminal.llm.checkpoint import Checkpoint
from luminal.llm.files import Settings, read_json, read_text
from luminal.llm.gguf import Gguf, Strings
from luminal.llm.huggingface import Folder
from luminal.llm.tokenizer import Tokenizer

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


class _Scheme(NamedTuple):
    """What the model's tokenizer.json says, and GGUF only names."""

    words: str | None = None  # how text is split before merging; by default as for GPT-2
    single_digits: bool = False  # split off before the words
    whole_words: bool = False  # a word of the vocabulary is one token, whatever the merges say
    composed: bool = False  # text is brought to Unicode's NFC
    add_bos: bool = False  # unless the file says


_LLAMA3 = _Scheme(_WORDS % r"\p{N}{1,3}", whole_words=True, add_bos=True)
_QWEN2 = _Scheme(_WORDS % r"\p{N}", composed=True)
_SCHEMES = {
    "llama-bpe": _LLAMA3,
    "llama3": _LLAMA3,
    "llama-v3": _LLAMA3,
    "smollm": _Scheme(single_digits=True),
    "qwen2": _QWEN2,
    "deepseek-r1-qwen": _QWEN2,
    "gpt-2": _Scheme(),
}

# Of GGUF's kinds of token.
_UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = 2, 3, 4, 5


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    if isinstance(checkpoint, Gguf):
        return _from_gguf(checkpoint.metadata)
    assert isinstance(checkpoint, Folder)
    return _from_folder(checkpoint)


def _from_gguf(metadata: Settings) -> Tokenizer:
    kind = metadata.text("tokenizer.ggml.model", "none")
    if kind in ("none", "no_vocab"):
        raise metadata.error("has no tokenizer, so it can only be benchmarked")
    if kind != "gpt2":
        kind = "SentencePiece" if kind == "llama" else repr(kind)
        raise metadata.error(
            f"its tokenizer is {kind}, and only byte-level BPE is read from GGUF; use the model's Hugging Face folder"
        )
    name = metadata.text("tokenizer.ggml.pre")
    if name not in _SCHEMES:
        raise metadata.error(f"its pre-tokenizer {name!r} is unknown; the known ones are {', '.join(_SCHEMES)}")
    tokens = _strings(metadata, "tokenizer.ggml.tokens")

    named = {}
    for role in ("bos", "eos", "eot", "eom", "unknown", "padding"):
        if (token := metadata.get(key := f"tokenizer.ggml.{role}_token_id")) is not None:
            if type(token) is int and 0 <= token < len(tokens):
                named[role] = token
            elif role not in ("unknown", "padding"):  # Converters have written -1 for those.
                raise metadata.wrong(key, f"below {len(tokens)}")
    roles = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
    return Tokenizer(
        _byte_level_bpe(metadata, tokens, _SCHEMES[name]),
        bos=named.get("bos"),
        add_bos=bool(np.all(metadata.get("tokenizer.ggml.add_bos_token", _SCHEMES[name].add_bos))),
        stops=[named[role] for role in ("eos", "eot", "eom") if role in named],
        roles={variable: tokens[named[role]] for variable, role in roles.items() if role in named},
        template=metadata.text("tokenizer.chat_template", "") or None,
    )


def _strings(metadata: Settings, key: str) -> list[str]:
    if not isinstance(strings := metadata.get(key), Strings):
        raise metadata.wrong(key, "an array of strings")
    return strings.decode()


def _byte_level_bpe(metadata: Settings, tokens: list[str], scheme: _Scheme) -> Any:
    kinds = metadata.get(key := "tokenizer.ggml.token_type", np.ones(len(tokens), np.int32))
    if not isinstance(kinds, np.ndarray) or len(kinds) != len(tokens):
        raise metadata.wrong(key, f"an array of {len(tokens)} integers")

    def of_kind(kind: int) -> list[str]:
        return [tokens[index] for index in np.flatnonzero(kinds == kind)]

    vocabulary = dict(zip(tokens, range(len(tokens)), strict=True))
    merges = [tuple(merge.split(" ")) for merge in _strings(metadata, "tokenizer.ggml.merges")]
    # Fillers up to the embedding's size have made-up texts, which must not be printed.
    for text in set(of_kind(_UNUSED)):
        del vocabulary[text]
    try:
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges, ignore_merges=scheme.whole_words))
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise metadata.error(f"its tokenizer's merges are damaged: {error}") from None
    steps = [pre_tokenizers.Digits(individual_digits=True)] if scheme.single_digits else []
    if scheme.words:
        steps.append(pre_tokenizers.Split(Regex(scheme.words), "isolated"))
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not scheme.words))
    backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
    backend.decoder = decoders.ByteLevel()
    if scheme.composed:
        backend.normalizer = normalizers.NFC()
    added = [AddedToken(text, special=True, normalized=False) for text in of_kind(_CONTROL) + of_kind(_UNKNOWN)]
    backend.add_tokens(added + [AddedToken(text, special=False, normalized=False) for text in of_kind(_USER_DEFINED)])
    return backend


def _from_folder(folder: Folder) -> Tokenizer:
    path = folder.path / "tokenizer.json"
    if not path.exists():
        raise folder.error("has no tokenizer.json, so it can only be benchmarked")
    text = read_text(path)
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise Error(f"{path}: is not a tokenizer: {error}") from None
    backend.no_truncation()
    backend.no_padding()

    settings = read_json(folder.path / "tokenizer_config.json", optional=True)
    roles = {}
    for role in ("bos_token", "eos_token", "unk_token", "pad_token"):
        if (token := settings.get(role)) is not None:
            roles[role] = settings.group(role).text("content") if isinstance(token, dict) else settings.text(role)
    bos, eos = (backend.token_to_id(roles[role]) if role in roles else None for role in ("bos_token", "eos_token"))
    # What tokenizer.json itself puts before a text.
    probe = backend.encode("a")
    adds_bos = probe.special_tokens_mask[:1] == [1]

    stops = [] if eos is None else [eos]
    for source in (folder.settings, read_json(folder.path / "generation_config.json", optional=True)):
        given = source.get("eos_token_id", [])
        stops += given if isinstance(given, list) else [given]
        if not all(type(token) is int for token in stops):
            raise source.wrong("eos_token_id", "a token or a list of tokens")
    return Tokenizer(
        backend,
        bos=probe.ids[0] if adds_bos else bos,
        add_bos=adds_bos or bool(settings.get("add_bos_token")),
        stops=stops,
        roles=roles,
        template=_template(folder, settings),
    )


def _template(folder: Folder, settings: Settings) -> str | None:
    if (path := folder.path / "chat_template.jinja").exists():
        return read_text(path)
    if isinstance(several := settings.get("chat_template"), list):
        defaults = [entry for entry in several if isinstance(entry, dict) and entry.get("name") == "default"]
        return Settings(settings.path, defaults[0]).text("template") if defaults else None
    return settings.text("chat_template", "") or None
