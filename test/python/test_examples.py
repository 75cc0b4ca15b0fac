"""The demo and the benchmarks run. Their times are not judged here."""

import json
import re
import sys

import pytest

from tools import ROOT, run


def test_network_is_current():
    exported = run(sys.executable, ROOT / "examples/export_network.py").stdout
    assert exported == (ROOT / "examples/network.mlir").read_text()


def test_demo():
    # Without site-packages: the demo must need none.
    output = run(sys.executable, "-S", ROOT / "examples/demo.py", "--budget=2").stdout
    assert re.search(r"^[1-9]\d* candidates measured, 0 rejected$", output, re.MULTILINE)
    assert float(re.search(r"Speed-up: ([\d.]+)x", output)[1]) > 1


@pytest.mark.full
def test_kernel_benchmark(tmp_path):
    options = ["add_layer_norm", "--budget=0", "--rounds=2", f"--json={tmp_path}/results.json"]
    output = run(sys.executable, "-m", "benchmarks.kernels", *options, cwd=ROOT).stdout
    result = json.loads((tmp_path / "results.json").read_text())["workloads"]["add_layer_norm"]
    times = result["median_ms"]
    assert set(times) == {"eager", "fused", "torch.compile", "ONNX Runtime", "runner", "Luminal"}
    luminal = times.pop("Luminal")
    del times["runner"]  # It is no peer.
    assert result["speed"] == min(times.values()) / luminal
    assert re.search(rf"add_layer_norm .* {luminal:.2f} .* {result['speed']:.2f}x .*% of memory", output)


@pytest.mark.full
def test_warm_start_benchmark():
    output = run(sys.executable, "-m", "benchmarks.warm_start", "--budget=3", cwd=ROOT).stdout
    assert re.search(r"second run: [\d.]+ s, 0 candidates measured", output)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "row"),
    [("strategies", r"(\| [\d.]+ \([1-9]\d*\) +){3}"), ("cost_model", r"\| -?[01]\.\d\d \(\d+\) ")],
)
def test_search_benchmark(name, row):
    options = ["add_layer_norm", "--budget=6", "--rounds=2"]
    output = run(sys.executable, "-m", f"benchmarks.{name}", *options, cwd=ROOT).stdout
    assert re.search(rf"\| add_layer_norm +{row}", output)
