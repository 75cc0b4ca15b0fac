// Shared tiles that are filled asynchronously.

#ifndef LUMINAL_LOOPNEST_COPIES_H
#define LUMINAL_LOOPNEST_COPIES_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// A tensor as the copy engine sees it: by the two axes of a tile, and a third
/// for everything else that moves the tile. All is counted in elements.
struct BulkSource {
  const Loop *rows = nullptr, *columns = nullptr;
  int64_t offset = 0, rowStride = 0;
  /// The position along the third axis, in the variables of outer loops.
  Index plane;
  int64_t planes = 1, planeStride = 0;
};

/// Nothing if the copy engine cannot fill `tile` from its source.
std::optional<BulkSource> findBulkSource(const LoopNest &nest,
                                         const Buffer &tile);

/// The statement that writes a tile with a `source`.
const Statement &fillOf(const LoopNest &nest, const Buffer &tile);

/// The item of the body of `loop` that is or holds `statement`.
Item itemOf(const Statement &statement, const Loop &loop);

} // namespace mlir::luminal

#endif
