#ifndef LUMINAL_LIB_LOOPNEST_BODYORDER_H
#define LUMINAL_LIB_LOOPNEST_BODYORDER_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// Sorts each loop's body by its dependences, unless they form a circle.
LogicalResult sortBodies(LoopNest &nest);

} // namespace mlir::luminal

#endif
