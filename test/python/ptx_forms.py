"""On what the PTX simulator's reading of each opcode rests: a recording, NumPy, or NVIDIA's manual alone."""

import functools
import itertools
import operator
import re

import ml_dtypes
import numpy as np

from tools import ROOT

RECORDINGS = ROOT / "test/cuda/recordings"
TYPES = {
    f"{kind}{bits}": np.dtype(f"{code}{bits // 8}") for kind, code in ("bu", "uu", "si") for bits in (8, 16, 32, 64)
}
TYPES |= {"f16": np.dtype("f2"), "f32": np.dtype("f4"), "f64": np.dtype("f8"), "pred": np.dtype(bool)}
TYPES["bf16"] = np.dtype(ml_dtypes.bfloat16)

# These move data or order work, and compute nothing. test_ptx_simulator.py and test_ptx_kernels.py use them.
UNRECORDED = re.compile(
    r"""(ld|st|mov|cvta|bra|bar\.warp\.sync|setmaxnreg|prefetch|trap)\b.*
    | fence\.(proxy\.async|mbarrier_init).*
    | cp\.async\.bulk\.(wait_group\.read|tensor\.[145]d\..*)
    # Held to the recording of m16n8k16.
    | mma\.sync\.aligned\.m16n8k8\.row\.col\.f32\.(f16\.f16|bf16\.bf16)\.f32""",
    re.VERBOSE,
)


def forms_in(ptx):
    """The opcodes with their modifiers. Spellings of one thing, and the widths of `wgmma`, count as one."""
    text = re.sub(r"//.*", "", ptx).replace("shared::cta", "shared")
    found = re.findall(r"(?:^|[;{])\s*(?:@!?%?\w+\s+)?([a-z][\w.]*(?:::[\w.]+)*)(?=;|\s+[^\s:])", text, re.MULTILINE)
    return {re.sub(r"m64n\d+", "m64nN", form) for form in found}


@functools.cache
def recorded():
    """With the halves of instructions on pairs, which test_ptx_forms.py holds to the same recordings."""
    forms = set().union(*(forms_in(path.read_text()) for path in RECORDINGS.glob("cases/*.ptx")))
    return forms | {form[:-2] for form in forms if form.endswith("16x2")}


def truncate(x, to):
    """Saturates. What NaN gives is in the recordings, so here it is kept out of the operands."""
    least, greatest = np.iinfo(to).min, np.iinfo(to).max
    return np.array([int(min(max(value, least), greatest)) for value in x.tolist()], to)


def compare(name, unordered):
    return lambda a, b: np.where((a != a) | (b != b), unordered, getattr(operator, name)(a, b))


@functools.cache
def computed():
    """For each form, the types of its result and operands, and what NumPy makes of those."""
    forms = {}
    sizes, relations, floats = (16, 32, 64), ("eq", "ne", "lt", "le", "gt", "ge"), ("f16", "f32", "f64")
    numbers, words = ([f"{kind}{bits}" for kind in kinds for bits in sizes] for kinds in ("su", "b"))
    for t in numbers:
        forms |= {f"add.{t}": ([t] * 3, np.add), f"sub.{t}": ([t] * 3, np.subtract)}
        forms |= {f"mul.lo.{t}": ([t] * 3, np.multiply), f"mad.lo.{t}": ([t] * 4, lambda a, b, c: a * b + c)}
    for t in [*words, "pred"]:
        forms |= {f"{name}.{t}": ([t] * 3, getattr(np, f"bitwise_{name}")) for name in ("and", "or", "xor")}
        forms[f"not.{t}"] = [t] * 2, np.invert
    for t in [*words, *numbers, "f32", "f64"]:
        forms[f"selp.{t}"] = [t, t, t, "pred"], lambda a, b, p: np.where(p, a, b)
    for t in [*words, *numbers, *floats, "bf16"]:
        forms |= {f"setp.{r}.{t}": (["pred", t, t], compare(r, False)) for r in relations[: 2 if t in words else 6]}
    for t in [*floats, "bf16"]:
        forms |= {f"setp.{r}u.{t}": (["pred", t, t], compare(r, True)) for r in relations}
        forms[f"setp.nan.{t}"] = ["pred", t, t], lambda a, b: np.isnan(a) | np.isnan(b)
        forms[f"setp.num.{t}"] = ["pred", t, t], lambda a, b: ~np.isnan(a) & ~np.isnan(b)
        for mode, function in {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}.items():
            forms[f"cvt.{mode}.{t}.{t}"] = [t, t], function
    for to, source in itertools.permutations([*numbers, "s8", "u8", *floats], 2):
        if source in floats and to not in floats:
            forms[f"cvt.rzi.{to}.{source}"] = [to, source], functools.partial(truncate, to=TYPES[to])
        else:
            rounds = to in floats and (source not in floats or to < source)
            forms[f"cvt{'.rn' * rounds}.{to}.{source}"] = [to, source], operator.methodcaller("astype", TYPES[to])
    for t in ("s8", "u8", "s16", "u16"):
        forms[f"cvt.rn.bf16.{t}"] = ["bf16", t], lambda a: a.astype(np.float32).astype(TYPES["bf16"])
    for t in numbers:
        forms[f"cvt.rzi.{t}.bf16"] = [t, "bf16"], functools.partial(truncate, to=TYPES[t])
    forms["cvt.f64.bf16"] = ["f64", "bf16"], lambda a: a.astype(np.float64)
    for t in ("u64", "s64"):
        forms[f"bfe.{t}"] = [t, t, "7", "40"], lambda a: a << 17 >> 24
    forms["mad.wide.s16"] = ["s32", "s16", "s16", "s32"], lambda a, b, c: a.astype(c.dtype) * b + c
    forms["mad.wide.u16"] = ["u32", "u16", "u16", "u32"], lambda a, b, c: a.astype(c.dtype) * b + c
    forms["min.relu.s32"] = ["s32"] * 3, lambda a, b: np.minimum(a, b).clip(0)
    forms["max.relu.s32"] = ["s32"] * 3, lambda a, b: np.maximum(a, b).clip(0)
    forms["sub.rn.f64"] = ["f64"] * 3, np.subtract
    forms["copysign.f64"] = ["f64"] * 3, lambda a, b: np.copysign(b, a)
    forms["popc.b64"] = ["u32", "b64"], lambda a: [x.bit_count() for x in a.tolist()]
    forms["clz.b64"] = ["u32", "b64"], lambda a: [64 - x.bit_length() for x in a.tolist()]
    return forms


def unchecked(ptx):
    """The forms in `ptx` that nothing above accounts for."""
    return {form for form in forms_in(ptx) - recorded() - computed().keys() if not UNRECORDED.fullmatch(form)}
