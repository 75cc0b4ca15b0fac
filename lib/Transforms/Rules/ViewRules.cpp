// Rules that move views toward the leaves.

#include "Luminal/Transforms/Rule.h"

#include "../Subscripts.h"

using namespace mlir;
using namespace mlir::luminal;

/// `term` with those axes of `substitution` replaced that it varies along.
static Value reindex(TermGraph &graph, Value term,
                     const Substitution &substitution, ValueRange symbols) {
  Subscripts replaced;
  for (auto [axis, index] : substitution) {
    AffineExpr self = getAffineDimExpr(axis, graph.getContext());
    if (digitsOf(term).depth(axis) && index != self)
      replaced.indices.push_back(self);
  }
  if (replaced.indices.empty())
    return term;
  Subscripts now = replaced.substitute(substitution, symbols, graph.getAxes());
  Substitution kept;
  for (auto [axis, index] : llvm::zip(replaced.indices, now.indices))
    kept[cast<AffineDimExpr>(axis).getPosition()] = index;
  return graph.make<ReindexOp>(term, kept, now.symbols);
}

namespace {

/// view(f(a, b)) = f(view(a), view(b)), down to the subscripts of the leaves.
struct PushView : Rule<PushView, ReindexOp> {
  static constexpr StringLiteral name = "push-view";
  static constexpr StringLiteral statement =
      "A view moves through pointwise ops and reductions into the leaves.";
  static constexpr RuleStage runsIn = RuleStage::Views;

  static void apply(ReindexOp view, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    if (Operation *below = graph.definition(view.getInput()))
      if (Value pushed = push(view, below, graph))
        equal.push_back(pushed);
  }

  static Value push(ReindexOp view, Operation *below, TermGraph &graph) {
    Substitution substitution = view.getSubstitution();
    auto viewed = [&](ValueRange terms) {
      return llvm::map_to_vector(terms, [&](Value term) {
        return reindex(graph, term, substitution, view.getSymbols());
      });
    };
    auto moved = [&](AffineMap map, ValueRange symbols) {
      return Subscripts{llvm::to_vector(map.getResults()), viewed(symbols)}
          .substitute(substitution, view.getSymbols(), graph.getAxes());
    };

    Type element = elementType(view);
    if (auto load = dyn_cast<LoadOp>(below)) {
      Subscripts at = moved(load.getSubscripts(), load.getSymbols());
      return graph.make<LoadOp>(load.getSource(), at.indices, at.symbols);
    }
    if (auto index = dyn_cast<IndexOp>(below)) {
      Subscripts at = moved(index.getSubscripts(), {});
      return at.symbols.empty() ? graph.make<IndexOp>(element, at.indices[0])
                                : Value();
    }
    if (below->hasTrait<Pointwise>()) {
      SmallVector<Value> operands = viewed(below->getOperands());
      return graph.remake(below, operands, pointwiseType(element, operands));
    }
    ReduceOp reduce(below);
    return reduce ? pushReduction(view, reduce, graph) : Value();
  }

  static Value pushReduction(ReindexOp view, ReduceOp reduce,
                             TermGraph &graph) {
    // A view that repeats its operand, as a window does, would repeat the work.
    if (countPoints(digitsOf(view), graph.getAxes()) >
            countPoints(digitsOf(view.getInput()), graph.getAxes()) ||
        reduce.getOver().getDigits() != DigitSet::of(reduce.getAxis()))
      return {};
    DigitSet taken = digitsOf(view) | digitsOf(view.getInput());
    std::optional<unsigned> axis = reduce.getAxis();
    while (axis && taken.depth(*axis))
      axis = graph.twin(*axis);
    if (!axis)
      return {};

    Substitution substitution = view.getSubstitution();
    substitution[reduce.getAxis()] =
        getAffineDimExpr(*axis, graph.getContext());
    Value input =
        reindex(graph, reduce.getInput(), substitution, view.getSymbols());
    TileAttr over = serialTile(graph.getContext(), *axis);
    return reduce.isSum() ? graph.make<SumReduceOp>(input, over)
                          : graph.make<MaxReduceOp>(input, over);
  }
};

} // namespace

void luminal::populateViewRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<PushView>());
}
