// A sum that waits for a finished reduction over its own axis can start from a
// provisional one, and be repaired when that moves. The repair is derived from
// the summand: g(r + d) = exp(rate * d) * (g0 + g1 * d + g2 * d^2 + ...).

#include "../RuleNames.h"
#include "Slope.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// How a term depends on the pivot.
struct Shape {
  Slope rate;
  unsigned degree = 0;
};

/// The sums of g0, g1, ...
using Moments = SmallVector<Value, 3>;

class Rebase : SumAlgebra {
public:
  using SumAlgebra::SumAlgebra;

  /// Whether the summand has one pivot, and a repair that is safe.
  bool analyze();
  Value byRunning();
  Value byChunk();

private:
  using Partial = function_ref<Value(ReduceOp)>;

  bool hasPivot(Value term);
  std::optional<Shape> shapeOf(Value term);
  std::optional<Shape> deriveShape(Value term);
  bool isOfDeviations();
  Value substitute(Value term);
  Value coefficient(Value term, unsigned power);
  Value deriveCoefficient(Operation *node, unsigned power);
  Value bounded(Value term, int side);
  bool mayEnlarge(Operation *node) const;
  Value provisional(Value term, Partial partial);
  Value partOf(ReduceOp leader);
  Value stretched(ReduceOp leader, Value part, bool running);
  Moments chunkMoments(Value at);
  Value scaleFor(Value distance);
  Value shiftOf(unsigned power, Value scale, Value distance,
                const Moments &moments);
  Value moveToPivot(Value from, const Moments &moments);

  TileAttr step() const { return serialTile(graph.getContext(), axis, 0, 1); }
  TileAttr chunk() const { return serialTile(graph.getContext(), axis, 1); }

  /// The subterms that do not vary along the axis and wait for it.
  llvm::SmallSetVector<Value, 2> pivots;
  Value pivot;
  Shape shape;
  /// Whether the summand has a power of two, which the repair then is too.
  bool isBaseTwo = false;
  DenseMap<Value, bool> withPivot;
  DenseMap<Value, std::optional<Shape>> shapes;
  DenseMap<Value, Value> substituted;
  DenseMap<std::pair<Value, unsigned>, Value> coefficients;
};

} // namespace

bool Rebase::hasPivot(Value term) {
  term = graph.find(term);
  if (auto known = withPivot.find(term); known != withPivot.end())
    return known->second;
  bool found = false;
  Operation *node = graph.definition(term);
  if (!varies(term)) {
    found = !leaders(term).empty();
    if (found)
      pivots.insert(term);
  } else if (node && (node->hasTrait<Pointwise>() || isWhole(node))) {
    for (Value operand : node->getOperands())
      found |= hasPivot(operand);
  }
  return withPivot[term] = found;
}

std::optional<Shape> Rebase::shapeOf(Value term) {
  term = graph.find(term);
  if (!hasPivot(term) || term == pivot)
    return Shape{{}, term == pivot};
  if (auto known = shapes.find(term); known != shapes.end())
    return known->second;
  std::optional<Shape> derived = deriveShape(term);
  return shapes[term] = derived;
}

