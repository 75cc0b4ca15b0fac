"""The installed CMake package, moved after it was installed, builds the out-of-tree example."""

import re
import shutil

import numpy as np
import pytest

import stock_mlir
from tools import BUILD, LLVM_TOOLS, ROOT, run

EXAMPLE = ROOT / "examples/nn-opt"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def configure(source, build, prefix, *options, status=0):
    """Configures a project with the compilers and the linker of Luminal's build."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    same = re.findall(r"^CMAKE_(?:C_COMPILER|CXX_COMPILER|EXE_LINKER_FLAGS):.*", cache, re.MULTILINE)
    settings = [f"-D{setting}" for setting in [*same, f"CMAKE_PREFIX_PATH={prefix}"]]
    return run("cmake", "-GNinja", "-S", source, "-B", build, *settings, *options, status=status)


@pytest.fixture(scope="module")
def nn_opt(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nn-opt")
    configure(shutil.copytree(EXAMPLE, folder / "source"), folder / "build", prefix)
    run("cmake", "--build", folder / "build")
    return folder / "build/nn-opt"


def test_package_names_no_path_of_the_build(prefix):
    files = list((prefix / "lib/cmake/Luminal").iterdir())
    assert files
    assert [file.name for file in files if re.search(f"{re.escape(str(ROOT))}|/first", file.read_text())] == []


def test_installed_runner_searches(prefix):
    inputs = ["--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1 0 0 1 1 1"]
    done = run(prefix / "bin/luminal-runner", ROOT / "examples/matmul.mlir", "--budget=0.3", *inputs)
    assert done.stdout == "2x2xf32=[4 5][10 11]\n"


def test_installed_plugin_searches(prefix):
    [plugin] = (prefix / "lib").glob("LuminalPlugin.*")
    options = [f"--load-pass-plugin={plugin}", "--pass-pipeline=builtin.module(luminal-optimize{max-candidates=2})"]
    done = run(LLVM_TOOLS / "mlir-opt", ROOT / "examples/matmul.mlir", *options)
    assert "call @luminal_island0" in done.stdout
    assert done.stderr == ""


def test_example_searches_and_is_right(nn_opt, tmp_path):
    timings = tmp_path / "timings.json"
    search = f"--luminal-optimize=max-candidates=2 record-timings={timings}"
    done = run(nn_opt, EXAMPLE / "classifier.mlir", "--convert-nn-to-luminal", search)
    assert done.stderr == ""
    assert timings.exists()

    x = np.array([[1, 2, 3], [-100, 0, 100]], np.float32)
    [got] = stock_mlir.execute(done.stdout, [x], [((2, 4), np.float32)], tmp_path, "classify")
    powers = np.exp(x @ np.vstack([np.eye(3), np.full(3, 0.5)]).T)
    np.testing.assert_allclose(got, powers / powers.sum(1, keepdims=True), atol=1e-6)


def test_example_verifies_its_ops(nn_opt):
    program = (EXAMPLE / "classifier.mlir").read_text().replace("tensor<2x3xf32>", "tensor<2x5xf32>")
    assert "'nn.linear' op takes an MxK input" in run(nn_opt, input=program, status=1).stderr
