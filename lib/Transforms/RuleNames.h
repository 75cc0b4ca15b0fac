// The rewrites whose nodes extraction chooses jointly.

#ifndef LUMINAL_LIB_TRANSFORMS_RULENAMES_H
#define LUMINAL_LIB_TRANSFORMS_RULENAMES_H

#include "Luminal/EGraph/EGraph.h"

namespace mlir::luminal {

constexpr StringLiteral kScanPrefix = "scan-prefix",
                        kHoistFactor = "hoist-factor",
                        kDistribute = "distribute", kSwapSums = "swap-sums",
                        kRebaseRunning = "rebase-running",
                        kRebaseChunk = "rebase-chunk",
                        kMergeSiblings = "merge-siblings";

inline bool isMadeBy(Operation *node, StringRef rule) {
  auto name = dyn_cast_or_null<StringAttr>(node->getDiscardableAttr(kRuleAttr));
  return name && name.getValue() == rule;
}

} // namespace mlir::luminal

#endif
