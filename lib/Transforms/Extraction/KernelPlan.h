#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELPLAN_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELPLAN_H

#include "Tiling.h"

#include <deque>

namespace mlir::luminal {

/// A tensor in global memory that holds a term.
struct Layout {
  RankedTensorType type;
  SmallVector<AffineExpr> subscripts;
  /// Whether its last subscript is an axis, with zeros beyond the extent.
  bool isPadded = false;

  /// That axis, and the length of a row.
  std::pair<unsigned, int64_t> padding() const {
    return {cast<AffineDimExpr>(subscripts.back()).getPosition(),
            type.getShape().back()};
  }
};

/// The length of rows of `term` along `axis` if they gain by padding, or 0.
int64_t alignedRow(const RegionGraph &graph, const TermClass &term,
                   unsigned axis);

/// What a kernel writes: a result of the region, or a class that others read.
struct KernelRoot {
  const TermClass *term = nullptr;
  StoreOp result;

  static KernelRoot of(const TermClass &term) { return {&term, term.result}; }
  /// Distinct among the region's possible kernels.
  unsigned number(const RegionGraph &graph) const;
};

/// The axes of a reduction's result that only the first, or only the last, of
/// the operands of its summand varies along.
using Contraction = std::array<DigitSet, 2>;

/// The nodes that one kernel computes, from its root down to global memory.
class KernelPlan {
public:
  /// The weight from which a value is worth storing rather than computing
  /// twice.
  static constexpr unsigned kHeavy = 8;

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

    /// Whether it is made of indices and numbers alone.
    bool readsNothing = false;
    /// Whether it, or a step that it is made from, reduces or runs.
    bool hasLoops = false;
    /// If it sums products that fragments could hold: the factors before they
    /// widen, and the axis for the matrix unit among those of its chain of
    /// sums.
    std::array<const Step *, 2> factors = {};
    unsigned depth = 0;

    bool reduces() const { return node && node->hasTrait<Reduction>(); }

    bool runs() const { return isa_and_nonnull<ScanOp, PreviousOp>(node); }
    /// The `f16` step that it is, or that it widens to `f32`. Else null.
    const Step *half() const;
    /// Whether it sums products of two such steps.
    bool sumsHalves() const;
  };

  /// With `atLoad`, nothing is read from other kernels.
  KernelPlan(const RegionGraph &graph, Answers &answers, KernelRoot root,
             bool atLoad = false);

  Step &top() { return *known.at(root.term->number); }
  Layout layoutOf(const TermClass &term);
  /// The class whose kernel stores `term`.
  const TermClass *holderOf(const TermClass *term) {
    return isStacked(*term) ? term->stack.front() : term;
  }
  /// Where `step` reads a tensor, if it is a plain load or a stored class.
  SmallVector<AffineExpr> subscriptsOf(const Step &step);
  /// The tensor that the kernel writes.
  Layout output();
  Tiling::Needs needs();
  /// Its reductions of a value that varies along more than any operand of that
  /// value, so that their arithmetic outweighs their memory traffic.
  SmallVector<Contraction, 2> contractions() const;

  /// Whether `step` reduces the steps of an axis along which values run.
  bool walksSteps(const Step &step) const;

  /// The first digits whose steps a scan follows.
  DigitSet running;
  /// By such an axis, the digits that all its reductions vary along.
  llvm::SmallDenseMap<unsigned, DigitSet> common;
  /// Operands first.
  SmallVector<Step *> order;
  /// If the kernel stores a stack of partial results, those.
  SmallVector<Step *, 3> stack;

private:
  bool isGlobal(const TermClass &term);
  Operation *chooseNode(const TermClass &term);
  Step &visit(const TermClass &term);
  bool isStacked(const TermClass &term);
  Layout ownLayoutOf(const TermClass &term);
  Layout inStack(const TermClass &term, const Layout &first) const;
  void findProducts();
  void findWalks();
  void findSharing();
  int64_t chunkOf(unsigned axis);

  const RegionGraph &graph;
  Answers &answers;
  KernelRoot root;
  bool atLoad;
  SmallVector<Product, 2> products;
  std::deque<Step> steps;
  DenseMap<unsigned, Step *> known;
};

} // namespace mlir::luminal

#endif
