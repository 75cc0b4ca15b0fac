#include "SumAlgebra.h"

#include "Luminal/Dialect/Scalar.h"
#include "Precision.h"
#include "Slope.h"

using namespace mlir;
using namespace mlir::luminal;
using Role = Factor::Role;

bool luminal::isWhole(Operation *node) {
  ReduceOp reduce(node);
  return reduce && reduce.getOver().getLoops().size() == kDigits;
}

bool luminal::isCall(Operation *node, Function callee) {
  auto call = dyn_cast_or_null<CallOp>(node);
  return call && call.getCallee() == callee;
}

bool SumAlgebra::accepts(SumReduceOp sum) {
  return isWhole(sum) && isa<FloatType>(elementType(sum));
}

SumAlgebra::SumAlgebra(SumReduceOp sum, TermGraph &graph)
    : sum(sum), graph(graph), axis(ReduceOp(sum).getAxis()),
      wide(elementType(sum).isF64() ? elementType(sum)
                                    : Float32Type::get(sum.getContext())) {}

SmallVector<ReduceOp, 2> SumAlgebra::reductionsIn(Value term) const {
  SmallVector<ReduceOp, 2> found;
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(graph.find(term));
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *node = graph.definition(reached[i]);
    if (isWhole(node))
      found.emplace_back(node);
    else if (node && node->hasTrait<Pointwise>())
      for (Value operand : node->getOperands())
        reached.insert(graph.find(operand));
  }
  return found;
}

SmallVector<ReduceOp, 2> SumAlgebra::leaders(Value term) const {
  SmallVector<ReduceOp, 2> found = reductionsIn(term);
  llvm::erase_if(found, [&](ReduceOp r) { return r.getAxis() != axis; });
  return found;
}

std::optional<double> SumAlgebra::valueOf(Value term) const {
  auto number = dyn_cast_or_null<ConstantOp>(graph.definition(term));
  if (!number)
    return std::nullopt;
  return ScalarType(elementType(term)).toDouble(Scalar::of(number.getValue()));
}

bool SumAlgebra::isFloatCast(Operation *node) const {
  auto fits = [&](Value value) {
    auto real = dyn_cast<FloatType>(elementType(value));
    return real && real.getWidth() <= wide.getIntOrFloatBitWidth();
  };
  return isa_and_nonnull<CastOp>(node) && fits(node->getOperand(0)) &&
         fits(node->getResult(0));
}

/// `rest`, which is left of `factor`, in the 16-bit type that `factor` had, if
/// it stays in range. Only f16 has less range than f32.
Value SumAlgebra::roundedLike(Value factor, Value rest) {
  Type element = elementType(narrowSource(graph.definition(factor)));
  Value source = narrowSource(graph.definition(rest));
  if (!graph.keepsFactorsIn(element) ||
      (source && elementType(source) == element) ||
      (element.isF16() && !peaksAtOne(*this, rest)))
    return rest;
  return convert(rest, element);
}

