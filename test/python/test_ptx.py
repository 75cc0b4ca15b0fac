"""Compiling for an NVIDIA GPU that need not be present: PTX, its launch plan and what ptxas makes of it."""

import json
import re
from collections import Counter

import pytest

from cuda_tools import assemble
from tools import ROOT, RUNNER, run

MATMUL = ROOT / "examples/matmul.mlir"


def ptx_of(program, *options, chip="sm_80"):
    return run(RUNNER, "-", f"--target=cuda:{chip}", "--budget=0", "--emit=ptx", *options, input=program).stdout


def pointwise(body, source="f32", result="f32", size=1 << 22):
    """A program in which `body` makes `%y` of the tensors `%a` and `%b`, whose type is `!t`."""
    return f"""!t = tensor<{size}x{source}>
    !r = tensor<{size}x{result}>
    func.func @main(%a: !t, %b: !t) -> !r {{
      {body}
      return %y : !r
    }}"""


@pytest.mark.parametrize(
    ("chip", "version"),
    [("sm_75", "7.0"), ("sm_80", "7.0"), ("sm_86", "7.1"), ("sm_89", "7.8"), ("sm_90", "7.8"), ("sm_90a", "8.0")],
)
def test_each_chip_gets_the_oldest_ptx(chip, version):
    ptx = ptx_of((ROOT / "examples/max_of_tanh.mlir").read_text(), chip=chip)
    assert f".version {version}\n.target {chip}\n" in ptx
    assert "0 bytes spill stores" in assemble(ptx, disassemble=False).notes


def test_file_has_the_kernels_of_its_plan(tmp_path):
    path = tmp_path / "network.ptx"
    run(RUNNER, ROOT / "examples/network.mlir", "--target=cuda:sm_80", "--budget=0", "--emit=ptx", "-o", path)
    plan = json.loads((tmp_path / "network.ptx.json").read_text())
    assert (plan["version"], plan["language"], plan["target"]) == (1, "ptx", "cuda:sm_80")
    entries = re.findall(r"\.entry (\w+)\(.*?\.maxntid (\d+)", path.read_text(), re.DOTALL)
    assert len(entries) > 1
    assert entries == [(kernel["function"], str(kernel["threads"])) for kernel in plan["kernels"]]
    assert assemble(path.read_text(), disassemble=False).notes.count("Compiling entry") == len(entries)


def test_llvm_ir_calls_no_library():
    program = pointwise("%s = math.sin %a : !t\n%y = math.powf %s, %b : !t")
    text = run(RUNNER, "-", "--target=cuda:sm_80", "--emit=llvm", input=program).stdout
    assert 'target triple = "nvptx64-nvidia-cuda"' in text
    assert all(name.startswith("llvm.") for name in re.findall(r"^declare .*?@([\w.]+)", text, re.MULTILINE))


def test_description_gives_the_same_code(tmp_path):
    run(RUNNER, "--target=cuda:sm_90a", "--print-target", "-o", tmp_path / "h100.json")
    program = MATMUL.read_text()
    assert ptx_of(program, f"--target=@{tmp_path}/h100.json") == ptx_of(program, chip="sm_90a")


def arithmetic_per_element(program):
    """How often each opcode is needed for one element of the result, if at least every other one needs it."""
    instructions = assemble(ptx_of(program)).instructions
    accesses = [name for name in instructions if name.startswith(("LDG", "STG"))]
    assert all(".128" in name for name in accesses), accesses
    assert all("CONSTANT" in name for name in accesses if name.startswith("LDG")), accesses
    elements = sum(name.startswith("STG") for name in accesses) * (8 if "!r = tensor<4194304xbf16>" in program else 4)
    counts = Counter(name.split(".")[0] for name in instructions if name.startswith(("F", "MUFU", "H", "PRMT")))
    return {name: count / elements for name, count in counts.items() if count >= elements / 2}


@pytest.mark.parametrize(
    ("program", "wanted"),
    [
        pytest.param(pointwise("%y = arith.maximumf %a, %b : !t"), {"FMNMX": 1}, id="max"),
        pytest.param(pointwise("%y = math.exp2 %a : !t"), {"MUFU": 1}, id="exp2"),
        pytest.param(pointwise("%y = math.exp %a : !t"), {"FMUL": 1, "MUFU": 1}, id="exp"),
        pytest.param(pointwise("%y = luminal.recip %a : !t"), {"MUFU": 1}, id="recip"),
        pytest.param(pointwise("%y = arith.truncf %a : !t to !r", result="bf16"), {"F2FP": 0.5}, id="round"),
        pytest.param(
            pointwise("%p = arith.mulf %a, %b : !t\n%y = arith.addf %p, %a : !t"), {"FMUL": 1, "FADD": 1}, id="unfused"
        ),
    ],
)
def test_machine_instructions(program, wanted):
    assert arithmetic_per_element(program) == wanted


def test_index_beyond_32_bits_is_widened_before_it_is_scaled():
    program = pointwise("%y = arith.addf %a, %b : !t", size=5 << 30)
    text = run(RUNNER, "-", "--target=cuda:sm_80", "--emit=llvm", input=program).stdout
    group = re.search(r"(%\d+) = call .*ctaid.x", text)[1]
    assert re.findall(rf"= (\w+) .*i32 {group}\b", text) == ["zext"]
    assert "STG.E.128" in assemble(ptx_of(program)).instructions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target=cuda:sm_70 --emit=ptx", "use cuda:sm_75, cuda:sm_80"),
        ("--target=cuda:sm_80 --emit=spirv", "'cuda:sm_80' is an NVIDIA GPU: use --emit=ptx"),
        ("--target=vulkan:h100 --emit=ptx", "'vulkan:h100' is a GPU: use --emit=spirv"),
        ("--target=cuda:sm_80", "device 'cpu' cannot run code for 'cuda:sm_80'"),
        ("--target=cuda:sm_80 --device=vulkan", "it takes only SPIR-V"),
        ("--target=cuda:99 --emit=ptx", "a target such as cuda:sm_80 needs no card"),
        ("--target=cuda:sm_75 --tf32 --emit=ptx", "'cuda:sm_75' has no TF32"),
        ("--tf32", "'cpu' has no TF32"),
    ],
)
def test_mismatch_is_refused(options, message):
    assert message in run(RUNNER, MATMUL, *options.split(), status=1).stderr
