// A comparison of indices is constant outside a range of a loop's steps. Such
// constants are folded up to the accumulators, and the loop skips the steps at
// which each would take in its identity.

#include "Narrowing.h"

#include "Luminal/Dialect/Scalar.h"
#include "Sizes.h"
#include "StepRanges.h"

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

/// An integer in the loops' variables, and the steps at which it may be the
/// one.
struct Piece {
  StepRange applies;
  Index value;
};
/// At each point a value is one of these. None if it is no index.
using Pieces = SmallVector<Piece, 1>;

class Narrower {
public:
  Narrower(LoopNest &nest, const Loop &loop)
      : nest(nest), loop(loop), steps(loop) {}

  bool contains(const Loop *inner) const {
    while (inner->depth > loop.depth)
      inner = inner->parent;
    return inner == &loop;
  }
  /// The steps at which the accumulation `step` may change something.
  std::optional<StepRange> liveSteps(const Statement &step);
  /// The steps at which a store in place may change something.
  std::optional<StepRange> changingSteps(const Statement &store);
  Facts factsOf(const Statement &statement);

private:
  void combine(const Statement &statement, const Piece &a, const Piece &b,
               Pieces &pieces) const;
  Pieces derivePieces(const Statement &statement);
  Pieces piecesOf(const Statement &stored);
  Facts compare(const Statement &test);
  Facts derive(const Statement &statement);
  Facts fold(const Statement &statement);
  std::optional<Scalar> absorbed(const Statement &statement, unsigned side,
                                 Scalar value) const;

  LoopNest &nest;
  const Loop &loop;
  Steps steps;
  DenseMap<const Statement *, Pieces> indices;
  DenseMap<const Statement *, Facts> facts;
};

} // namespace

