// One thread's way through the loops of a kernel.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_WALK_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_WALK_H

#include "Emission.h"

namespace mlir::luminal {

constexpr int64_t kMostStatements = 200'000;

/// The steps of all the `cores` loops together.
int64_t countGroups(const LoopNest &nest);

/// Fails if the kernel unrolls to more than `kMostStatements`.
LogicalResult emitLoops(GpuEmission &state, ArrayRef<int64_t> grid);

} // namespace mlir::luminal

#endif
