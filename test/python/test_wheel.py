"""Installed into a new environment, from the wheel and from a git URL, the package works without the checkout.

The environment borrows PyTorch and the build's requirements from the one that runs the tests. Its PATH has no compiler.
"""

import re
import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tools import ROOT, run

pytestmark = pytest.mark.full

PIP_OPTIONS = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
COLD_BUILD_SECONDS = 3600
SYSTEM_LIBRARY = re.compile(r"ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+)\.so.*")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("wheel")
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="module")
def repository(folder):
    """The checkout as it is now, committed or not, as a repository of its own."""
    copy = folder / "repository"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        run(*git, *command)
    return copy


@pytest.fixture(scope="module")
def wheel(folder, repository):
    run(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, repository, cwd=folder, timeout=COLD_BUILD_SECONDS)
    shutil.rmtree(repository / "build-wheel")
    [path] = folder.glob("luminal_mlir-*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def prefix(request, folder, repository):
    prefix = folder / f"from-{request.param}"
    venv.create(prefix, symlinks=True)
    [packages] = prefix.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{repository.as_uri()}"
    install = [prefix / "bin/python", "-I", "-m", "pip", "install", *PIP_OPTIONS, source]
    run(*install, cwd=folder, timeout=COLD_BUILD_SECONDS)
    return prefix


@pytest.fixture
def use(prefix, tmp_path):
    """Runs a program of the environment, which sees nothing else."""
    environment = {"PATH": str(prefix / "bin"), "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    return lambda *command, **options: run(*command, cwd=tmp_path, env=environment, **options)


def test_contents(wheel):
    assert wheel.stat().st_size < 60e6
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"luminal/py.typed", "luminal/_native.pyi", "luminal/include/luminal-c/Runtime.h"} <= names
    assert {"luminal/lib/libLuminal.so", "luminal/lib/libluminal-runtime.so.1"} <= names
    assert [name for name in names if not name.startswith(("luminal/", "luminal_mlir-")) or ".pyc" in name] == []


def test_needs_only_the_c_and_cxx_libraries(prefix):
    [package] = prefix.glob("lib/python*/site-packages/luminal")
    binaries = [*package.glob("bin/*"), *package.rglob("*.so*")]
    assert len(binaries) >= 7
    for binary in binaries:
        listing = run("ldd", binary).stdout
        assert "not found" not in listing
        for path in map(Path, re.findall(r"=> (\S+)", listing)):
            assert path.is_relative_to(package) or SYSTEM_LIBRARY.fullmatch(path.name), f"{binary} needs {path}"


def test_readme_example(use):
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    example = next(block for block in blocks if 'backend="luminal"' in block)
    use("python", "-c", f"{example}\nimport sys\nassert sys.modules['luminal'].__file__.startswith(sys.prefix)")


SEARCH = """
import sys
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.GELU(), torch.nn.LayerNorm(96)).eval()
x = torch.randn(32, 64)
with torch.no_grad():
    compiled = torch.compile(model, backend="luminal", options={"budget": 1, "fallback": False})
    torch.testing.assert_close(compiled(x), model(x), atol=1e-4, rtol=1e-4)

luminal = sys.modules["luminal"]
assert luminal.compile(sys.argv[1], budget=2).report["candidates_measured"] > 0
try:
    luminal.compile("func.func @broken() {")
except luminal.Error:
    print("refused")
"""


def test_python_searches(use):
    assert use("python", "-c", SEARCH, ROOT / "examples/max_of_tanh.mlir").stdout == "refused\n"


BESIDE_OTHER_LLVMS = """
import jax.numpy as jnp
import luminal

x = jnp.arange(6.0).reshape(2, 3)
for device in ("vulkan", "cpu"):
    assert luminal.jit(lambda a: a @ a.T, device=device, budget=0)(x).tolist() == [[5, 14], [14, 50]]
"""


def test_beside_the_llvm_of_jax_and_mesa(prefix, tmp_path):
    run(prefix / "bin/python", "-I", "-c", BESIDE_OTHER_LLVMS, cwd=tmp_path)


def test_tools(use):
    matmul = ROOT / "examples/matmul.mlir"
    inputs = ["--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1 0 0 1 1 1"]
    assert use("luminal-runner", matmul, "--budget=0.5", *inputs).stdout == "2x2xf32=[4 5][10 11]\n"
    assert "error" in use("luminal-runner", "missing.mlir", status=1).stderr
    assert "call @luminal_island0" in use("luminal-opt", matmul, "--luminal-optimize=max-candidates=2").stdout
    session = (ROOT / "test/Tools/lsp-server.test").read_text()
    assert "needs floats" in use("luminal-lsp-server", "--lit-test", input=session).stdout


@pytest.mark.parametrize(
    ("target", "form", "text"),
    [("cuda:sm_80", "ptx", ".entry"), ("metal", "msl", "kernel void"), ("cpu:aarch64", "asm", "ret")],
)
def test_other_targets(use, target, form, text):
    options = [f"--target={target}", f"--emit={form}", "--budget=0"]
    assert text in use("luminal-runner", ROOT / "examples/matmul.mlir", *options).stdout
