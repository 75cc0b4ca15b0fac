"""Code objects for AMD's GPUs. They are read back, and never run."""

import json
import re

import pytest

from harness import write
from programs import dtypes, edges, fusion, models, named, one_pass, shapes
from test_gpu_emit import check_steps
from tools import BUILD, ROOT, RUNNER, run

ALL = edges.CASES + shapes.CASES + dtypes.CASES
ALL += named(fusion.CASES + models.CASES + one_pass.CASES, "softmax", "layer_norm", "quantised_linear", "bf16")
SAMPLE = {"attend_rising", "bfloat_softmax", "double_functions", "large_angles", "no_inputs", "empty"}
LANES = {"gfx942": 64, "gfx1100": 32}
LLVM_TOOLS = re.search(r'llvm_tools_dir = "(.*)"', (BUILD / "test/lit.site.cfg.py").read_text())[1]


def read_kernels(path):
    """The fields of each kernel in the metadata, by its name."""
    notes = run(f"{LLVM_TOOLS}/llvm-readelf", "--notes", path).stdout
    kernels = {}
    for text in re.split(r"^  - (?=\.)", notes, flags=re.MULTILINE)[1:]:
        fields = dict(re.findall(r"^    \.(\w+): +(\S+)$", text, re.MULTILINE))
        kernels[fields["name"]] = fields | {"arguments": re.findall(r"\.value_kind: +(\w+)", text)}
    return kernels


def compile_and_read(program, chip, folder):
    """The instructions of the code object, whose kernels are those of the launch plan."""
    path = folder / "program.hsaco"
    run(RUNNER, program, f"--target=rocm:{chip}", "--budget=0", "--emit=hsaco", "-o", path)
    plan = json.loads((folder / "program.hsaco.json").read_text())
    assert plan["language"] == "hsaco"
    check_steps(plan)

    header = run(f"{LLVM_TOOLS}/llvm-readelf", "--file-header", "--dyn-symbols", path).stdout
    assert re.search(r"Type: +DYN", header)
    assert re.search(rf"Flags: .*\b{chip}\b", header)
    assert not re.search(r"UND \w", header), "it needs a library"
    kernels = read_kernels(path)
    assert list(kernels) == [kernel["function"] for kernel in plan["kernels"]]
    for step in plan["load"] + plan["run"]:
        if "kernel" in step:
            launch = plan["kernels"][step["kernel"]]
            kernel = kernels[launch["function"]]
            assert f"{launch['function']}.kd" in header
            assert kernel["arguments"] == ["global_buffer"] * len(step["operands"])
            assert int(kernel["wavefront_size"]) == LANES[chip]
            assert int(kernel["max_flat_workgroup_size"]) == launch["threads"]
            assert int(kernel["group_segment_fixed_size"]) + launch["shared_bytes"] <= 64 << 10
    listing = run(f"{LLVM_TOOLS}/llvm-objdump", "-d", path).stdout
    instructions = re.findall(r"^\t(\S+)", listing, re.MULTILINE)
    assert instructions.count("s_endpgm") >= len(kernels)
    assert not {".long", "<unknown>", "s_swappc_b64"} & set(instructions)
    return instructions


@pytest.mark.parametrize(
    ("case", "chip"),
    [
        pytest.param(case, chip, id=f"{case}-{chip}", marks=[] if case.name in SAMPLE else [pytest.mark.full])
        for number, case in enumerate(ALL)
        for chip in (LANES if case.name in SAMPLE else [list(LANES)[number % 2]])
    ],
)
def test_code_object_matches_its_plan(case, chip, tmp_path):
    compile_and_read(write(case, tmp_path)[0], chip, tmp_path)


@pytest.mark.parametrize(("chip", "load"), [("gfx942", "global_load_dwordx4"), ("gfx1100", "global_load_b128")])
def test_softmax_uses_wide_loads_shuffles_and_the_exponential(chip, load, tmp_path):
    [case] = named(ALL, "softmax")
    instructions = {name.removesuffix("_e32") for name in compile_and_read(write(case, tmp_path)[0], chip, tmp_path)}
    assert {load, "ds_bpermute_b32", "v_exp_f32"} <= instructions


@pytest.mark.parametrize(("language", "text"), [("asm", ".amdhsa_kernel kernel_"), ("llvm", "amdgpu_kernel void")])
def test_text_formats(language, text):
    assert text in run(RUNNER, ROOT / "examples/matmul.mlir", "--target=rocm:gfx942", f"--emit={language}").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--emit=hsaco", "use rocm:gfx942, rocm:gfx1100"),
        ("--target=rocm:gfx942 --emit=ptx", "'rocm:gfx942' is an AMD GPU: use --emit=hsaco"),
        ("--target=cuda:sm_80 --emit=hsaco", "is an NVIDIA GPU"),
        ("--target=rocm:gfx942", "--emit compiles without running"),
    ],
)
def test_mismatch_is_refused(options, message):
    assert message in run(RUNNER, ROOT / "examples/matmul.mlir", *options.split(), status=1).stderr
