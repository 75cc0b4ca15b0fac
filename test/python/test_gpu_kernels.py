"""The machine code that NVIDIA's assembler makes of the cost model's pick for each of GPU_KERNELS."""

import math
import re
import sys

import pytest

from cuda_tools import assemble
from tools import ROOT, RUNNER, run

pytestmark = pytest.mark.full
pytest.importorskip("torch_mlir.fx")

STREAMING = ["matvec", "softmax", "add_layer_norm"]
PRODUCTS = ["matmul", "matmul_odd", "gelu_mlp", "swiglu_block", "linear_cross_entropy", "conv_block"]
# Heads times queries times keys.
SCORES = {
    "attention": 32 * 4096 * 4096,
    "causal_grouped_attention": 32 * 4096 * 4096,
    "softcap_window_attention": 16 * 8192 * 8192,
    "decode_attention": 32 * 32768,
}
NAMES = [*STREAMING, *PRODUCTS, *SCORES]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_kernels")
    run(sys.executable, "-m", "benchmarks.export", folder, cwd=ROOT)
    assert sorted(path.stem for path in folder.iterdir()) == sorted(NAMES)
    return folder


def compile_for_hopper(program, form):
    options = ["--target=cuda:sm_90a", "--budget=0", "--no-cache", f"--emit={form}"]
    return run(RUNNER, program, *options).stdout


def kernels_of_a_run(scheduled):
    return re.findall(r"luminal\.kernel\(.*?luminal\.yield", scheduled, re.DOTALL)


def elements_stored(kernel):
    return math.prod(map(int, re.search(r"luminal\.store.*-> tensor<(.*?)x[a-z]", kernel)[1].split("x")))


@pytest.mark.parametrize("name", NAMES)
def test_pick(name, programs):
    scheduled = programs / f"{name}.scheduled"
    scheduled.write_text(compile_for_hopper(programs / f"{name}.mlir", "mlir"))
    kernels = kernels_of_a_run(scheduled.read_text())
    code = assemble(compile_for_hopper(scheduled, "ptx"))
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", code.notes)) == {"0"}
    assert "serializ" not in code.notes

    if name in STREAMING:
        [kernel] = kernels
        # Each lane's run is one access, and the lanes' runs follow each other.
        assert re.search(r"lanes \[32, 1, 1\] runs \[8, ", kernel)
        assert all(".128" in op for op in code.instructions if op.startswith("LDG"))
        assert name == "matvec" or all(".128" in op for op in code.instructions if op.startswith("STG"))
        return

    assert any(op.startswith(("HMMA", "HGMMA")) for op in code.instructions)
    products = sum(kernel.count(" matrix]") for kernel in kernels)
    assert products == {"gelu_mlp": 2, "swiglu_block": 3}.get(name, 2 if name in SCORES else 1)
    if name in SCORES:
        assert len(kernels) == (2 if name == "decode_attention" else 1)
        assert all(elements_stored(kernel) <= SCORES[name] / 4 for kernel in kernels)
        # Keys and values come in bulk, or in copies of 16 bytes.
        assert len(re.findall(r"swizzled stages", kernels[0])) >= 2
        assert all(".128" in op for op in code.instructions if op.startswith("LDGSTS"))
