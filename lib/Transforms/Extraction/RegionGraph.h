#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_REGIONGRAPH_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_REGIONGRAPH_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/Rules.h"

namespace mlir::luminal {

/// Whether a value gets a kernel of its own unless a choice says otherwise.
enum class Cut : uint8_t { Never, NotAtFirst, AtFirst, Always };

/// How the reductions of a family are computed.
enum class Form : uint8_t { AsWritten, Factored, Running, Chunks };

struct TermClass;

/// Reductions over one axis of which some wait for others, with those that
/// rules made from them. They all take one form.
struct Family {
  unsigned axis = 0;
  SmallVector<const TermClass *> members;
  /// The forms that rules have given it, `AsWritten` first.
  SmallVector<int64_t, 8> forms;
};

struct TermClass {
  unsigned number = 0;
  Type element;
  DigitSet digits;
  /// The nodes that compute it, oldest first. No choice of them is circular.
  SmallVector<Operation *, 2> nodes;
  /// The `contiguous` nodes, by memory.
  std::array<Operation *, 5> offers = {};
  /// The store that makes it a result of the region, one element per point.
  StoreOp result;
  Cut cut = Cut::Never;
  /// Its position in `RegionGraph::families`.
  std::optional<unsigned> family;
  /// A node that takes less work than the first, or null.
  Operation *shortcut = nullptr;
  /// The partial results that one kernel can store with it, itself included.
  /// The first varies along all that the others do.
  SmallVector<const TermClass *, 0> stack;

  Operation *offer(Memory memory) const {
    return offers[static_cast<size_t>(memory)];
  }
  /// The axis that it holds only the first digits of, if any.
  std::optional<unsigned> partialAxis() const;
  /// Its oldest node that is not a view, or else its first.
  Operation *definition() const;
  /// The node that a member of a family takes in `form`, or null for any.
  Operation *nodeIn(Form form) const;
};

/// A saturated region, indexed for extraction.
class RegionGraph {
public:
  RegionGraph(RegionOp region, Target target, RuleSet rules);

  /// The class that a term of the region stands for.
  const TermClass &classOf(Value term) const {
    return classes[numbers.at(term)];
  }
  SmallVector<const TermClass *, 3> operandsOf(Operation *node) const;
  double bytesOf(const TermClass &term) const;
  /// Whether `node` widens a 16-bit float that is better stored as it is.
  bool storesNarrow(Operation *node) const;
  /// The results of single chunks, which kernels of their own can give in
  /// parallel.
  SmallVector<const TermClass *> chunkResults(const Family &family) const;

  RegionOp region;
  Target target;
  RuleSet rules;
  ArrayRef<Axis> axes;
  std::vector<TermClass> classes;
  /// The classes of the program as it was written, operands first.
  SmallVector<const TermClass *> source;
  std::vector<Family> families;
  SmallVector<StoreOp> results;
  /// The bytes of the region's arguments and results.
  double tensorBytes = 0;

private:
  void dropCircularNodes();
  void chooseCuts();
  void keepStepsInside();
  void findFamilies();
  void findStacks();
  void cutBeforeWidening();

  DenseMap<Value, unsigned> numbers;
};

/// Whether a node takes no work worth storing.
inline bool isLeaf(Operation *node) {
  return isa<LoadOp, ConstantOp, IndexOp, ReindexOp, StretchOp>(node);
}

/// Whether a node loads more than a size, which counts as an index.
inline bool readsTensor(Operation *node) {
  return isa<LoadOp>(node) && !isSizeTensor(node->getOperand(0).getType());
}

} // namespace mlir::luminal

#endif
