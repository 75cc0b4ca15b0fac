"""What the PTX simulator reports, what it lets pass, and what it counts."""

import json
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import numpy as np
import pytest

from ptx_simulator import Driver, DriverError, module, recorded_ptx, replay

THREADS = 128
NEIGHBOUR = "xor.b32 %r1, %t, 1; shl.b32 %r1, %r1, 2; add.u32 %r1, %r1, s;"
FAR = "xor.b32 %r1, %t, 32; shl.b32 %r1, %r1, 2; add.u32 %r1, %r1, s;"
WRITE, READ, KEEP = "st.shared.b32 [%slot], %t;", "ld.shared.b32 %r0, [%r1];", "st.global.b32 [%mine], %r0;"
UNWRITTEN = "ld.shared.b32 %r0, [%slot];"
HALF_WRITTEN = "st.shared.b16 [%slot], 7; ld.shared.b32 %r0, [%slot];"
COPY = "cp.async.ca.shared.global [%slot], [%mine], 4;"
COMMIT = "cp.async.commit_group;"
FIRST = "setp.eq.u32 %p0, %t, 0;"
ROW = "shl.b32 %r1, %t, 4; add.u32 %r1, %r1, s;"
FILL = ROW + "st.shared.v4.b32 [%r1], {0, 0, 0, 0};"
FENCE, SYNC = "fence.proxy.async;", "bar.sync 0;"
SUMS = "{%r4, %r5, %r6, %r7}"
ZERO = "".join(f"add.u32 %r{i}, 0, 0;" for i in range(4, 12))
PRODUCT = f"wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {SUMS}, {{%r8, %r9, %r10, %r11}}, 0x80040, 1, 1, 1, 0;"
ISSUE = f"{ZERO} wgmma.fence.sync.aligned; {PRODUCT} wgmma.commit_group.sync.aligned;"
AWAIT = "wgmma.wait_group.sync.aligned 0;"
MMA = f"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {SUMS}, {{%r8, %r9}}, {{%r10}}, {SUMS};"
BULK_STORE = "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%data], [s], 512; @%p0 cp.async.bulk.commit_group;"
BULK_WAIT = "@%p0 cp.async.bulk.wait_group.read 0;"


def mbarrier(count):
    return f"{FIRST} @%p0 mbarrier.init.shared.b64 [s+4000], {count};"


def wait(parity=0, how="try"):
    return f"{{ again: mbarrier.{how}_wait.parity.shared.b64 %p1, [s+4000], {parity}; @!%p1 bra again; }}"


def bulk_load(expected=512):
    return f"""@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [s+4000], {expected};
        @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [%data], 512, [s+4000];"""


ARRIVE = "mbarrier.arrive.shared.b64 _, [s+4000];"


def run(body, threads=THREADS, **options):
    """Runs a block over the words 0 to 1023, and returns the first of them afterwards, one a thread."""
    driver = Driver()
    address = driver.upload(np.arange(1024, dtype=np.uint32))
    driver.launch(driver.load(module(body, **options)), [address], block=(threads, 1, 1), shared=4096)
    return driver.download(address, threads)


