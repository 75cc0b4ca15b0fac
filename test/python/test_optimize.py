"""What luminal-optimize writes gives the right answer under the stock mlir-runner."""

import numpy as np
import pytest

import stock_mlir
from harness import mismatch, widened
from programs import dtypes, edges, models, named, shapes
from tools import OPT, run

ALL = edges.CASES + shapes.CASES + dtypes.CASES + models.CASES
QUICK = named(ALL, "bfloat_softmax", "many_results", "gather_clamped", "quantised_linear")


def optimize(program, options="budget=0 threads=3"):
    done = run(OPT, f"--luminal-optimize={options}", input=program)
    assert "luminal." not in done.stdout
    return done


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[] if case in QUICK else [pytest.mark.full]) for case in ALL], ids=str
)
def test_program(case, tmp_path):
    module = optimize(case.linalg).stdout
    types = [(want.shape, dtype) for want, dtype in zip(case.answers, case.result_types, strict=True)]
    for got, want in zip(stock_mlir.execute(module, case.inputs, types, tmp_path), case.answers, strict=True):
        assert mismatch(case, widened(got), widened(want)) is None


LOOP = """
!row = tensor<1x8xf32>
!all = tensor<6x8xf32>
func.func @main(%x: !all, %w: tensor<8x8xf32>, %count: tensor<i32>) -> (!all, !all) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = tensor.extract %count[] : tensor<i32>
  %end = arith.index_cast %steps : i32 to index
  %before = arith.addf %x, %x : !all
  %y = scf.for %i = %c0 to %end step %c1 iter_args(%state = %x) -> !all {
    %row = tensor.extract_slice %state[%i, 0] [1, 8] [1, 1] : !all to !row
    %zeros = arith.constant dense<0.0> : !row
    %product = linalg.matmul ins(%row, %w : !row, tensor<8x8xf32>) outs(%zeros : !row) -> !row
    %number = arith.index_cast %i : index to i32
    %step = arith.sitofp %number : i32 to f32
    %shift = tensor.splat %step : !row
    %sum = arith.addf %product, %shift : !row
    %new = math.tanh %sum : !row
    %below = arith.addi %i, %c1 : index
    %next = tensor.insert_slice %new into %state[%below, 0] [1, 8] [1, 1] : !row into !all
    scf.yield %next : !all
  }
  %after = arith.mulf %before, %x : !all
  return %y, %after : !all, !all
}
"""


@pytest.mark.parametrize("options", ["budget=0", "max-candidates=3"])
def test_kernels_in_a_loop_that_updates_their_input(options, tmp_path):
    generator = np.random.default_rng(0)
    x, w = (generator.standard_normal(shape).astype(np.float32) for shape in [(6, 8), (8, 8)])
    module = optimize(LOOP, options).stdout
    assert "linalg." not in module
    y, after = stock_mlir.execute(module, [x, w, np.array(4, np.int32)], [(x.shape, x.dtype)] * 2, tmp_path)
    want = x.astype(np.float64)
    for i in range(4):
        want[i + 1] = np.tanh(want[i] @ w + i)
    np.testing.assert_allclose(y, want, atol=1e-5)
    np.testing.assert_array_equal(after, 2 * x * x)


ACCUMULATION = """
!t = tensor<4x4xf32>
func.func @main(%a: tensor<4x12xf32>, %b: tensor<12x4xf32>, %c: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %y = scf.for %k = %c0 to %c12 step %c4 iter_args(%sum = %c) -> !t {
    %left = tensor.extract_slice %a[0, %k] [4, 4] [1, 1] : tensor<4x12xf32> to !t
    %right = tensor.extract_slice %b[%k, 0] [4, 4] [1, 1] : tensor<12x4xf32> to !t
    %next = linalg.matmul ins(%left, %right : !t, !t) outs(%sum : !t) -> !t
    scf.yield %next : !t
  }
  return %y : !t
}
"""


def test_a_loop_still_bufferizes_in_place(tmp_path):
    a, b, c = (np.arange(m * n, dtype=np.float32).reshape(m, n) for m, n in [(4, 12), (12, 4), (4, 4)])
    module = optimize(ACCUMULATION).stdout
    assert "linalg.matmul" not in module
    [y] = stock_mlir.execute(module, [a, b, c], [(c.shape, c.dtype)], tmp_path, in_place=True)
    np.testing.assert_array_equal(y, a @ b + c)


STRIDED = """
func.func private @square(%x: tensor<3x4xi32>) -> tensor<3x4xi32> {
  %y = arith.muli %x, %x : tensor<3x4xi32>
  return %y : tensor<3x4xi32>
}
func.func @main(%x: tensor<7x9xi32>) -> tensor<3x4xi32> {
  %part = tensor.extract_slice %x[1, 2] [3, 4] [2, 2] : tensor<7x9xi32> to tensor<3x4xi32>
  %y = call @square(%part) : (tensor<3x4xi32>) -> tensor<3x4xi32>
  return %y : tensor<3x4xi32>
}
"""


def test_an_input_that_becomes_a_strided_buffer(tmp_path):
    x = np.arange(63, dtype=np.int32).reshape(7, 9)
    [y] = stock_mlir.execute(optimize(STRIDED).stdout, [x], [((3, 4), np.int32)], tmp_path)
    np.testing.assert_array_equal(y, x[1::2, 2::2] ** 2)
