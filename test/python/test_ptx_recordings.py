"""Holds the PTX simulator to what an H100 and its driver did."""

import json
import re
import sys
from ctypes import c_int, c_size_t, c_uint64
from pathlib import Path

import numpy as np
import pytest

from ptx_simulator import CASES, RECORDINGS, Driver, DriverError, from_bf16, module, replay
from tools import run

DRIVER = json.loads((RECORDINGS / "driver.json").read_text())
# The recordings' tolerances are for the approximations. All else must match bit for bit, but for the fusing of a
# product and a sum that ptxas is free to do.
APPROXIMATE = [name for name in CASES if "approx" in name]
EXACT = [name for name in CASES if name not in [*APPROXIMATE, "f32_sin_cos_large", "f32_contraction"]]
FUNCTIONS = {"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "div": np.divide}
FUNCTIONS |= {"rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x)}


def decode(bits, kind="f32"):
    with np.errstate(invalid="ignore"):
        values = from_bf16(bits.view(np.uint16)) if kind == "bf16" else bits.view({"f16": "f2", "f32": "f4"}[kind])
        return values.astype(np.float64)


@pytest.mark.parametrize("entry", EXACT)
def test_same_bits(entry):
    outputs, arrays = replay(entry)
    assert outputs
    for name, bits in outputs.items():
        np.testing.assert_array_equal(bits, arrays[f"{name}_after"])


@pytest.mark.parametrize("entry", APPROXIMATE)
def test_approximations_are_within_the_recorded_tolerance(entry):
    (outputs, arrays), rule = replay(entry), CASES[entry]["compare"]
    ours, theirs = (decode(bits, rule["type"]) for bits in (outputs["out"], arrays["out_after"]))
    np.testing.assert_allclose(ours, theirs, rule["rtol"], rule["atol"])


@pytest.mark.parametrize("entry", [name for name in APPROXIMATE if name.startswith("f32")])
def test_approximations_are_as_inexact_as_the_cards(entry):
    outputs, arrays = replay(entry)
    operands = [decode(arrays[name]) for name in "ab" if name in arrays]
    for row, *results in zip(CASES[entry]["details"]["rows"], outputs["out"], arrays["out_after"], strict=True):
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[row.split(".")[0]](*operands)
            usual = np.all([(abs(x) > 1e-30) & (abs(x) < 1e30) for x in (exact, *operands)], axis=0)
            scale = 1 if row.startswith(("sin", "cos")) else np.maximum(abs(exact), row.startswith("lg2"))
            ours, theirs = (np.sqrt(np.mean(((decode(bits) - exact) / scale)[usual] ** 2)) for bits in results)
        assert 2 / 3 < ours / theirs < 3 / 2, row


def test_sines_of_small_and_large_angles():
    outputs, arrays = replay("f32_sin_cos_approx")
    assert list(decode(outputs["out"][0])[arrays["a"].view("f4") == np.float32(1e-7)]) == [0]
    # Here the card is wrong by up to 1, and the simulator is wrong alike.
    outputs, arrays = replay("f32_sin_cos_large")
    np.testing.assert_allclose(decode(outputs["out"]), decode(arrays["out_after"]), rtol=0, atol=1e-6)


def test_a_product_and_a_sum_stay_apart():
    outputs, arrays = replay("f32_contraction")
    np.testing.assert_array_equal(outputs["out"], arrays["out_after"][[1, 1, 2]])


def attempt(action, *arguments, **options):
    """The outcome in driver.json's words."""
    try:
        action(*arguments, **options)
    except DriverError as error:
        return error.outcome.replace("LoadDataEx", "LoadData")
    return "CUDA_SUCCESS"


def test_device():
    driver, recorded = Driver(), DRIVER["device"]
    numbers = [*range(1, 11), 12, 13, 16, 36, 37, 38, 39, 75, 76, 81, 82, 97, 106, 111]
    attributes = [driver.get(c_int, "cuDeviceGetAttribute", number, 0).value for number in numbers]
    assert attributes == [value for name, value in recorded.items() if name.isupper()]
    assert driver.get(c_int, "cuDriverGetVersion").value == recorded["driver_version"]
    assert driver.get(c_size_t, "cuDeviceTotalMem_v2", 0).value == recorded["bytes"]
    address = driver.allocate(4)
    driver.launch(driver.load(module("st.global.b32 [%data], %slot;")), [address])
    assert driver.download(address, ()) == recorded["address of dynamic shared memory"]


def test_setup():
    script = """if True:
        from ctypes import c_int
        from ptx_simulator import Driver, DriverError
        driver = Driver(start=False)
        for call in 2 * [lambda: driver.allocate(4)] + [lambda: driver.get(c_int, "cuDeviceGet", 1)]:
            try:
                call()
            except DriverError as error:
                print(error.outcome)
            driver.call("cuInit", 0)"""
    assert run(sys.executable, "-c", script, cwd=Path(__file__).parent).stdout.splitlines() == [
        *DRIVER["setup"].values()
    ]


def test_launches():
    driver = Driver()
    arguments = [driver.allocate(4096)]

    def launch(body="", directive="", allowed=None, **shape):
        function = driver.load(module(body, directive=directive))
        if allowed:
            driver.allow_shared(function, allowed)
        driver.launch(function, arguments, **shape)

    def static(size):
        return f".shared .b8 own[{size}]; st.volatile.shared.u8 [own+{size - 1}], 1;"

    # The card's heavy kernel used 168 registers. The simulator allocates none, so this one says so.
    heavy = ".maxnreg 168"
    readings = {
        r"dynamic shared (\d+), no opt-in": lambda n: {"shared": n},
        r"opt in to (\d+)": lambda n: {"allowed": n},
        r"dynamic shared (\d+), opted in to (\d+)": lambda n, m: {"shared": n, "allowed": m},
        r"static shared (\d+) and dynamic (\d+), no opt-in": lambda n, m: {"body": static(n), "shared": m},
        r"static shared (\d+)": lambda n: {"body": static(n)},
        r"block \((\d+), (\d+), (\d+)\)": lambda *block: {"block": block},
        r"grid \((\d+), (\d+), (\d+)\)": lambda *grid: {"grid": grid},
        r"\.maxntid (\d+), block of (\d+)": lambda n, m: {"directive": f".maxntid {n}", "block": (m, 1, 1)},
        r"\.reqntid (\d+), block of (\d+)": lambda n, m: {"directive": f".reqntid {n}", "block": (m, 1, 1)},
        r"register-heavy kernel, block of (\d+)": lambda n: {"directive": heavy, "block": (n, 1, 1)},
        r"a valid launch after all of the above": dict,
    }
    function = driver.load(module(directive=heavy))
    codes = {"NUM_REGS": 4, "MAX_THREADS_PER_BLOCK": 0}
    found = {
        "register-heavy kernel": {
            k: driver.get(c_int, "cuFuncGetAttribute", n, function).value for k, n in codes.items()
        }
    }
    for name in DRIVER["launches"]:
        for pattern, options in readings.items():
            if match := re.fullmatch(pattern, name):
                found[name] = attempt(launch, **options(*map(int, match.groups())))
    assert found == DRIVER["launches"]


def test_memory():
    driver, recorded = Driver(), dict(DRIVER["memory"])
    # The simulator keeps allocations far apart on purpose.
    del recorded["distance between 1-byte allocations"]
    buffer = driver.allocate(1000)
    found = {
        "allocate 0 bytes": attempt(driver.allocate, 0),
        "allocate twice the card's memory": attempt(driver.allocate, 2 * DRIVER["device"]["bytes"]),
        "copy 1001 bytes out of 1000": attempt(driver.download, buffer, 1001, np.uint8),
    }
    for size in (0, 1000, 1001, 4096):
        found[f"copy {size} bytes into 1000"] = attempt(driver.upload, np.zeros(size, np.uint8), buffer)
    for what, address in {"null": 0, "an interior pointer": buffer + 16, "once": buffer, "twice": buffer}.items():
        found[f"free {what}"] = attempt(driver.call, "cuMemFree_v2", c_uint64(address))
    assert found == recorded


def test_modules():
    driver = Driver()
    texts = {name: module(version=name[9:], target="sm_90") for name in DRIVER["modules"] if name.startswith(".ver")}
    texts |= {name: module(version="8.8", target=name[8:]) for name in DRIVER["modules"] if name.startswith(".tar")}
    texts["wgmma under .target sm_90"] = module("wgmma.fence.sync.aligned;", target="sm_90")
    texts |= {"a syntax error": module("add.u32 %r0;"), "text that is not PTX": "hello"}
    found = {name: attempt(driver.load, text) for name, text in texts.items()}
    assert found | {"an unknown entry name": attempt(driver.load, module(), "absent")} == DRIVER["modules"]


def test_tensor_maps():
    driver, recorded = Driver(), dict(DRIVER["tensor_maps"])
    address, usual = driver.allocate(1 << 20), recorded.pop("unless changed")
    for name, outcome in recorded.items():
        numbers, offset = [*map(int, re.findall(r"\d+", name))], 0
        if name.startswith("rank"):
            rank = numbers[0]
            change = {"dims": [8] * rank, "strides_bytes": [16 * 8**i for i in range(rank - 1)]}
            change |= {"box": [8] + [1] * (rank - 1), "element_strides": [1] * rank}
        elif name.startswith("address"):
            offset, change = numbers[0], {"swizzle_bytes": numbers[1]}
        else:
            change = json.loads(name)
        assert attempt(driver.tensor_map, address + offset, **usual | change) == outcome, name


def aftermath(outcome, address):
    driver = Driver(start=False)
    return {
        "outcome": outcome,
        "then synchronise": attempt(driver.call, "cuCtxSynchronize"),
        "then allocate": attempt(driver.allocate, 4),
        "then copy": attempt(driver.download, address, 1),
        "then load a module": attempt(driver.load, module()),
        "then query the device": attempt(driver.get, c_int, "cuDeviceGetAttribute", 1, 0),
        "then free": attempt(driver.call, "cuMemFree_v2", c_uint64(address)),
    }


# The card lets the last two loads pass.
@pytest.mark.parametrize(
    ("offset", "like"),
    [(None, "load_null"), (4, "load_misaligned"), *((n, "load_1_gib_past_end") for n in (1 << 30, 1 << 20, 1024))],
)
def test_faults_are_sticky(offset, like):
    driver = Driver()
    address = driver.allocate(1024)
    function = driver.load(module(f"ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%data+{offset or 0}];"))
    assert aftermath(attempt(driver.launch, function, [address if offset else 0]), address) == DRIVER[like]


def test_unaligned_corner_of_a_box():
    _, arrays = replay("tma_load_2d_sw0")
    outcome = attempt(replay, "tma_load_2d_sw0", corners=arrays["corners"] + np.array([1, 0], arrays["corners"].dtype))
    assert aftermath(outcome, 0) == DRIVER["tma_unaligned_corner"]
