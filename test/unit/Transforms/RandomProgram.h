#ifndef LUMINAL_TEST_UNIT_TRANSFORMS_RANDOMPROGRAM_H
#define LUMINAL_TEST_UNIT_TRANSFORMS_RANDOMPROGRAM_H

#include "Luminal/Runtime/Tensor.h"
#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace mlir::luminal {

struct RandomProgram {
  /// Holds `@main`.
  OwningOpRef<ModuleOp> module;
  std::vector<::luminal::runtime::Tensor> inputs;
};

/// Seeds from this one on give floats, and sums that wait for other reductions.
constexpr uint64_t kFirstDependentSeed = 1 << 20;
/// Seeds from this one on give a product whose factor is worth prefetching.
constexpr uint64_t kFirstWideSeed = 1 << 21;

/// A program of the twelve ops, views, gathers and scatters. An odd seed gives
/// integers, which are exact in any order. An even one gives floats that stay
/// within a few units and pass through no discontinuity after a rounding.
RandomProgram randomProgram(MLIRContext &context, uint64_t seed);

/// The same on floats of a 16-bit type, with the casts and library functions
/// that frontends write.
RandomProgram randomNarrowProgram(Type element, uint64_t seed);

/// Keeps only the largest result, below a random size along its longest
/// dimension. That part is reduced, or for one seed in three updates state.
void limitBySize(RandomProgram &program, uint64_t seed);

} // namespace mlir::luminal

#endif