std::optional<Shape> Rebase::deriveShape(Value term) {
  constexpr unsigned kHighestDegree = 4;
  Operation *node = graph.definition(term);
  ValueRange in = node->getOperands();
  if (isa<Exp2Op>(node) || isCall(node, Function::Exp)) {
    auto rate =
        slopeOf(*this, in[0], pivot, [&](Value at) { return hasPivot(at); });
    if (!rate || !isBelowMaximum(*this, in[0]))
      return std::nullopt;
    isBaseTwo |= isa<Exp2Op>(node);
    rate->scale *= isa<Exp2Op>(node) ? std::numbers::ln2 : 1;
    return Shape{*rate};
  }

  SmallVector<Shape, 3> parts;
  for (Value operand : in) {
    std::optional<Shape> part = shapeOf(operand);
    if (!part || (hasPivot(operand) && !isa<FloatType>(elementType(operand))))
      return std::nullopt;
    parts.push_back(*part);
  }
  if (isFloatCast(node) || isCall(node, Function::Neg) ||
      (isCall(node, Function::Div) && !hasPivot(in[1])))
    return parts[0];
  if (auto inner = dyn_cast<SumReduceOp>(node)) {
    auto varies = [&](Value at) {
      return digitsOf(at).depth(ReduceOp(inner).getAxis()) > 0;
    };
    if (varies(pivot) || llvm::any_of(parts[0].rate.factors,
                                      [&](Factor f) { return varies(f.term); }))
      return std::nullopt;
    return parts[0];
  }
  if (isa<MulOp>(node)) {
    std::optional<Slope> rate = parts[0].rate.plus(parts[1].rate);
    unsigned degree = parts[0].degree + parts[1].degree;
    if (!rate || degree > kHighestDegree)
      return std::nullopt;
    return Shape{*rate, degree};
  }
  if (!isa<AddOp>(node) && !isCall(node, Function::Sub) &&
      !isCall(node, Function::Select))
    return std::nullopt;
  // Zero fits any rate.
  const Shape &lhs = parts[in.size() - 2], &rhs = parts.back();
  if (valueOf(in.back()) == 0)
    return lhs;
  if (valueOf(in[in.size() - 2]) == 0)
    return rhs;
  if (lhs.rate != rhs.rate)
    return std::nullopt;
  return Shape{lhs.rate, std::max(lhs.degree, rhs.degree)};
}

/// Whether the pivot occurs only as the mean of what it is subtracted from, and
/// squares of such deviations have no weights. Any other provisional pivot can
/// lie far from the points that count, and its repair would cancel.
bool Rebase::isOfDeviations() {
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(graph.find(sum.getInput()));
  for (size_t i = 0; i < reached.size(); ++i) {
    Value term = reached[i];
    if (term == pivot || (!hasPivot(term) && varies(term) && shape.degree > 1))
      return false;
    if (hasPivot(term) && !isAboutMean(*this, term))
      for (Value operand : graph.definition(term)->getOperands())
        reached.insert(graph.find(operand));
  }
  return true;
}

bool Rebase::analyze() {
  if (!varies(sum.getInput()) || !hasPivot(sum.getInput()) ||
      pivots.size() != 1 || !isa<FloatType>(elementType(pivots.front())))
    return false;
  pivot = pivots.front();
  std::optional<Shape> found = shapeOf(sum.getInput());
  if (!found)
    return false;
  shape = *found;
  return llvm::all_of(leaders(pivot), [&](ReduceOp leader) {
    Value total = graph.classOf(leader.operator->());
    if (hasPivot(leader.getInput()) || !varies(leader.getInput()) ||
        !isa<FloatType>(elementType(total)))
      return false;
    // A maximum starts at the lowest number, from where only an exponential
    // brings a sum back.
    if (!leader.isSum())
      return shape.rate.scale != 0 && shape.degree <= 1;
    // The repair of a sum counts its points.
    return elementType(total) == wide && !graph.getAxes()[axis].dynamic &&
           isOfDeviations();
  });
}

/// `term` with the provisional pivot.
Value Rebase::substitute(Value term) {
  term = graph.find(term);
  if (!hasPivot(term))
    return term;
  if (Value known = substituted.lookup(term))
    return known;
  Operation *node = graph.definition(term);
  auto operands = llvm::map_to_vector(
      node->getOperands(), [&](Value operand) { return substitute(operand); });
  Value result =
      graph.remake(node, operands,
                   isWhole(node) ? reducedType(operands[0].getType(),
                                               ReduceOp(node).getOver())
                                 : pointwiseType(elementType(term), operands));
  return substituted[term] = result;
}

/// Null for 0.
Value Rebase::coefficient(Value term, unsigned power) {
  term = graph.find(term);
  if (power == 0)
    return substitute(term);
  if (power > shapeOf(term).value_or(Shape()).degree)
    return {};
  if (term == pivot)
    return constant(1);
  if (auto known = coefficients.find({term, power});
      known != coefficients.end())
    return known->second;
  Value derived = folded(deriveCoefficient(graph.definition(term), power));
  return coefficients[{term, power}] = derived;
}

