#include "Slope.h"

#include "Luminal/Dialect/Scalar.h"

using namespace mlir;
using namespace mlir::luminal;
using Role = Factor::Role;

std::optional<Slope> Slope::plus(const Slope &other) const {
  if (scale == 0 || other.scale == 0)
    return scale == 0 ? other : *this;
  if (factors != other.factors)
    return std::nullopt;
  double total = scale + other.scale;
  // A mean may multiply by a rounded 1 / n.
  return std::abs(total) < 0x1p-22 * std::abs(scale) ? Slope()
                                                     : Slope{total, factors};
}

namespace {

/// Writes a term as a sum of slopes times the subterms that are not linear.
struct Linearizer {
  SumAlgebra &algebra;
  /// Whether a term matters. The others count as numbers.
  function_ref<bool(Value)> moves;
  /// A term that moves as the given one does, itself if it is a leaf, or null
  /// to read its definition.
  function_ref<Value(Value)> standIn;
  /// Whether a sum over the axis moves as its operand does, once for each
  /// point.
  bool opensSums = false;
  llvm::SmallMapVector<Value, Slope, 4> leaves;
  unsigned visits = 0;

  /// Whether `term` stays where it is if all its leaves move.
  bool cancels(Value term) {
    return add(term, {1}) && llvm::all_of(leaves, [](const auto &leaf) {
             return leaf.second.scale == 0;
           });
  }

  bool addLeaf(Value term, const Slope &slope) {
    std::optional<Slope> total = leaves[term].plus(slope);
    leaves[term] = total.value_or(Slope());
    return total.has_value();
  }

  bool addScaled(Value term, Slope slope, Factor by) {
    if (std::optional<double> number = algebra.valueOf(by.term)) {
      slope.scale *= by.role == Role::Times ? *number : 1 / *number;
    } else {
      by.term = algebra.graph.find(by.term);
      slope.factors.push_back(by);
    }
    return std::isfinite(slope.scale) && add(term, slope);
  }

  bool add(Value term, const Slope &slope) {
    constexpr unsigned kMostVisits = 256;
    term = algebra.graph.find(term);
    if (!moves(term))
      return true;
    if (++visits > kMostVisits)
      return false;
    if (Value other = standIn(term))
      return other == term ? addLeaf(term, slope) : add(other, slope);
    Operation *node = algebra.graph.definition(term);
    if (!node)
      return addLeaf(term, slope);
    ValueRange in = node->getOperands();
    Slope negated{-slope.scale, slope.factors};
    auto isNumber = [&](Value operand) {
      return !moves(operand) && !algebra.varies(operand) &&
             isa<FloatType>(elementType(operand));
    };
    if (opensSums && isa<SumReduceOp>(node) && !algebra.varies(term)) {
      if (algebra.graph.getAxes()[algebra.axis].dynamic)
        return false;
      int64_t points = algebra.graph.getAxes()[algebra.axis].extent;
      return add(in[0],
                 {slope.scale * static_cast<double>(points), slope.factors});
    }
    if (algebra.isFloatCast(node))
      return add(in[0], slope);
    if (isCall(node, Function::Neg))
      return add(in[0], negated);
    if (isa<AddOp>(node) || isCall(node, Function::Sub))
      return add(in[0], slope) &&
             add(in[1], isa<AddOp>(node) ? slope : negated);
    if (isCall(node, Function::Div) && isNumber(in[1]))
      return addScaled(in[0], slope, {in[1], Role::Over});
    for (unsigned side : {0, 1}) {
      if (isa<MulOp>(node) && isNumber(in[side]) &&
          isa<FloatType>(elementType(in[1 - side])))
        return addScaled(in[1 - side], slope, {in[side]});
    }
    return addLeaf(term, slope);
  }
};

} // namespace

std::optional<Slope> luminal::slopeOf(SumAlgebra &algebra, Value term,
                                      Value variable,
                                      function_ref<bool(Value)> uses) {
  auto standIn = [&](Value at) { return at == variable ? at : Value(); };
  Linearizer linear{algebra, uses, standIn};
  if (!linear.add(term, {1}) || linear.leaves.size() != 1 ||
      linear.leaves.front().first != variable)
    return std::nullopt;
  return linear.leaves.front().second;
}

