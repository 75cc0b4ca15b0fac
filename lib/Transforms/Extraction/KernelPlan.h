#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELPLAN_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELPLAN_H

#include "Tiling.h"

#include <deque>

namespace mlir::luminal {

/// A tensor in global memory that holds a term.
struct Layout {
  RankedTensorType type;
  SmallVector<AffineExpr> subscripts;
};

/// What a kernel writes: a result of the region, or a class that others read.
struct KernelRoot {
  const TermClass *term = nullptr;
  StoreOp result;

  static KernelRoot of(const TermClass &term) { return {&term, term.result}; }
  /// Distinct among the region's possible kernels.
  unsigned number(const RegionGraph &graph) const;
};

/// The nodes that one kernel computes, from its root down to global memory.
class KernelPlan {
public:
  struct Step {
    const TermClass *term = nullptr;
    /// Null if the class is read from `stored` as it is.
    Operation *node = nullptr;
    /// A class in global memory that this one is, or is a view of.
    const TermClass *stored = nullptr;
    SmallVector<Step *, 3> operands;
    SmallVector<Step *, 2> users;
    /// Roughly the instructions that inlining it takes.
    unsigned weight = 0;
    /// Whether the load time could compute it.
    bool isConstant = false;
    /// If several loops of the kernel need it, the axes that those loops
    /// reduce.
    std::optional<DigitSet> sharedAcross;

    bool reduces() const { return node && node->hasTrait<Reduction>(); }
  };

  /// With `atLoad`, nothing is read from other kernels.
  KernelPlan(const RegionGraph &graph, Answers &answers, KernelRoot root,
             bool atLoad = false);

  Step &top() { return *order.back(); }
  Layout layoutOf(const TermClass &term);
  /// The tensor that the kernel writes.
  Layout output();
  Tiling::Needs needs();
  /// Whether it reduces a value that varies along more than any of its
  /// operands, so that its arithmetic outweighs its memory traffic.
  bool contracts() const;

  /// Operands first.
  SmallVector<Step *> order;

private:
  bool isGlobal(const TermClass &term);
  Operation *chooseNode(const TermClass &term);
  Step &visit(const TermClass &term);
  void findSharing();
  int64_t chunkOf(unsigned axis);

  const RegionGraph &graph;
  Answers &answers;
  KernelRoot root;
  bool atLoad;
  std::deque<Step> steps;
  DenseMap<unsigned, Step *> known;
};

} // namespace mlir::luminal

#endif
