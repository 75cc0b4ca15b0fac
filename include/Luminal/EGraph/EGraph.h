// An e-graph whose e-nodes are ordinary ops in a `luminal.egraph`.

#ifndef LUMINAL_EGRAPH_EGRAPH_H
#define LUMINAL_EGRAPH_EGRAPH_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

/// On an e-node, the name of the rule that made it.
constexpr StringLiteral kRuleAttr = "luminal.rule";

/// Compares ops by name, inherent attributes, operands and types.
struct NodeInfo : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *node);
  static bool isEqual(const Operation *a, const Operation *b);
};

/// Hash-consing and union-find over the body of an `EGraphOp`. A class is the
/// result of an `EClassOp`, and its type is the analysis that its nodes share.
class EGraph {
public:
  /// Moves `ops`, which are in order and have one result each, into a new graph
  /// at the start of their block. Those used from elsewhere become its roots.
  explicit EGraph(ArrayRef<Operation *> ops);

  /// The class of a node, which is added if it is new.
  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return add(Op::create(builder, loc, std::forward<Args>(args)...));
  }
  /// The class of an op like `model` on other operands.
  Value remake(Operation *model, ValueRange operands, Type type);

  /// Records that two classes are equal, and tells whether that is news.
  /// Classes of different types stay apart.
  bool merge(Value a, Value b);
  /// Restores congruence after merges.
  void rebuild();

  Value find(Value eclass);
  Value classOf(Operation *node);
  /// Oldest first.
  ArrayRef<Operation *> nodes(Value eclass);
  /// Every node, oldest first.
  ArrayRef<Operation *> nodes() const { return allNodes; }

  /// New nodes are credited to `rule` and take the location `from`.
  void setOrigin(StringAttr rule, Location from) {
    origin = rule;
    loc = from;
  }
  MLIRContext *getContext() const { return builder.getContext(); }

  /// Writes the classes into the IR. The graph is not to be used afterwards.
  EGraphOp finish(StopReason stop, DictionaryAttr counts);

private:
  struct Class {
    EClassOp op;
    unsigned parent;
    SmallVector<Operation *, 2> members;
  };

  Value add(Operation *node);
  void canonicalize(Operation *node);
  unsigned root(Value eclass);

  OpBuilder builder;
  Location loc;
  StringAttr origin;
  EGraphOp graph;
  std::vector<Class> classes;
  DenseMap<Value, unsigned> numbers;
  DenseMap<Operation *, Value, NodeInfo> table;
  DenseMap<Operation *, Value> owners;
  std::vector<Operation *> allNodes;
  bool dirty = false;
};

} // namespace mlir::luminal

#endif
