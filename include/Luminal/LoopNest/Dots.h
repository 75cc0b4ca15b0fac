// The instructions that a CPU has for `dot`.

#ifndef LUMINAL_LOOPNEST_DOTS_H
#define LUMINAL_LOOPNEST_DOTS_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// All give the exact sum. The first three multiply unsigned by signed bytes.
/// But for `Bytes`, a form's number is that of its instructions beside the one
/// that accumulates.
enum class DotForm : uint8_t {
  /// One instruction adds all four products to an accumulator.
  Whole,
  /// Products are summed in pairs, and each half of the accumulator takes one.
  /// Its halves are added when it is read.
  Halves,
  /// Products are summed in pairs, and then the two pairs.
  Pairs,
  /// The even and the odd bytes are widened to 16 bits first.
  Widened,
  /// Each byte is taken apart.
  Bytes
};

bool isDot(const Statement &statement);

struct Dots {
  Dots(const LoopNest &nest, const Target &target);

  /// For each call of `dot`.
  DenseMap<const Statement *, DotForm> forms;
  /// The accumulators that hold two halves.
  llvm::SmallPtrSet<const Buffer *, 4> halved;
};

} // namespace mlir::luminal

#endif
