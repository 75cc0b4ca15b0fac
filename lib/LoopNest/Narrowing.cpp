// A comparison of indices is constant outside a range of a loop's steps. Such
// constants are folded up to the accumulators, and the loop skips the steps at
// which each would take in its identity.

#include "Narrowing.h"

#include "Luminal/Dialect/Scalar.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

/// Outside the steps of `live`, a statement is `value` at all the points of
/// the inner loops.
struct Fact {
  Scalar value;
  StepRange live;
};
/// At most one for each value.
using Facts = SmallVector<Fact, 2>;

class Narrower {
public:
  explicit Narrower(const Loop &loop) : loop(loop) {
    for (const Loop *outer = &loop; outer; outer = outer->parent)
      if (!outer->is(Mapping::Lanes))
        known.insert(outer->number);
  }

  bool contains(const Loop *inner) const {
    while (inner->depth > loop.depth)
      inner = inner->parent;
    return inner == &loop;
  }
  /// The steps at which the accumulation `step` may change something.
  std::optional<StepRange> liveSteps(const Statement &step);

private:
  StepRange none() const { return {{loop.steps}, {0}}; }
  Index extreme(const Index &index, bool highest) const;
  std::optional<StepRange> whereHolds(const Index &margin) const;
  Facts conjunction(ArrayRef<Index> margins) const;
  Facts compare(const Statement &lhs, const Statement &rhs, bool strict);
  Facts factsOf(const Statement &statement);
  Facts derive(const Statement &statement);
  Facts fold(const Statement &statement);
  std::optional<Scalar> absorbed(const Statement &statement, unsigned side,
                                 Scalar value) const;

  const Loop &loop;
  /// The loops whose variables are fixed during one step.
  llvm::SmallDenseSet<unsigned, 16> known;
  DenseMap<const Statement *, Facts> facts;
};

} // namespace

static Bound join(const Bound &a, const Bound &b, bool isLeast) {
  auto covers = [&](const Bound &x, const Bound &y) {
    if (x == y || (x.isLeast == isLeast && llvm::is_contained(x.parts, y)))
      return true;
    Interval lead = (y.value + x.value * -1).range();
    return x.parts.empty() && y.parts.empty() &&
           (isLeast ? lead.low >= 0 : lead.high <= 0);
  };
  if (covers(a, b) || covers(b, a))
    return covers(a, b) ? a : b;
  return {0, {a, b}, isLeast};
}

static StepRange hull(const StepRange &a, const StepRange &b) {
  auto isEmpty = [](const StepRange &range) { return range.end == Bound{0}; };
  if (isEmpty(a) || isEmpty(b))
    return isEmpty(a) ? b : a;
  return {join(a.begin, b.begin, true), join(a.end, b.end, false)};
}

static StepRange overlap(const StepRange &a, const StepRange &b) {
  return {join(a.begin, b.begin, false), join(a.end, b.end, true)};
}

static size_t sizeOf(const Bound &bound) {
  size_t size = 1;
  for (const Bound &part : bound.parts)
    size += sizeOf(part);
  return size;
}

static void learn(Facts &facts, Scalar value, const StepRange &live) {
  constexpr size_t kMostFacts = 4, kLargestBound = 32;
  auto *same = llvm::find_if(facts, [&](Fact &f) { return f.value == value; });
  StepRange range = same == facts.end() ? live : overlap(same->live, live);
  if (sizeOf(range.begin) + sizeOf(range.end) > kLargestBound)
    return;
  if (same != facts.end())
    same->live = range;
  else if (facts.size() < kMostFacts)
    facts.push_back({value, range});
}

static bool computes(const Statement &statement, Function callee) {
  auto call = dyn_cast<CallOp>(statement.op);
  return statement.kind == Kind::Compute && call && call.getCallee() == callee;
}

/// The statement that gave a stored value, or else `statement` itself.
static const Statement &sourceOf(const Statement &statement) {
  if (statement.kind == Kind::Read && isa<ContiguousOp>(statement.op))
    return sourceOf(*statement.after->operands.front());
  return statement;
}