Value SumAlgebra::takeFrom(Value term, Wanted wanted, bool throughSums,
                           Product &product, unsigned &visits) {
  /// Repeated squares have exponentially many factors.
  constexpr unsigned kMostVisits = 64;
  SmallVectorImpl<Factor> &taken = product.taken;
  auto takes = [&](Value factor, Role role) {
    Factor candidate{graph.find(factor), role};
    if (!wanted(candidate))
      return false;
    taken.push_back(candidate);
    return true;
  };
  auto below = [&](Value operand) {
    return takeFrom(operand, wanted, throughSums, product, visits);
  };
  auto orOne = [&](Value rest) { return rest ? widen(rest) : constant(1); };
  size_t before = taken.size();
  auto unchanged = [&] { return taken.size() == before; };

  if (takes(term, Role::Times))
    return {};
  Operation *node = graph.definition(term);
  if (!node || ++visits > kMostVisits)
    return term;
  ValueRange in = node->getOperands();
  if (isa<MulOp>(node)) {
    for (unsigned mask : {0, 1})
      if (elementType(in[mask]).isInteger(1))
        return takes(in[mask], Role::Where) ? below(in[1 - mask]) : term;
    Value lhs = below(in[0]);
    size_t between = taken.size();
    Value rhs = below(in[1]);
    product.isFromBothSides |= lhs && rhs && varies(lhs) && varies(rhs) &&
                               before < between && between < taken.size();
    if (unchanged())
      return term;
    Value left = narrowSource(graph.definition(in[0])),
          right = narrowSource(graph.definition(in[1]));
    if (lhs && rhs && left && right &&
        elementType(left) == elementType(right) &&
        digitsOf(lhs) != digitsOf(rhs)) {
      lhs = roundedLike(in[0], lhs);
      rhs = roundedLike(in[1], rhs);
    }
    return mul(lhs, rhs);
  }
  if (isCall(node, Function::Div)) {
    Value rest = below(in[0]);
    if (takes(in[1], Role::Over))
      return rest;
    return unchanged() ? term
                       : call(Function::Div, {orOne(rest), widen(in[1])});
  }
  if (isa<RecipOp>(node))
    return takes(in[0], Role::Over) ? Value() : term;
  if (isFloatCast(node) || isCall(node, Function::Neg)) {
    Value rest = below(in[0]);
    if (unchanged())
      return term;
    return isa<CastOp>(node) ? rest : call(Function::Neg, orOne(rest));
  }
  if (isCall(node, Function::Select)) {
    if (valueOf(in[2]) == 0 && takes(in[0], Role::Where))
      return below(in[1]);
    if (valueOf(in[1]) == 0 && takes(in[0], Role::Unless))
      return below(in[2]);
  }
  if (throughSums && isa<SumReduceOp>(node) && isWhole(node)) {
    ReduceOp inner(node);
    auto leaves = [&](Factor factor) {
      return !digitsOf(factor.term).depth(inner.getAxis()) && wanted(factor);
    };
    // A sum that this one repeats, as in a chain of products, stays as it is.
    if (!digitsOf(term).contains(digitsOf(sum.getInput())))
      return term;
    Value rest = takeFrom(in[0], leaves, throughSums, product, visits);
    return unchanged() ? term : sumOver(orOne(rest), inner.getOver());
  }
  return term;
}

Product SumAlgebra::take(Value term, Wanted wanted, bool throughSums) {
  Product product;
  unsigned visits = 0;
  product.rest = takeFrom(term, wanted, throughSums, product, visits);
  return product;
}

Value SumAlgebra::apply(Value term, ArrayRef<Factor> factors) {
  // A mask comes last, so that it hides whatever the other factors hold.
  SmallVector<Factor> sorted(factors);
  llvm::stable_sort(sorted, [](Factor a, Factor b) { return a.role < b.role; });
  for (auto [factor, role] : sorted) {
    if (role == Role::Times) {
      term = mul(term, factor);
      continue;
    }
    term = term ? widen(term) : constant(1);
    if (role == Role::Over)
      term = call(Function::Div, {term, widen(factor)});
    else if (role == Role::Where)
      term = call(Function::Select, {factor, term, constant(0)});
    else
      term = call(Function::Select, {factor, constant(0), term});
  }
  return term;
}

Value SumAlgebra::constant(double value, Type element) {
  return graph.make<ConstantOp>(
      TypedAttr(FloatAttr::get(element ? element : wide, value)));
}

Value SumAlgebra::folded(Value term) {
  Operation *node = term ? graph.definition(term) : nullptr;
  if (!node || !node->hasTrait<Pointwise>() || elementType(term) != wide)
    return term;
  SmallVector<Scalar, 3> numbers;
  for (Value operand : node->getOperands()) {
    auto number = dyn_cast_or_null<ConstantOp>(graph.definition(operand));
    if (!number)
      return term;
    numbers.push_back(Scalar::of(number.getValue()));
  }
  return constant(ScalarFunction(node)(numbers).real());
}

Value SumAlgebra::convert(Value term, Type element) {
  if (elementType(term) == element)
    return term;
  return graph.make<CastOp>(pointwiseType(element, term), term);
}

Value SumAlgebra::add(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  lhs = widen(lhs);
  return graph.make<AddOp>(lhs, widen(rhs));
}

Value SumAlgebra::mul(Value lhs, Value rhs) {
  if (!lhs || (rhs && valueOf(lhs) == 1))
    return rhs;
  if (!rhs || valueOf(rhs) == 1)
    return lhs;
  lhs = widen(lhs);
  return graph.make<MulOp>(lhs, widen(rhs));
}

Value SumAlgebra::call(Function callee, ValueRange operands) {
  return graph.make<CallOp>(callee, operands);
}

Value SumAlgebra::sumOver(Value term, TileAttr over) {
  auto product = dyn_cast_or_null<MulOp>(graph.definition(term));
  if (product && elementType(term) != wide &&
      elementType(product.getLhs()) == elementType(product.getRhs()))
    term = mul(product.getLhs(), product.getRhs());
  return graph.make<SumReduceOp>(widen(term), over);
}
