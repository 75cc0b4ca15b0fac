"""The command `luminal` on an engine of NumPy, and the arithmetic of the comparison with llama.cpp."""

import io
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys

import pytest

import luminal.llm
from benchmarks import llm as comparison
from llama_reference import SMALLEST, FakeEngine, use_engine, write_gguf
from luminal.llm import cli
from tools import ROOT, run

# The command, on a model that never stops saying "é".
ENDLESS = """
import sys, time
sys.path[:0] = [".", "test/python"]
import numpy, llama_reference, luminal.llm.cli

class Engine(llama_reference.FakeEngine):
    def feed(self, tokens):
        time.sleep(0.05)
        self.tokens += tokens
        return numpy.eye(288, dtype="f")[llama_reference.TOKENS.index("\\xc3\\xa9")]

llama_reference.use_engine(Engine)
luminal.llm.cli.main()
"""


@pytest.fixture
def engines(monkeypatch):
    made = []

    def make(*arguments, **options):
        made.append(FakeEngine(*arguments, **options))
        return made[-1]

    use_engine(make, monkeypatch)
    return made


@pytest.fixture
def file(tmp_path):
    write_gguf(tmp_path / "m.gguf", "Q8_0", SMALLEST)
    return str(tmp_path / "m.gguf")


@pytest.fixture
def command(engines, capsys):
    def command(*arguments, status=0):
        assert cli.run([str(argument) for argument in arguments]) == status
        return capsys.readouterr()

    return command


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ([], {}),
        (["--raw"], {"raw": True}),
        (["--temperature", 0.8, "--top-p", 0.9, "--seed", 3], {"temperature": 0.8, "top_p": 0.9, "seed": 3}),
        (["--system", "Be"], {"prompt": [{"role": "system", "content": "Be"}, {"role": "user", "content": "é"}]}),
    ],
)
def test_generate_prints_the_text_alone(command, file, flags, keywords):
    expected = "".join(luminal.llm.load(file).generate(**{"prompt": "é", "max_tokens": 12} | keywords))
    assert expected
    assert command("generate", file, "--prompt", "é", "--max-tokens", 12, *flags) == (expected, "")


def test_stop_and_standard_input(command, file, monkeypatch):
    text = command("generate", file, "-p", "é\n", "-n", 12).out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\n".encode())))
    assert command("generate", file, "-p", "-", "-n", 12, "--stop", text[-1]).out == text.partition(text[-1])[0]


@pytest.mark.parametrize("start", [["generate", "-p", "a", "-n", 1], ["bench", "-p", 1, "-n", 0, "-r", 1]])
def test_options_reach_the_engine(command, engines, file, start):
    flags = "--device vulkan --threads 3 --budget 0 --cache-dir d --no-cache --disable-rule a --disable-rule b"
    command(*start, file, "--context", 99, *flags.split())
    command(*start, file)
    options = {"device": "vulkan", "threads": 3, "budget": 0, "cache_dir": "d", "no_cache": True}
    assert (engines[0].context, engines[0].options) == (99, options | {"disable_rule": ["a", "b"]})
    assert engines[1].options == {}


