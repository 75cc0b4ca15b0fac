// From kernels in the gpu dialect to the llvm dialect, with NVVM or ROCDL.

#ifndef LUMINAL_CONVERSION_GPUTOLLVM_H
#define LUMINAL_CONVERSION_GPUTOLLVM_H

#include "Luminal/Dialect/Target.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::luminal {

/// Loads the dialects that `convertGpuToLlvm` emits.
void loadGpuLlvmDialects(MLIRContext &context);

/// Turns each `gpu.func` in `module`, which is as `lowerKernelToGpu` leaves it,
/// into an `llvm.func` of the same name that calls no library. `target` is for
/// CUDA or ROCm.
///
/// - A memref becomes a pointer to global memory, and a tensor map is passed by
///   value. A `gpu.launch_func` is changed to match.
/// - All shared memory is dynamic, and starts at a multiple of 1024.
/// - No product and sum are fused but those of a `math.fma`.
/// - `math.exp2`, `math.rsqrt`, `math.tanh` and a division with `afn` become
/// the
///   hardware's approximations in `f32`, as `ScalarEmitter` expects.
LogicalResult convertGpuToLlvm(ModuleOp module, const Target &target);

} // namespace mlir::luminal

#endif
