#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_TERMBUILDER_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_TERMBUILDER_H

#include "../Subscripts.h"
#include "KernelBuilder.h"
#include "Luminal/Transforms/Rule.h"
#include "Path.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::luminal {

/// Walks down from a kernel's root with the loops that are open at each use,
/// and decides there whether a value is inlined or stored, and inside which
/// loop.
class TermBuilder {
public:
  using Step = KernelPlan::Step;

  TermBuilder(const RegionGraph &graph, Answers &answers, KernelPlan &plan,
              const Tiling &tiling, ScheduledKernel &kernel)
      : graph(graph), answers(answers), plan(plan), tiling(tiling),
        kernel(kernel), b(RegionOp(graph.region).getContext()) {}

  void build(const Layout &output, const Tile &tile, bool atLoad);

private:
  bool permits(const RuleInfo &rule) const {
    return graph.rules.has(rule.name);
  }
  void note(Operation *node);
  void note(ArrayRef<TileDigit> tile);
  Type typeOf(const TermClass &term) const;
  Value argument(const KernelInput &input, Type type);
  Value load(const Step &step, const KernelInput &input, Type type,
             ArrayRef<AffineExpr> subscripts, ValueRange symbols);

  Value use(const Step &step, const Step *user, const Path &loops);
  Value packed(const Step &step, const Path &loops);
  DigitSet transposedDigits(const Step &step, const Path &loops);
  Value stored(const Step &step, const Step *user, const Path &loops);
  size_t place(Topic topic, const Step &step, const Path &loops,
               std::optional<size_t> usual);
  bool leaves(const Step &step, const Step *user);
  Value keep(Operation *offer, Value input, ArrayRef<TileDigit> tile,
             Memory memory, ArrayRef<int64_t> padding = {},
             function_ref<void(ContiguousOp)> adjust = {});
  Value converted(Value value, Type element);
  /// `value` below `limit` along the kernel's axis `slot`, and else `other`.
  Value below(unsigned slot, int64_t limit, Value value, Value other);
  /// `summand` where `over` lies below the size of its axis, and else what
  /// `reduction` ignores.
  Value masked(ReduceOp reduction, ArrayRef<TileDigit> over, Value summand);
  Value sizeOf(const Axis &axis);
  void bindSizes();
  StoreOp storeStack(const Layout &output, const Tile &tile);

  // On a GPU.
  DigitSet grainOf(const Step &step);
  bool isAgainstGrain(const Step &step, const Path &loops);
  int64_t countHeld(ArrayRef<TileDigit> tile, bool isShared) const;
  std::optional<size_t> homeInShared(const Step &step, const Path &loops);
  SmallVector<int64_t> padding(const Step &step, ArrayRef<TileDigit> tile,
                               const Path &loops);
  Value stage(const Step &step, const Path &loops, size_t kept);
  Value keptByThread(const Step &step, const Step *user, const Path &loops);
  Value storedOnGpu(const Step &step, const Step *user, const Path &around);
  void mapReduced(const Step &step, Tile &over, ArrayRef<TileDigit> tile);
  Value matrixProduct(const Step &sum, const Path &around);
  void suggestCopy(const Step &step, ArrayRef<TileDigit> tile);
  Value packedInRows(const Step &step, ArrayRef<TileDigit> tile);
  void askCopy(ContiguousOp tile, const Path &outer);
  Value fragmentFactor(const Step &step, const Path &around,
                       const Fragments &fragments);
  void finishFragments(StoreOp store, const Fragments &fragments);

  Value compute(const Step &step, const Path &loops);
  Value reduce(const Step &step, const Path &loops);
  Value run(const Step &step, const Path &loops);
  Value copy(const Step &step, ValueRange operands,
             function_ref<void(Operation *)> adjust);

  const RegionGraph &graph;
  Answers &answers;
  KernelPlan &plan;
  const Tiling &tiling;
  ScheduledKernel &kernel;
  OpBuilder b;
  bool atLoad = false;
  /// How many reductions enclose the value at hand.
  unsigned reducing = 0;
  /// The digits that the innermost of them reduces.
  DigitSet reduced;
  /// The bytes of each tile in shared memory, by its step and the loops around
  /// it.
  std::map<std::pair<const Step *, Path>, int64_t> staged;
  std::map<std::pair<const Step *, Path>, Value> computed, reductions;
  DenseMap<Operation *, Value, NodeInfo> terms;

  /// The op, or an equal one that is there already.
  Value unique(Operation *op) {
    auto [entry, isNew] = terms.try_emplace(op, op->getResult(0));
    if (!isNew)
      op->erase();
    return entry->second;
  }
};

Layout layoutOf(const Packing &packing);

/// Arithmetic on indices is quicker to repeat than to read, and narrowing has
/// to see it.
inline bool isCheapMask(const KernelPlan::Step &step) {
  return step.readsNothing && step.weight < KernelPlan::kHeavy;
}

} // namespace mlir::luminal

#endif
