// What all the parts that emit one GPU kernel share.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_EMISSION_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_EMISSION_H

#include "GpuMemory.h"
#include "Luminal/Conversion/ScalarEmitter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::luminal {

struct GpuEmission {
  /// Gives `function` the memory of the nest's tiles.
  GpuEmission(const LoopNest &nest, const Threads &threads, const Gpu &gpu,
              gpu::GPUFuncOp function);

  Value sharedMemory(int64_t size, Type element, int64_t alignment = 16);
  /// The tensor that a load reads.
  Value sourceOf(const Statement &load);
  /// Whether the current point lies inside the extents, as far as `digits` say.
  Value isLive(const Statement &statement, DigitSet digits);
  /// Whether the current slot of a dealt tile is one of its points.
  Value isDealt(const Statement &write);

  /// Emits the body of `op`, or if it is null, a stretch of the block at hand.
  /// What is computed there is not used outside.
  void inScope(Operation *op, function_ref<void()> emit);
  /// The same where `condition` holds, or everywhere if it is null.
  void when(Value condition, function_ref<void()> emit);
  /// Waits for all the threads that compute.
  void barrier();

  const LoopNest &nest;
  const Threads &threads;
  const Gpu &gpu;
  gpu::GPUFuncOp function;
  ImplicitLocOpBuilder b;
  Positions positions;
  GpuMemory memory;
  ScalarEmitter scalars;
  /// The memory of each tile that is not in registers.
  DenseMap<const Buffer *, Value> tiles;
  Value result;
};

} // namespace mlir::luminal

#endif
