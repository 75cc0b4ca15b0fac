"""Blocks that are transposed in registers put every element in its place, in tails too."""

import json

import numpy as np
import pytest

from tools import RUNNER, run

ROWS, COLUMNS = 43, 37
TYPES = {"f32": np.float32, "f64": np.float64, "i8": np.int8}


def program(element, unrolled, lanes, load):
    """The transpose of a matrix, as a scheduled kernel with `i` unrolled and `j` on lanes."""
    source, result = f"tensor<{ROWS}x{COLUMNS}x{element}>", f"tensor<{COLUMNS}x{ROWS}x{element}>"
    i, j, store = (COLUMNS, ROWS, "i, j") if load == "j, i" else (ROWS, COLUMNS, "j, i")
    term = f"!luminal.term<{element}, i, j>"
    return f"""
    luminal.region @region0 axes() constants [] {{
    ^bb0(%x: {source}):
      %y = luminal.kernel(%x) axes(i = {i} by [1, {unrolled}], j = {j} by [1, {lanes}]) : ({source}) -> {result} {{
      ^bb0(%a: {source}):
        %0 = luminal.load %a[{load}] : {source} -> {term}
        %1 = luminal.store %0 to [{store}] tile [i.0 cores, j.0, i.2 unrolled, j.2 lanes] : {term} -> {result}
        luminal.yield %1 : {result}
      }}
      luminal.yield %y : {result}
    }}
    func.func @main(%x: {source}) -> {result} {{
      %0 = luminal.launch @region0(%x) : ({source}) -> {result}
      return %0 : {result}
    }}"""


@pytest.mark.parametrize("load", ["i, j", "j, i"], ids=["store", "load"])
@pytest.mark.parametrize(
    ("element", "vector_bytes", "unrolled", "vectors"),
    [("f32", 64, 16, 1), ("f32", 64, 6, 2), ("f32", 32, 14, 3), ("f32", 16, 3, 1), ("f64", 32, 8, 1), ("i8", 32, 7, 2)],
)
def test_transpose(load, element, vector_bytes, unrolled, vectors, tmp_path):
    description = json.loads(run(RUNNER, "--print-target").stdout) | {"vector_bytes": vector_bytes}
    (tmp_path / "target.json").write_text(json.dumps(description))
    text = program(element, unrolled, vectors * vector_bytes // 4, load)
    x = np.random.default_rng(0).integers(-100, 100, (ROWS, COLUMNS)).astype(TYPES[element])
    np.save(tmp_path / "x.npy", x)
    options = ["-", f"--target=@{tmp_path}/target.json"]
    run(RUNNER, *options, f"--input=@{tmp_path}/x.npy", f"--output=@{tmp_path}/y.npy", input=text)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.T)
