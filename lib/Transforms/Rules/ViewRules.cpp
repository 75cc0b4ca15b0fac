// Rules that get rid of views.

#include "Luminal/Transforms/Rule.h"

#include "../RuleNames.h"
#include "../Subscripts.h"
#include "Luminal/Dialect/Index.h"
#include "Luminal/LoopNest/LoopNest.h"
#include "SumAlgebra.h"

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
    // Only a single view reads a stored value where it lies, as the factors of
    // fragments should. Other targets do as well to compute each part apart.
    bool hasFragments =
        graph.keepsFactorsIn(Float16Type::get(graph.getContext()));
    if (Operation *below = graph.nodes(view.getInput()).front();
        hasFragments && isa<ReindexOp>(below))
      equal.push_back(push(view, below, graph));
  }

  static Value push(ReindexOp view, Operation *below, TermGraph &graph) {
    Substitution substitution = view.getSubstitution();
    auto viewed = [&](ValueRange terms) {
      return llvm::map_to_vector(terms, [&](Value term) {
        return reindex(graph, term, substitution, view.getSymbols());
      });
    };
    auto moved = [&](ArrayRef<AffineExpr> indices, ValueRange symbols) {
      return Subscripts{llvm::to_vector(indices), viewed(symbols)}.substitute(
          substitution, view.getSymbols(), graph.getAxes());
    };

    if (auto inner = dyn_cast<ReindexOp>(below)) {
      Substitution both = inner.getSubstitution();
      for (unsigned axis : digitsOf(inner.getInput()).axes())
        both.try_emplace(axis, getAffineDimExpr(axis, graph.getContext()));
      Subscripts at = moved(llvm::to_vector(llvm::make_second_range(both)),
                            inner.getSymbols());
      llvm::copy(at.indices, llvm::make_second_range(both).begin());
      return reindex(graph, inner.getInput(), both, at.symbols);
    }
    Type element = elementType(view);
    if (auto load = dyn_cast<LoadOp>(below)) {
      Subscripts at =
          moved(load.getSubscripts().getResults(), load.getSymbols());
      return graph.make<LoadOp>(load.getSource(), at.indices, at.symbols);
    }
    if (auto index = dyn_cast<IndexOp>(below)) {
      Subscripts at = moved(index.getSubscripts().getResults(), {});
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
    // A little padding may.
    constexpr double kMostGrowth = 1.05;
    if (countPoints(digitsOf(view), graph.getAxes()) >
            kMostGrowth *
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

/// reduce_l f(j + l) = scan_j f(j + last), if the window's other points before
/// the first `j` hold the identity.
struct ScanPrefix : Rule<ScanPrefix, ReduceOp> {
  static constexpr StringLiteral name = kScanPrefix;
  static constexpr StringLiteral statement =
      "A reduction over a window that grows by one point at each step is a "
      "scan.";
  static constexpr RuleStage runsIn = RuleStage::Views;

  /// How many points at the start of `axis` are padding that adds nothing.
  static int64_t paddingOf(Value term, unsigned axis, bool isSum,
                           TermGraph &graph) {
    auto as = [&]<typename Op>(Op, Value eclass) {
      return dyn_cast_or_null<Op>(graph.definition(eclass));
    };
    CallOp select = as(CallOp(), term);
    if (!isCall(select, Function::Select))
      return 0;
    LessThanOp test = as(LessThanOp(), select.getOperand(0));
    ConstantOp fill = as(ConstantOp(), select.getOperand(2));
    ConstantOp border = test ? as(ConstantOp(), test.getLhs()) : nullptr;
    IndexOp index = test ? as(IndexOp(), test.getRhs()) : nullptr;
    if (!fill || !border || !index ||
        fill.getValue() != reductionIdentity(isSum, elementType(term)) ||
        index.getSubscripts().getResult(0) !=
            getAffineDimExpr(axis, graph.getContext()) ||
        (!elementType(index).isSignlessInteger(32) &&
         !elementType(index).isSignlessInteger(64)))
      return 0;
    return std::min(cast<IntegerAttr>(border.getValue()).getInt(),
                    graph.getAxes()[axis].extent) +
           1;
  }

  static void apply(ReduceOp reduce, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    auto window = dyn_cast<ReindexOp>(graph.nodes(reduce.getInput()).front());
    if (!window || !isWhole(reduce.operator->()) ||
        !window.getSymbols().empty() || window.getSubstitution().size() != 1)
      return;
    auto [padded, position] = *window.getSubstitution().begin();
    unsigned inside = reduce.getAxis();
    SmallVector<unsigned, 8> axes = DigitSet::of(position).axes();
    llvm::erase(axes, inside);
    DigitSet others = digitsOf(window.getInput()) - DigitSet::of(padded);
    if (axes.size() != 1 || others.depth(inside) || others.depth(axes[0]))
      return;
    ArrayRef<Axis> extents = graph.getAxes();
    AffineExpr step = getAffineDimExpr(axes[0], graph.getContext());
    int64_t last = extents[inside].extent - 1;
    if (Index::from(position, extents) !=
            Index::from(step + getAffineDimExpr(inside, graph.getContext()),
                        extents) ||
        extents[inside].dynamic || extents[axes[0]].extent > last + 1 ||
        paddingOf(window.getInput(), padded, reduce.isSum(), graph) < last)
      return;
    equal.push_back(graph.make<ScanOp>(
        reduce.isSum() ? ScanKind::Sum : ScanKind::Max,
        reindex(graph, window.getInput(), {{padded, step + last}}, {}),
        serialTile(graph.getContext(), axes[0])));
  }
};

} // namespace

void luminal::populateViewRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<PushView>());
  rules.push_back(std::make_unique<ScanPrefix>());
}
