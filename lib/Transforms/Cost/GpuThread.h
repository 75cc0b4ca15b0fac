// One thread's code, as a loop nest implies it.

#ifndef LUMINAL_LIB_TRANSFORMS_COST_GPUTHREAD_H
#define LUMINAL_LIB_TRANSFORMS_COST_GPUTHREAD_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// The registers of one value.
double wordsOf(Type element);
double runsOf(const Loop &loop);
/// Without the runs that lie beyond the extent in every thread.
double slotsOf(const Loop &loop);
/// How often a thread runs `statement` in one step of its serial loop.
double instancesOf(const Statement &statement);
/// The nearest serial loop from `loop` outward, or the kernel.
const Loop &serialLoopOf(const Loop &loop);
/// Whether the matrix unit does it, so that it is no instruction of its own.
bool isInMatrixUnit(const Statement &statement);

/// What one subgroup multiplies in a product of fragments.
struct FragmentProduct {
  double rows = 1, columns = 1, depth = 1;
  const Statement *left = nullptr, *right = nullptr;
};
std::optional<FragmentProduct> fragmentProductOf(const Statement &statement,
                                                 const Threads &threads);

/// The loads and computations that an earlier one in the same straight-line
/// code makes needless, each with that one. Its value stays in registers.
using Repeats = DenseMap<const Statement *, const Statement *>;
Repeats findRepeats(const LoopNest &nest);

/// The most registers that a thread needs at once.
double countRegisters(const LoopNest &nest, const Threads &threads,
                      const Repeats &repeats);

/// Those of one value of a constant, an index or a pointwise op, and those
/// among them for the special-function unit.
struct Instructions {
  double all = 0, special = 0;
};
Instructions gpuInstructionsOf(Operation *op);

} // namespace mlir::luminal

#endif
