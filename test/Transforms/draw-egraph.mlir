// RUN: luminal-opt %s --luminal-saturate=disable-rule=split-reduction -o %t.mlir
// RUN: luminal-opt %t.mlir --luminal-draw-egraph=region=view 2>&1 >%t.out | FileCheck %s
// RUN: diff %t.mlir %t.out
// RUN: luminal-opt %t.mlir --luminal-draw-egraph="file=%t.dot hide-stores max-nodes=6" -o /dev/null
// RUN: FileCheck %s --input-file=%t.dot --check-prefix=BARE --implicit-check-not=store-
// RUN: not luminal-opt %t.mlir --luminal-draw-egraph=max-nodes=6 2>&1 | FileCheck %s --check-prefix=LARGE
// RUN: not luminal-opt %s --luminal-draw-egraph 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: not luminal-opt %t.mlir --luminal-draw-egraph=region=other 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not luminal-opt %t.mlir --luminal-draw-egraph=file=%t.absent/g.dot 2>&1 | FileCheck %s --check-prefix=FILE

// LARGE: error: the e-graph of @view has {{[0-9]+}} nodes to draw, and max-nodes is 6: give hide-stores,
// EARLY: error: there is no saturated region to draw: run luminal-partition and luminal-saturate first
// UNKNOWN: error: there is no saturated region @other to draw
// FILE: error: {{.*}}absent/g.dot

// CHECK: digraph egraph {
// CHECK: label="@view"
// CHECK: subgraph cluster_0 {
// CHECK-NEXT: label="f32, i" style="rounded,dashed"
// CHECK-NEXT: n0_0 [label="arg0[i]" fillcolor="white"]
// CHECK-NEXT: n0_1 [label="global(_)\nstore-global" fillcolor="/set312/1"]
// CHECK: subgraph cluster_2 {
// CHECK-NEXT: label="f32, j" style="rounded,bold"
// CHECK-NEXT: n2_0 [label="view(_, [i] as [j + 1])" fillcolor="white"]
// CHECK-NEXT: n2_1 [label="sin(_)\npush-view" fillcolor=[[PUSHED:"/set312/[0-9]+"]]]
// CHECK: n3_1 [label="arg0[j + 1]\npush-view" fillcolor=[[PUSHED]]]
// CHECK: n0_1 -> n0_0 [style=dotted]
// CHECK: n2_0 -> n1_0 [lhead=cluster_1]
// CHECK-NEXT: n2_1 -> n3_0 [lhead=cluster_3]
// CHECK-NOT: cluster_region
// BARE: label="@view"
// BARE: push-view
luminal.region @view axes(i = 8, j = 7) constants [] {
^bb0(%x: tensor<8xf32>):
  %0 = luminal.load %x[i] : tensor<8xf32> -> !luminal.term<f32, i>
  %1 = luminal.sin %0 : !luminal.term<f32, i>
  %2 = luminal.reindex %1 [i] as [j + 1] : !luminal.term<f32, i> -> !luminal.term<f32, j>
  %3 = luminal.store %2 to [j] : !luminal.term<f32, j> -> tensor<7xf32>
  luminal.yield %3 : tensor<7xf32>
}

// A name stays text, and operands whose order matters are numbered.
// BARE: label="@\"] \\N &amp;lt;"
// BARE: [label="#0 < #1" fillcolor="white"]
// BARE: -> {{.*}} taillabel=0]
// BARE-NEXT: -> {{.*}} taillabel=1]
luminal.region @"\"] \\N &lt;" axes(i = 8) constants [] {
^bb0(%x: tensor<8xf32>):
  %0 = luminal.load %x[i] : tensor<8xf32> -> !luminal.term<f32, i>
  %1 = luminal.constant 0.5 : f32
  %2 = luminal.less_than %0, %1 : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<i1, i>
  %3 = luminal.store %2 to [i] : !luminal.term<i1, i> -> tensor<8xi1>
  luminal.yield %3 : tensor<8xi1>
}
