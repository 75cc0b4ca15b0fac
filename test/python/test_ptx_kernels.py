"""Small builds of kernels that ran on an H100, on the PTX simulator: whole, and with one barrier or wait missing."""

import functools
import json
import lzma
import re

import numpy as np
import pytest

from ptx_simulator import Driver, DriverError, from_bf16, to_bf16
from tools import ROOT

FOLDER = ROOT / "test/cuda/kernels"
KERNELS = json.loads((FOLDER / "index.json").read_text())
HEAD = 128
# Rounding the result to bf16 alone gives 1.7e-3.
TOLERANCE = 3e-3
SYNCHRONISES = re.compile(
    r"\s*(bar\.|cp\.async\.(bulk\.)?wait|wgmma\.(wait|fence)|mbarrier\.(try_wait|arrive)|fence\.proxy)"
)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@functools.cache
def problem(name):
    """The inputs as bf16, and the result in f64."""
    kernel = KERNELS[name]
    x, y, z = [*map(int, kernel["shape"].split("x")), 0][:3]

    def attend(q, k, v):
        scores = q @ np.repeat(k, x // y, 0).swapaxes(1, 2) / np.sqrt(HEAD)
        return softmax(np.where(np.tri(z) + (not kernel["causal"]), scores, -np.inf)) @ np.repeat(v, x // y, 0)

    transposed = kernel.get("b_layout") == "nk"
    shapes, function = {
        "matmul": ([(x, z), (y, z)], lambda a, b: a @ b.T) if transposed else ([(x, z), (z, y)], np.matmul),
        "softmax": ([(x, y)], softmax),
        "matvec": ([(x, y), (y,)], np.matmul),
        "attention": ([(x, z, HEAD), (y, z, HEAD), (y, z, HEAD)], attend),
    }[name.split("_")[0]]
    random = np.random.default_rng(0)
    inputs = [to_bf16(random.standard_normal(shape)) for shape in shapes]
    return inputs, function(*(from_bf16(bits).astype(np.float64) for bits in inputs))


def source(name):
    return lzma.decompress((FOLDER / f"{name}.ptx.xz").read_bytes()).decode()


def run(name, ptx):
    """Returns the error relative to the result, in norms."""
    driver, kernel, (inputs, expected) = Driver(), KERNELS[name], problem(name)
    function = driver.load(ptx, "kernel")
    driver.allow_shared(function, kernel["shared_bytes"])
    addresses = [*map(driver.upload, inputs), driver.allocate(2 * expected.size)]

    def argument(address, array, box):
        columns = array.shape[-1]
        if not box:
            return address
        return driver.tensor_map(address, [columns, array.size // columns], [2 * columns], box[::-1], swizzle_bytes=128)

    arguments = list(map(argument, addresses, [*inputs, expected], kernel["boxes"]))
    driver.launch(function, arguments, (kernel["grid"], 1, 1), (kernel["threads"], 1, 1), kernel["shared_bytes"])
    result = from_bf16(driver.download(addresses[-1], expected.shape, np.uint16))
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", KERNELS)
def test_result(name, monkeypatch):
    for seed in range(3):
        monkeypatch.setenv("LUMINAL_SIMULATOR_SEED", str(seed))
        assert run(name, source(name)) < TOLERANCE


def removals(ptx):
    """Each line that synchronises, and the kernel without it. A test of an mbarrier always succeeds instead."""
    lines = ptx.splitlines()
    for i, line in enumerate(lines):
        if SYNCHRONISES.match(line):
            instead = f"mov.pred {line.split()[1]} 1;" if "try_wait" in line else ""
            yield i + 1, "\n".join([*lines[:i], instead, *lines[i + 1 :]])


# The lines that guard nothing.
SPARE = {
    # After the last use of shared memory.
    "matmul_mma_nk": [181, 182],
    # Two waits for stages that are new, the last stage's release, and a wait for bulk stores where there are none.
    "matmul_wgmma_nk": [58, 75, 256, 305],
    # Before each warp stages its results over its own queries.
    "attention_mma": [1762, 1763],
    # Two `wgmma.fence` with no write to the registers of a product between them, and the last turn of a warpgroup.
    "attention_wgmma": [1264, 1360, 1695],
    # The same two fences, and a wait for bulk stores where there are none.
    "attention_wgmma_shared": [1061, 1163, 1361],
}


@pytest.mark.parametrize("name", [name for name in KERNELS if name != "matmul_fma"])
def test_each_missing_barrier_or_wait_is_reported(name):
    tried = dict(removals(source(name)))
    assert tried
    for line, ptx in tried.items():
        if line in SPARE.get(name, []):
            assert run(name, ptx) < TOLERANCE
        else:
            with pytest.raises(DriverError, match=r"^cuCtxSynchronize"):
                run(name, ptx)
