"""The PTX simulator on the scalar forms that have no recording of their own."""

import numpy as np
import pytest

from ptx_forms import TYPES, computed, forms_in, recorded, unchecked
from ptx_simulator import CASES, Driver, module, replay

COUNT = 512


def apply(form, types, operands):
    """Runs one instruction on each position of `operands`. A type that is a number is a constant operand."""
    driver, lines, names = Driver(), [], []
    table = np.zeros((4, len(operands[0])), np.uint64)
    for i, kind in enumerate(types):
        if kind.isdigit():
            names.append(kind)
            continue
        bits = 8 * TYPES[kind].itemsize
        register = {8: "%h", 16: "%h", 32: "%r", 64: "%rd"}[bits] + str(i)
        names.append(f"%p{i}" if kind == "pred" else register)
        if i == 0:
            after = "selp.b16 %h0, 1, 0, %p0;" * (kind == "pred") + f"st.global.b{bits} [%rd8], {register};"
            continue
        table[i] = operands[i - 1].view(f"u{bits // 8}")
        lines.append(f"ld.global.b{bits} {register}, [%rd8+{i * table[0].nbytes}];")
        lines.append(f"setp.ne.b16 %p{i}, {register}, 0;" * (kind == "pred"))
    place = "mov.u32 %r9, %ctaid.x; mad.lo.u32 %r9, %r9, 32, %t; mad.wide.u32 %rd8, %r9, 8, %data;"
    address = driver.upload(table)
    function = driver.load(module(f"{place} {''.join(lines)} {form} {', '.join(names)}; {after}"))
    driver.launch(function, [address], grid=(table.shape[1] // 32, 1, 1), block=(32, 1, 1))
    result = TYPES[types[0]]
    return driver.download(address, table.shape[1], np.uint64).astype(f"u{result.itemsize}").view(result)


def sample(kind, random, has_nan):
    """Edge values, small ones, and random bits."""
    dtype = TYPES[kind]
    if kind == "pred":
        return random.random(COUNT) < 0.5
    if kind == "bf16":
        return sample("f32", random, has_nan).astype(dtype)
    if dtype.kind == "f":
        edges = [
            0,
            -0.0,
            0.5,
            -1.5,
            2.5,
            np.inf,
            -np.inf,
            np.nan,
            np.finfo(dtype).max,
            np.finfo(dtype).smallest_subnormal,
        ]
    else:
        edges = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 2 + 1]
    small = (random.standard_normal(COUNT) * 300).astype(dtype if dtype.kind == "f" else np.int64).astype(dtype)
    kinds = [
        random.choice(np.array(edges, dtype), COUNT),
        small,
        np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype),
    ]
    values = np.choose(random.integers(3, size=COUNT), kinds)
    return values if has_nan else np.where(values != values, 0, values)


@pytest.mark.parametrize("opcode", sorted({form.split(".")[0] for form in computed()}))
def test_agrees_with_numpy(opcode):
    random = np.random.default_rng(0)
    for form, (types, function) in computed().items():
        if form.startswith(f"{opcode}."):
            with np.errstate(all="ignore"):
                operands = [sample(kind, random, "rzi" not in form) for kind in types[1:] if kind in TYPES]
                results = apply(form, types, operands), function(*operands)
                np.testing.assert_array_equal(*(x.astype("f4") if types[0] == "bf16" else x for x in results), form)


@pytest.mark.parametrize("entry", [name for name in CASES if "16x2" in name])
def test_a_half_gives_what_it_does_in_a_pair(entry):
    outputs, arrays = replay(entry)
    for row, pairs in zip(CASES[entry]["details"]["rows"], outputs["out"], strict=True):
        form, *names = row.replace(",", "").split()
        operands = [arrays[name.lower()].view(np.uint16) for name in names[1:]]
        np.testing.assert_array_equal(apply(form[:-2], ["b16"] * len(names), operands), pairs.view(np.uint16), form)


@pytest.mark.parametrize("kind", ["s8", "u8", "s16", "u16", "s32", "u32"])
def test_a_load_is_extended_to_its_register(kind):
    driver = Driver()
    address = driver.upload(np.array([-3], np.int64))
    driver.launch(driver.load(module(f"ld.global.{kind} %rd0, [%data]; st.global.b64 [%data], %rd0;")), [address])
    assert driver.download(address, (), np.int64) == np.int64(-3).astype(TYPES[kind])


def test_a_new_form_is_noticed():
    text = """loop: // sin.approx.f32 %r0, %r0;
        @!%p1 atom.add.u32 %r0, [%rd0], 1; { .reg .pred p; fma.rz.f64 %rd0, %rd0, %rd0, %rd0; }
        wgmma.commit_group.sync.aligned;
        add.s32 %r0, %r0, 1;"""
    assert unchecked(text) == {"atom.add.u32", "fma.rz.f64"}
    assert forms_in(text) & recorded() == {"wgmma.commit_group.sync.aligned"}
