"""Program files: `--save`, and running them in the runner and from C."""

import json
import os
import platform
import re
import shutil
import struct

import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

import luminal
from cuda_tools import simulate
from deployment import CLANG, MATMUL, MATMUL_INPUTS, MATMUL_RESULT, RUN_PROGRAM, TOY, check_in_c, save
from harness import Case
from programs import dtypes, edges, models, named, shapes
from tools import ROOT, RUNNER, run

ALL = edges.CASES + shapes.CASES + dtypes.CASES + models.CASES
SAMPLE = named(ALL, "convnet", "many_results", "no_inputs", "empty", "logic", "double_functions", "round_to_bfloat")
SAVED = ROOT / "test/python/saved"
IS_X86 = platform.machine() == "x86_64"
OWN, FOREIGN = ("x86-64", "aarch64") if IS_X86 else ("aarch64", "x86-64")
x86_only = pytest.mark.skipif(not IS_X86, reason="needs x86-64, where lavapipe has subgroups of 8")


def refusal(*arguments, **options):
    return run(RUNNER, *arguments, status=1, **options).stderr


@pytest.fixture(scope="module")
def matmul(tmp_path_factory):
    return save(MATMUL, tmp_path_factory.mktemp("matmul"), "--no-cache")


@pytest.mark.parametrize("case", SAMPLE, ids=str)
def test_on_the_cpu(case, tmp_path):
    check_in_c(case, tmp_path)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_on_a_gpu(device, tmp_path, simulated_cuda):
    check_in_c(*named(ALL, "many_results"), tmp_path, f"--device={device}")


def test_tensor_maps_for_an_absent_card(tmp_path, monkeypatch):
    a, b = np.random.default_rng(0).integers(-1, 2, (2, 512, 512)).astype(jnp.bfloat16)
    case = Case("matmul", jnp.matmul, [a, b], tolerance=0)
    simulate(monkeypatch, "sm_90a")
    assert b"cp.async.bulk.tensor" in check_in_c(case, tmp_path, "--target=cuda:sm_90a").read_bytes()
    run(RUN_PROGRAM, SAVED / "v1-tensor-maps.luminal", *(tmp_path / name for name in ("0.bin", "1.bin", "old.bin")))
    assert (tmp_path / "old.bin").read_bytes() == (tmp_path / "2.bin").read_bytes()


@x86_only
def test_helpers_of_the_oldest_processor(tmp_path):
    path = check_in_c(*named(ALL, "round_to_half"), tmp_path, "--target=cpu:x86-64")
    assert b"__truncsfhf2" in path.read_bytes()


@pytest.fixture(scope="module")
def under_qemu(tmp_path_factory):
    """The C example and the runtime, built for AArch64. Gives the command that runs it."""
    folder = tmp_path_factory.mktemp("aarch64")
    sources = [path for path in (ROOT / "lib/Runtime").rglob("*.cpp") if path.stem not in ("Npy", "Safetensors")]
    common = [CLANG, "--target=aarch64-linux-gnu", f"-I{ROOT}/include", "-idirafter", "/usr/include", "-w"]
    run(*common, "-c", ROOT / "examples/run_program.c", cwd=folder)
    sources += [ROOT / "lib/CAPI/Runtime.cpp", "run_program.o"]
    run(*common, "--driver-mode=g++", "-std=c++20", "-fuse-ld=lld", *sources, "-o", "run_program", cwd=folder)
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", folder / "run_program"]


@pytest.mark.full
@pytest.mark.parametrize("case", SAMPLE + named(ALL, "large_angles", "attend_rising", "half_matmul"), ids=str)
def test_aarch64(case, under_qemu, tmp_path):
    check_in_c(case, tmp_path, "--target=cpu:aarch64", command=under_qemu)


@pytest.mark.full
def test_aarch64_extensions_and_version_1(under_qemu, tmp_path):
    old_core = [under_qemu[0], "-cpu", "cortex-a53", *under_qemu[1:]]
    path = check_in_c(*named(ALL, "int8_matmul"), tmp_path, "--target=cpu:neoverse-v1", command=under_qemu)
    assert re.search("it lacks .*dotprod.*sve", run(*old_core, path, status=1).stderr)
    np.arange(1, 7, dtype=np.float32).tofile(tmp_path / "x")
    assert run(*old_core, SAVED / "v1-aarch64.luminal", tmp_path / "x").stdout.endswith(" 0 4 1 -2 4 0 3 -2.75\n")


