"""Results that take the place of arguments, and tensors that stay on a device."""

import numpy as np
import pytest

import luminal
from luminal import graph
from luminal.graph import Element, Graph
from tools import RUNNER, run

DEVICES = ["cpu", "vulkan", "reference"]
ROWS = 200


def appending():
    """Writes a row of a cache, and sums the rows up to it."""
    g = Graph()
    position, row, cache = g.input([], Element.I32), g.input([8], Element.F32), g.input([ROWS, 8], Element.F32)
    position = graph.minimum(graph.maximum(position, 0), ROWS - 1)
    rows = g.position(cache.shape, 0, Element.I32)
    after = graph.where(graph.equal(rows, position), row * 2, cache)
    return g.text([graph.reduce_sum(graph.where(rows <= position, after, 0), 0), after], updates={1: cache})


def append_rows(program, cache):
    total = np.empty(8, np.float32)
    for position in range(5):
        program.run([np.int32(position), np.full(8, position + 1, np.float32)], [total, cache])
        assert total.tolist() == [(position + 1) * (position + 2)] * 8
    rows = cache if isinstance(cache, np.ndarray) else cache.numpy()
    assert rows[:5, 0].tolist() == [2, 4, 6, 8, 10]
    assert np.isnan(rows[5:]).all()


def unused():
    return np.full((ROWS, 8), np.nan, np.float32)


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize("name", DEVICES)
def test_nan_in_the_unused_part_of_a_cache_stays_there(name, is_resident):
    device = luminal.Device(name)
    program = luminal.compile_text(appending(), device=device, budget=0)
    assert [spec.shape for spec in program.inputs] == [(), (8,)]
    append_rows(program, device.keep(unused()) if is_resident else unused())


def test_a_rule_decides_on_writing_in_place():
    for disabled in ([], ["update-in-place"]):
        program = luminal.compile_text(appending(), budget=0, disable_rule=disabled)
        assert ("update-in-place" in program.report["rules_used"]) == (not disabled)
        assert program.report["arena_bytes"] < unused().nbytes
        append_rows(program, unused())


def test_a_search_leaves_the_users_state_alone(tmp_path):
    np.save(tmp_path / "cache.npy", np.ones((ROWS, 8), np.float32))
    inputs = ["--input=i32=2", "--input=8xf32=5", f"--input=@{tmp_path}/cache.npy"]
    outputs = [f"--output=@{tmp_path}/{name}.npy" for name in ("total", "after")]
    done = run(RUNNER, "-", "--budget=1", "--check-candidates=4", *inputs, *outputs, input=appending())
    assert "warning" not in done.stderr
    assert np.load(tmp_path / "total.npy").tolist() == [12] * 8
    assert np.load(tmp_path / "after.npy")[:4, 0].tolist() == [1, 1, 10, 1]
    assert (np.load(tmp_path / "cache.npy") == 1).all()


HAZARDS = {
    "pointwise": lambda a, b: (a * 2 + 1, b + 1, a),
    "swapped": lambda a, b: (b, a, a + b),
    "unchanged": lambda a, b: (a, b, a),
    "reversed": lambda a, b: (a.slice(0, step=-1) + a, b.permute([1, 0]), b),
    "read_later": lambda a, b: ((c := a + 1), b - a, graph.stored(c) * a),
    "product": lambda a, b: (graph.matmul(a, b), graph.matmul(b, a), a * b),
    "same_twice": lambda a, b: ((c := a + b), c, c),
}


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_no_reader_sees_an_update_too_early(hazard, device):
    g = Graph()
    a, b = g.input([40, 40], Element.F32), g.input([40, 40], Element.F32)
    results = HAZARDS[hazard](a, b)
    tensors = list(np.random.default_rng(0).integers(-4, 5, (3, 40, 40)).astype(np.float32))
    expected = luminal.compile_text(g.text(results), device="reference")(*tensors[:2])
    luminal.compile_text(g.text(results, updates={0: a, 1: b}), device=device, budget=0).run([], tensors)
    np.testing.assert_array_equal(tensors, expected)


def test_a_saved_program_keeps_its_state(tmp_path):
    luminal.compile_text(appending(), budget=0).save(tmp_path / "a.luminal")
    program = luminal.load(tmp_path / "a.luminal")
    append_rows(program, unused())
    with pytest.raises(luminal.Error, match="updates state, so call `run`"):
        program(np.int32(0), np.zeros(8, np.float32))
    assert "updates state" in run(RUNNER, tmp_path / "a.luminal", "--benchmark", status=1).stderr


def test_a_read_only_tensor_is_kept_as_a_copy():
    device, given = luminal.Device(), unused()
    given.flags.writeable = False
    append_rows(luminal.compile_text(appending(), device=device, budget=0), device.keep(given))
    assert np.isnan(given).all()


def test_a_resident_tensor_serves_only_its_own_device():
    program = luminal.compile_text(appending(), budget=0)
    with pytest.raises(luminal.Error, match="result 1 lies on a `Device` that the program was not compiled for"):
        append_rows(program, luminal.Device().keep(unused()))


@pytest.mark.parametrize(
    ("attribute", "message"),
    [("7 : i64", "must be the position"), ('"cache"', "must be the position"), ("1 : i64", "argument 1 is a")],
)
def test_a_wrong_attribute_is_refused(attribute, message):
    for device in ("cpu", "reference"):
        with pytest.raises(luminal.Error, match=message):
            luminal.compile_text(appending().replace("updates = 2 : i64", f"updates = {attribute}"), device=device)