T = np.arange(THREADS)
SOUND = {
    "barrier": (FAR + WRITE + SYNC + READ + KEEP, T ^ 32),
    "warp barrier": (NEIGHBOUR + WRITE + "bar.warp.sync -1;" + READ + KEEP, T ^ 1),
    "named barriers": (FAR + WRITE + "shr.u32 %r2, %t, 6; bar.sync %r2, 64;" + READ + KEEP, T ^ 32),
    "mbarrier": (mbarrier(128) + SYNC + FAR + WRITE + ARRIVE + wait() + READ + KEEP, T ^ 32),
    "barrier after some ended": (
        FAR + WRITE + "setp.gt.u32 %p0, %t, 31; @%p0 ret;" + SYNC + READ + KEEP,
        T + 32 * (T < 32),
    ),
    "stores of one value": ("st.shared.b32 [s], 7;" + SYNC + "ld.shared.b32 %r0, [s];" + KEEP, 7),
    "neighbouring bytes": ("add.u32 %r1, %t, s; st.shared.b8 [%r1], %t; ld.shared.u8 %r0, [%r1];" + KEEP, T),
    "copy": (COPY + COMMIT + COMMIT + "cp.async.wait_group 1;" + SYNC + FAR + READ + KEEP, T ^ 32),
    "bulk load": (mbarrier(1) + SYNC + bulk_load() + wait() + FAR + READ + KEEP, T ^ 32),
    "fence, then barrier": (FIRST + FAR + "st.shared.b32 [%r1], %t;" + FENCE + SYNC + BULK_STORE + BULK_WAIT, T ^ 32),
    "barrier, then fence": (
        FIRST + FAR + "st.shared.b32 [%r1], %t;" + SYNC + "@%p0 " + FENCE + BULK_STORE + BULK_WAIT,
        T ^ 32,
    ),
    "copied accumulator": (FILL + FENCE + SYNC + ISSUE + "mov.b32 %r0, %r4;" + AWAIT + KEEP, 0),
    "unwritten, and not selected": (UNWRITTEN + "add.f32 %r0, %r0, %r0; selp.b32 %r0, %r0, 5, 0;" + KEEP, 5),
    "unwritten, and masked": (HALF_WRITTEN + "and.b32 %r0, %r0, 255;" + KEEP, 7),
    "unwritten, and unpacked": (HALF_WRITTEN + "mov.b32 {%h0, %h1}, %r0; cvt.u32.u16 %r0, %h0;" + KEEP, 7),
    "unwritten, in the other half": (HALF_WRITTEN + "add.f16x2 %r0, %r0, %r0; st.global.b16 [%mine], %r0;", 14),
    "unwritten, in other rows": (ZERO + "ld.shared.b32 %r9, [s];" + MMA + "st.global.b32 [%mine], %r5;", 0),
    "local memory": (
        """.local .align 4 .b8 own[8]; cvta.local.u64 %rd0, own; st.b32 [%rd0+4], %t; ld.local.b32 %r0, [own+4];
        neg.s32 %r0, %r0;"""
        + KEEP,
        -T % 2**32,
    ),
    "lanes that loop apart meet at a shuffle": (
        """mov.b32 %r0, 0; mov.b32 %r1, 0; bra test;
        done: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%mine], %r0; ret;
        body: add.u32 %r1, %r1, 1; add.u32 %r0, %r0, %r1;
        test: setp.lt.u32 %p0, %r1, %t; @%p0 bra body; bra done;""",
        (T ^ 1) * ((T ^ 1) + 1) // 2,
    ),
}
FAULTY = {
    "global bounds": (
        "ld.global.b32 %r0, [%mine+3588];",
        r"ADDRESS.*thread \(127, 0, 0\).*offset 4096 of 4096 bytes of global",
    ),
    "before an allocation": (
        "st.global.b32 [%mine+-4], 0;",
        "offset -4 of 4096 bytes of global memory is out of bounds",
    ),
    "shared bounds": ("st.shared.b32 [%slot+3588], 0;", "shared memory is out of bounds"),
    "local bounds": (".local .b32 own[2]; st.local.b32 [own+8], 0;", "local memory is out of bounds"),
    "source of a copy": ("cp.async.ca.shared.global [%slot], [%mine+3588], 4;", "global memory is out of bounds"),
    "alignment": ("ld.shared.v2.b32 {%r0, %r1}, [%slot];", "MISALIGNED.*a multiple of 8"),
    "unwritten shared": (
        UNWRITTEN + "mul.f32 %r0, %r0, 0f00000000;" + KEEP,
        r"value stored .* read at line 9 \(ld.shared",
    ),
    "unwritten local": (".local .b32 own; ld.local.b32 %r0, [own];" + KEEP, r"read at line 9 \(ld.local"),
    "unwritten register": (KEEP, "an unwritten register"),
    "unwritten half": (HALF_WRITTEN + "shr.u32 %r0, %r0, 9;" + KEEP, "the value stored depends"),
    "unwritten, with itself": (
        UNWRITTEN + "ld.shared.b32 %r1, [s]; xor.b32 %r0, %r0, %r1;" + KEEP,
        "the value stored depends",
    ),
    "unwritten address": (UNWRITTEN + "ld.shared.b32 %r0, [%r0];", "the address depends on an unwritten value"),
    "unwritten branch": (UNWRITTEN + "setp.eq.u32 %p0, %r0, 9; @%p0 bra end; end:", "the branch depends"),
    "unwritten, through memory": (
        UNWRITTEN + "st.shared.b32 [%slot+512], %r0; ld.shared.b32 %r0, [%slot+512];" + KEEP,
        "value stored",
    ),
    "unwritten, through a shuffle": (UNWRITTEN + "shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;" + KEEP, "value stored"),
    "unwritten, through ldmatrix": (
        ROW + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];" + KEEP,
        "value stored",
    ),
    "unwritten factor": (ZERO + "ld.shared.b32 %r9, [s];" + MMA + "st.global.b32 [%mine], %r6;", "value stored"),
    "unwritten tile": (ISSUE + AWAIT + "st.global.b32 [%mine], %r4;", r"read at line 9 \(wgmma"),
    "unwritten bulk store": (FIRST + BULK_STORE + BULK_WAIT, "value stored"),
    "read after write": (FAR + WRITE + READ, "a race on shared memory"),
    "write after read": (FAR + WRITE + SYNC + READ + "st.shared.b32 [%slot], 999;", "a race on shared memory"),
    "write after write": ("st.shared.b32 [s], %t;", "a race on shared memory at 1024 with the write by thread"),
    "write after many reads": (
        FIRST + "ld.shared.b32 %r0, [s]; bar.warp.sync -1; @%p0 st.shared.b32 [s], 1;",
        "a race",
    ),
    "within a warp": (NEIGHBOUR + WRITE + "shfl.sync.idx.b32 %r0, %t, 0, 31, -1;" + READ, "a race"),
    "warp barrier between warps": (FAR + WRITE + "bar.warp.sync -1;" + READ, "a race"),
    "barriers of other warps": (FAR + WRITE + "bfe.u32 %r2, %t, 5, 1; bar.sync %r2, 64;" + READ, "a race"),
    "one lane arrives for a warp": (
        mbarrier(4) + SYNC + FAR + WRITE + "elect.sync _|%p2, -1; @%p2 " + ARRIVE + wait() + READ,
        "a race",
    ),
    "mbarrier before its barrier": (mbarrier(128) + ARRIVE, "a race|no mbarrier has been initialised"),
    "mbarrier overwritten": (mbarrier(1) + "@%p0 st.shared.b32 [s+4000], 0; @%p0 " + ARRIVE, "was overwritten"),
    "copy without a wait": (COPY + COMMIT + SYNC + UNWRITTEN, "no wait comes between"),
    "copy without a commit": (COPY + "cp.async.wait_group 0;" + UNWRITTEN, "no wait comes between"),
    "copy in the last group": (COPY + COMMIT + "cp.async.wait_group 1;" + UNWRITTEN, "no wait comes between"),
    "copy of another thread": (COPY + "cp.async.wait_all;" + FAR + READ, "a race"),
    "bulk load without a wait": (mbarrier(1) + bulk_load() + SYNC + UNWRITTEN, "no wait comes between"),
    "bulk load and the wrong parity": (mbarrier(1) + bulk_load() + SYNC + wait(1) + UNWRITTEN, "no wait comes between"),
    "bulk load at the end": (mbarrier(1) + bulk_load(), "the block ends with no wait"),
    "bulk store at the end": (FIRST + WRITE + FENCE + SYNC + BULK_STORE, "the block ends with no wait"),
    "bulk store overtaken": (FIRST + WRITE + FENCE + SYNC + BULK_STORE + SYNC + WRITE, "asynchronous read"),
    "bulk store without a fence": (FIRST + WRITE + SYNC + BULK_STORE, "no fence.proxy.async"),
    "bulk load over a read without a fence": (
        mbarrier(1) + SYNC + bulk_load() + wait() + UNWRITTEN + SYNC + bulk_load() + wait(1),
        "no fence.proxy.async orders .* after the read",
    ),
    "fence before the write": (FENCE + FILL + SYNC + ISSUE, "no fence.proxy.async"),
    "product overtaken": (FILL + FENCE + SYNC + ISSUE + SYNC + FILL, "asynchronous read"),
    "product read early": (FILL + FENCE + SYNC + ISSUE + "mov.b32 %r0, %r4;" + KEEP, "reads a register of a wgmma"),
    "factor overwritten": (FILL + FENCE + SYNC + ISSUE + "mov.b32 %r8, 0;", "overwrites a register of a wgmma"),
    "product without a commit": (
        FILL + FENCE + SYNC + ISSUE + PRODUCT + AWAIT + "add.f32 %r0, %r4, %r4;",
        "reads a register of a wgmma",
    ),
    "product without a fence": (FILL + FENCE + SYNC + ISSUE + AWAIT + ZERO + PRODUCT, "no wgmma.fence"),
    "barrier in a branch": (FIRST + "@%p0 bra other; bar.sync 0; ret; other: bar.sync 0;", "TIMEOUT.*a deadlock"),
    "barrier of too many": ("bar.sync 1, 160;", "a deadlock"),
    "too many bytes expected": (mbarrier(1) + SYNC + bulk_load(528) + wait(), "a deadlock"),
    "polling for ever": (mbarrier(1) + SYNC + wait(how="test"), "a deadlock"),
    "part of a warp multiplies": (FIRST + ZERO + "@%p0 ret;" + MMA, "needs all 32 threads"),
    "trap": (FIRST + "@%p0 trap;", r"kernel probe, line 9 \(@%p0 trap\), block \(0, 0, 0\), thread \(0, 0, 0\)"),
}