static void learn(Facts &facts, Scalar value, const StepRange &live) {
  constexpr size_t kMostFacts = 4;
  auto *same = llvm::find_if(facts, [&](Fact &f) { return f.value == value; });
  StepRange range = same == facts.end() ? live : overlap(same->live, live);
  if (isUnwieldy(range))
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
static const Statement *sourceOf(const Statement *statement) {
  while (statement->kind == Kind::Read && isa<ContiguousOp>(statement->op))
    statement = statement->after->operands.front();
  return statement;
}

/// Whether an element holds all the integers of `range`, with room to spare.
static bool holds(Type element, Interval range) {
  int64_t limit = int64_t{1} << (isa<FloatType>(element) ? 24 : 31);
  return element.getIntOrFloatBitWidth() >= 32 && range.high < limit &&
         range.low > (element.isUnsignedInteger() ? -1 : -limit);
}

/// The pieces of `op`, for one piece of each of its operands.
void Narrower::combine(const Statement &statement, const Piece &a,
                       const Piece &b, Pieces &pieces) const {
  Operation *op = statement.op;
  StepRange both = overlap(a.applies, b.applies);
  auto larger = [&](const Index &x, const Index &y, bool isMax) {
    Index lead = (x + y * -1) * (isMax ? 1 : -1);
    pieces.push_back({overlap(both, steps.whereHolds(lead)), x});
    pieces.push_back({overlap(both, steps.whereHolds(lead * -1)), y});
  };
  if (isa<CastOp>(op))
    pieces.push_back(a);
  else if (computes(statement, Function::Neg))
    pieces.push_back({both, a.value * -1});
  else if (computes(statement, Function::Abs))
    larger(a.value, a.value * -1, true);
  else if (computes(statement, Function::Max) ||
           computes(statement, Function::Min))
    larger(a.value, b.value, computes(statement, Function::Max));
  else if (isa<AddOp>(op) || computes(statement, Function::Sub))
    pieces.push_back({both, a.value + b.value * (isa<AddOp>(op) ? 1 : -1)});
  else if (computes(statement, Function::Quotient) && b.value.parts().empty() &&
           b.value.constant() > 0 && a.value.range().low >= 0)
    pieces.push_back({both, a.value.floorDiv(b.value.constant())});
  else if (isa<MulOp>(op) && a.value.parts().empty())
    pieces.push_back({both, b.value * a.value.constant()});
  else if (isa<MulOp>(op) && b.value.parts().empty())
    pieces.push_back({both, a.value * b.value.constant()});
}

Pieces Narrower::derivePieces(const Statement &statement) {
  Operation *op = statement.op;
  ArrayRef<Statement *> in = statement.operands;
  if (isa<IndexOp>(op))
    return {{steps.all(), statement.address}};
  if (auto number = dyn_cast<ConstantOp>(op)) {
    double value =
        ScalarType(elementType(number)).toDouble(Scalar::of(number.getValue()));
    if (value != std::trunc(value) || std::abs(value) > INT32_MAX)
      return {};
    return {{steps.all(), static_cast<int64_t>(value)}};
  }
  if (in.empty())
    return {};
  if (std::optional<RunTimeScalar> scalar = clampedScalar(op->getResult(0)))
    return {{steps.all(), nest.variableOf(*scalar)}};
  Pieces pieces;
  if (computes(statement, Function::Select)) {
    for (unsigned branch : {1, 2}) {
      Pieces own = piecesOf(*in[branch]);
      if (own.empty())
        return {};
      for (const Fact &test : factsOf(*in[0]))
        for (Piece &piece : own)
          if ((test.value.integer() != 0) == (branch == 2))
            piece.applies = overlap(piece.applies, test.live);
      pieces.append(own);
    }
    return pieces;
  }
  Pieces first = piecesOf(*in.front());
  Pieces last = first.empty() ? Pieces() : piecesOf(*in.back());
  for (const Piece &a : first) {
    for (const Piece &b : in.size() == 1 ? ArrayRef(a) : ArrayRef(last)) {
      size_t before = pieces.size();
      combine(statement, a, b, pieces);
      if (pieces.size() == before)
        return {};
    }
  }
  return pieces;
}

Pieces Narrower::piecesOf(const Statement &stored) {
  constexpr size_t kMostPieces = 4;
  const Statement &statement = *sourceOf(&stored);
  if (auto found = indices.find(&statement); found != indices.end())
    return found->second;
  Pieces pieces;
  if (statement.kind == Kind::Compute)
    pieces = derivePieces(statement);
  if (pieces.size() > kMostPieces || llvm::any_of(pieces, [&](Piece &piece) {
        return !holds(elementType(statement.op->getResult(0)),
                      piece.value.range()) ||
               isUnwieldy(piece.applies);
      }))
    pieces.clear();
  return indices[&statement] = pieces;
}

/// Facts about a `less_than`, `less_equal` or `equal` of indices.
Facts Narrower::compare(const Statement &test) {
  Pieces lhs = piecesOf(*test.operands[0]);
  Pieces rhs = lhs.empty() ? Pieces() : piecesOf(*test.operands[1]);
  if (rhs.empty())
    return {};
  StepRange mayHold = steps.none(), mayFail = steps.none();
  for (const Piece &a : lhs) {
    for (const Piece &b : rhs) {
      Index margin =
          b.value + a.value * -1 + (isa<LessThanOp>(test.op) ? -1 : 0);
      StepRange holds = steps.whereHolds(margin),
                fails = steps.whereHolds(margin * -1 + -1);
      if (computes(test, Function::Equal)) {
        holds = overlap(holds, steps.whereHolds(margin * -1));
        fails = hull(fails, steps.whereHolds(margin + -1));
      }
      StepRange both = overlap(a.applies, b.applies);
      mayHold = hull(mayHold, overlap(both, holds));
      mayFail = hull(mayFail, overlap(both, fails));
    }
  }
  Facts found;
  learn(found, Scalar::ofInteger(0), mayHold);
  learn(found, Scalar::ofInteger(1), mayFail);
  return found;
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
      return {{Scalar::of(number.getValue()), steps.none()}};
    if (!op->hasTrait<Pointwise>())
      return {};
    if (isa<LessThanOp>(op) || computes(statement, Function::LessEqual) ||
        computes(statement, Function::Equal))
      if (Facts found = compare(statement); !found.empty())
        return found;
    return fold(statement);
  case Kind::Read:
  case Kind::Combine:
    return contains(statement.buffer->home) || isa<ContiguousOp>(op)
               ? factsOf(*statement.after)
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

std::optional<StepRange> Narrower::changingSteps(const Statement &store) {
  for (const Fact &test : factsOf(*sourceOf(store.operands[0])->operands[0]))
    if (test.value.integer() == 0)
      return test.live;
  return std::nullopt;
}

static std::optional<StepRange> narrow(LoopNest &nest, const Loop &loop) {
  Narrower narrower(nest, loop);
  std::optional<StepRange> live;
  for (const Statement &statement : nest.statements) {
    if (!narrower.contains(statement.home))
      continue;
    bool escapes =
        statement.buffer && !narrower.contains(statement.buffer->home);
    bool stores = statement.kind == Kind::Store;
    // A stretch counts the points of every step.
    if ((stores && !nest.inPlace) ||
        (statement.steps == &loop &&
         (statement.kind != Kind::Carry || nest.inPlace)) ||
        (escapes &&
         (statement.kind == Kind::Write || statement.kind == Kind::Clear)))
      return std::nullopt;
    if (!stores && (!escapes || (statement.kind != Kind::Accumulate &&
                                 statement.kind != Kind::Repair)))
      continue;
    std::optional<StepRange> own = stores ? narrower.changingSteps(statement)
                                          : narrower.liveSteps(statement);
    if (!own)
      return std::nullopt;
    live = live ? hull(*live, *own) : *own;
  }
  return live && !Steps(loop).areAllIn(*live) ? live : std::nullopt;
}

void luminal::narrowLoops(LoopNest &nest) {
  for (Loop &loop : llvm::drop_begin(nest.loops))
    if (loop.is(Mapping::Serial) || (nest.inPlace && loop.is(Mapping::Cores)))
      if (std::optional<StepRange> live = narrow(nest, loop))
        loop.live = loop.live ? overlap(*loop.live, *live) : *live;
}

/// Decides each test of indices that has one result in most of the steps that
/// run, as long as those steps stay the most.
static void decideTests(LoopNest &nest, Loop &loop) {
  Narrower narrower(nest, loop);
  Steps steps(loop);
  StepRange runs = loop.live.value_or(steps.all()), clear = steps.all();
  for (const Statement &test : nest.statements) {
    if (test.kind != Kind::Compute || test.operands.size() != 2 ||
        !elementType(test.op->getResult(0)).isInteger(1) ||
        elementType(test.op->getOperand(0)).isInteger(1) ||
        !narrower.contains(test.home) ||
        !test.digits.depth(loop.digit.digit.axis))
      continue;
    for (const Fact &fact : narrower.factsOf(test)) {
      std::array<StepRange, 2> outside = {
          {{{0}, fact.live.begin}, {fact.live.end, {loop.steps}}}};
      auto *side = llvm::find_if(outside, [&](const StepRange &range) {
        StepRange both = overlap(clear, range);
        return !isUnwieldy(both) &&
               2 * steps.typicalCount(overlap(both, runs)) >
                   steps.typicalCount(runs);
      });
      if (side == outside.end())
        continue;
      clear = overlap(clear, *side);
      loop.clear = clear;
      loop.decided.emplace_back(&test, fact.value.integer() != 0);
      break;
    }
  }
}

void luminal::findClearSteps(LoopNest &nest) {
  for (Loop &loop : llvm::drop_begin(nest.loops))
    if (loop.live && loop.is(Mapping::Serial))
      decideTests(nest, loop);
}
