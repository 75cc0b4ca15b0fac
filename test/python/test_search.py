"""The search's cache, its clock and its worker, through luminal-opt."""

import hashlib
import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tools import OPT, ROOT, RUNNER, run

PROGRAM = ROOT / "test/Search/Inputs/matmul.mlir"


def command(cache, options, program=PROGRAM):
    return [OPT, program, "--luminal-partition", f"--luminal-profile=cache-dir={cache} remarks {options}"]


def search(cache, options, program=PROGRAM):
    return run(*command(cache, options, program))


def measured(done):
    return [int(n) for n in re.findall(r"remark: @\w+: (?:cached, )?(\d+) measured", done.stderr)]


def is_hit(done):
    return "cached, " in done.stderr


def entry(cache):
    (path,) = cache.glob("schedules/*.schedule")
    return path


def header(cache):
    return json.loads(entry(cache).read_text().split("\n")[2])


def rewrite(cache, edit=lambda text: text, **fields):
    """Changes the cache's one entry, and keeps its checksum right."""
    version, _, old, text = entry(cache).read_text().split("\n", 3)
    body = f"{json.dumps(json.loads(old) | fields)}\n{edit(text)}"
    entry(cache).write_text(f"{version}\n{hashlib.sha256(body.encode()).hexdigest()}\n{body}")


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return value


def many_functions(path, count):
    """A module with one distinct region in each function, the last the largest."""
    text = PROGRAM.read_text()
    path.write_text(
        "".join(text.replace("@main", f"@f{n}").replace("46x", f"{46 * n**2}x") for n in range(1, count + 1))
    )
    return path


def test_second_run_measures_nothing_and_a_larger_budget_resumes(tmp_path):
    first = search(tmp_path, "budget=1.5")
    assert measured(first)[0] > 0
    for options in ("budget=1.5", "budget=1 seed=3", "budget=0", "budget=9 cache-only"):
        again = search(tmp_path, f"{options} worker=absent")
        assert (measured(again), again.stdout) == ([0], first.stdout)
    extracted = run(OPT, PROGRAM, "--luminal-partition", f"--luminal-extract=cache-dir={tmp_path}")
    assert extracted.stdout == first.stdout
    assert measured(search(tmp_path, "budget=3"))[0] > 0
    assert header(tmp_path)["allowance"] == 3


def tree_path(cache):
    (path,) = cache.glob("trees/*.tree")
    return path


def nodes(cache):
    return json.loads(tree_path(cache).read_text().split("\n")[3])


def rewrite_tree(cache, build=None, edit=lambda nodes: nodes):
    version, _, old_build, text = tree_path(cache).read_text().split("\n")
    body = f"{build or old_build}\n{json.dumps(edit(json.loads(text)))}"
    tree_path(cache).write_text(f"{version}\n{hashlib.sha256(body.encode()).hexdigest()}\n{body}")


def test_resumed_search_grows_its_tree_and_measures_only_the_winner_again(tmp_path):
    [first] = measured(search(tmp_path, "max-candidates=9"))
    before = [node["program"] for node in nodes(tmp_path)]
    assert len(before) == first
    [second] = measured(search(tmp_path, "budget=3"))
    after = [node["program"] for node in nodes(tmp_path)]
    assert second > 1
    assert after[:first] == before
    assert len(set(after)) == len(after) == first + second - 1


LOST_TREES = {
    "absent": lambda cache: tree_path(cache).unlink(),
    "truncated": lambda cache: tree_path(cache).write_text(tree_path(cache).read_text()[:-9]),
    "another build": lambda cache: rewrite_tree(cache, build="earlier"),
    "circular": lambda cache: rewrite_tree(cache, edit=lambda old: [node | {"base": 1} for node in old]),
}


@pytest.mark.parametrize("loss", LOST_TREES)
def test_winner_without_a_tree_starts_a_new_one(tmp_path, loss):
    search(tmp_path, "max-candidates=3")
    assert entry(tmp_path).read_text().startswith("luminal-schedule 1\n")
    choices = header(tmp_path)["choices"]
    LOST_TREES[loss](tmp_path)
    again = search(tmp_path, "budget=1.5")
    assert is_hit(again)
    assert [len(nodes(tmp_path))] == measured(again)
    assert nodes(tmp_path)[0]["change"] == choices


def replay(folder, program, lines, options=""):
    (folder / "timings").write_text("\n".join(["luminal-timings 1", *lines]))
    profile = f"--luminal-profile=target=cpu:x86-64-v3 partition timings={folder}/timings remarks {options}"
    return run(OPT, "-", profile, input=program)


