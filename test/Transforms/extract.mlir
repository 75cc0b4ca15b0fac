// DEFINE: %{extract} = luminal-opt %s --luminal-saturate --luminal-extract
// RUN: %{extract}=target=cpu:x86-64-v3 | FileCheck %s
// RUN: %{extract}=target=cpu:x86-64-v4 | FileCheck %s --check-prefix=WIDE
// RUN: %{extract}='target=cpu:x86-64-v3 disable-rule=inline' | FileCheck %s --check-prefix=APART
// RUN: %{extract}='target=cpu:x86-64-v3 disable-rule=vectorize,unroll,parallelize' \
// RUN:   | FileCheck %s --check-prefix=PLAIN --implicit-check-not=lanes \
// RUN:     --implicit-check-not=unrolled --implicit-check-not=cores

// PLAIN: luminal.kernel

// Weights are packed at load, accumulators fill the registers, and the epilogue is
// applied to the tile.
// CHECK-LABEL: luminal.region @dense
// CHECK: %[[PACKED:.*]] = luminal.kernel at_load(%arg1)
// CHECK: luminal.kernel(%arg0, %[[PACKED]]) axes(i = 480 by [{{[0-9]+}}, {{4|6}}], j = 960 by [{{[0-9]+}}, {{24|16}}], k = 512
// CHECK: %[[SUM:.*]] = luminal.sum_reduce {{.*}} tile [i.2 unrolled, j.2 lanes] in register
// CHECK: luminal.sin %[[SUM]]
// CHECK: luminal.store {{.*}}.0 cores
// CHECK-NOT: luminal.kernel

// WIDE-LABEL: luminal.region @dense
// WIDE: luminal.kernel(%arg0, %{{.*}}) axes({{.*}} j = 960 by [{{[0-9]+}}, {{32|48|64}}]
luminal.region @dense axes(i = 480, j = 960, k = 512) constants [1] {
^bb0(%x: tensor<480x512xf32>, %w: tensor<960x512xf32>):
  %0 = luminal.load %x[i, k] : tensor<480x512xf32> -> !luminal.term<f32, i, k>
  %1 = luminal.load %w[j, k] : tensor<960x512xf32> -> !luminal.term<f32, j, k>
  %2 = luminal.mul %0, %1 : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
  %3 = luminal.sum_reduce %2 over [k] : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, j>
  %4 = luminal.sin %3 : !luminal.term<f32, i, j>
  %5 = luminal.store %4 to [i, j] : !luminal.term<f32, i, j> -> tensor<480x960xf32>
  luminal.yield %5 : tensor<480x960xf32>
}

// A costly value that two passes need is kept in cache, within one kernel.
// CHECK-LABEL: luminal.region @rows
// CHECK: luminal.kernel
// CHECK: %[[E:.*]] = luminal.exp2
// CHECK: %[[KEPT:.*]] = luminal.contiguous %[[E]] tile [{{.*}}j.2 lanes] in cache
// CHECK: luminal.sum_reduce %[[KEPT]] over [j.0, j.1, j.2 lanes]
// CHECK-NOT: luminal.exp2
// CHECK-NOT: luminal.kernel

// APART-LABEL: luminal.region @rows
// APART-COUNT-4: luminal.kernel
// APART-NOT: luminal.kernel
// APART-LABEL: luminal.region @total
luminal.region @rows axes(i = 4096, j = 1000) constants [] {
^bb0(%x: tensor<4096x1000xf32>):
  %0 = luminal.load %x[i, j] : tensor<4096x1000xf32> -> !luminal.term<f32, i, j>
  %1 = luminal.exp2 %0 : !luminal.term<f32, i, j>
  %2 = luminal.sum_reduce %1 over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %3 = luminal.recip %2 : !luminal.term<f32, i>
  %4 = luminal.mul %1, %3 : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %5 = luminal.store %4 to [i, j] : !luminal.term<f32, i, j> -> tensor<4096x1000xf32>
  luminal.yield %5 : tensor<4096x1000xf32>
}

// A long reduction to one value is split over the cores.
// CHECK-LABEL: luminal.region @total
// CHECK: luminal.sum_reduce %{{.*}} over [i.1, i.2 lanes]
// CHECK: luminal.store %{{.*}} to [i floordiv {{[0-9]+}}] tile [i.0 cores]
// CHECK: luminal.sum_reduce %{{.*}} over [i.0]
luminal.region @total axes(i = 10000000) constants [] {
^bb0(%x: tensor<10000000xf32>):
  %0 = luminal.load %x[i] : tensor<10000000xf32> -> !luminal.term<f32, i>
  %1 = luminal.sum_reduce %0 over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %2 = luminal.store %1 to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %2 : tensor<f32>
}
