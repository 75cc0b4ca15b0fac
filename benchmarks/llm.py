"""Runs `luminal bench` and `llama-bench` in turns, on the same GGUF files and threads."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

BUILD = Path(__file__).resolve().parents[1] / "build"
LUMINAL, PEER = "Luminal", "llama.cpp"
T = TypeVar("T")
WINDOW = 512  # llama-perplexity's default

# llama-bench does not print the system_info line, so the library that it links is asked for it.
SYSTEM_INFO = """
import ctypes, os, sys
llama = ctypes.CDLL(sys.argv[1])
llama.ggml_backend_load_all_from_path(os.fsencode(sys.argv[2]))
llama.llama_print_system_info.restype = ctypes.c_char_p
print(llama.llama_print_system_info().decode())
"""

# In processes of their own, since a child's peak memory is never reported as less than its parent's.
CACHE_BYTES = """
import sys
from luminal.llm.checkpoint import open_checkpoint
config = open_checkpoint(sys.argv[1]).config
print(config.layers * 2 * config.kv_heads * config.head_size * 2)
"""
PERPLEXITY = """
import json, sys
import luminal.llm
model, path, window, windows, options = json.loads(sys.argv[1])
text = open(path, encoding="utf-8", newline="").read().removesuffix("\\n")  # as llama.cpp reads it
print(luminal.llm.load(model, window, **options).perplexity(text, window, windows))
"""


class BenchmarkError(Exception):
    """A program could not run, or is not fit for the comparison."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    peak_bytes: int  # resident, of the process or of its largest child


@dataclass
class Result:
    file_bytes: int
    cache_bytes: int  # per token, in f16 as llama.cpp keeps it
    context: int
    weight_bytes: int = 0  # read per generated token
    rates: dict[tuple[int, int, int], dict[str, list[float]]] = field(default_factory=dict)  # by prompt, gen, depth
    peak_bytes: dict[str, int] = field(default_factory=dict)


def run(*command: object) -> Finished:
    words = [str(word) for word in command]
    path = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(words, stdout=out, stderr=err, env=os.environ | {"PYTHONPATH": path})
        except OSError as error:
            raise BenchmarkError(f"cannot run {words[0]}: {error.strerror}") from None
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if process.returncode:
        raise BenchmarkError(f"{words[0]} exits with {process.returncode}:\n{stderr[-2000:]}")
    return Finished(stdout, stderr, usage.ru_maxrss * 1024)


def system_info(program: Path) -> str:
    if not program.is_file():
        raise BenchmarkError(f"{program} is not a file")
    try:
        linked = re.search(r"libllama\.so\S* => (/.*) \(0x", run("ldd", program).stdout)
    except BenchmarkError:
        linked = None
    if not linked:
        raise BenchmarkError(
            f"{program} links no libllama.so to ask for its system_info; build it with shared libraries"
        )
    return run(sys.executable, "-c", SYSTEM_INFO, linked[1], program.resolve().parent).stdout.strip()


def require_avx2(info: str) -> None:
    if not re.search(r"\bAVX2 = 1\b", info):
        raise BenchmarkError(
            f"this llama.cpp lacks AVX2, so build it from source for this CPU; its system_info: {info}"
        )


def bandwidth(threads: int) -> float:
    return float(json.loads(run(BUILD / "bin/luminal-machine-limits", threads).stdout)["bytes_per_s"])


def measure(model: Path, options: argparse.Namespace) -> Result:
    context = max(options.prompt, options.depth + options.generate)
    result = Result(model.stat().st_size, int(run(sys.executable, "-c", CACHE_BYTES, model).stdout), context)
    common = ["-t", options.threads, "-o", "json"]
    ours = [sys.executable, "-m", "luminal", "bench", model, *common, "-c", context, f"--cache-dir={options.cache_dir}"]
    tests = [["-p", options.prompt, "-n", options.generate]]
    if options.depth:
        tests.append(["-p", 0, "-n", options.generate, "-d", options.depth])

    # The only search. The measured runs take its winners from the cache.
    run(*ours, f"--budget={options.budget:g}", "-p", options.prompt, "-n", 1, "-r", 1)
    commands = {LUMINAL: [*ours, "--budget=0"], PEER: [options.llama_bench, "-m", model, *common, "-ngl", 0]}
    for turn in range(options.rounds):
        for test in tests:
            for name in (PEER, LUMINAL) if turn % 2 else (LUMINAL, PEER):
                done = run(*commands[name], *test, "-r", options.repetitions)
                result.peak_bytes[name] = max(result.peak_bytes.get(name, 0), done.peak_bytes)
                for row in json.loads(done.stdout):
                    rates = result.rates.setdefault((row["n_prompt"], row["n_gen"], row["n_depth"]), {})
                    rates.setdefault(name, []).extend(row["samples_ts"])
                    result.weight_bytes = row.get("weight_bytes", result.weight_bytes)
    return result