@pytest.mark.parametrize(("target", "triple"), [("x86-64-v3", "x86_64"), ("apple-m1", "arm64")])
def test_saving_for_macos(target, triple, tmp_path):
    description = json.loads(run(RUNNER, "--print-target", f"--target=cpu:{target}").stdout)
    (tmp_path / "mac.json").write_text(json.dumps(description | {"triple": f"{triple}-apple-macosx14.0"}))
    path = save(SAVED / "source.mlir", tmp_path, f"--target=@{tmp_path}/mac.json")
    assert struct.pack("<Q", 5) + b"fmodf" in path.read_bytes()
    assert re.search(r"it is \w+-linux, not \w+-macos", refusal(path))


@pytest.mark.parametrize("kind", [OWN, "cuda", "toy", pytest.param("vulkan", marks=x86_only)])
def test_version_1_opens(kind, simulated_cuda):
    done = run(RUNNER, SAVED / f"v1-{kind}.luminal", f"--load-plugin={TOY}", "--input=2x3xf32=1 2 3 4 5 6")
    assert done.stdout == "2x4xf32=[0 4 1 -2][4 0 3 -2.75]\n"


def test_searched_winner_runs_without_a_search_or_a_cache(tmp_path):
    done = run(RUNNER, MATMUL, "--budget=0.3", "--save=m", "--report=first.json", *MATMUL_INPUTS, cwd=tmp_path)
    assert done.stdout == MATMUL_RESULT
    done = run(RUNNER, "m", "--no-cache", "--report=second.json", *MATMUL_INPUTS, cwd=tmp_path)
    assert done.stdout == MATMUL_RESULT
    first, second = (json.loads((tmp_path / name).read_text()) for name in ("first.json", "second.json"))
    assert first["candidates_measured"] > second["candidates_measured"] == 0
    for key in ("kernels", "arena_bytes", "regions", "distinct_regions", "rules_used"):
        assert first[key] == second[key]


def test_same_program_gives_the_same_code(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for path in (first, second):
        # The report has the time that compiling took.
        luminal.load(save(SAVED / "source.mlir", tmp_path, "--no-cache")).save(path, {"report": "{}"})
    assert b"kernel_" in first.read_bytes()
    assert first.read_bytes() == second.read_bytes()


def test_runner_options_with_a_file(matmul, tmp_path):
    assert "median" in run(RUNNER, matmul, "--benchmark", "--threads=1").stdout
    assert "differs" in refusal(matmul, *MATMUL_INPUTS, "--expected-output=2x2xf32=0")
    assert f"argument 1 of '{matmul}' is missing, and should be 3x2xf32" in refusal(matmul, MATMUL_INPUTS[0])
    assert "argument 0 ('x') of" in refusal(SAVED / f"v1-{OWN}.luminal", "--input=2xf32=1")
    for option in ("--explain", "--function=f", "--parameters=w", "--target=cpu", "--emit=asm", "--device=reference"):
        assert f"is a compiled program, and {option.split('=')[0]}" in refusal(matmul, option)


LAYER = """func.func @main(%x: tensor<64x512xf32>, %w: tensor<512x512xf32> {luminal.parameter = "w"})
    -> tensor<64x512xf32> {
  %zeros = arith.constant dense<0.0> : tensor<64x512xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x512xf32>, tensor<512x512xf32>)
                     outs(%zeros : tensor<64x512xf32>) -> tensor<64x512xf32>
  return %y : tensor<64x512xf32>
}"""


@pytest.fixture
def layer(tmp_path):
    """A program with a weight. Gives the options that check its answer."""
    generator = np.random.default_rng(0)
    x, w = (generator.integers(-3, 4, shape).astype(np.float32) for shape in [(64, 512), (512, 512)])
    (tmp_path / "layer.mlir").write_text(LAYER)
    save_file({"w": w}, tmp_path / "w")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x @ w)
    return [f"--input=@{tmp_path}/x.npy", f"--expected-output=@{tmp_path}/y.npy"]


def test_file_holds_its_weights_once_and_packed(layer, tmp_path):
    path = save(tmp_path / "layer.mlir", tmp_path, f"--parameters={tmp_path}/w")
    plain = (tmp_path / "w").read_bytes()[-(2**20) :]
    (tmp_path / "w").unlink()
    run(RUNNER, path, *layer)
    assert 2**20 < path.stat().st_size < 1.1 * 2**20
    assert plain not in path.read_bytes()


