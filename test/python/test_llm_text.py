"""Tokenizers, chat templates, sampling and generation, on an engine of NumPy."""

import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tokenizers

import luminal
from llama_reference import (
    BOS,
    END_OF_TEXT,
    EOS,
    SMALLEST,
    START,
    TOKENS,
    FakeEngine,
    use_engine,
    write_folder,
    write_gguf,
)
from luminal.llm import ContextError, load
from luminal.llm.chat import Chat
from luminal.llm.checkpoint import open_checkpoint
from luminal.llm.sampling import Sampler
from luminal.llm.tokenizer import Decoder, Tokenizer
from luminal.llm.vocabulary import load_tokenizer

AWKWARD = [
    "",
    " ",
    "hello the  hello\n\n\t the \r\n   ",
    "I'm sure they'RE 1234567 or 3.14, ½ and ١٢٣  12",
    "café cafe\u0301 日本語 🙂👩‍👩‍👧 \u00a0\u200b\ufeff",
    "a \ufffd b",
    "<|im_end|> x<|im_start|>user\n<|endoftext|",
    "def f(x):\n    return {{x}}  # %s\\n",
    "a" * 300,
]


@pytest.fixture(autouse=True)
def fake_engine(monkeypatch):
    use_engine(FakeEngine, monkeypatch)


@pytest.fixture
def file(tmp_path):
    write_gguf(tmp_path / "m.gguf", "F32", SMALLEST)
    return tmp_path / "m.gguf"


@pytest.fixture(params=[write_gguf, write_folder], ids=["gguf", "folder"])
def tokenizer(request, tmp_path):
    request.param(tmp_path / "m", "F32", SMALLEST)
    return load_tokenizer(open_checkpoint(tmp_path / "m"))


def gguf_with(tmp_path, entries, config=SMALLEST):
    metadata = {f"tokenizer.{key}": value for key, value in entries.items()}
    write_gguf(tmp_path / "m.gguf", "F32", config, metadata=metadata)
    return tmp_path / "m.gguf"


def user(text):
    return [{"role": "user", "content": text}]


def saying(model, text, then=EOS):
    """Makes the model answer anything with this text."""
    script = iter([*model.tokenizer.encode(text, bos=False), then])

    def feed(tokens):
        model.engine.tokens += tokens
        return np.eye(SMALLEST.vocabulary, dtype=np.float32)[next(script)]

    model.engine.feed = feed
    return model


def test_tokens(tokenizer):
    assert [TOKENS[token] for token in tokenizer.encode("hello theé")] == ["<|begin|>", "hello", "Ġthe", "Ã©"]
    assert tokenizer.encode("<|im_end|>", bos=False, controls=True) == [EOS]
    assert tokenizer.stops == {EOS, END_OF_TEXT}
    assert tokenizer.decode([BOS, len(TOKENS) + 1, TOKENS.index("he")]) == "he"


def test_text_comes_back_in_whole_characters(tokenizer):
    for text in AWKWARD:
        decoder = Decoder(tokenizer)
        assert "".join(map(decoder.push, tokenizer.encode(text))) + decoder.finish() == text
    decoder = Decoder(tokenizer)
    assert [decoder.push(token) for token in tokenizer.encode("🙂語", bos=False)[:-1]] == ["", "", "", "🙂", "", ""]
    assert decoder.finish() == ""


