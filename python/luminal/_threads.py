"""Has CPU programs run on PyTorch's threads, so that neither side's waiting slows the other."""

import os
import sys
from pathlib import Path

from luminal import _native

# Linux's PF_FORKNOEXEC, among the flags in the ninth field of /proc/self/stat.
_FORKED_WITHOUT_EXEC = 0x40


def share_threads() -> None:
    library = getattr(sys.modules.get("torch._C"), "__file__", None)
    if library and not _is_forked():
        _native.share_threads_with_openmp(os.fsencode(library))


def _is_forked() -> bool:
    """A child may have inherited a team without its threads, from before this package was imported."""
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    except OSError:
        return False
    return bool(int(after_name.split()[6]) & _FORKED_WITHOUT_EXEC)
