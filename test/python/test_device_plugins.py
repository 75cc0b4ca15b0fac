"""Devices from `--load-plugin`: the example, which has only the twelve and the structural ops, and faulty ones."""

import json
import re

import jax.numpy as jnp
import pytest
from jax import nn

from deployment import CLANG, MATMUL, MATMUL_INPUTS, MATMUL_RESULT, TOY, save
from harness import Case, check, rand
from programs import dtypes, edges, models, named, shapes
from tools import BUILD, OPT, ROOT, RUNNER, run

LOAD = f"--load-plugin={TOY}"
ON_TOY = [LOAD, "--device=toy"]
CONFORMANCE = BUILD / "bin/luminal-conformance"
ALL = edges.CASES + shapes.CASES + dtypes.CASES + models.CASES
SAMPLE = named(ALL, "matmul_7x15x33", "gather_clamped", "pad_reflect", "running_maximum", "half_softmax", "hash_words")
LEFT_OUT = {"long_sum", *map(str, SAMPLE)}
MORE = [case for case in edges.CASES + dtypes.CASES + named(ALL, "convnet") if case.name not in LEFT_OUT]


def causal_attention(q, k, v):
    return nn.softmax(jnp.where(jnp.tri(len(q), dtype=bool), q @ k.T, -jnp.inf)) @ v


def variant(folder, *changes):
    """The example, with some of its text replaced."""
    source = (ROOT / "examples/ToyDevice.c").read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    path = folder / "Variant.so"
    run(CLANG, "-shared", "-fPIC", "-w", f"-I{ROOT}/include", "-xc", "-", "-lm", "-o", path, input=source)
    return path


def test_example_conforms():
    assert int(re.search(r"PASSED +\] (\d+) tests", run(CONFORMANCE, TOY).stdout)[1]) >= 30


def test_conformance_finds_a_weak_zero(tmp_path):
    plugin = variant(tmp_path, ("a.bits ? b.bits : 0", "a.bits || isnan(b.real) ? b.bits : 0"))
    output = run(CONFORMANCE, plugin, "--gtest_filter=Plugins/*", status=1).stdout
    assert set(re.findall(r"FAILED +\] Plugins/Instructions.(\w+)", output)) == {"AFalseMaskIsAStrongZero"}


@pytest.mark.parametrize("case", SAMPLE + [pytest.param(case, marks=pytest.mark.full) for case in MORE], ids=str)
def test_programs(case, tmp_path):
    check(case, tmp_path, *ON_TOY, "--budget=0", limits=False)


@pytest.mark.parametrize(
    "case",
    [
        Case("causal", causal_attention, [rand(37, 5), rand(37, 5), rand(37, 5)]),
        Case("variance", lambda x: x.var(1), [rand(3, 203) + 10]),
    ],
    ids=str,
)
def test_random_schedules_in_the_worker(case, tmp_path):
    check(case, tmp_path, *ON_TOY, "--budget=0", "--check-candidates=8")


def test_search_measures_on_the_device(tmp_path):
    assert check(*named(ALL, "matmul_7x15x33"), tmp_path, *ON_TOY, "--budget=0.5")["candidates_measured"] > 1


def test_wrong_device_has_no_winner(tmp_path):
    plugin = variant(tmp_path, ("x.real * y.real", "x.real * y.real * 1.5"))
    done = run(RUNNER, MATMUL, f"--load-plugin={plugin}", "--device=toy", "--check-candidates=1", status=1)
    assert "on random inputs" in done.stderr


def test_device_is_listed_and_is_a_target(tmp_path):
    assert re.search(r"^toy +an interpreter", run(RUNNER, LOAD, "--list-devices").stdout, re.MULTILINE)
    description = run(RUNNER, LOAD, "--target=toy", "--print-target").stdout
    assert json.loads(description).items() >= {"name": "toy", "cores": 1, "gigahertz": 0.1}.items()
    (tmp_path / "toy.json").write_text(description)
    done = run(RUNNER, MATMUL, *ON_TOY, f"--target=@{tmp_path}/toy.json", "--budget=0", *MATMUL_INPUTS)
    assert done.stdout == MATMUL_RESULT
    passes = ["--luminal-import", "--luminal-partition", "--luminal-extract=target=toy"]
    scheduled = run(OPT, LOAD, MATMUL, *passes).stdout
    assert run(RUNNER, "-", LOAD, "--target=toy", *MATMUL_INPUTS, input=scheduled).stdout == MATMUL_RESULT


def test_saved_program_needs_its_plugin(tmp_path):
    path = save(MATMUL, tmp_path, *ON_TOY)
    assert run(RUNNER, path, LOAD, *MATMUL_INPUTS).stdout == MATMUL_RESULT
    assert "device 'toy' is not available until its plugin is loaded" in run(RUNNER, path, status=1).stderr
    other = variant(tmp_path, ('"toy"', '"other"'))
    errors = run(RUNNER, path, f"--load-plugin={other}", "--device=other", status=1).stderr
    assert "that is another plugin's device" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device=toy"], "device 'toy' is not available"),
        ([*ON_TOY, "--emit=asm"], "'toy' is a plugin's device: use --emit=mlir or --save"),
        ([*ON_TOY, "--target=cpu"], "device 'toy' cannot run code for 'cpu'"),
        ([LOAD, "--target=toy", "--device=cpu"], "device 'cpu' cannot run code for 'toy'"),
    ],
)
def test_wrong_options(options, message):
    assert message in run(RUNNER, MATMUL, *options, status=1).stderr


def test_cpu_pipeline_refuses_the_target():
    assert "'toy' is no CPU" in run(OPT, LOAD, MATMUL, "--luminal-to-cpu=target=toy", status=1).stderr
    assert "'toy' is a plugin's device" in run(OPT, LOAD, MATMUL, "--luminal-optimize=target=toy", status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= LUMINAL_DEVICE_PLUGIN_VERSION", "= 99", "built for version 99 of the device interface"),
        ('"toy"', '"cuda"', "there is already a device 'cuda'"),
        ('"toy"', '"Toy:1"', "only lower-case letters, digits and hyphens"),
        (".read = copyOut,", "", "its device lacks the function 'read'"),
        (r"cores\": 1", r"cores\": 0", "the plugin of device 'toy' is faulty: the target description needs 'cores'"),
        (r"cores\": 1", r"triple\": 1", "its target may not set 'triple'"),
        ("**device) { return NULL;", '**device) { return "no card";', "device 'toy' is not available: no card"),
        ("if (!fits)", "if (1)", "device 'toy': it is out of memory"),
        ("// Elements.", "const int luminalRulePlugin = 2;", "rules or a device, but not both"),
    ],
)
def test_faulty_plugins(old, new, message, tmp_path):
    options = [f"--load-plugin={variant(tmp_path, (old, new))}", "--device=toy", "--budget=0"]
    assert message in run(RUNNER, MATMUL, *options, *MATMUL_INPUTS, status=1).stderr


def test_two_plugins_cannot_share_a_name(tmp_path):
    errors = run(RUNNER, LOAD, f"--load-plugin={variant(tmp_path)}", "--list-devices", status=1).stderr
    assert "there is already a device 'toy'" in errors
