// Rules that move factors and terms across a sum.

#include "../RuleNames.h"
#include "../Subscripts.h"
#include "SumAlgebra.h"

using namespace mlir;
using namespace mlir::luminal;
using Role = Factor::Role;

/// The multipliers in `term`, at any depth, that pass `test`.
static SmallVector<Value> findFactors(SumAlgebra &algebra, Value term,
                                      function_ref<bool(Value)> test) {
  SmallVector<Value> found;
  algebra.take(term, [&](Factor factor) {
    if (factor.role == Role::Times && test(factor.term))
      found.push_back(factor.term);
    return false;
  });
  return found;
}

/// The summand without `factor`, unless that occurs in it more than once.
static std::optional<Value> without(SumAlgebra &algebra, Value factor) {
  auto isIt = [&](Value term) { return term == factor; };
  Value summand = algebra.sum.getInput();
  if (findFactors(algebra, summand, isIt).size() != 1)
    return std::nullopt;
  return algebra.take(summand, [&](Factor f) { return f == Factor{factor}; })
      .rest;
}

namespace {

/// sum(a * c) = sum(a) * c
struct HoistFactor : Rule<HoistFactor, SumReduceOp> {
  static constexpr StringLiteral name = kHoistFactor;
  static constexpr StringLiteral statement =
      "A factor that does not vary along a sum leaves it.";
  static constexpr RuleStage runsIn = RuleStage::Algebra;

  /// A constant, or a factor made from maxima alone, may be what keeps the sum
  /// in range.
  static bool guardsRange(const SumAlgebra &algebra, Factor factor) {
    auto reductions = algebra.reductionsIn(factor.term);
    return algebra.valueOf(factor.term) ||
           (factor.role <= Role::Over && !reductions.empty() &&
            llvm::none_of(reductions, [](ReduceOp r) { return r.isSum(); }));
  }

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    if (!SumAlgebra::accepts(sum))
      return;
    SumAlgebra algebra(sum, graph);
    // The product of two values that have both lost their scale, such as a
    // square, may leave the range. What the sum waits for then goes alone.
    for (bool onlyAwaited : {false, true}) {
      auto leaves = [&](Factor factor) {
        return !algebra.varies(factor.term) && !guardsRange(algebra, factor) &&
               (!onlyAwaited || !algebra.leaders(factor.term).empty());
      };
      auto [taken, rest, isFromBothSides] =
          algebra.take(sum.getInput(), leaves, true);
      if (isFromBothSides || taken.empty() || !rest || !algebra.varies(rest))
        continue;
      return equal.push_back(algebra.finish(
          algebra.apply(algebra.sumOver(rest, sum.getOverAttr()), taken)));
    }
  }
};

/// sum((a + b) * w) = sum(a * w) + sum(b * w). Both terms must vary and occur
/// once, so a variance never becomes a difference of squares.
struct Distribute : Rule<Distribute, SumReduceOp> {
  static constexpr StringLiteral name = kDistribute;
  static constexpr StringLiteral statement =
      "A sum splits over two terms if that frees a factor that it waits for.";
  static constexpr RuleStage runsIn = RuleStage::Algebra;

  static bool waits(SumAlgebra &algebra, Value term) {
    bool found = false;
    algebra.take(term, [&](Factor factor) {
      found |=
          !algebra.varies(factor.term) && !algebra.leaders(factor.term).empty();
      return false;
    });
    return found;
  }

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    if (!SumAlgebra::accepts(sum))
      return;
    SumAlgebra algebra(sum, graph);
    auto splits = [&](Value term) {
      Operation *node = graph.definition(term);
      return (isa_and_nonnull<AddOp>(node) || isCall(node, Function::Sub)) &&
             llvm::all_of(node->getOperands(),
                          [&](Value part) { return algebra.varies(part); }) &&
             llvm::any_of(node->getOperands(),
                          [&](Value part) { return waits(algebra, part); });
    };
    for (Value factor : findFactors(algebra, sum.getInput(), splits)) {
      std::optional<Value> rest = without(algebra, factor);
      if (!rest)
        continue;
      Operation *node = graph.definition(factor);
      auto parts = llvm::map_to_vector(node->getOperands(), [&](Value part) {
        return algebra.sumOver(algebra.mul(part, *rest), sum.getOverAttr());
      });
      equal.push_back(algebra.finish(
          graph.remake(node, parts, pointwiseType(algebra.wide, parts))));
    }
  }
};

/// sum_j(sum_k(a * b) * w) = sum_k(a * sum_j(b * w))
struct SwapSums : Rule<SwapSums, SumReduceOp> {
  static constexpr StringLiteral name = kSwapSums;
  static constexpr StringLiteral statement =
      "A sum of a sum of products is taken in the other order if that is less "
      "work.";
  static constexpr RuleStage runsIn = RuleStage::Algebra;

  static Value swap(SumAlgebra &algebra, SumReduceOp inner, Value weight) {
    constexpr double kWorthIt = 0.9;
    DigitSet j = DigitSet::of(algebra.axis),
             k = inner.getOverAttr().getDigits();
    if (!((digitsOf(weight) | digitsOf(algebra.sum.getInput())) & k).empty() ||
        !algebra.varies(weight))
      return {};
    auto [outside, inside, isFromBothSides] =
        algebra.take(inner.getInput(), [&](Factor factor) {
          return factor.role == Role::Times && !algebra.varies(factor.term);
        });
    if (outside.empty() || !inside || isFromBothSides)
      return {};
    auto work = [&](DigitSet digits) {
      return countPoints(digits, algebra.graph.getAxes());
    };
    if (work(digitsOf(inside) | digitsOf(weight) | j) +
            work(digitsOf(algebra.sum) | k) >
        kWorthIt * (work(digitsOf(inner.getInput())) +
                    work(digitsOf(algebra.sum.getInput()))))
      return {};
    Value moved =
        algebra.sumOver(algebra.mul(inside, weight), algebra.sum.getOverAttr());
    return algebra.finish(
        algebra.sumOver(algebra.apply(moved, outside), inner.getOverAttr()));
  }

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    if (!SumAlgebra::accepts(sum))
      return;
    SumAlgebra algebra(sum, graph);
    auto isSum = [&](Value term) {
      return algebra.varies(term) &&
             isa_and_nonnull<SumReduceOp>(graph.definition(term));
    };
    for (Value factor : findFactors(algebra, sum.getInput(), isSum)) {
      Value weight = without(algebra, factor).value_or(Value());
      for (Operation *node : llvm::to_vector(graph.nodes(factor)))
        if (weight && isa<SumReduceOp>(node) && isWhole(node))
          if (Value swapped = swap(algebra, cast<SumReduceOp>(node), weight))
            equal.push_back(swapped);
    }
  }
};

} // namespace

void luminal::populateAlgebraRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<HoistFactor>());
  rules.push_back(std::make_unique<Distribute>());
  rules.push_back(std::make_unique<SwapSums>());
}
