"""Runs the built tools."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
RUNNER = BUILD / "bin/luminal-runner"
OPT = BUILD / "bin/luminal-opt"
LLVM_TOOLS = Path((BUILD / "tablegen-command.txt").read_text().split(";")[0]).parent
SIMULATOR = BUILD / "lib/ptx-simulator/libcuda.so.1"


def run(*command, status=0, timeout=600, **options):
    """Runs a command, which must exit with `status`; returns it with its output as text."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, check=False, **options)
    assert done.returncode == status, f"exit {done.returncode} from {' '.join(words)[:2000]}\n{done.stderr[:4000]}"
    return done


def rules():
    """The name of every rewrite rule."""
    names = [line.split()[0] for line in run(RUNNER, "--list-rules").stdout.splitlines()]
    assert names
    return names
