"""Child processes that end, with all that they started, at a deadline."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# In the bundle, the folder that holds `check`.
ROOT = Path(__file__).resolve().parents[2]
RUNNER = ROOT / "bin/luminal-runner"
OUT_OF_TIME = "out of time"

# Set on Ctrl-C, which children in their own sessions do not get.
stopping = threading.Event()


class RunError(Exception):
    """Why something gave no result, or a wrong one."""


@contextmanager
def started(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen([str(word) for word in command], start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck in the GPU's driver may never end.
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def run(command: Sequence[object], deadline: float) -> str:
    """What the command printed. `deadline` is on the monotonic clock."""
    if time.monotonic() >= deadline or stopping.is_set():
        raise RunError(OUT_OF_TIME)
    with started(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while time.monotonic() < deadline and not stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                printed = process.communicate(timeout=0.2)[0].decode(errors="replace").strip()
                if process.returncode:
                    raise RunError(f"exit status {process.returncode}: {printed[:2000]}")
                return printed
    raise RunError(OUT_OF_TIME)
