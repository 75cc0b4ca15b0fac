"""The Python package in its host process: threads, forks, signals and the terminal."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luminal
from small_programs import compile_product, whole_numbers
from tools import run

PRELUDE = "import luminal, numpy as np, os, sys, threading\nfrom small_programs import *\n"


def python(script):
    return [sys.executable, "-c", PRELUDE + script]


@pytest.fixture(autouse=True)
def beside_the_helpers(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


def test_threads_call_one_program_while_its_parameters_change():
    program, _ = compile_product(96)
    x, eye = whole_numbers(96, 96), np.eye(96, dtype=np.float32)

    def work(number):
        for _ in range(20):
            program.set_parameters({"w": eye * number, "b": x * -number})
            # Any other mixture of two threads' parameters would leave something.
            assert_array_equal(program(x)[0], 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


@pytest.mark.full
def test_threads_compile_and_call():
    def work(n):
        program, expected = compile_product(n)
        shared, same = first
        for seed in range(30):
            x, y = whole_numbers(n, n, seed=seed), whole_numbers(96, 96, seed=seed + n)
            assert_array_equal(program(x)[0], expected(x))
            assert_array_equal(shared(y)[0], same(y))

    first = compile_product(96)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, (16, 64, 80)))


def test_the_gil_is_released():
    # With so long an interval, the other thread runs only where this one lets go.
    script = """
import time
sys.setswitchinterval(1000)
ticks = 0
def tick():
    global ticks
    while not done.wait(1e-4):
        ticks += 1
done = threading.Event()
x = whole_numbers(512, 512)
(thread := threading.Thread(target=tick)).start()
try:
    before = ticks
    program = luminal.compile(product(512), parameters={"w": x, "b": x}, budget=0)
    assert ticks > before
    before = ticks
    assert any(program(x) and ticks > before for _ in range(1000))
finally:
    done.set()
"""
    run(*python(script))


def test_programs_share_their_threads():
    script = """
count = lambda: len(os.listdir("/proc/self/task"))
x = whole_numbers(256, 256)
x @ x
before = count()
programs = [compile_product(256)[0] for _ in range(4)]
for program in programs:
    program(x)
assert count() - before < len(os.sched_getaffinity(0))
del program, programs
assert count() == before
"""
    run(*python(script))


def test_the_child_of_a_fork_runs_and_compiles():
    script = """
import signal
program, expected = compile_product(256)
x = whole_numbers(256, 256)
want, (held,) = expected(x), program(x)
if os.fork() == 0:
    signal.alarm(60)
    right = (program(x)[0] == want).all() and (compile_product(256)[0](x)[0] == want).all()
    del program
    os._exit(not right)
assert os.wait()[1] == 0
assert (program(x)[0] == want).all() and (held == want).all()
"""
    run(*python(script))


def test_the_process_ends_while_daemon_threads_work():
    script = """
import time
program, _ = compile_product(128)
x = whole_numbers(128, 128)
def call():
    while True:
        program(x)
def compile():
    while True:
        compile_product(16, no_cache=True)
for work in (call, compile):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    run(*python(script))


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += (task / "children").read_text().split()
    return found


def test_ctrl_c_ends_a_search_and_keeps_what_it_measured(tmp_path):
    script = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    compile_product(64, budget=600, cache_dir={str(tmp_path)!r})
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()
program, expected = compile_product(64, cache_only=True, cache_dir={str(tmp_path)!r})
x = whole_numbers(64, 64)
assert (program(x)[0] == expected(x)).all()
"""

    def allowance():
        texts = [path.read_text(errors="replace") for path in tmp_path.rglob("[!.]*") if path.is_file()]
        return max(map(float, re.findall(r'"allowance":\s*([\d.e+-]+)', "".join(texts))), default=0)

    with subprocess.Popen(python(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 60
            while not allowance():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert children(process.pid)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
            assert not children(process.pid)
            assert 0 < allowance() < 60
            process.communicate("\n", timeout=60)
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.mark.full
def test_progress_is_shown_on_a_terminal_alone():
    command = python("compile_product(8, budget=0.7, no_cache=True)")
    assert run(*command).stderr == ""
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0
    assert re.search(rb"\r\[[#.]{10}\] @region0: \d+ s, \d+ candidates", shown)
    assert shown.endswith(b"\r\033[K")


@pytest.mark.full
def test_a_compile_leaves_the_hosts_signal_handlers():
    script = """
import faulthandler
faulthandler.enable()
handlers = lambda: [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
threading.Thread().start()
before = handlers()
compile_product(8)
assert handlers() == before
"""
    run(*python(script))


def test_a_device_that_is_missing_is_no_fallback():
    with pytest.raises(luminal.Error, match="cuda"):
        compile_product(8, device="cuda:99")