/// `term` where `variable` is `value`, if nothing else goes into it.
static std::optional<Scalar> evaluate(TermGraph &graph, Value term,
                                      Value variable, double value,
                                      unsigned depth = 0) {
  constexpr unsigned kDeepest = 8;
  if (graph.find(term) == graph.find(variable))
    return Scalar::ofReal(value);
  Operation *node = graph.definition(term);
  if (auto number = dyn_cast_or_null<ConstantOp>(node))
    return Scalar::of(number.getValue());
  if (!node || !node->hasTrait<Pointwise>() || depth == kDeepest)
    return std::nullopt;
  SmallVector<Scalar, 3> operands;
  for (Value operand : node->getOperands()) {
    auto known = evaluate(graph, operand, variable, value, depth + 1);
    if (!known)
      return std::nullopt;
    operands.push_back(*known);
  }
  return ScalarFunction(node)(operands);
}

/// The operand that a `select` gives wherever that operand is finite, as when a
/// program replaces an infinite maximum by 0.
static Value takenIfFinite(TermGraph &graph, Operation *select) {
  for (unsigned branch : {1, 2}) {
    Value operand = select->getOperand(branch);
    auto real = dyn_cast<FloatType>(elementType(operand));
    if (!real)
      return {};
    double most =
        APFloat::getLargest(real.getFloatSemantics()).convertToDouble();
    if (llvm::all_of(std::array{-most, -1.0, 0.0, 1.0, most}, [&](double x) {
          return evaluate(graph, select->getOperand(0), operand, x) ==
                 Scalar::ofInteger(branch == 1);
        }))
      return operand;
  }
  return {};
}

bool luminal::isBelowMaximum(SumAlgebra &algebra, Value term) {
  auto moves = [&](Value at) {
    return algebra.varies(at) || !algebra.leaders(at).empty();
  };
  // A maximum moves with its operand, and a larger bound does as well.
  auto standIn = [&](Value at) -> Value {
    Operation *node = algebra.graph.definition(at);
    if (isa_and_nonnull<MaxReduceOp>(node))
      return node->getOperand(0);
    if (algebra.varies(at))
      return {};
    for (unsigned side : {0, 1})
      if (isCall(node, Function::Max) && !moves(node->getOperand(side)))
        return node->getOperand(1 - side);
    return isCall(node, Function::Select) ? takenIfFinite(algebra.graph, node)
                                          : Value();
  };
  return Linearizer{algebra, moves, standIn}.cancels(term);
}

bool luminal::peaksAtOne(SumAlgebra &algebra, Value term) {
  TermGraph &graph = algebra.graph;
  // Widening is exact, and rounding keeps the order.
  auto uncast = [&](Value at) {
    while (algebra.isFloatCast(graph.definition(at)))
      at = graph.definition(at)->getOperand(0);
    return graph.find(at);
  };
  Operation *node = graph.definition(uncast(term));
  if (!isa_and_nonnull<Exp2Op>(node) && !isCall(node, Function::Exp))
    return false;
  node = graph.definition(uncast(node->getOperand(0)));
  if (isa_and_nonnull<MulOp>(node)) {
    unsigned side = algebra.valueOf(node->getOperand(0)) ? 0 : 1;
    if (!(algebra.valueOf(node->getOperand(side)) > 0))
      return false;
    node = graph.definition(uncast(node->getOperand(1 - side)));
  }
  if (!isCall(node, Function::Sub))
    return false;
  ReduceOp top(graph.definition(uncast(node->getOperand(1))));
  return top && !top.isSum() && top.getAxis() == algebra.axis &&
         uncast(top.getInput()) == uncast(node->getOperand(0));
}

bool luminal::isAboutMean(SumAlgebra &algebra, Value term) {
  auto moves = [&](Value at) {
    return algebra.varies(at) || !algebra.leaders(at).empty();
  };
  auto standIn = [](Value) { return Value(); };
  return Linearizer{algebra, moves, standIn, true}.cancels(term);
}
