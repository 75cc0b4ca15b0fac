// Applies rewrites to an e-graph in stages, within limits.

#ifndef LUMINAL_EGRAPH_SATURATION_H
#define LUMINAL_EGRAPH_SATURATION_H

#include "Luminal/EGraph/EGraph.h"

namespace mlir::luminal {

struct SaturationLimits {
  /// The most nodes that each stage may add, and rounds that it may take.
  int64_t nodes = 2000;
  int64_t iterations = 256;
  /// No limit if 0, which gives the same graph on every machine.
  double seconds = 0;
};

struct Rewrite {
  StringRef name;
  /// Appends classes that are equal to the node.
  std::function<void(Operation *node, SmallVectorImpl<Value> &equal)> apply;
};

using Stage = SmallVector<Rewrite>;

/// Runs each stage until it adds nothing or meets a limit, and finishes the
/// graph with the first limit met and a count per rewrite.
EGraphOp runStages(EGraph &graph, ArrayRef<Stage> stages,
                   SaturationLimits limits);

} // namespace mlir::luminal

#endif
