// A rule that joins independent sums.

#include "../RuleNames.h"
#include "../Subscripts.h"
#include "SumAlgebra.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// A sum of a shared operand times a tensor of its own.
struct Sibling {
  SumReduceOp sum;
  LoadOp load;
  /// The axes that only the tensor brings in, and their points.
  SmallVector<unsigned, 8> axes;
  int64_t points = 1;
};

} // namespace

static std::optional<Sibling> siblingOf(Operation *node, Value shared,
                                        TileAttr over, TermGraph &graph) {
  auto sum = dyn_cast<SumReduceOp>(node);
  if (!sum || sum.getOverAttr() != over)
    return std::nullopt;
  auto product = dyn_cast_or_null<MulOp>(graph.definition(sum.getInput()));
  for (unsigned side : {0, 1}) {
    if (!product || graph.find(product->getOperand(side)) != shared)
      continue;
    auto load = dyn_cast_or_null<LoadOp>(
        graph.definition(product->getOperand(1 - side)));
    if (!load || !load.getSymbols().empty() ||
        elementType(load) != elementType(shared) ||
        (digitsOf(load) & digitsOf(shared)) != over.getDigits())
      continue;
    DigitSet own = digitsOf(load) - over.getDigits();
    if (!own.empty())
      return Sibling{sum, load, own.axes(),
                     static_cast<int64_t>(countPoints(own, graph.getAxes()))};
  }
  return std::nullopt;
}

/// The sibling's tensor, with its own axes laid along `position`.
static Value laidAlong(const Sibling &sibling, AffineExpr position,
                       TermGraph &graph) {
  Substitution substitution;
  for (unsigned axis : llvm::reverse(sibling.axes)) {
    int64_t extent = graph.getAxes()[axis].extent;
    substitution[axis] =
        axis == sibling.axes.front() ? position : position % extent;
    position = position.floorDiv(extent);
  }
  LoadOp load = sibling.load;
  Subscripts at =
      Subscripts{llvm::to_vector(load.getSubscripts().getResults())}.substitute(
          substitution, {}, graph.getAxes());
  return graph.make<LoadOp>(load.getSource(), at.indices, at.symbols);
}

namespace {

/// sum(x * a) and sum(x * b) are two views of sum(x * concatenate(a, b)).
struct MergeSiblings : Rule<MergeSiblings, SumReduceOp> {
  static constexpr StringLiteral name = kMergeSiblings;
  static constexpr StringLiteral statement =
      "Sums of products that share an operand are parts of one wider sum.";
  static constexpr RuleStage runsIn = RuleStage::Siblings;

  static Value merge(SumReduceOp sum, Value shared, TermGraph &graph) {
    SmallVector<Sibling> siblings;
    int64_t extent = 0;
    for (Operation *node : graph.nodes())
      if (auto sibling = siblingOf(node, shared, sum.getOverAttr(), graph)) {
        siblings.push_back(*sibling);
        extent += sibling->points;
      }
    if (siblings.size() < 2 || extent > INT32_MAX)
      return {};
    std::optional<unsigned> axis = graph.axisFor(shared, extent);
    if (!axis)
      return {};

    Builder b(graph.getContext());
    AffineExpr position = b.getAffineDimExpr(*axis), inMerged;
    Value joined;
    int64_t start = 0;
    for (const Sibling &sibling : siblings) {
      Value part = laidAlong(sibling, position - start, graph);
      if (joined) {
        Value index = graph.make<IndexOp>(b.getI32Type(), position);
        Value border = graph.make<ConstantOp>(
            TypedAttr(b.getIntegerAttr(b.getI32Type(), start)));
        part = graph.make<CallOp>(
            Function::Select,
            ValueRange{graph.make<LessThanOp>(index, border), joined, part});
      }
      joined = part;
      if (sibling.sum == sum) {
        inMerged = b.getAffineConstantExpr(0);
        for (unsigned own : sibling.axes)
          inMerged =
              inMerged * graph.getAxes()[own].extent + b.getAffineDimExpr(own);
        inMerged = inMerged + start;
      }
      start += sibling.points;
    }
    Value merged = graph.make<SumReduceOp>(graph.make<MulOp>(shared, joined),
                                           sum.getOverAttr());
    return graph.make<ReindexOp>(merged, Substitution{{*axis, inMerged}});
  }

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    auto product = dyn_cast_or_null<MulOp>(graph.definition(sum.getInput()));
    if (!product || !isWhole(sum))
      return;
    for (Value operand : product->getOperands())
      if (siblingOf(sum, graph.find(operand), sum.getOverAttr(), graph))
        if (Value view = merge(sum, graph.find(operand), graph))
          equal.push_back(view);
  }
};

} // namespace

void luminal::populateSiblingRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<MergeSiblings>());
}