Value Rebase::deriveCoefficient(Operation *node, unsigned power) {
  ValueRange in = node->getOperands();
  auto of = [&](Value operand) {
    Value part = coefficient(operand, power);
    return part ? widen(part) : constant(0);
  };
  if (isa<CastOp>(node))
    return of(in[0]);
  if (isa<SumReduceOp>(node))
    return sumOver(of(in[0]), ReduceOp(node).getOver());
  if (isCall(node, Function::Div))
    return apply(of(in[0]), Factor{in[1], Factor::Role::Over});
  if (isa<MulOp>(node) && elementType(in[0]) == elementType(in[1])) {
    Value total;
    for (unsigned left = 0; left <= power; ++left) {
      Value lhs = coefficient(in[0], left),
            rhs = coefficient(in[1], power - left);
      if (lhs && rhs)
        total = add(total, mul(lhs, rhs));
    }
    return total;
  }
  // The other ops are linear, and a mask passes through.
  auto operands = llvm::map_to_vector(in, [&](Value operand) {
    return elementType(operand).isInteger(1) ? operand : of(operand);
  });
  return graph.remake(node, operands, pointwiseType(wide, operands));
}

/// `term`, but no infinity of the sign of `side`.
Value Rebase::bounded(Value term, int side) {
  auto real = cast<FloatType>(elementType(term));
  APFloat end = APFloat::getLargest(real.getFloatSemantics(), side < 0);
  return call(side < 0 ? Function::Max : Function::Min,
              {term, constant(end.convertToDouble(), real)});
}

/// Whether `node` multiplies or divides so that its result may overflow.
bool Rebase::mayEnlarge(Operation *node) const {
  if (isCall(node, Function::Div))
    return std::abs(valueOf(node->getOperand(1)).value_or(0)) < 1;
  return isa<MulOp>(node) && llvm::none_of(node->getOperands(), [&](Value by) {
           return std::abs(valueOf(by).value_or(2)) <= 1;
         });
}

/// The pivot with `partial` of each reduction in its place. A maximum and its
/// multiples are kept finite, since infinities have no distance.
Value Rebase::provisional(Value term, Partial partial) {
  DenseMap<Value, Value> made;
  auto walk = [&](auto &self, Value at) -> Value {
    at = graph.find(at);
    if (leaders(at).empty())
      return at;
    if (Value known = made.lookup(at))
      return known;
    Operation *node = graph.definition(at);
    if (ReduceOp leader{node}) {
      Value part = partial(leader);
      return leader.isSum() ? part : bounded(part, -1);
    }
    auto operands = llvm::map_to_vector(
        node->getOperands(), [&](Value below) { return self(self, below); });
    Value result =
        graph.remake(node, operands, pointwiseType(elementType(at), operands));
    if (mayEnlarge(node) && isa<FloatType>(elementType(at)) &&
        llvm::none_of(leaders(at), [](ReduceOp r) { return r.isSum(); }))
      result = bounded(bounded(result, -1), 1);
    return made[at] = result;
  };
  return walk(walk, term);
}

Value Rebase::partOf(ReduceOp leader) {
  return leader.isSum() ? graph.make<SumReduceOp>(leader.getInput(), chunk())
                        : graph.make<MaxReduceOp>(leader.getInput(), chunk());
}

/// A part of a sum is scaled up to the whole, which keeps a mean a mean.
Value Rebase::stretched(ReduceOp leader, Value part, bool running) {
  if (!leader.isSum())
    return part;
  return mul(part,
             graph.make<StretchOp>(TermType::get(wide, step().getDigits()),
                                   step(), running));
}

Moments Rebase::chunkMoments(Value at) {
  substituted[pivot] = at;
  Moments moments;
  for (unsigned power = 0; power <= shape.degree; ++power) {
    Value summand = coefficient(sum.getInput(), power);
    moments.push_back(sumOver(summand ? summand : constant(0), chunk()));
  }
  return moments;
}

/// exp(rate * distance), or null for 1.
Value Rebase::scaleFor(Value distance) {
  if (shape.rate.scale == 0)
    return {};
  double rate = shape.rate.scale * (isBaseTwo ? std::numbers::log2e : 1);
  Value exponent = apply(mul(distance, constant(rate)), shape.rate.factors);
  return isBaseTwo ? graph.make<Exp2Op>(exponent)
                   : call(Function::Exp, exponent);
}

