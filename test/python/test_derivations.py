"""The derivations that `--explain` gives for one-pass programs."""

import re

import pytest

from programs import named, one_pass
from tools import RUNNER, run


def explain(name, *options):
    """The scheduled IR, and each kernel's rules and steps."""
    [case] = named(one_pass.CASES, name)
    fixed = ["--budget=0", "--target=cpu:x86-64-v3", "--threads=2", "--explain", "--emit=mlir"]
    done = run(RUNNER, "-", *fixed, *options, input=case.linalg)
    kernels = []
    for kernel in done.stderr.split("\n\n")[1:]:
        steps = re.findall(r"^    (\S+) +(.*\n?(?:     .*\n?)*)", kernel, re.MULTILINE)
        kernels.append((re.search(r"rules +(.*)", kernel)[1].split(", "), steps))
    return done.stdout, kernels


def test_flash_attention():
    _, kernels = explain("causal")
    steps = kernels[-1][1]
    names = [name for name, _ in steps]
    order = ["hoist-factor", "rebase-running", "share-loops", "narrow-loops", "vectorize", "parallelize"]
    assert [name for name in dict.fromkeys(names) if name in order] == order
    assert re.search(r"=> sum\[\w\]\(A \* arg2\[\w, \w\]\) / B\n", steps[names.index("hoist-factor")][1])
    rebased = [text for name, text in steps if name == "rebase-running"]
    assert len(rebased) == 2  # the weights' sum, and the values'
    assert all(re.search(r"=> .*repair\(exp\(.*previous\[\w\.0\]", text) for text in rebased)
    assert "scan_max[" in rebased[0]
    assert explain("causal", "--cache-only")[1] == kernels


@pytest.mark.parametrize("name", ["decoding", "linear_attention", "cross_entropy"])
def test_derivation_is_whole(name):
    scheduled, kernels = explain(name)
    assert "derivation = [" in scheduled
    # Chunks share terms with the running form, which must get no credit for them.
    assert any("rebase-running" in rules for rules, _ in kernels) == ("luminal.scan" in scheduled)
    for _, steps in kernels:
        defined = []
        for _, text in steps:
            if "=>" in text:
                defined += re.findall(r"\b([A-Z]\d*) = ", text)
                assert set(re.findall(r"\b[A-Z]\d*\b", text)) <= set(defined)
        assert len(defined) == len(set(defined))
