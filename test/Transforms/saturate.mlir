// RUN: luminal-opt %s --luminal-saturate | luminal-opt | FileCheck %s
// RUN: luminal-opt %s --luminal-saturate=disable-rule=push-view,split-reduction,store-constant \
// RUN:   | FileCheck %s --check-prefix=OFF
// RUN: luminal-opt %s --luminal-saturate=max-nodes=2 | FileCheck %s --check-prefix=LIMIT
// RUN: not luminal-opt %s --luminal-saturate=disable-rule=magic 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// OFF-NOT: push-view
// OFF-NOT: split-reduction
// OFF-NOT: in constant
// LIMIT: luminal.egraph node_limit
// UNKNOWN: error: unknown rule 'magic'; the rules are {{.*}}push-view,

// A reduction is whole or split at either digit, and each value can be stored.
// CHECK-LABEL: luminal.region @sum
// CHECK: luminal.egraph saturated counts {"split-reduction" = {{[0-9]+}} : i64, "store-cache"
// CHECK: %[[LOAD:.*]] = luminal.load
// CHECK-NEXT: %[[GLOBAL:.*]] = luminal.contiguous %[[X:.*]] in global {luminal.rule = "store-global"}
// CHECK-NEXT: %[[CACHE:.*]] = luminal.contiguous %[[X]] in cache {luminal.rule = "store-cache"}
// CHECK-NEXT: %[[X]] = luminal.eclass %[[LOAD]], %[[GLOBAL]], %[[CACHE]] :
// CHECK-NEXT: %[[WHOLE:.*]] = luminal.sum_reduce %[[X]] over [i] :
// CHECK-NEXT: %[[FIRST:.*]] = luminal.sum_reduce %{{.*}} over [i.0] {luminal.rule = "split-reduction"} : !luminal.term<f32, i.0>
// CHECK-NEXT: %[[SECOND:.*]] = luminal.sum_reduce %{{.*}} over [i.0, i.1] {luminal.rule = "split-reduction"}
// CHECK: luminal.eclass %[[WHOLE]], %[[FIRST]], %[[SECOND]],
luminal.region @sum axes(i = 100) constants [] {
^bb0(%x: tensor<100xf32>):
  %0 = luminal.load %x[i] : tensor<100xf32> -> !luminal.term<f32, i>
  %1 = luminal.sum_reduce %0 over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %2 = luminal.store %1 to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %2 : tensor<f32>
}

// A view reaches the load. The reduced axis clashes on the way and gets a twin.
// CHECK-LABEL: luminal.region @clash axes(i = 8, j = 8, k = 8)
// CHECK-DAG: luminal.max_reduce %{{.*}} over [k] {luminal.rule = "push-view"} : !luminal.term<f32, j, k> -> !luminal.term<f32, j>
// CHECK-DAG: luminal.load %arg0[j, k] {luminal.rule = "push-view"}
luminal.region @clash axes(i = 8, j = 8) constants [] {
^bb0(%x: tensor<8x8xf32>):
  %0 = luminal.load %x[i, j] : tensor<8x8xf32> -> !luminal.term<f32, i, j>
  %1 = luminal.max_reduce %0 over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %2 = luminal.reindex %1 [i] as [j] : !luminal.term<f32, i> -> !luminal.term<f32, j>
  %3 = luminal.store %2 to [j] : !luminal.term<f32, j> -> tensor<8xf32>
  luminal.yield %3 : tensor<8xf32>
}

// Constants may be packed, but never expanded.
// CHECK-LABEL: luminal.region @quantised
// CHECK: in constant {luminal.rule = "store-constant"} : !luminal.term<i8, i>
// CHECK-NOT: in constant
luminal.region @quantised axes(i = 1000000) constants [0] {
^bb0(%w: tensor<1000000xi8>):
  %0 = luminal.load %w[i] : tensor<1000000xi8> -> !luminal.term<i8, i>
  %1 = luminal.cast %0 : !luminal.term<i8, i> -> !luminal.term<f32, i>
  %2 = luminal.store %1 to [i] : !luminal.term<f32, i> -> tensor<1000000xf32>
  luminal.yield %2 : tensor<1000000xf32>
}
