"""The machine code of the cost model's picks for an H100, against that of the fastest schedules measured on one.

h100_best holds the PTX of the fastest row of benchmarks/data/h100_schedules.csv for each problem that GPU_KERNELS has
too: the least `us` of matmul 4096x4096x4096 with B stored `kn`, attention 32x32x4096 and 32x8x4096,
softmax 16384x4096 and matvec 14336x4096. `pytest -s` prints the counts.
"""

import json
import lzma
import math
import re
import sys
from pathlib import Path

import pytest

from cuda_tools import assemble
from tools import ROOT, RUNNER, run

pytestmark = pytest.mark.full
LIMIT = 1.25


def best(name):
    return lzma.decompress((Path(__file__).parent / f"h100_best/{name}.ptx.xz").read_bytes()).decode()


@pytest.fixture(scope="module")
def pick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picks")
    names = ["matmul", "attention", "causal_grouped_attention", "softmax", "matvec"]
    run(sys.executable, "-m", "benchmarks.export", folder, *names, cwd=ROOT)

    def compile_one(name):
        ptx = folder / f"{name}.ptx"
        run(
            RUNNER, folder / f"{name}.mlir", "--target=cuda:sm_90a", "--budget=0", "--no-cache", "--emit=ptx", "-o", ptx
        )
        [kernel] = json.loads(ptx.with_suffix(".ptx.json").read_text())["kernels"]
        return ptx.read_text(), math.prod(kernel["groups"]) * kernel["threads"]

    return compile_one


def code_and_loops(ptx):
    """The opcodes of the whole kernel but its padding, and those of each loop."""
    code, labels, loops = [], {}, []
    for line in assemble(ptx).listing.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(code)
        elif instruction := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(@\S+\s+)?([\w.]+)(.*);", line):
            predicate, opcode, operands = instruction.groups()
            code.append(opcode)
            # A jump back without a condition only returns from a wait that lies out of line.
            if predicate and (target := re.search(r"\.L_x_\d+", operands)) and target[0] in labels:
                loops.append(code[labels[target[0]] :])
    while code[-1] != "EXIT":
        code.pop()
    return code, loops


def instructions_per_product(ptx):
    """In the shortest loop with products, for each one of 64 by 256 by 16."""
    _, loops = code_and_loops(ptx)
    loop = min((loop for loop in loops if "HGMMA" in " ".join(loop)), key=len)
    return len(loop) * 256 / sum(map(int, re.findall(r"HGMMA\.64x(\d+)x16", " ".join(loop))))


def instructions_per_element(ptx, elements, work):
    """Of a thread's whole run over its `elements`, each of which takes one `work`."""
    code, loops = code_and_loops(ptx)
    repeated = sum(len(loop) * (elements / loop.count(work) - 1) for loop in loops if work in loop)
    assert repeated or code.count(work) >= elements
    return (len(code) + repeated) / elements


def compare(name, ours, theirs):
    print(f"\n{name}: {ours:.1f} against {theirs:.1f}, {ours / theirs:.2f}x")
    assert ours <= LIMIT * theirs


@pytest.mark.parametrize("name", ["matmul", "attention", "causal_grouped_attention"])
def test_main_loop(name, pick):
    compare(name, instructions_per_product(pick(name)[0]), instructions_per_product(best(name)))


@pytest.mark.parametrize(
    ("name", "elements", "threads_of_best", "work"),
    [("softmax", 16384 * 4096, 16384 * 128, "MUFU.EX2"), ("matvec", 14336 * 4096, 14336 * 256, "FFMA")],
)
def test_whole_kernel(name, elements, threads_of_best, work, pick):
    ptx, threads = pick(name)
    ours = instructions_per_element(ptx, elements / threads, work)
    compare(name, ours, instructions_per_element(best(name), elements / threads_of_best, work))
