#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_REGIONGRAPH_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_REGIONGRAPH_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/Rules.h"

namespace mlir::luminal {

/// Whether a value gets a kernel of its own unless a choice says otherwise.
enum class Cut : uint8_t { Never, NotAtFirst, AtFirst, Always };

struct TermClass {
  unsigned number = 0;
  Type element;
  DigitSet digits;
  /// The nodes that compute it, oldest first. No choice of them is circular.
  SmallVector<Operation *, 2> nodes;
  /// The `contiguous` nodes, by memory.
  std::array<Operation *, 4> offers = {};
  /// The store that makes it a result of the region, one element per point.
  StoreOp result;
  Cut cut = Cut::Never;

  Operation *offer(Memory memory) const {
    return offers[static_cast<size_t>(memory)];
  }
  /// The axis that it holds only the first digits of, if any.
  std::optional<unsigned> partialAxis() const;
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

  RegionOp region;
  Target target;
  RuleSet rules;
  ArrayRef<Axis> axes;
  std::vector<TermClass> classes;
  /// The classes of the program as it was written, operands first.
  SmallVector<const TermClass *> source;
  SmallVector<StoreOp> results;
  /// The bytes of the region's arguments and results.
  double tensorBytes = 0;

private:
  void dropCircularNodes();
  void chooseCuts();

  DenseMap<Value, unsigned> numbers;
};

/// Whether a node takes no work worth storing.
inline bool isLeaf(Operation *node) {
  return isa<LoadOp, ConstantOp, IndexOp, ReindexOp>(node);
}

} // namespace mlir::luminal

#endif