def test_parameters_need_values(layer, tmp_path):
    for more in ([], ["--benchmark"]):
        message = refusal("layer.mlir", "--save=m", *more, cwd=tmp_path)
        assert "argument 1 ('w') of @main is a parameter, which the program holds" in message
    assert not (tmp_path / "m").exists()


def test_failed_write_leaves_the_old_file(layer, tmp_path):
    (tmp_path / "m").write_text("old")
    before = sorted(tmp_path.iterdir())
    options = ["--budget=0", "--no-cache", "--parameters=w", "--save=m"]
    limited = ["prlimit", f"--fsize={2**19}", RUNNER]
    assert "cannot write 'm': File too large" in run(*limited, "layer.mlir", *options, cwd=tmp_path, status=1).stderr
    assert (tmp_path / "m").read_text() == "old"
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save=absent/m", "there is no folder 'absent'"),
        ("--save=.", "it is a folder"),
        ("--save=-", "--save needs a file"),
        ("--save=./m.mlir", "--save would replace './m.mlir'"),
        ("--save=m --emit=asm", "--save goes with none of"),
        ("--save=m --device=reference", "--save goes with none of"),
        ("--save=m --target=rocm:gfx942", "no driver runs code for 'rocm:gfx942'"),
        ("--save=m --target=cuda:sm_80 --benchmark", "without inputs, --save compiles without running"),
    ],
)
def test_what_cannot_be_saved(options, message, tmp_path):
    shutil.copy(MATMUL, tmp_path / "m.mlir")
    assert message in refusal("m.mlir", *options.split(), cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["m.mlir"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: b"", "it is empty"),
        (lambda file: b"PK\x03\x04" + file, "it is not a program file of Luminal"),
        (lambda file: file[:20], "it is truncated"),
        (lambda file: file[:-1], "it is truncated: it has"),
        (lambda file: file[:16] + struct.pack("<Q", 2**60) + file[24:], f"of its {2**60} bytes"),
        (lambda file: file[:12] + struct.pack("<I", 2), "newer release: its format is version 2"),
        (lambda file: file.replace(b"\r\n", b"\n"), "its line ends were changed"),
        (lambda file: file.replace(b"kernel_", b"kernal_"), "its plan does not match its checksum"),
    ],
)
def test_bad_files(change, message, matmul, tmp_path):
    path = tmp_path / "bad.luminal"
    path.write_bytes(change(matmul.read_bytes()))
    for tool in (RUNNER, RUN_PROGRAM):
        errors = run(tool, path, status=1).stderr
        assert f"error: cannot load '{path}': " in errors
        assert message in errors


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", "/dev/zero"):
        assert "it is not a regular file" in run(RUN_PROGRAM, path, status=1, timeout=10).stderr
    assert "No such file" in run(RUN_PROGRAM, tmp_path / "absent", status=1).stderr


@pytest.mark.parametrize(
    ("target", "device", "message"),
    [
        ("cpu", "vulkan", "device 'vulkan' cannot run code for 'cpu': that is a CPU"),
        ("cpu", "tpu", "it was compiled for 'cpu', and device 'tpu' is not available"),
        (f"cpu:{FOREIGN}", "cpu", f"this machine cannot run code for 'cpu:{FOREIGN}': it is {platform.machine()}-"),
        ("cuda:sm_80", "cpu", "device 'cpu' cannot run code for 'cuda:sm_80': that is a GPU"),
        ("cuda:sm_90a", "cuda", "it lacks sm_90a, with its compute capability of 8.0"),
        ("cuda:sm_80", "cuda:7", "it was compiled for 'cuda:sm_80', and device 'cuda:7' is not available"),
        ("vulkan:h100", "vulkan", "device 'vulkan' cannot run code for 'vulkan:h100': it lacks subgroups of 32"),
    ],
)
def test_file_for_another_device(target, device, message, tmp_path, monkeypatch):
    path = save(MATMUL, tmp_path, f"--target={target}")
    simulate(monkeypatch, "sm_80")
    assert message in refusal(path, f"--device={device}")


@x86_only
def test_processor_with_fewer_features(tmp_path):
    old_core = ["qemu-x86_64", "-cpu", "Nehalem", RUN_PROGRAM]
    errors = run(*old_core, save(MATMUL, tmp_path, "--target=cpu:x86-64-v3"), status=1).stderr
    assert "cannot run code for 'cpu:x86-64-v3': it lacks avx, avx2, bmi, bmi2, f16c, fma, lzcnt, movbe" in errors
    check_in_c(*named(ALL, "rounding"), tmp_path, "--target=cpu:x86-64-v2", command=old_core)
