// The memory of a scheduled program, without generating its code.

#ifndef LUMINAL_TARGET_ARENABYTES_H
#define LUMINAL_TARGET_ARENABYTES_H

#include "Luminal/Dialect/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// The arena, and the memory that a CPU's threads need for themselves. Fails if
/// a kernel does not suit the target.
FailureOr<int64_t> countArenaBytes(func::FuncOp function, const Target &target);

} // namespace mlir::luminal

#endif
