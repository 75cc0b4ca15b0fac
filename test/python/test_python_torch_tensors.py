"""A `luminal.Program` on PyTorch's tensors and threads, without its compiler."""

import gc
import os
import sys
from pathlib import Path

import pytest

import luminal
from small_programs import binary
from tools import run

pytestmark = pytest.mark.full


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(("element", "name"), [("f32", "float32"), ("bf16", "bfloat16"), ("i64", "int64")])
def test_both_ways_without_copies(torch, element, name):
    program = luminal.compile(binary("mul", (2, 3), element), budget=0)
    x = torch.arange(12, dtype=getattr(torch, name)).view(4, 3)
    out = torch.zeros_like(x)
    program.run([x[2:], x.view(3, 4).T[:2]], [out[1:3]])
    assert torch.equal(out[1:3], x[2:] * x.view(3, 4).T[:2])
    assert not out[::3].any()
    (result,) = program.call_dlpack(x[:2], x[2:])
    assert torch.equal(torch.from_dlpack(result), x[:2] * x[2:])
    assert torch.from_dlpack(result).data_ptr() == result.numpy().ctypes.data


def test_tensors_that_are_not_what_their_memory_says(torch):
    program = luminal.compile(binary("add"), budget=0)
    x = torch.rand(2, 3, requires_grad=True)
    assert not program(x, torch._neg_view(x))[0].any()
    with pytest.raises(luminal.Error, match="result 0 cannot be used: it is a negated view"):
        program.run([x, x], [torch._neg_view(torch.empty(2, 3))])
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(2, 3)
    for hollow in (x.to("meta"), x.to_sparse(), x.to_mkldnn(), fake, torch._efficientzerotensor(2, 3)):
        with pytest.raises(luminal.Error, match=r"input 1 \('w'\) "):
            program(x, hollow)


def test_a_parameter_outlives_an_assignment_to_its_data(torch):
    size = 1 << 20
    w = torch.nn.Parameter(torch.ones(size))
    program = luminal.compile(binary("add", (size,), weight=True), parameters={"w": w}, budget=0)
    w.data = torch.zeros(1)
    gc.collect()
    assert (program(torch.full((size,), 2.0))[0] == 3).all()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_programs_run_on_pytorchs_threads(torch):
    script = """
import os, signal, torch
from small_programs import *
count = lambda: len(os.listdir("/proc/self/task"))
torch.set_num_threads(2)
x = whole_numbers(256, 256)
x @ x, torch.ones(1 << 20).exp()
before = count()
program, expected = compile_product(256, threads=2)
want = expected(x)
for _ in range(50):
    torch.ones(1 << 20).exp()
    assert (program(x)[0] == want).all()
assert count() == before

torch.set_flush_denormal(True)
tiny = np.arange(1 << 20, dtype=np.uint32)
double = luminal.compile(binary("add", tiny.shape), budget=0, threads=2)
assert (double(tiny.view("f"), tiny.view("f"))[0].view("I") == 2 * tiny).all()

if os.fork() == 0:
    signal.alarm(60)
    os._exit(not (program(x)[0] == want).all())
assert os.wait()[1] == 0

torch.set_num_threads(1)
before = count()
assert (program(x)[0] == want).all()
assert count() == before + 1
"""
    run(sys.executable, "-c", script, cwd=Path(__file__).parent)
