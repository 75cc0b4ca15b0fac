// A rule of one's own, for `--load-plugin`. See docs/plugins.md.

#include "Luminal/Transforms/RulePlugin.h"

using namespace mlir;
using namespace mlir::luminal;

/// `sqrt` and `log` are missing: one negative operand makes their maximum NaN.
static bool neverDecreases(Operation *op) {
  auto call = dyn_cast<CallOp>(op);
  return call ? llvm::is_contained({Function::Exp, Function::Expm1,
                                    Function::Tanh, Function::Erf,
                                    Function::Floor, Function::Ceil},
                                   call.getCallee())
              : isa<Exp2Op>(op);
}

namespace {

/// max(f(x)) = f(max(x)), which calls f once in place of once for each x.
struct HoistMonotone : Rule<HoistMonotone, MaxReduceOp> {
  static constexpr StringLiteral name = "hoist-monotone";
  static constexpr StringLiteral statement =
      "A function that never decreases moves out of a maximum.";
  static constexpr RuleStage runsIn = RuleStage::Algebra;

  static void apply(MaxReduceOp max, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    Operation *function = graph.definition(max.getInput());
    if (!function || !neverDecreases(function))
      return;
    Value inner =
        graph.make<MaxReduceOp>(function->getOperand(0), max.getOverAttr());
    equal.push_back(graph.remake(function, inner, max.getType()));
  }
};

} // namespace

const RulePlugin luminalRulePlugin = {.populate = [](RewriteRules &rules) {
  rules.push_back(std::make_unique<HoistMonotone>());
}};