/// The statement's value in the loops' variables, if it never wraps.
static std::optional<Index> indexOf(const Statement &stored,
                                    unsigned depth = 0) {
  constexpr unsigned kDeepest = 6;
  constexpr int64_t kLargest = int64_t{1} << 31;
  const Statement &statement = sourceOf(stored);
  Operation *op = statement.op;
  auto type = dyn_cast<IntegerType>(elementType(op->getResult(0)));
  if (statement.kind != Kind::Compute || !type || type.getWidth() < 32 ||
      depth > kDeepest)
    return std::nullopt;
  SmallVector<Index, 2> in;
  for (const Statement *operand : statement.operands) {
    std::optional<Index> index = indexOf(*operand, depth + 1);
    if (!index)
      return std::nullopt;
    in.push_back(*index);
  }
  Index index;
  if (isa<IndexOp>(op))
    index = statement.address;
  else if (auto number = dyn_cast<ConstantOp>(op))
    index = Scalar::of(number.getValue()).integer();
  else if (isa<CastOp>(op))
    index = in[0];
  else if (isa<AddOp>(op) || computes(statement, Function::Sub))
    index = in[0] + in[1] * (isa<AddOp>(op) ? 1 : -1);
  else if (computes(statement, Function::Neg))
    index = in[0] * -1;
  else if (isa<MulOp>(op) && (in[0].parts().empty() || in[1].parts().empty()))
    index = in[0].parts().empty() ? in[1] * in[0].constant()
                                  : in[0] * in[1].constant();
  else
    return std::nullopt;
  Interval range = index.range();
  if (range.low <= (type.isUnsigned() ? -1 : -kLargest) ||
      range.high >= kLargest)
    return std::nullopt;
  return index;
}

/// A bound on `index` during one step, in the known variables.
Index Narrower::extreme(const Index &index, bool highest) const {
  Index bound = index.constant();
  for (const Index::Part &part : index.parts()) {
    bool up = highest == (part.scale > 0);
    Index atom = up ? part.range.high : part.range.low;
    if (part.kind == Index::Kind::Quotient)
      atom = extreme(*part.inner, up).floorDiv(part.value);
    else if (!part.inner && known.contains(part.value))
      atom = Index::variable(part.value, part.range.high + 1);
    bound = bound + atom * part.scale;
  }
  return bound;
}

/// The steps at which `margin` is 0 or more somewhere.
std::optional<StepRange> Narrower::whereHolds(const Index &margin) const {
  Index highest = extreme(margin, true);
  int64_t slope = highest.stride(loop.number).value_or(0);
  if (slope == 0)
    return std::nullopt;
  Index rest = highest + Index::variable(loop.number, loop.steps) * -slope;
  if (slope > 0)
    return StepRange{{(rest * -1 + (slope - 1)).floorDiv(slope)}, {loop.steps}};
  return StepRange{{0}, {rest.floorDiv(-slope) + 1}};
}

/// Facts about the test that no margin is negative.
Facts Narrower::conjunction(ArrayRef<Index> margins) const {
  Facts found;
  std::optional<StepRange> mayFail = none();
  for (const Index &margin : margins) {
    if (std::optional<StepRange> holds = whereHolds(margin))
      learn(found, Scalar::ofInteger(0), *holds);
    std::optional<StepRange> fails = whereHolds(margin * -1 + -1);
    mayFail =
        mayFail && fails ? std::optional(hull(*mayFail, *fails)) : std::nullopt;
  }
  if (mayFail)
    learn(found, Scalar::ofInteger(1), *mayFail);
  return found;
}

Facts Narrower::compare(const Statement &lhs, const Statement &rhs,
                        bool strict) {
  auto isMagnitude = [](const Statement &side) {
    return computes(sourceOf(side), Function::Abs);
  };
  if (isMagnitude(rhs) && !isMagnitude(lhs)) {
    Facts opposite = compare(rhs, lhs, !strict);
    for (Fact &fact : opposite)
      fact.value = Scalar::ofInteger(1 - fact.value.integer());
    return opposite;
  }
  auto low = indexOf(isMagnitude(lhs) ? *sourceOf(lhs).operands[0] : lhs);
  auto high = indexOf(rhs);
  if (!low || !high)
    return {};
  Index room = *high + (strict ? -1 : 0);
  if (isMagnitude(lhs))
    return conjunction({room + *low * -1, room + *low});
  return conjunction(room + *low * -1);
}

/// The result if one operand is `value`, whatever the other is. Where that
/// takes a finite number, the other must vary along the loop: it then belongs
/// to the masked points, or is a running value that is kept finite.
std::optional<Scalar> Narrower::absorbed(const Statement &statement,
                                         unsigned side, Scalar value) const {
  Operation *op = statement.op;
  ScalarType type(elementType(op->getOperand(side)));
  bool isZero = type.toDouble(value) == 0;
  if (!type.isFloat()) {
    if (isZero && (isa<MulOp>(op) || computes(statement, Function::And)))
      return Scalar();
    if (!isZero && type.isBool() &&
        (isa<AddOp>(op) || computes(statement, Function::Or)))
      return value;
    return std::nullopt;
  }
  if (!statement.operands[1 - side]->variesAlong(loop))
    return std::nullopt;
  if (isZero && isa<MulOp>(op))
    return Scalar();
  if (std::isinf(value.real()) && isa<AddOp>(op))
    return value;
  if (std::isinf(value.real()) && computes(statement, Function::Sub))
    return Scalar::ofReal(side == 0 ? value.real() : -value.real());
  return std::nullopt;
}

