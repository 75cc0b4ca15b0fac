"""The command `luminal`: `generate` and `bench`."""

import argparse
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from luminal import Error, __version__
from luminal.llm.checkpoint import open_checkpoint
from luminal.llm.model import DEFAULT_CONTEXT, load
from luminal.llm.sampling import Sampler

_COMPILE_OPTIONS = ("device", "threads", "budget", "cache_dir", "no_cache", "disable_rule")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message} (see `{self.prog} --help`)")


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least {least}")
        return int(text)

    return integer


def _counts(text: str) -> list[int]:
    return [_at_least(0)(word) for word in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="luminal", description="Runs language models on searched kernels.")
    parser.add_argument("--version", action="version", version=f"luminal {__version__}")
    commands = parser.add_subparsers(required=True, metavar="{generate,bench}")

    def command(function: Callable[[argparse.Namespace], None], name: str, context: str) -> Callable[..., Any]:
        sub = commands.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        sub.set_defaults(function=function)
        sub.add_argument("model", metavar="MODEL", help="a GGUF file, a Hugging Face folder or a hub name")
        add = sub.add_argument_group("compiling").add_argument
        add("-c", "--context", type=_at_least(1), metavar="N", help=f"tokens in the KV cache (default: {context})")
        add("--device", help="cpu (the default), cuda, vulkan or metal; cuda:1 picks a card")
        add("-t", "--threads", type=_at_least(1), metavar="N", help="default: the CPUs that the process may use")
        add("--budget", type=float, metavar="SECONDS", help="search time; 0 takes what is cached, or a first guess")
        add("--cache-dir", metavar="DIR", help="where searched kernels are kept")
        add("--no-cache", action="store_const", const=True, help="neither read nor write that cache")
        add("--disable-rule", action="append", metavar="NAME", help="search without this rule; repeatable")
        return sub.add_argument

    add = command(_generate, "generate", f"the model's, at most {DEFAULT_CONTEXT}")
    add("-p", "--prompt", required=True, metavar="TEXT", help="the user's message; - reads it from standard input")
    add("--system", metavar="TEXT", help="a system message to put before it")
    add("--raw", action="store_true", help="continue the prompt as it is, without the chat template")
    add("-n", "--max-tokens", type=_at_least(0), metavar="N", help="default: until the model stops")
    add("--temperature", type=float, default=0.0, metavar="T", help="default: 0, which takes the likeliest token")
    add("--top-p", type=float, default=1.0, metavar="P", help="draw from the likeliest tokens that add up to P")
    add("--seed", type=int, metavar="N", help="of the sampling (default: a new one in each run)")
    add("--stop", action="append", metavar="TEXT", help="end before this text; repeatable")

    add = command(_bench, "bench", "what the tests need")
    add("-p", "--n-prompt", type=_counts, action="extend", metavar="N,...", help="tokens of prompt (default: 512)")
    add("-n", "--n-gen", type=_counts, action="extend", metavar="N,...", help="tokens to generate (default: 128)")
    add("-d", "--n-depth", type=_counts, action="extend", metavar="N,...", help="tokens already cached (default: 0)")
    add("-r", "--repetitions", type=_at_least(1), default=5, metavar="N", help="after a warm-up (default: 5)")
    add("-o", "--output", choices=["md", "json"], default="md", help="default: md, a table")
    return parser


def _compile_options(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _COMPILE_OPTIONS if (value := getattr(options, name)) is not None}


def _write(text: str) -> None:
    """In UTF-8 whatever the locale is, since a model may write any character."""
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def _generate(options: argparse.Namespace) -> None:
    """Writes the model's answer to a prompt."""
    # Mistakes in the command are reported before the wait for the weights.
    Sampler(options.temperature, options.top_p, options.seed)
    if options.raw and options.system is not None:
        raise Error("--system needs the chat template, which --raw leaves out")
    prompt: Any = sys.stdin.buffer.read().decode(errors="surrogateescape") if options.prompt == "-" else options.prompt
    if options.system is not None:
        prompt = [{"role": "system", "content": options.system}, {"role": "user", "content": prompt}]

    model = load(options.model, options.context, **_compile_options(options))
    sampling = {name: getattr(options, name) for name in ("max_tokens", "temperature", "top_p", "seed", "stop", "raw")}
    piece = "\n"
    try:
        for piece in model.generate(prompt, **sampling):
            _write(piece)
    finally:
        if sys.stdout.isatty() and not piece.endswith("\n"):
            _write("\n")


def _bench(options: argparse.Namespace) -> None:
    """Measures tokens per second of prompts and of generation, as llama-bench does."""
    from luminal.llm.bench import Bench, plan

    tests = plan(options.n_prompt or [512], options.n_gen or [128], options.n_depth or [0])
    bench = Bench(open_checkpoint(options.model), tests, options.context, **_compile_options(options))
    device = options.device or "cpu"
    threads = options.threads or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count())
    if options.output == "json":
        rows = [{"devices": device, "n_threads": threads, **figures} for _, figures in bench.run(options.repetitions)]
        _write(json.dumps(rows, indent=2) + "\n")
        return
    widths = (max(len(options.model), 5), 12, max(len(device), 6), 7, 16, 20)

    def write_row(*cells: object) -> None:
        _write("| " + " | ".join(map(str.rjust, map(str, cells), widths)) + " |\n")

    write_row("model", "size", "device", "threads", "test", "t/s")
    write_row(*("-" * (width - 1) + ":" for width in widths))
    for test, figures in bench.run(options.repetitions):
        size, rate = f"{figures['model_size'] / 2**20:.2f} MiB", f"{figures['avg_ts']:.2f} ± {figures['stddev_ts']:.2f}"
        write_row(options.model, size, device, threads, test, rate)


def _report(kind: str, message: object) -> None:
    prefix = f"luminal: {kind}: "
    print(prefix + str(message).removeprefix(prefix), file=sys.stderr)


def run(arguments: Sequence[str]) -> int:
    """Gives the exit status."""
    try:
        options = _parser().parse_args(arguments)
        if sys.stdout is None:
            raise Error("standard output is closed")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            options.function(options)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except MemoryError:
        _report("error", "out of memory; a smaller context or a more quantised model needs less")
    except (Error, OSError) as error:
        _report("error", error)
    except Exception as error:
        _report("internal error", f"{type(error).__name__}: {error}")
    else:
        return 0
    return 1


def main() -> NoReturn:
    # Python would put off Ctrl-C until a search returns, and then print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = run(sys.argv[1:])
    # Every write was flushed. What a failed one left in the buffer would fail again at exit, noisily.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