@pytest.fixture(params=range(3))
def schedule(request, monkeypatch):
    """Each of the three orders in which warps take turns."""
    monkeypatch.setenv("LUMINAL_SIMULATOR_SEED", str(request.param))


@pytest.mark.parametrize("name", SOUND)
def test_sound(name, schedule):
    body, expected = SOUND[name]
    np.testing.assert_array_equal(run(body), expected)


@pytest.mark.parametrize("name", FAULTY)
def test_faulty(name, schedule):
    body, report = FAULTY[name]
    with pytest.raises(DriverError, match=f"^cuCtxSynchronize.*({report})"):
        run(body)


def test_unwritten_global_memory():
    driver = Driver()
    address = driver.allocate(8)
    assert np.isnan(driver.download(address, 2, np.float32)).all()
    with pytest.raises(DriverError, match=r"unwritten value, read at line 9 \(ld.global"):
        driver.launch(driver.load(module("ld.global.b32 %r0, [%data+4];" + KEEP)), [address])


def test_registers_that_warpgroups_trade():
    body = """setp.lt.u32 %p0, %t, 128; @%p0 bra less; setmaxnreg.inc.sync.aligned.u32 240; ret;
        less: setmaxnreg.dec.sync.aligned.u32 {};"""
    run(body.format(24), 384, directive=".maxntid 384")
    with pytest.raises(DriverError, match=r"setmaxnreg\.inc.*a deadlock"):
        run(body.format(32), 384, directive=".maxntid 384")


