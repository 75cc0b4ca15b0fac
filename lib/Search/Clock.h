#ifndef LUMINAL_SEARCH_CLOCK_H
#define LUMINAL_SEARCH_CLOCK_H

#include <chrono>

namespace mlir::luminal {

/// Seconds on a clock that never goes back.
inline double now() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

} // namespace mlir::luminal

#endif
