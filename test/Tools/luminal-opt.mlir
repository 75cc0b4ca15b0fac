// luminal-opt knows Luminal's dialect beside the upstream dialects and passes.
// RUN: luminal-opt --show-dialects | FileCheck %s --check-prefix=DIALECTS
// RUN: luminal-opt %s --canonicalize | FileCheck %s

// DIALECTS: linalg,{{.*}}luminal,

// CHECK-LABEL: func @upstream
// CHECK-NEXT: return %arg0
func.func @upstream(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %sum = arith.addi %x, %zero : i32
  return %sum : i32
}