@pytest.mark.parametrize("rank", [1, 4, 5])
def test_boxes_of_the_ranks_that_have_no_recording(rank):
    driver, extents, box, corner = Driver(), [6, 3, 4, 2, 3][:rank], [8, 2, 2, 2, 2][:rank], [4, 2, -1, 0, 1][:rank]
    tensor = np.arange(1, 1 + 8 * np.prod(extents[1:]), dtype=np.uint32).reshape([*extents[:0:-1], 8])
    tiles = driver.tensor_map(
        driver.upload(tensor), extents, tensor.strides[-2::-1] if rank > 1 else [], box, data_type="FLOAT32"
    )
    expected = np.pad(tensor[..., :6], 8)[
        tuple(slice(8 + at, 8 + at + n) for at, n in zip(corner, box, strict=True))[::-1]
    ]
    body = f"""{mbarrier(1)} {SYNC} cvta.param.u64 %rd0, tiles;
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [s+4000], {expected.nbytes};
        @%p0 cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes
            [s], [%rd0, {{{str(corner)[1:-1]}}}], [s+4000]; {wait()} {UNWRITTEN} {KEEP}"""
    function, result = driver.load(module(body, parameters=", .param .align 64 .b8 tiles[128]")), driver.allocate(512)
    driver.launch(function, [result, tiles], block=(expected.size, 1, 1), shared=4096)
    np.testing.assert_array_equal(driver.download(result, expected.shape), expected)