Facts Narrower::fold(const Statement &statement) {
  auto in = llvm::map_to_vector<3>(statement.operands, [&](Statement *operand) {
    return factsOf(*operand);
  });
  Facts found;
  if (llvm::all_of(in, [](const Facts &known) { return known.empty(); }))
    return found;
  if (computes(statement, Function::Select)) {
    for (const Fact &test : in[0])
      for (const Fact &branch : in[test.value.integer() ? 1 : 2])
        learn(found, branch.value, hull(test.live, branch.live));
    return found;
  }
  ScalarFunction function(statement.op);
  for (const Fact &first : in[0]) {
    if (in.size() == 1)
      learn(found, function(first.value), first.live);
    for (const Fact &second : in.size() == 2 ? in[1] : Facts())
      learn(found, function({first.value, second.value}),
            hull(first.live, second.live));
  }
  for (unsigned side = 0; in.size() == 2 && side < 2; ++side)
    for (const Fact &fact : in[side])
      if (std::optional<Scalar> value = absorbed(statement, side, fact.value))
        learn(found, *value, fact.live);
  return found;
}

static Scalar identityOf(Operation *op) {
  return Scalar::of(
      reductionIdentity(addsUp(op), elementType(op->getResult(0))));
}

Facts Narrower::derive(const Statement &statement) {
  Operation *op = statement.op;
  ArrayRef<Statement *> in = statement.operands;
  switch (statement.kind) {
  case Kind::Compute:
    if (auto number = dyn_cast<ConstantOp>(op))
      return {{Scalar::of(number.getValue()), none()}};
    if (!op->hasTrait<Pointwise>() || !contains(statement.home))
      return {};
    if (isa<LessThanOp>(op) || computes(statement, Function::LessEqual))
      if (Facts found = compare(*in[0], *in[1], isa<LessThanOp>(op));
          !found.empty())
        return found;
    if (computes(statement, Function::Equal))
      if (auto a = indexOf(*in[0]), b = indexOf(*in[1]); a && b)
        return conjunction({*a + *b * -1, *b + *a * -1});
    return fold(statement);
  case Kind::Read:
  case Kind::Combine:
    return contains(statement.buffer->home) ? factsOf(*statement.after)
                                            : Facts();
  case Kind::Write:
    return factsOf(*in[0]);
  case Kind::Accumulate:
    if (std::optional<StepRange> live = liveSteps(statement))
      return {{identityOf(op), *live}};
    return {};
  default:
    return {};
  }
}

Facts Narrower::factsOf(const Statement &statement) {
  if (auto found = facts.find(&statement); found != facts.end())
    return found->second;
  Facts derived = derive(statement);
  return facts[&statement] = derived;
}

std::optional<StepRange> Narrower::liveSteps(const Statement &step) {
  ScalarType type(elementType(step.op->getResult(0)));
  bool isProduct = step.kind == Kind::Accumulate && step.operands.size() == 2;
  Facts idle;
  for (unsigned side = 0; side <= (isProduct ? 1 : 0); ++side) {
    if (isProduct && !step.operands[1 - side]->variesAlong(loop))
      continue;
    for (const Fact &fact : factsOf(*step.operands[side]))
      if (addsUp(step.op) ? type.toDouble(fact.value) == 0
                          : fact.value == identityOf(step.op))
        learn(idle, Scalar(), fact.live);
  }
  return idle.empty() ? std::nullopt : std::optional(idle.front().live);
}

static std::optional<StepRange> narrow(const LoopNest &nest, const Loop &loop) {
  Narrower narrower(loop);
  std::optional<StepRange> live;
  for (const Statement &statement : nest.statements) {
    if (!narrower.contains(statement.home))
      continue;
    bool escapes =
        statement.buffer && !narrower.contains(statement.buffer->home);
    // A stretch counts the points of every step.
    if (statement.kind == Kind::Store ||
        (statement.steps == &loop && statement.kind != Kind::Carry) ||
        (escapes &&
         (statement.kind == Kind::Write || statement.kind == Kind::Clear)))
      return std::nullopt;
    if (!escapes ||
        (statement.kind != Kind::Accumulate && statement.kind != Kind::Repair))
      continue;
    std::optional<StepRange> own = narrower.liveSteps(statement);
    if (!own)
      return std::nullopt;
    live = live ? hull(*live, *own) : *own;
  }
  return live;
}

void luminal::narrowLoops(LoopNest &nest) {
  for (Loop &loop : llvm::drop_begin(nest.loops))
    if (loop.is(Mapping::Serial))
      loop.live = narrow(nest, loop);
}
