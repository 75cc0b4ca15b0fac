"""A schedule with fragments that the device or the lowering cannot follow is refused with the reason."""

import subprocess

import pytest

from tools import OPT

KERNEL = """
!a = !luminal.term<bf16, i, k>
!b = !luminal.term<bf16, j, k>
!c = !luminal.term<bf16, i, j>
!t = tensor<256x256xbf16>
luminal.region @r axes() constants [] {
^bb0(%x: !t):
  %k = luminal.kernel (%x, %x) axes(i = 256 by [1, 64], j = 256 by [1, 64], k = 256 by [1, 64])
      threads [4, 32, 1] lanes [4, 8, 1] runs [2, 1, 1] spans [1, 2, 1] group_matrix : (!t, !t) -> !t {
  ^bb0(%A: !t, %B: !t):
    %0 = luminal.load %A[i, k] : !t -> !a
    %1 = luminal.load %B[k, j] : !t -> !b
    %a = luminal.contiguous %0 tile [i.2 dealt, k.2 dealt] in shared swizzled stages 2 bulk : !a
    %b = luminal.contiguous %1 tile [k.2 dealt, j.2 dealt] in shared swizzled stages 3 : !b
    %2 = luminal.mul %a, %b : (!a, !b) -> !luminal.term<bf16, i, j, k>
    %c = luminal.sum_reduce %2 over [k.0, k.1, k.2 matrix] tile [i.2 threads_y, j.2 threads_x] in register
        : !luminal.term<bf16, i, j, k> -> !c
    %s = luminal.store %c to [i, j] tile [i.0 cores, j.0 cores, i.2 threads_y, j.2 threads_x] staged : !c -> !t
    luminal.yield %s : !t
  }
  luminal.yield %k : !t
}
func.func @f(%x: !t) -> !t {
  %0 = luminal.launch @r(%x) : (!t) -> !t
  return %0 : !t
}
"""


def lower(program, target):
    command = [OPT, f"--convert-luminal-to-gpu=target={target}"]
    return subprocess.run(command, input=program, capture_output=True, text=True, check=False)


def test_the_kernel_itself_is_lowered():
    done = lower(KERNEL, "cuda:sm_90a")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16") == 4


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("spans [1, 2, 1]", "spans [1, 3, 1]", "three powers of two up to 1024 in spans"),
        ("spans [1, 2, 1]", "", "a span of 2 along y"),
        ("k = 256 by [1, 64]", "k = 256 by [1, 24]", "a multiple of 32 bytes"),
        ("threads [4, 32, 1]", "threads [4, 16, 1]", "subgroups in fours"),
        ("swizzled stages 3", "stages 3", "needs swizzled factors"),
        ("swizzled stages 3", "padding [8, 0] swizzled", "without padding"),
        ("stages 3", "stages 9", "from 1 to 8 stages"),
        ("stages 2 bulk", "bulk", "from 1 to 8 stages"),
        ("stages 2 bulk", "stages 2", "as many stages as its loop's other tiles"),
        ("%A[i, k]", "%A[k, i]", "can be copied in bulk only"),
        ("%B[k, j]", "%B[j, k]", "aligned runs of at least 4 bytes"),
        ("%B[k, j]", "%B[k + 1, j]", "a load that stays inside its tensor"),
        ("group_matrix", "group_matrix prefetched", "is marked prefetched"),
        ("to [i, j]", "to [j, i]", "can be staged only"),
        ("bf16", "f32", "factors of a type"),
    ],
)
def test_what_the_lowering_cannot_do(old, new, reason):
    done = lower(KERNEL.replace(old, new), "cuda:sm_90a")
    assert done.returncode == 1
    assert reason in done.stderr


@pytest.mark.parametrize(
    ("target", "dropped", "reason"),
    [
        ("cuda:sm_80", "", "a kind of copy that the device lacks"),
        ("cuda:sm_80", "stages 2 bulk", "no product that four subgroups of this device can share"),
        ("cuda:sm_75", "group_matrix", "factors of a type"),
        ("vulkan:h100", "group_matrix", "can use the matrix unit only"),
    ],
)
def test_what_the_device_lacks(target, dropped, reason):
    done = lower(KERNEL.replace(dropped, ""), target)
    assert done.returncode == 1
    assert reason in done.stderr
