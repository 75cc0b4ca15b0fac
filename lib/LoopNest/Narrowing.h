#ifndef LUMINAL_LIB_LOOPNEST_NARROWING_H
#define LUMINAL_LIB_LOOPNEST_NARROWING_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// Bounds each serial loop to the steps at which it can change an accumulator.
void narrowLoops(LoopNest &nest);

} // namespace mlir::luminal

#endif