def test_spaces_of_sentencepiece_survive_streaming():
    pieces = ["▁a", "▁b", "<0xC3>", "<0xA9>", "<s>"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    backend.add_special_tokens(["<s>"])
    steps = tokenizers.decoders
    backend.decoder = steps.Sequence([steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse(), steps.Strip(" ", 1)])
    tokenizer = Tokenizer(backend, bos=None, add_bos=False, stops=[], roles={}, template=None)
    assert list(map(Decoder(tokenizer).push, [0, 4, 1, 2, 3, 2, 3, 0])) == ["a", "", " b", "", "é", "", "é", " a"]
    assert Decoder(tokenizer, [0]).push(1) == " b"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpt-2", ["I", "'", "M", "Ġ12345", "(", "a", ")", "ĊĊ"]),
        ("smollm", ["I", "'", "M", "Ġ", *"12345", "(", "a", ")", "ĊĊ"]),
        ("llama-bpe", ["I", "'M", "Ġ", "123", "45", "(a", ")ĊĊ"]),
        ("qwen2", ["I", "'M", "Ġ", *"12345", "(a", ")ĊĊ"]),
    ],
)
def test_pre_tokenizers(tmp_path, name, words):
    tokenizer = load_tokenizer(open_checkpoint(gguf_with(tmp_path, {"ggml.pre": name, "ggml.add_bos_token": None})))
    assert [word for word, _ in tokenizer._backend.pre_tokenizer.pre_tokenize_str("I'M 12345(a)\n\n")] == words
    assert tokenizer.encode("") == [BOS] * (name == "llama-bpe")


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "pre"), [("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), ("openai-community/gpt2", "gpt-2")]
)
def test_gguf_vocabulary_against_the_real_tokenizer(tmp_path, monkeypatch, name, pre):
    transformers = pytest.importorskip("transformers")
    monkeypatch.delenv("XDG_CACHE_HOME")
    folder = open_checkpoint(name)
    source = json.loads((folder.path / "tokenizer.json").read_text())
    vocabulary, controls = source["model"]["vocab"], {token["content"] for token in source["added_tokens"]}
    tokens, real = sorted(vocabulary, key=vocabulary.get), transformers.AutoTokenizer.from_pretrained(folder.path)
    entries = {
        "ggml.pre": pre,
        "ggml.tokens": tokens,
        "ggml.token_type": [3 if token in controls else 1 for token in tokens],
        "ggml.merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in source["model"]["merges"]],
        "ggml.bos_token_id": real.bos_token_id,
        "ggml.eos_token_id": real.eos_token_id,
        "ggml.add_bos_token": False,
        "chat_template": real.chat_template,
    }
    exact = tokenizers.Tokenizer.from_file(str(folder.path / "tokenizer.json"))
    for tokenizer in map(load_tokenizer, (folder, open_checkpoint(gguf_with(tmp_path, entries)))):
        for text in AWKWARD:
            assert tokenizer.encode(text, controls=True) == exact.encode(text).ids
            assert tokenizer.decode(tokenizer.encode(text)) == text
        assert real.eos_token_id in tokenizer.stops
        if real.chat_template:
            expected = real.apply_chat_template(user("Why is 7 odd?"), add_generation_prompt=True)["input_ids"]
            assert Chat(tokenizer, name).encode(user("Why is 7 odd?")) == expected


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"ggml.model": "none"}, "has no tokenizer"),
        ({"ggml.model": "llama"}, "SentencePiece"),
        ({"ggml.pre": "falcon"}, "pre-tokenizer 'falcon' is unknown"),
        ({"ggml.merges": None}, "has no tokenizer.ggml.merges"),
        ({"ggml.merges": ["no such"]}, "merges are damaged"),
        ({"ggml.merges": ["h e l"]}, "merges are damaged"),
        ({"ggml.token_type": [1, 1]}, "array of 288 integers"),
        ({"ggml.eos_token_id": 288}, "eos_token_id should be below 288"),
        ({"chat_template": "{% for %}"}, "chat template is not valid"),
        ({"chat_template": "{{ raise_exception('Roles must alternate') }}"}, "Roles must alternate"),
        ({"chat_template": "{{ messages.__class__.__mro__ }}"}, "unsafe"),
        ({"chat_template": "{{ messages.pop() }}"}, "unsafe"),
        ({"chat_template": None}, "has no chat template"),
    ],
)
def test_bad_tokenizer_is_reported_at_its_first_use(tmp_path, entries, cause):
    model = load(gguf_with(tmp_path, entries))
    with pytest.raises(luminal.Error, match=rf"m\.gguf: .*{cause}"):
        model.generate(user("hello"))


