// Rules that change which loops there are.

#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// reduce[j.0, j.1, j.2] x = reduce[j.0] reduce[j.1, j.2] x, at any digit.
struct SplitReduction : Rule<SplitReduction, ReduceOp> {
  static constexpr StringLiteral name = "split-reduction";
  static constexpr StringLiteral statement =
      "A reduction over several digits is a reduction of a reduction.";
  static constexpr RuleStage runsIn = RuleStage::Loops;

  static void apply(ReduceOp reduce, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    // A partial sum would be rounded to the narrow type.
    Type element = elementType(reduce.getInput());
    if (reduce.isSum() && (element.isF16() || element.isBF16()))
      return;
    auto over = [&](Value input, ArrayRef<TileDigit> digits) {
      auto tile = TileAttr::get(graph.getContext(), digits);
      return reduce.isSum() ? graph.make<SumReduceOp>(input, tile)
                            : graph.make<MaxReduceOp>(input, tile);
    };
    ArrayRef<TileDigit> digits = reduce.getOver().getLoops();
    for (size_t outer = 1; outer < digits.size(); ++outer)
      equal.push_back(over(over(reduce.getInput(), digits.drop_front(outer)),
                           digits.take_front(outer)));
  }
};

} // namespace

void luminal::populateLoopRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<SplitReduction>());
}
