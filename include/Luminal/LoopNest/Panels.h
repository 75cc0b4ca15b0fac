// A panel is a stretch of a tensor that one step of a loop reads several times.
// Its first pass waits for memory and the others leave memory idle, so those can
// fetch the panel of the next step.

#ifndef LUMINAL_LOOPNEST_PANELS_H
#define LUMINAL_LOOPNEST_PANELS_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// What each step of `home` fetches of the next panel of `load`.
struct PanelFetch {
  const Statement *load;
  const Loop *home;
  /// It may lie beyond the tensor.
  Index address;
  int64_t elements;
};

/// What a CPU kernel fetches if it is marked `prefetched`.
std::vector<PanelFetch> findPanelFetches(const LoopNest &nest);

} // namespace mlir::luminal

#endif