/// What the higher moments add to one. The scale comes first, because a huge
/// distance always has a scale of 0.
Value Rebase::shiftOf(unsigned power, Value scale, Value distance,
                      const Moments &moments) {
  Value shift, weight = scale;
  double binomial = 1;
  for (unsigned higher = power + 1; higher <= shape.degree; ++higher) {
    weight = mul(weight, distance);
    binomial = binomial * higher / (higher - power);
    shift = add(shift, mul(mul(weight, constant(binomial)), moments[higher]));
  }
  return shift;
}

Value Rebase::moveToPivot(Value from, const Moments &moments) {
  Value distance = call(Function::Sub, {widen(pivot), widen(from)});
  Value scale = scaleFor(distance);
  Value moved = mul(moments[0], scale);
  return add(moved, shiftOf(0, scale, distance, moments));
}

Value Rebase::byChunk() {
  Value own = provisional(pivot, [&](ReduceOp leader) {
    return stretched(leader, partOf(leader), false);
  });
  return finish(sumOver(moveToPivot(own, chunkMoments(own)), step()));
}

Value Rebase::byRunning() {
  Value now = provisional(pivot, [&](ReduceOp leader) {
    ScanKind kind = leader.isSum() ? ScanKind::Sum : ScanKind::Max;
    return stretched(leader, graph.make<ScanOp>(kind, partOf(leader), step()),
                     true);
  });
  Value last = provisional(pivot, [&](ReduceOp leader) {
    return graph.classOf(leader.operator->());
  });
  bool endsAtPivot = graph.find(last) == pivot;
  Moments parts = chunkMoments(now);
  Value distance = call(
      Function::Sub, {widen(now), graph.make<PreviousOp>(widen(now), step())});
  Value scale = scaleFor(distance);
  SmallVector<Value, 1> repair(scale ? 1 : 0, scale);

  Moments earlier(parts.size()), totals(parts.size());
  for (unsigned power : llvm::reverse(llvm::seq(shape.degree + 1))) {
    Value input = add(parts[power], shiftOf(power, scale, distance, earlier));
    if (power > 0)
      earlier[power] = graph.make<PreviousOp>(
          graph.make<ScanOp>(ScanKind::Sum, input, step(), ValueRange(repair)),
          step());
    if (power == 0 || !endsAtPivot)
      totals[power] =
          graph.make<SumReduceOp>(input, step(), ValueRange(repair));
  }
  return finish(endsAtPivot ? totals[0] : moveToPivot(last, totals));
}

static void rebase(SumReduceOp sum, TermGraph &graph, Value (Rebase::*form)(),
                   SmallVectorImpl<Value> &equal) {
  if (!SumAlgebra::accepts(sum))
    return;
  if (Rebase rebase(sum, graph); rebase.analyze())
    equal.push_back((rebase.*form)());
}

namespace {

struct RebaseRunning : Rule<RebaseRunning, SumReduceOp> {
  static constexpr StringLiteral name = kRebaseRunning;
  static constexpr StringLiteral statement =
      "A sum uses the running value of a reduction that it waits for, and is "
      "repaired at each step.";
  static constexpr RuleStage runsIn = RuleStage::Rebase;

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    rebase(sum, graph, &Rebase::byRunning, equal);
  }
};

struct RebaseChunk : Rule<RebaseChunk, SumReduceOp> {
  static constexpr StringLiteral name = kRebaseChunk;
  static constexpr StringLiteral statement =
      "Each chunk of a sum uses its own part of a reduction that it waits for, "
      "and is repaired at the end.";
  static constexpr RuleStage runsIn = RuleStage::Rebase;

  static void apply(SumReduceOp sum, TermGraph &graph,
                    SmallVectorImpl<Value> &equal) {
    rebase(sum, graph, &Rebase::byChunk, equal);
  }
};

} // namespace

void luminal::populateRebaseRules(RewriteRules &rules) {
  rules.push_back(std::make_unique<RebaseRunning>());
  rules.push_back(std::make_unique<RebaseChunk>());
}
