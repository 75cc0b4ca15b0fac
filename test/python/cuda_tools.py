"""NVIDIA's assembler and disassembler, which utils/install.sh installs, and the PTX simulator."""

import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ptx_forms import unchecked
from tools import BUILD, run

PTXAS = Path(sys.prefix) / "cuda/exported/bin/ptxas"
NVDISASM = PTXAS.with_name("nvdisasm")
SIMULATOR = BUILD / "lib/ptx-simulator"


def simulated(chip="sm_90a"):
    """The variables with which `--device=cuda` is the simulator, playing `chip`."""
    folders = filter(None, [str(SIMULATOR), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(folders), "LUMINAL_SIMULATED_GPU": chip}


def simulate(monkeypatch, chip="sm_90a"):
    """Sets those variables for the rest of a test."""
    for name, value in simulated(chip).items():
        monkeypatch.setenv(name, value)


@dataclass
class Assembled:
    notes: str
    """What `ptxas -v` says of registers, spills and serialised instructions."""
    listing: str
    """The machine code, with labels."""

    @property
    def instructions(self):
        """The opcode of each instruction with its modifiers, as in `LDG.E.128`."""
        return re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)", self.listing)


def assemble(ptx, disassemble=True):
    """Assembles the text `ptx` for the chip that it names. No opcode of it may be new to the simulator's tests."""
    assert not unchecked(ptx), f"add {unchecked(ptx)} to ptx_forms.py"
    chip = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder) / "kernels.ptx", Path(folder) / "kernels.cubin"
        source.write_text(ptx)
        notes = run(PTXAS, "-v", f"-arch={chip}", source, "-o", cubin).stderr
        return Assembled(notes, run(NVDISASM, "-c", cubin).stdout if disassemble else "")