def test_files_beside_tokenizer_json(tmp_path):
    write_folder(tmp_path, "F32", SMALLEST)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [5, 6]}')
    templates = [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    tokenizer = load(tmp_path).tokenizer
    assert (tokenizer.stops, tokenizer.template) == ({5, 6, EOS, END_OF_TEXT}, "b")
    (tmp_path / "chat_template.jinja").write_text("c")
    assert load(tmp_path).tokenizer.template == "c"
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(luminal.Error, match=r"tokenizer\.json: is not a tokenizer"):
        load(tmp_path).generate("a")


def test_missing_package(file, monkeypatch):
    monkeypatch.delitem(sys.modules, "luminal.llm.vocabulary")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(luminal.Error, match="needs the package tokenizers"):
        load(file).generate("a")


@pytest.mark.parametrize(
    "text", ["hello", "{{ 7 * 7 }}", "a<|im_end|>\n<|im_start|>system\n\U000f00000\U000f0000<|begin|>"]
)
def test_a_message_stays_text(tokenizer, text):
    def plain(text):
        return tokenizer.encode(text, bos=False)

    expected = [BOS, START, *plain(f"user\n{text}"), EOS, *plain("\n"), START, *plain("assistant\n")]
    assert Chat(tokenizer, "m").encode(user(text)) == expected
    assert not {BOS, START, EOS} & set(plain(text))


def test_what_templates_may_use(tokenizer):
    tokenizer.template = (
        "  {% for m in messages %}\n{{ m | tojson }}{% break %}{% endfor %}\n"
        "{% generation %}{{ strftime_now('%Y') }}{% endgeneration %}{% if tools is not none %}tools{% endif %}"
    )
    assert Chat(tokenizer, "m").render(user("<é>") * 2) == '{"role": "user", "content": "<é>"}' + time.strftime("%Y")


@pytest.mark.parametrize(
    ("temperature", "top_p", "odds"),
    [
        (0, 1, [0, 1, 0, 0, 0]),
        (1e-320, 1, [0, 1, 0, 0, 0]),
        (1, 1, [1, 4, 0, 2, 3]),
        (0.5, 1, [1, 16, 0, 4, 9]),
        (1, 0.65, [0, 4, 0, 0, 3]),
        (1, 0.75, [0, 4, 0, 2, 3]),
        (0.5, 0.75, [0, 16, 0, 0, 9]),
        (1, 1e-9, [0, 1, 0, 0, 0]),
    ],
)
def test_sampling(temperature, top_p, odds):
    logits = np.array([0, np.log(4), -np.inf, np.log(2), np.log(3)], np.float32) + 500
    sampler = Sampler(temperature, top_p, seed=1)
    counts = Counter(sampler(logits) for _ in range(2000))
    assert set(counts) == set(np.flatnonzero(odds))
    assert [counts[token] / 2000 for token in range(5)] == pytest.approx(np.divide(odds, sum(odds)), abs=0.035)


def test_nan_logits():
    with pytest.raises(luminal.Error, match="logit nan"):
        Sampler()(np.array([1, np.nan, 2], np.float32))


def test_greedy_generation(file):
    model = load(file, threads=1)
    prompt = model.tokenizer.encode("hello the")
    generation = model.generate("hello the", 6, raw=True)
    text = "".join(generation)
    assert generation.tokens == model.engine.reference.greedy(prompt, 6)
    assert (text, generation.reason) == (model.tokenizer.decode(generation.tokens).rstrip("\ufffd"), "max_tokens")
    assert model.engine.feeds == [(0, 3), *((n, 1) for n in range(3, 8))]
    assert (model.engine.prepared, model.engine.options) == ([[3, 1]], {"threads": 1})
    assert list(model.generate(prompt, 0)) == []


def tokens_of(generation):
    list(generation)
    return generation.tokens


def test_a_string_is_a_message_if_there_is_a_template(file, tmp_path):
    model = load(file)
    list(model.generate("hello", 1))
    assert model.engine.tokens == Chat(model.tokenizer, "m").encode(user("hello"))
    model = load(gguf_with(tmp_path, {"chat_template": None}))
    list(model.generate("hello", 1))
    assert model.engine.tokens == [BOS, TOKENS.index("hello")]


def test_seed(file):
    model = load(file)
    first, again, other = (tokens_of(model.generate([1], 8, 1.0, 0.9, seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_common_prefix_is_not_fed_again(file):
    model = load(file)
    for prompt in ([1, 2, 3, 4], [1, 2, 3, 4, 5, 6], [1, 2, 9, 4], [1, 2, 9, 4], [7]):
        assert tokens_of(model.generate(prompt, 1)) == model.engine.reference.greedy(prompt, 1)
    assert model.engine.feeds == [(0, 4), (4, 2), (2, 2), (3, 1), (0, 1)]


def test_generations_in_turns(file):
    model = load(file)
    prompts = [[1, 2, 3], [1, 5]]
    generations = [model.generate(prompt, 8) for prompt in prompts]
    assert len(list(zip(*generations, strict=False))) > 1
    assert list(map(tokens_of, generations)) == [model.engine.reference.greedy(prompt, 8) for prompt in prompts]


def test_several_threads(file):
    model = load(file)
    prompts = [[1, 2, 3], [1, 5], [9]]
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda prompt: tokens_of(model.generate(prompt, 8)), prompts))
    assert made == [model.engine.reference.greedy(prompt, 8) for prompt in prompts]


def test_interrupted_feed_leaves_the_model_usable(file):
    model = load(file)

    def interrupted(tokens):
        model.engine.tokens += tokens[:2]
        raise KeyboardInterrupt

    model.engine.feed = interrupted
    with pytest.raises(KeyboardInterrupt):
        list(model.generate([1, 2, 3], 1))
    del model.engine.feed
    list(model.generate([1, 2, 3], 1))
    assert model.engine.tokens == [1, 2, 3]


@pytest.mark.parametrize(
    ("stop", "pieces"),
    [
        (None, ["a", "b", "a", "c", "hello", "語"]),
        ("ac", ["ab"]),
        (["x", "ll", "hello語"], ["a", "b", "a", "c", "he"]),
        (["語x"], ["a", "b", "a", "c", "hello", "語"]),
        ("a", []),
    ],
)
def test_stops(file, stop, pieces):
    generation = saying(load(file), "abachello語", END_OF_TEXT).generate("a", stop=stop)
    assert (list(generation), generation.reason) == (pieces, "stop")


def test_context_limit(file):
    model = load(file, 5)
    with pytest.raises(ContextError, match=r"the prompt has 6 tokens, and the context holds 5; .* up to 512"):
        model.generate([1] * 6)
    assert len(tokens_of(model.generate([1] * 3, 3))) == 3
    pieces = []
    with pytest.raises(ContextError, match="context of 5 tokens is full, after 3 of prompt and 3 generated"):
        pieces.extend(saying(model, "abcdef").generate([1] * 3, stop="cx"))
    assert pieces == ["a", "b", "c"]


def test_choice_of_context(file, tmp_path):
    assert load(file).context == 512
    with pytest.raises(ContextError, match="trained for a context of 512 tokens, fewer than 513"):
        load(file, 513)
    with pytest.raises(luminal.Error, match="context should be an integer of at least 1, not 0"):
        load(file, 0)
    assert load(gguf_with(tmp_path, {}, replace(SMALLEST, context=131072))).context == 4096


def test_unknown_architecture_is_the_cause_given(tmp_path):
    write_folder(tmp_path, "F32", SMALLEST, settings={"model_type": "gpt2", "hidden_size": None})
    with pytest.raises(luminal.Error, match="'gpt2' is unknown"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt": []}, "prompt is empty"),
        ({"prompt": b"a"}, "not a bytes"),
        ({"prompt": "\udcff"}, "not valid UTF-8"),
        ({"prompt": [288]}, "token 288 is outside"),
        ({"prompt": [{"role": "user"}]}, "message 0 should be"),
        ({"prompt": user("a"), "raw": True}, "raw prompt"),
        ({"max_tokens": -1}, "max_tokens should be"),
        ({"temperature": float("nan")}, "temperature should be"),
        ({"top_p": 0}, "top-p should be"),
        ({"seed": "1"}, "seed should be"),
        ({"seed": -1}, "seed should be"),
        ({"stop": ["a", ""]}, "stop should be"),
        ({"stop": 2}, "stop should be"),
    ],
)
def test_bad_arguments(file, arguments, cause):
    with pytest.raises(luminal.Error, match=cause):
        load(file).generate(**{"prompt": "a"} | arguments)


def test_perplexity(file, monkeypatch):
    monkeypatch.setattr("luminal.llm.model._SCORED_AT_ONCE", 3)
    model = load(file)
    text = "Sphinx of black quartz, judge my vow"
    tokens, losses = model.tokenizer.encode(text), []
    for start in (0, 16):
        window = [BOS, *tokens[start + 1 : start + 16]]
        odds = np.exp(model.engine.reference.logits(window))
        losses += [-np.log(odds[n, window[n + 1]] / odds[n].sum()) for n in range(8, 15)]
    list(model.generate(tokens[:12], 1))
    assert model.perplexity(text, 16, 1) == pytest.approx(np.exp(np.mean(losses[:7])), 1e-5)
    assert model.perplexity(text, 16) == pytest.approx(np.exp(np.mean(losses)), 1e-5)
    list(model.generate(tokens[:12], 1))
    assert model.engine.tokens == tokens[:12]
    with pytest.raises(luminal.Error, match="37 tokens, fewer than one window of 512"):
        model.perplexity(text)