def test_tree_search_follows_the_measured_times(tmp_path):
    """A late candidate depends on which early one was fastest, and candidate 1 does not."""

    def winner(seconds):
        lines = [f"region0 {n} first passed {seconds.get(n, 0.004)}" for n in range(24)]
        return replay(tmp_path, PROGRAM.read_text(), lines).stdout

    assert len({winner({early: 0.002, 20: 0.001}) for early in (0, 2, 3)}) == 3
    assert len({winner({early: 0.002, 1: 0.001}) for early in (0, 2, 3)}) == 1


def chain(steps):
    t = "tensor<64xf32>"
    ops = [f"%v{n + 1} = luminal.{('add', 'mul')[n % 2]} %v{n}, %x : {t}" for n in range(steps)]
    return "\n".join([f"func.func @main(%v0: {t}, %x: {t}) -> {t} {{", *ops, f"return %v{steps} : {t}", "}"])


@pytest.mark.parametrize(
    ("merged", "size", "launches"), [("passed 1", 150, 1), ("passed 3", 100, 2), ("cut-off", 100, 2)]
)
def test_measurement_decides_the_borders(tmp_path, merged, size, launches):
    lines = [f"size150.region0 0 first {merged}", *(f"size100.region{n} 0 first passed 1" for n in range(2))]
    done = replay(tmp_path, chain(200), lines)
    assert f"regions have size {size}" in done.stderr
    assert done.stdout.count("luminal.launch") == launches


def test_small_regions_are_taken_where_they_repeat(tmp_path):
    wide, t = "tensor<256x256x256xf32>", "tensor<256x256xf32>"
    ops = [f"%w = luminal.view %weights affine_map<(i, j, k) -> (k, j)> : {t} -> {wide}"]
    for n in range(18):
        ops += [
            f"%x{n} = luminal.view %v{n} affine_map<(i, j, k) -> (i, k)> : {t} -> {wide}",
            f"%p{n} = luminal.mul %x{n}, %w : {wide}",
            f"%v{n + 1} = luminal.sum_reduce %p{n} dims [2] : {wide} -> {t}",
        ]
    program = "\n".join([f"func.func @main(%v0: {t}, %weights: {t}) -> {t} {{", *ops, f"return %v18 : {t}", "}"])
    done = replay(tmp_path, program, [])
    assert "regions have size 40" in done.stderr
    assert (done.stdout.count("luminal.launch"), done.stdout.count("luminal.region")) == (3, 1)


def test_borders_are_chosen_once_and_cached(tmp_path):
    def compile_with(options):
        profile = f"--luminal-profile=partition cache-dir={tmp_path} remarks {options}"
        return run(OPT, "-", profile, input=chain(200))

    first = compile_with(f"max-candidates=2 record-timings={tmp_path}/timings")
    assert "size150.region0 0 first passed" in (tmp_path / "timings").read_text()
    assert compile_with("max-candidates=2 worker=absent").stdout == first.stdout
    (path,) = tmp_path.glob("borders/*")
    for stored, size in [("70\n", 70), ("150\n", 150), ("0\n", 100)]:
        path.write_text(f"luminal-borders 1\n{hashlib.sha256(stored.encode()).hexdigest()}\n{stored}")
        assert f"regions have size {size}" in compile_with("budget=0").stderr


def test_short_budget_goes_to_the_heaviest_region_and_is_not_spent_twice(tmp_path):
    program = many_functions(tmp_path / "many.mlir", 6)
    search(tmp_path, "budget=0", program)
    start = time.monotonic()
    counts = measured(search(tmp_path, "budget=1.5", program))
    assert time.monotonic() - start < 5
    assert counts[-1] > 0
    assert counts[0] == 0
    assert measured(search(tmp_path, "budget=1.5", program)) == [0] * 6


def test_broken_worker_uses_up_no_budget(tmp_path):
    assert "cannot search" in search(tmp_path, "budget=1 worker=/bin/false").stderr
    assert header(tmp_path)["allowance"] == 0


