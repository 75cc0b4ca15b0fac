"""MLIR's reader can crash on damaged bytecode, so another process tries it first."""

import os
import subprocess
from pathlib import Path

from luminal import _native

MAGIC = b"ML\xefR"


def check_bytecode(path: bytes, contents: bytes | None) -> None:
    """`contents`, if given, stand in for the file's."""
    file = Path(os.fsdecode(path))
    if not (_starts_as_bytecode(file) if contents is None else contents.startswith(MAGIC)):
        return
    tool = Path(os.fsdecode(_native.library_path())).parents[1] / "bin/luminal-opt"
    source = file.absolute() if contents is None else "-"
    command = [str(tool), str(source), "--allow-unregistered-dialect", "--emit-bytecode", "-o", os.devnull]
    done = subprocess.run(command, input=contents or b"", capture_output=True, check=False)
    if done.returncode < 0:
        raise _native.Error(f"'{file}' is damaged, and MLIR cannot read it")
    if done.returncode:
        reason = done.stderr.decode(errors="backslashreplace").partition("\n")[0]
        raise _native.Error(f"cannot read '{file}' as bytecode: {reason[:2000]}")


def _starts_as_bytecode(file: Path) -> bool:
    """The compiler itself says why a file cannot be read."""
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            return stream.read(len(MAGIC)) == MAGIC
    except OSError:
        return False
