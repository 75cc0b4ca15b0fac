// A kernel in the gpu dialect, which all GPU back ends start from.

#ifndef LUMINAL_CONVERSION_KERNELTOGPU_H
#define LUMINAL_CONVERSION_KERNELTOGPU_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Driver.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::luminal {

struct GpuKernel {
  /// Takes a flat static memref of `storageType` for each input and one for the
  /// result, each aligned to 16 bytes. Its `known_block_size` and
  /// `known_grid_size` give the launch, and its workgroup attributions are
  /// flat.
  gpu::GPUFuncOp function;
  std::array<int64_t, 3> groups = {1, 1, 1};
  /// A multiple of the subgroup size, along x.
  int64_t threads = 1;
  /// With each workgroup attribution, in their order, at the next multiple of
  /// its `llvm.align`, or of 16 if it has none.
  int64_t sharedBytes = 0;
  /// For each, the function takes an `!llvm.ptr` after its memrefs.
  std::vector<::luminal::runtime::TensorMap> maps;
};

/// Loads the dialects that `lowerKernelToGpu` emits.
void loadGpuKernelDialects(MLIRContext &context);

/// Emits `kernel` at the builder's position, which is in a `gpu.module`.
///
/// - Arithmetic is on scalars. Vectors are only loaded, stored, built and taken
///   apart. One has 2 to 16 elements and at most 16 bytes, starts at a multiple
///   of its length, and that length divides its memref's.
/// - A `math.fma` may be fused or not. All other arithmetic must stay as it is.
/// - All threads reach each barrier, shuffle and matrix op together. A shuffle
///   is an `xor` of `i32` or `f32` across the whole subgroup.
/// - A `memref.alloca` is flat and lies in the entry block.
/// - An `scf.for` counts in `i32`, and may take no step.
/// - Matrices are loaded from and stored to shared memory, at offsets and
///   strides that are multiples of 16 bytes.
/// - Fragments and asynchronous copies are ops of the nvvm and llvm dialects.
///   Only a target that describes them gets any.
FailureOr<GpuKernel> lowerKernelToGpu(OpBuilder &builder, KernelOp kernel,
                                      StringRef name, const Target &target);

} // namespace mlir::luminal

#endif