def test_key_holds_the_structure_the_target_and_the_rules(tmp_path):
    cache = tmp_path / "cache"
    assert not is_hit(search(cache, "budget=0"))
    moved = tmp_path / "moved.mlir"
    moved.write_text("\n\n" + PROGRAM.read_text().replace("@main", "@other"))
    assert is_hit(search(cache, "budget=0", moved))
    moved.write_text(PROGRAM.read_text().replace("2.0", "3.0"))
    assert not is_hit(search(cache, "budget=0", moved))
    assert not is_hit(search(cache, "budget=0 disable-rule=inline"))
    assert not is_hit(search(cache, "budget=0 no-prior"))

    description = json.loads(run(RUNNER, "--print-target").stdout)
    fewer = tmp_path / "fewer.json"
    fewer.write_text(json.dumps(description))
    assert is_hit(search(cache, f"budget=0 target=@{fewer}"))
    fewer.write_text(json.dumps(description | {"features": ""}))
    assert not is_hit(search(cache, f"budget=0 target=@{fewer}"))


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbage": lambda data: bytes(range(256)) * 9,
    "one digit": lambda data: data.replace(b"2.000000e+00", b"3.000000e+00"),
    "later version": lambda data: data.replace(b"luminal-schedule 1", b"luminal-schedule 2"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_miss_and_is_repaired(tmp_path, damage):
    good = search(tmp_path, "budget=0")
    entry(tmp_path).write_bytes(DAMAGE[damage](entry(tmp_path).read_bytes()))
    again = search(tmp_path, "budget=0")
    assert (is_hit(again), again.stdout) == (False, good.stdout)
    assert is_hit(search(tmp_path, "budget=0"))


@pytest.mark.parametrize("old,new", [("luminal.store", "luminal.stow"), ("67x53", "68x53")])
def test_intact_entry_that_does_not_fit_is_a_quiet_miss(tmp_path, old, new):
    good = search(tmp_path, "budget=0")
    rewrite(tmp_path, lambda text: text.replace(old, new))
    again = search(tmp_path, "budget=0")
    assert (is_hit(again), again.stdout) == (False, good.stdout)
    assert "error" not in again.stderr


def test_cache_that_cannot_be_written_is_one_warning(tmp_path):
    (tmp_path / "file").touch()
    done = search(tmp_path / "file", "max-candidates=2")
    assert measured(done) == [2]
    assert done.stderr.count("cannot write to the cache") == 1


def test_full_disk_keeps_what_was_stored(tmp_path):
    words = [RUNNER, PROGRAM, "--benchmark", f"--cache-dir={tmp_path}"]
    run(*words, "--budget=0")
    before = entry(tmp_path).read_bytes()

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = run(*words, "--budget=0.5", preexec_fn=fill_disk)
    assert "cannot write to the cache" in done.stderr
    assert [path.read_bytes() for path in tmp_path.glob("schedules/*")] == [before]


def test_winner_of_an_earlier_build_is_rechecked_and_not_searched(tmp_path):
    first = search(tmp_path, "max-candidates=2")
    build = header(tmp_path)["build"]
    rewrite(tmp_path, build="earlier", allowance=5)
    again = search(tmp_path, "budget=5")
    assert (measured(again), again.stdout, header(tmp_path)["build"]) == ([0], first.stdout, build)

    rewrite(tmp_path, lambda text: text.replace("2.000000e+00", "3.000000e+00"), build="earlier")
    again = search(tmp_path, "budget=0")
    assert "dropped the cached winner of @region0: on random inputs" in again.stderr
    assert "3.000000e+00" not in again.stdout + entry(tmp_path).read_text()


def test_pick_of_an_earlier_build_is_made_again(tmp_path):
    first = search(tmp_path, "budget=0")
    rewrite(tmp_path, lambda text: text.replace("2.000000e+00", "3.000000e+00"), build="earlier")
    assert search(tmp_path, "budget=0").stdout == first.stdout


def test_two_processes_fill_one_cache(tmp_path):
    both = [subprocess.Popen(command(tmp_path, "max-candidates=2"), stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait(120) for process in both] == [0, 0]
    assert is_hit(search(tmp_path, "cache-only"))
    assert header(tmp_path)["seconds"] > 0


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_search_leaves_its_progress_and_no_worker(tmp_path, how):
    with subprocess.Popen(["env", "--default-signal=INT", *command(tmp_path, "budget=100")]) as process:
        try:
            wait_for(lambda: any(tmp_path.glob("schedules/*.schedule")) and header(tmp_path)["seconds"] > 0)
            (worker,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            process.send_signal(how)
            assert process.wait(10) != 0
        finally:
            process.kill()
    wait_for(lambda: not is_running(worker), 10)
    assert 0 < header(tmp_path)["allowance"] < 100
    assert is_hit(search(tmp_path, "cache-only"))


def test_progress_line_on_a_terminal_is_erased_at_the_end(tmp_path):
    ours, theirs = pty.openpty()
    words = [OPT, PROGRAM, "--luminal-partition", "--luminal-profile=max-candidates=2"]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=120)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"\rsearching @region0: \d+ s, 2 candidates, best [\d.]+ ms", shown)
    assert shown.endswith("\r\033[K")