def perplexities(model: Path, options: argparse.Namespace) -> tuple[float, float]:
    """llama.cpp's and Luminal's."""
    keywords = {"threads": options.threads, "budget": 0, "cache_dir": str(options.cache_dir)}
    request = json.dumps([str(model), str(options.text), WINDOW, options.chunks, keywords])
    ours = float(run(sys.executable, "-c", PERPLEXITY, request).stdout)
    flags = ["-f", options.text, "-c", WINDOW, "--chunks", options.chunks or -1, "-t", options.threads, "-ngl", 0]
    done = run(options.llama_perplexity, "-m", model, *flags)
    if not (found := re.search(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)):
        raise BenchmarkError(f"{options.llama_perplexity} gives no estimate:\n{done.stderr[-2000:]}")
    return float(found[1]), ours


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def report(results: dict[str, Result], bytes_per_s: float) -> str:
    speed = [["model", "test", f"{PEER} t/s", f"{LUMINAL} t/s", "ratio", "of memory bandwidth"]]
    memory = [["model", "file + cache MiB", f"{PEER} peak MiB", f"{LUMINAL} peak MiB", "ratio to file + cache"]]
    for name, result in results.items():
        for (prompt, generated, depth), rates in result.rates.items():
            peer, ours = (statistics.median(rates[who]) for who in (PEER, LUMINAL))
            test = (f"pp{prompt}" if prompt else f"tg{generated}") + (f" @ d{depth}" if depth else "")
            read = result.weight_bytes + (depth + generated / 2) * result.cache_bytes
            share = f"{read * ours / bytes_per_s:.0%}" if generated else ""
            speed.append([name, test, f"{peer:.2f}", f"{ours:.2f}", f"{ours / peer:.2f}x", share])
        needed = result.file_bytes + result.context * result.cache_bytes
        sizes = [f"{size / 2**20:.0f}" for size in (needed, result.peak_bytes[PEER], result.peak_bytes[LUMINAL])]
        memory.append([name, *sizes, f"{result.peak_bytes[LUMINAL] / needed:.2f}x"])
    return f"{table(speed)}\n\n{table(memory)}"


def for_each_model(function: Callable[[Path, argparse.Namespace], T], options: argparse.Namespace) -> dict[str, T]:
    """A model that fails is left out, so that the hours spent on the others are not lost."""
    results = {}
    for model in dict.fromkeys(options.models):
        print(f"{model} ...", file=sys.stderr, flush=True)
        try:
            results[str(model)] = function(model, options)
        except BenchmarkError as error:
            print(f"error: {model}: {error}", file=sys.stderr, flush=True)
    return results


def compare_speed(options: argparse.Namespace) -> bool:
    require_avx2(info := system_info(options.llama_bench))
    before = bandwidth(options.threads)
    results = for_each_model(measure, options)
    # Noise only ever lowers a measured limit.
    bytes_per_s = max(before, bandwidth(options.threads))
    print(f"Medians on {options.threads} threads, with a search budget of {options.budget:g} s.")
    print(f"Memory: {bytes_per_s / 1e9:.1f} GB/s. {PEER}: {info}\n\n{report(results, bytes_per_s)}\n", flush=True)
    return len(results) == len(set(options.models))


def compare_perplexity(options: argparse.Namespace) -> bool:
    results = for_each_model(perplexities, options)
    rows = [["model", f"{PEER} perplexity", f"{LUMINAL} perplexity", "difference"]]
    rows += [[name, f"{peer:.4f}", f"{ours:.4f}", f"{ours / peer - 1:+.2%}"] for name, (peer, ours) in results.items()]
    print(table(rows))
    return len(results) == len(set(options.models))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.llm", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="GGUF")
    add("--llama-bench", type=Path, metavar="PATH", help="compare speed and memory with this program")
    add("--llama-perplexity", type=Path, metavar="PATH", help="compare perplexity with this program")
    add("--text", type=Path, metavar="FILE", help=f"for perplexity: at least {2 * WINDOW} tokens")
    add("--chunks", type=positive, help=f"the most windows of {WINDOW} tokens to take from it (default: all)")
    add("-p", "--prompt", type=positive, default=512, help="tokens of prompt (default: 512)")
    add("-n", "--generate", type=positive, default=128, help="tokens to generate (default: 128)")
    add("-d", "--depth", type=positive, default=0, help="also generate after this many tokens, such as 4096")
    add("-r", "--repetitions", type=positive, default=2, help="in each turn (default: 2)")
    add("--rounds", type=positive, default=3, help="turns of each program (default: 3)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="of both")
    add("--budget", type=float, default=600, help="seconds of search per model (default: 600)")
    add("--cache-dir", type=Path, help="Luminal's cache (default: an empty one, so that every run searches)")
    options = parser.parse_args(arguments)
    if not (options.llama_bench or options.llama_perplexity):
        parser.error("give --llama-bench, --llama-perplexity or both")
    if bool(options.llama_perplexity) != bool(options.text):
        parser.error("--llama-perplexity and --text go together")
    for path in (*options.models, options.text):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    for name in ("llama_bench", "llama_perplexity"):
        if program := getattr(options, name):
            setattr(options, name, program.absolute())
    return options


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        options.cache_dir = options.cache_dir or Path(scratch)
        try:
            complete = not options.llama_bench or compare_speed(options)
            complete &= not options.llama_perplexity or compare_perplexity(options)
        except BenchmarkError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
