// How much memory a region's intermediates may take without a handicap.

#ifndef LUMINAL_TRANSFORMS_ROOM_H
#define LUMINAL_TRANSFORMS_ROOM_H

#include "Luminal/Dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// On a region: that many bytes, in place of the size of its own tensors.
constexpr StringLiteral kRoomAttr = "luminal.room";

double roomOf(RegionOp region);

/// Gives less room to the regions that run when most values wait in memory,
/// since their intermediates add to the peak.
void limitRoom(func::FuncOp function);

} // namespace mlir::luminal

#endif