@pytest.mark.parametrize("entry", ["mma_m16n8k16_f16_rounding", "mma_m16n8k16_bf16_rounding"])
def test_short_product_is_half_of_the_recorded_one(entry):
    """m16n8k8 of 16 bits has no recording, but must agree with m16n8k16 where the rest of that is zero."""
    _, arrays = replay(entry)
    zeroed = {name: arrays[name].copy() for name in "ab"}
    for fragments in zeroed.values():
        fragments[..., fragments.shape[-1] // 2 :] = 0
    short = recorded_ptx(entry).replace(".m16n8k16.", ".m16n8k8.").replace("%a1, %a2, %a3}, {%b0, %b1}", "%a1}, {%b0}")
    assert "m16n8k8" in short
    np.testing.assert_array_equal(replay(entry, short)[0]["d"], replay(entry, **zeroed)[0]["d"])


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        (np.inf, 1, 0, np.inf),
        (np.inf, 0, 0, np.nan),
        (1, 1, np.nan, np.nan),
        (2.0**-60, 2.0**-70, 0, 2.0**-127),
        (2.0**-130, 2.0**126, 2.0**-20, 0.5 + 2.0**-20),
        (2.0**62, 2.0**62, 0, 2.0**127),
        (2.0**64, 2.0**64, 0, np.inf),
    ],
)
def test_products_at_the_ends_of_the_range(a, b, c, expected):
    a, b, c = (f"0f{np.float32(x).view(np.uint32):08X}" for x in (a, b, c))
    fragments = ", ".join("{" + ", ".join([x] * count) + "}" for x, count in ((a, 4), (b, 2), (c, 4)))
    body = f"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {SUMS}, {fragments};"
    np.testing.assert_array_equal(run(body + "st.global.b32 [%mine], %r4;").view(np.float32), np.float32(expected))


@pytest.mark.parametrize(
    ("body", "target", "reason"),
    [
        ("atom.global.add.u32 %r0, [%data], 1;", "sm_90a", "line 9 .*does not know this instruction"),
        ("add.cc.u32 %r0, %t, %t;", "sm_90a", r"does not know \.cc here"),
        ("add.u32 %r0, %t, %t, %t;", "sm_90a", "too many operands"),
        ("add.u32 %r0, %t, %rd0;", "sm_90a", "expected a register of 32 bits"),
        ("mov.u32 %r0, %r20;", "sm_90a", "'%r20' is not declared"),
        ("bra nowhere;", "sm_90a", "no such label"),
        ("mov.u32 %r0, {", "sm_90a", "unexpected"),
        (COPY, "sm_75", "needs .target sm_80"),
        ("max.NaN.f32 %r0, %t, %t;", "sm_75", "needs .target sm_80"),
        ("cvt.rn.bf16.f32 %h0, %t;", "sm_75", "needs .target sm_80"),
        ("add.rn.bf16 %h0, %h0, %h0;", "sm_80", "needs .target sm_90"),
        ("stmatrix.sync.aligned.m8n8.x1.shared.b16 [s], {%t};", "sm_80", "needs .target sm_90"),
        ("setmaxnreg.inc.sync.aligned.u32 240;", "sm_90", "needs .target sm_90a"),
    ],
)
def test_refused(body, target, reason):
    with pytest.raises(DriverError, match=f"INVALID_PTX.*{reason}"):
        Driver().load(module(body, target=target))


def test_a_module_that_is_cut_short_is_refused():
    driver, text = Driver(), recorded_ptx("tma_store_odd_width")
    for end in range(len(text.rstrip())):
        with pytest.raises(DriverError):
            driver.load(text[:end], "tma_store_odd_width")


def test_other_cards(monkeypatch):
    monkeypatch.setenv("LUMINAL_SIMULATED_GPU", "sm_75")
    driver = Driver()
    with pytest.raises(DriverError, match="does not run on a Simulated T4"):
        driver.load(module(target="sm_80"))
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        driver.allow_shared(driver.load(module(target="sm_75")), 65537)


