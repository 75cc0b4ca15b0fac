#ifndef LUMINAL_LIB_LOOPNEST_NARROWING_H
#define LUMINAL_LIB_LOOPNEST_NARROWING_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// Bounds each serial loop to the steps at which it can change an accumulator.
void narrowLoops(LoopNest &nest);

/// Sets the `clear` steps of each narrowed loop that has many.
void findClearSteps(LoopNest &nest);

} // namespace mlir::luminal

#endif
