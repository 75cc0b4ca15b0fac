// Loops whose steps depend on numbers that are known only at run time.

#ifndef LUMINAL_LIB_LOOPNEST_SIZES_H
#define LUMINAL_LIB_LOOPNEST_SIZES_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// Sets the `live` steps of each loop of a dynamic axis that is not flat.
void stopAtSizes(LoopNest &nest);

/// The scalar that `term` is, if it clamps one between 0 and a constant.
std::optional<RunTimeScalar> clampedScalar(Value term);

} // namespace mlir::luminal

#endif
