// RUN: split-file %s %t
// RUN: luminal-opt %t/memory.mlir --convert-luminal-gpu-to-nvvm=target=cuda:sm_90a --canonicalize -o %t/nvvm.mlir
// RUN: FileCheck %t/memory.mlir < %t/nvvm.mlir --implicit-check-not=unrealized
// RUN: mlir-opt %t/nvvm.mlir --nvvm-attach-target="chip=sm_90a features=+ptx80" --gpu-module-to-binary=format=isa \
// RUN:   | FileCheck %t/memory.mlir --check-prefix=STOCK
// RUN: luminal-opt %t/scalars.mlir --convert-luminal-gpu-to-nvvm | FileCheck %t/scalars.mlir --implicit-check-not=__nv
// RUN: luminal-opt %t/scalars.mlir --convert-luminal-gpu-to-rocdl \
// RUN:   | FileCheck %t/scalars.mlir --check-prefix=AMD --implicit-check-not=__ocml
// RUN: luminal-opt %t/errors.mlir --convert-luminal-gpu-to-nvvm --split-input-file --verify-diagnostics

//--- memory.mlir
// CHECK: llvm.mlir.global external @luminal_shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
// CHECK: llvm.func @copy(
// CHECK-SAME: !llvm.ptr<1> {llvm.align = 16 : i64, llvm.noalias, llvm.readonly}
// CHECK-SAME: !llvm.ptr<1> {llvm.align = 16 : i64, llvm.noalias}
// CHECK-SAME: %[[MAP:[^:]*]]: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}
// CHECK-SAME: nvvm.kernel, nvvm.maxntid = array<i32: 128, 1, 1>, nvvm.minctasm = 1
// The second tile follows the first at a multiple of 16, and the third at one of 1024.
// CHECK: llvm.getelementptr %{{.*}}[32] : (!llvm.ptr<3>)
// CHECK: llvm.getelementptr %{{.*}}[1024] : (!llvm.ptr<3>)
// CHECK: llvm.nvvm.shfl.sync.idx.i32
// CHECK: llvm.load %{{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK: nvvm.barrier0
// CHECK: llvm.load %{{.*}} {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
// CHECK: llvm.inline_asm {{.*}} %[[MAP]]
// CHECK: %[[VALUE:.*]] = llvm.load %{{.*}} : !llvm.ptr -> !llvm.array<128 x i8>
// CHECK: gpu.launch_func {{.*}} %[[VALUE]] : !llvm.array<128 x i8>)
// STOCK: gpu.binary @kernels {{.*}}cvta.param{{.*}}ld.global.nc.v4.b32
!shared = memref<16xf32, #gpu.address_space<workgroup>>
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @copy(%x: memref<16xf32>, %y: memref<16xf32>, %map: !llvm.ptr)
        workgroup(%a: memref<5xf32, #gpu.address_space<workgroup>>, %b: !shared, %c: !shared {llvm.align = 1024})
        kernel attributes {known_block_size = array<i32: 128, 1, 1>, nvvm.minctasm = 1 : i32} {
      %warp = gpu.subgroup_id : index
      %four = arith.constant 4 : index
      %at = arith.muli %warp, %four : index
      %row = vector.load %x[%at] : memref<16xf32>, vector<4xf32>
      vector.store %row, %b[%at] : !shared, vector<4xf32>
      vector.store %row, %c[%at] : !shared, vector<4xf32>
      gpu.barrier
      %pair = vector.load %b[%four] : !shared, vector<2xf32>
      vector.store %pair, %y[%at] : memref<16xf32>, vector<2xf32>
      llvm.inline_asm has_side_effects "prefetch.tensormap [$0];", "l" %map : (!llvm.ptr) -> ()
      gpu.return
    }
  }
  func.func @main(%x: memref<16xf32>, %y: memref<16xf32>, %map: !llvm.ptr) {
    %one = arith.constant 1 : index
    %threads = arith.constant 128 : index
    gpu.launch_func @kernels::@copy blocks in (%one, %one, %one) threads in (%threads, %one, %one)
        args(%x : memref<16xf32>, %y : memref<16xf32>, %map : !llvm.ptr)
    return
  }
}

//--- scalars.mlir
// CHECK: llvm.nvvm.ex2.approx.ftz
// CHECK: llvm.intr.maximum
// CHECK: llvm.intr.fma
// CHECK: nvvm.shfl.sync bfly
// CHECK: llvm.nvvm.ff2bf16x2.rn
// AMD: llvm.func @scalars({{.*}} rocdl.flat_work_group_size = "64,64", rocdl.kernel
// AMD: llvm.amdgcn.exp2
// AMD: llvm.intr.maximum
// AMD: rocdl.ds_bpermute
gpu.module @kernels {
  gpu.func @scalars(%x: memref<64xf32>, %y: memref<128xbf16>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %lane = gpu.lane_id
    %a = memref.load %x[%lane] : memref<64xf32>
    %power = math.exp2 %a : f32
    %larger = arith.maximumf %a, %power : f32
    %b = math.fma %a, %a, %larger : f32
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %c, %valid = gpu.shuffle xor %b, %one, %width : f32
    %low = arith.truncf %b : f32 to bf16
    %high = arith.truncf %c : f32 to bf16
    %pair = vector.from_elements %low, %high : vector<2xbf16>
    %at = arith.addi %lane, %lane : index
    vector.store %pair, %y[%at] : memref<128xbf16>, vector<2xbf16>
    gpu.return
  }
}

//--- errors.mlir
gpu.module @kernels {
  // expected-error @below {{with a known_block_size of whole subgroups along x}}
  gpu.func @no_size(%x: memref<4xf32>) kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{must be a kernel of one block on flat static memrefs}}
  gpu.func @dynamic(%x: memref<?xf32>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    gpu.return
  }
}