def test_text_before_the_context_limit_is_kept(command, file):
    text = command("generate", file, "-p", "hello", "--raw", "-n", 9).out
    out, err = command("generate", file, "-p", "hello", "--raw", "-c", 10, status=1)
    assert out == text != ""
    assert err.startswith("luminal: error: the context of 10 tokens is full")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "required"),
        ("generate MODEL", "--prompt"),
        ("generate MODEL -p a -n -1", "'-1' is not an integer of at least 0"),
        ("generate MODEL -p a --temperature -1", "temperature should be"),
        ("generate MODEL -p a --raw --system b", "--system needs"),
        ("generate MODEL -p a -c 4", "the context holds 4"),
        ("generate missing.gguf -p a", "missing.gguf: cannot be opened"),
        ("bench MODEL -p 0 -n 0", "nothing to measure"),
        ("bench MODEL -p 1,x", "'x' is not an integer"),
        ("bench MODEL -d 8 -c 512", "pp512 @ d8 needs a context of 520 tokens"),
    ],
)
def test_errors(command, file, words, cause):
    out, err = command(*(file if word == "MODEL" else word for word in words.split()), status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("luminal: error: ") and cause in err


def test_a_bug_is_told_from_the_users_mistake(command, file, monkeypatch):
    monkeypatch.setattr(FakeEngine, "feed", lambda *_: {}["x"])
    assert command("generate", file, "-p", "a", status=1).err == "luminal: internal error: KeyError: 'x'\n"


def test_bench(command, engines, tmp_path, monkeypatch):
    write_gguf(tmp_path / "m.gguf", "Q4_0", SMALLEST, tokenizer=False)
    clock = itertools.accumulate(itertools.cycle([0, 99, 0, 1_000_000, 0, 4_000_000]))
    monkeypatch.setattr("time.perf_counter_ns", lambda: next(clock))
    rows = json.loads(command("bench", tmp_path / "m.gguf", "-p", 8, "-n", 2, "-d", "0,5", "-r", 2, "-o", "json").out)
    tests = [(row["n_prompt"], row["n_gen"], row["n_depth"], row["avg_ts"]) for row in rows]
    assert tests == [(8, 0, 0, 5000), (0, 2, 0, 1250), (8, 0, 5, 5000), (0, 2, 5, 1250)]
    assert rows[0]["stddev_ts"] == pytest.approx(statistics.stdev([8000, 2000]))
    [engine] = engines
    assert (engine.context, engine.prepared) == (13, [[1, 8]])
    shallow, deep = ([(depth, 8)] * 3 + [(depth, 1)] + [(depth, 1), (depth + 1, 1)] * 2 for depth in (0, 5))
    assert engine.feeds == [*shallow, (2, 3), *deep]


def test_bench_table(command, file):
    lines = command("bench", file, "-p", 4, "-n", 2, "-d", 3, "-r", 1).out.splitlines()
    assert [line.split("|")[5].strip("-: ") for line in lines] == ["test", "", "pp4 @ d3", "tg2 @ d3"]
    assert lines[-1].endswith(" ± 0.00 |")


def test_module_refuses_a_truncated_file_without_heavy_imports(file):
    os.truncate(file, 9000)
    done = run(sys.executable, "-X", "importtime", "-m", "luminal", "generate", file, "--prompt", "a", status=1)
    *imports, message = done.stderr.splitlines()
    assert message.startswith(f"luminal: error: {file}: is truncated")
    assert not {"torch", "transformers", "huggingface_hub", "gguf"} & {line.split()[-1] for line in imports}


@pytest.mark.parametrize(("ending", "status"), [("interrupt", -signal.SIGINT), ("close", 128 + signal.SIGPIPE)])
def test_ends_quietly(file, ending, status):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, "generate", file, "--prompt", "a"],
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509 (a background job ignores it)
    ) as process:
        assert process.stdout.read(4) == "éé".encode()
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_comparison_refuses_a_slow_llama_cpp(file, capsys):
    comparison.require_avx2("CPU : SSE3 = 1 | AVX = 1 | AVX2 = 1 | ")
    for info in ("CPU : SSE3 = 1 | AVX = 1 | ", "AVX2 = 0"):
        with pytest.raises(comparison.BenchmarkError, match="lacks AVX2"):
            comparison.require_avx2(info)
    assert comparison.main([file, "--llama-bench", sys.executable]) == 1
    assert "links no libllama.so" in capsys.readouterr().err


def test_comparison_table():
    rates = {(0, 100, 950): {"Luminal": [10, 30, 90], "llama.cpp": [20]}}
    peaks = {"Luminal": 1155 << 20, "llama.cpp": 1500 << 20}
    result = comparison.Result(1000 << 20, 50_000, 1050, 950_000_000, rates, peaks)
    lines = [" ".join(line.split()) for line in comparison.report({"m": result}, 60e9).splitlines()]
    assert lines[2] == "| m | tg100 @ d950 | 20.00 | 30.00 | 1.50x | 50% |"
    assert lines[-1] == "| m | 1050 | 1500 | 1155 | 1.10x |"
