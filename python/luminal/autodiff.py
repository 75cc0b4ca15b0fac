"""Runs the plugin `luminal-autodiff` on the text of a function."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from luminal import _native
from luminal.graph import Definition


def differentiate(text: str, wrt: Sequence[int]) -> Definition:
    """`main` of `text`, which then also gives the gradients of its first result for the arguments `wrt`."""
    root = Path(os.fsdecode(_native.library_path())).parents[1]
    command = [
        str(root / "bin/luminal-opt"),
        f"--load-pass-plugin={root / 'lib/LuminalAutodiff.so'}",
        f"--luminal-autodiff=wrt={','.join(map(str, wrt))}",
        "--allow-unregistered-dialect",
        "--mlir-print-op-on-diagnostic=false",
        "--mlir-print-local-scope",
    ]
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    except OSError as error:
        raise _native.Error(f"cannot start {command[0]}: {error.strerror}") from None
    if done.returncode:
        reason = done.stderr.decode(errors="backslashreplace").partition("\n")[0]
        raise _native.Error(f"cannot differentiate the function: {reason[:2000]}")
    return _as_private(done.stdout.decode())


def _as_private(module: str) -> Definition:
    """The functions of a printed module, under names that no other text has."""
    prefix = "gradient_" + hashlib.sha256(module.encode()).hexdigest()[:16]
    functions = "\n".join(module.strip().splitlines()[1:-1])
    functions = re.sub(r"^ *func\.func (?:public |private )?@", f"func.func private @{prefix}_", functions, flags=re.M)
    functions = re.sub(r"^( *%\w+ = call )@", rf"\1@{prefix}_", functions, flags=re.M)
    return Definition(f"{prefix}_main", functions)
