#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_EARLYUPDATES_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_EARLYUPDATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// Moves the ops that update arguments up to where their operands are ready and
/// nothing else needs those arguments. An optimiser's step then frees each
/// large gradient before the next is computed.
void updateEarly(func::FuncOp function);

} // namespace mlir::luminal

#endif
