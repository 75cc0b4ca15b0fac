"""The console scripts. Each replaces its process by the program of that name in the wheel."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).parent / "bin" / name
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: error: cannot start {program}: {error.strerror}")


def lsp_server() -> NoReturn:
    _become("luminal-lsp-server")


def opt() -> NoReturn:
    _become("luminal-opt")


def runner() -> NoReturn:
    _become("luminal-runner")
