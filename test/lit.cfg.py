"""Configuration of the lit tests: `lit build/test [--param full=1] [--param python=PATH]`.

RUN lines are bash, with Luminal's tools and LLVM's (mlir-opt, FileCheck, not, count,
split-file) and spirv-val on the PATH. Vulkan runs on lavapipe, with validation. After
%with_cuda, a command finds the PTX simulator as the device `cuda`.
"""

import importlib
import os
import platform
import shutil
import sys
from pathlib import Path

import lit.formats

source = Path(config.luminal_source_dir)
build = Path(config.luminal_binary_dir)

config.name = "Luminal"
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "python", "unit"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

# Each test starts with an empty cache of its own, and never sees the user's.
config.test_format = lit.formats.ShTest(
    execute_external=True,
    preamble_commands=["rm -rf %t.xdg", "export XDG_CACHE_HOME=%t.xdg"],
)
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]])

venv_python = source / ".venv/bin/python"
python = lit_config.params.get("python", str(venv_python) if venv_python.exists() else sys.executable)
sys.path.append(str(source / "utils"))
with_vulkan = importlib.import_module("with_vulkan")
inherited = {**os.environ, "PATH": config.environment["PATH"]}
config.environment.update(with_vulkan.environment(Path(python).absolute().parents[1] / "vulkan", inherited))

config.substitutions += [
    ("%plugin", str(build / "lib" / f"LuminalPlugin{config.module_suffix}")),
    ("%autodiff", str(build / "lib" / f"LuminalAutodiff{config.module_suffix}")),
    ("%python", python),
    ("%llvm_lib_dir", config.llvm_library_dir),
    ("%source_dir", str(source)),
    ("%with_cuda", f"env LD_LIBRARY_PATH={build}/lib/ptx-simulator:$LD_LIBRARY_PATH"),
]

config.available_features.add(platform.machine())
if lit_config.params.get("full"):
    config.available_features.add("full")
if shutil.which("qemu-aarch64"):
    config.available_features.add("qemu-aarch64")