@pytest.mark.parametrize(
    ("access", "stride", "expected"),
    [
        ("ld.global.b32 %r0, [%rd0];", 4, {"load_requests": 1, "load_bytes": 128, "load_sectors": 4}),
        ("ld.global.b32 %r0, [%rd0+4];", 4, {"load_sectors": 5}),
        ("ld.global.b32 %r0, [%rd0];", 0, {"load_sectors": 1}),
        ("ld.global.b32 %r0, [%rd0+2048];", -64, {"load_sectors": 32}),
        (f"st.global.v4.b32 [%rd0], {{{'%t, ' * 3}%t}};", 16, {"store_bytes": 512, "store_sectors": 16}),
        ("cp.async.cg.shared.global [%r1], [%rd0], 16;", 32, {"load_sectors": 32, "bank_conflicts": 4}),
        ("st.shared.b32 [%r1], 0;", 4, {"shared_requests": 1, "bank_conflicts": 0}),
        ("st.shared.b32 [%r1], 0;", 8, {"bank_conflicts": 1}),
        ("ld.shared.b32 %r0, [%r1];", 128, {"bank_conflicts": 31}),
        ("ld.shared.b32 %r0, [%r1];", 0, {"bank_conflicts": 0}),
        ("ld.shared.b16 %h0, [%r1];", 2, {"bank_conflicts": 0}),
        (f"ld.shared.v4.b32 {SUMS}, [%r1];", 16, {"bank_conflicts": 0}),
        (f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {SUMS}, [%r1];", 128, {"bank_conflicts": 28}),
        (f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {SUMS}, [%r1];", 80, {"bank_conflicts": 0}),
        (ZERO + MMA, 0, {"multiply_adds": 16 * 8 * 8}),
    ],
)
def test_counts(access, stride, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("LUMINAL_SIMULATOR_COUNTS", str(tmp_path / "counts"))
    run(f"mad.wide.s32 %rd0, %t, {stride}, %data; mad.lo.s32 %r1, %t, {stride}, s; {access}", 32)
    counts = json.loads((tmp_path / "counts").read_text())
    assert {name: counts[name] for name in expected} == expected
    assert counts["opcodes"]["mov.u32"] == 2


def two_streams():
    """Also a word that holds 1, and kernels that double it and that add 2."""
    driver = Driver()
    bodies = (f"ld.global.b32 %r0, [%data]; {opcode} %r0, %r0, 2; {KEEP}" for opcode in ("mul.lo.u32", "add.u32"))
    streams = [driver.get(c_void_p, "cuStreamCreate", 1) for _ in range(2)]
    return driver, *streams, driver.upload(np.ones(1, np.uint32)), *(driver.load(module(body)) for body in bodies)


@pytest.mark.parametrize(("waits", "expected"), [(False, (1 + 2) * 2), (True, 1 * 2 + 2)])
def test_streams_run_only_what_is_waited_for(waits, expected):
    driver, first, second, address, double, add = two_streams()
    event = driver.get(c_void_p, "cuEventCreate", 0)
    driver.submit(double, [address], stream=first)
    driver.call("cuEventRecord", event, first)
    if waits:
        driver.call("cuStreamWaitEvent", second, event, 0)
    driver.submit(add, [address], stream=second)
    with pytest.raises(DriverError, match="NOT_READY"):
        driver.call("cuStreamQuery", second)
    for stream in second, first:
        driver.call("cuStreamSynchronize", stream)
    assert driver.download(address, ()) == expected


@pytest.mark.parametrize(("edges", "expected"), [(0, (1 + 2) * 2), (1, 1 * 2 + 2)])
def test_graphs_run_the_newest_ready_node(edges, expected):
    driver, stream, _, address, double, add = two_streams()
    graph, count = c_void_p(), c_size_t()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    driver.submit(double, [address], stream=stream)
    if not edges:
        driver.call("cuStreamUpdateCaptureDependencies", stream, None, c_size_t(0), 1)
    driver.submit(add, [address], stream=stream)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    driver.call("cuGraphGetEdges", graph, None, None, byref(count))
    driver.call("cuGraphLaunch", driver.get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_size_t(0)), None)
    assert (count.value, driver.download(address, ())) == (edges, expected)


def test_allocating_ends_a_capture_unless_the_thread_is_relaxed():
    driver, stream, *_ = two_streams()
    mode = c_int(2)
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    driver.allocate(4)
    driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    with pytest.raises(DriverError, match="CAPTURE_UNSUPPORTED"):
        driver.allocate(4)
    with pytest.raises(DriverError, match="CAPTURE_INVALIDATED"):
        driver.call("cuStreamEndCapture", stream, byref(c_void_p()))


def test_event_times_follow_the_work():
    driver, stream, _, address, double, _ = two_streams()
    start, end = (driver.get(c_void_p, "cuEventCreate", 0) for _ in range(2))
    times = []
    for blocks in 1, 1, 1000:
        driver.call("cuEventRecord", start, stream)
        driver.submit(double, [address], grid=(blocks, 1, 1), stream=stream)
        driver.call("cuEventRecord", end, stream)
        driver.call("cuEventSynchronize", end)
        times.append(driver.get(c_float, "cuEventElapsedTime", start, end).value)
    assert 0 < times[0] == times[1] < times[2]
