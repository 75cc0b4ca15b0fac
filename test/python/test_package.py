"""The installed CMake package, moved after it was installed, builds the out-of-tree example."""

import re
import shutil

import numpy as np
import pytest

import stock_mlir
from tools import BUILD, LLVM_TOOLS, ROOT, run

EXAMPLE = ROOT / "examples/nn-opt"
INPUTS = ["--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1 0 0 1 1 1"]
PRODUCT = "2x2xf32=[4 5][10 11]\n"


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
    done = run(prefix / "bin/luminal-runner", ROOT / "examples/matmul.mlir", "--budget=0.3", *INPUTS)
    assert done.stdout == PRODUCT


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


C_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Deployed LANGUAGES C)
find_package(Luminal 0.1 REQUIRED COMPONENTS CRuntime)
add_executable(run_program run_program.c)
target_link_libraries(run_program PRIVATE Luminal::CRuntime)
"""


def test_c_runtime_needs_no_mlir(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(C_PROJECT)
    shutil.copy(ROOT / "examples/run_program.c", tmp_path)
    configure(tmp_path, tmp_path / "build", prefix, "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON")
    run("cmake", "--build", tmp_path / "build")

    run(prefix / "bin/luminal-runner", ROOT / "examples/matmul.mlir", "--budget=0", f"--save={tmp_path}/saved")
    a = np.arange(6, dtype=np.float32)
    a.tofile(tmp_path / "a")
    run("build/run_program", "saved", "a", "a", "product", cwd=tmp_path)
    np.testing.assert_array_equal(
        np.fromfile(tmp_path / "product", np.float32).reshape(2, 2), a.reshape(2, 3) @ a.reshape(3, 2)
    )


C_COMPILER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Compiling LANGUAGES C CXX)
find_package(Luminal 0.1 REQUIRED)
add_executable(compile_module compile_module.c)
target_link_libraries(compile_module PRIVATE $<TARGET_FILE:MLIRCAPIIR> Luminal::CAPI)
"""


@pytest.mark.full
def test_compiler_from_c(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(C_COMPILER_PROJECT)
    shutil.copy(ROOT / "examples/compile_module.c", tmp_path)
    configure(tmp_path, tmp_path / "build", prefix)
    run("cmake", "--build", tmp_path / "build")
    run("build/compile_module", ROOT / "examples/matmul.mlir", "saved", "budget", "0", cwd=tmp_path)
    assert run(prefix / "bin/luminal-runner", tmp_path / "saved", *INPUTS).stdout == PRODUCT


@pytest.mark.full
def test_compiler_from_c_as_the_docs_build_it(prefix, tmp_path):
    [lines] = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    (tmp_path / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.25)\n{lines}")
    shutil.copy(ROOT / "examples/compile_module.c", tmp_path)
    configure(tmp_path, tmp_path / "build", prefix)
    run("cmake", "--build", tmp_path / "build")
    done = run(tmp_path / "build/compile_module", ROOT / "examples/matmul.mlir", tmp_path / "m", "budget", "0.2")
    assert done.stdout == "compiled for cpu\n"
