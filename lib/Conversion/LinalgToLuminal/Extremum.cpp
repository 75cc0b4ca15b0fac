// Reductions that keep the largest or the smallest element, and its position.
//
// Frontends write these in many ways, which differ on ties and NaN. A body that
// only compares and selects can tell no more of its operands than their order,
// so running it once for each possible order proves what it does.

#include "Accumulate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// The most ops in a body that are looked at.
constexpr size_t kMaxOps = 64;

namespace {

/// What a value in the body stands for. A tag is what is kept with the best
/// key.
enum class Sort : uint8_t { Truth, Key, Tag };

struct Probe {
  Sort sort;
  double value;
};

/// One step of the reduction, on stand-ins for its operands.
class Step {
public:
  /// `tag` is the accumulator beside `best`, or null.
  Step(const Accumulation &nest, Value best, Value tag)
      : nest(nest), best(best), tag(tag) {}

  /// The stand-in for `result`, if the body only compares and selects. The kept
  /// tag is 0.
  std::optional<double> run(Value result, double newKey, double bestKey,
                            double newTag = 1);

  /// The values that the body offers for `best` and `tag`, once it has run.
  Value key, offeredTag;
  std::optional<bool> isUnsigned;
  bool comparesTags = false;

private:
  void findOffers(Operation &op);
  std::optional<Probe> lookup(Value value) const;
  std::optional<Probe> evaluate(Operation *op, ArrayRef<Probe> in);
  std::optional<Probe> compare(arith::CmpIOp op, Probe a, Probe b);
  std::optional<Probe> pick(Operation *op, Probe a, Probe b);
  bool agreesOnSign(bool unsignedOp);

  const Accumulation &nest;
  Value best, tag;
  DenseMap<Value, Probe> probes;
};

/// What a reduction does with NaN, once it has met one.
enum class NaNRule : uint8_t {
  /// The best key is NaN from then on.
  Spreads,
  /// A new NaN is skipped, and an initial one stays.
  Skipped,
  /// A new NaN is skipped, and an initial one is replaced.
  Replaced,
};

struct Order {
  Array key;
  bool isMin;
  bool isUnsigned;
  NaNRule rule;
};

} // namespace

bool Step::agreesOnSign(bool unsignedOp) {
  isUnsigned = isUnsigned.value_or(unsignedOp);
  return isUnsigned == unsignedOp;
}

std::optional<Probe> Step::compare(arith::CmpIOp op, Probe a, Probe b) {
  using enum arith::CmpIPredicate;
  bool unsignedOp = llvm::is_contained({ult, ule, ugt, uge}, op.getPredicate());
  bool orders = !llvm::is_contained({eq, ne}, op.getPredicate());
  comparesTags |= a.sort == Sort::Tag;
  if (a.sort == Sort::Truth
          ? orders
          : a.sort == Sort::Key && orders && !agreesOnSign(unsignedOp))
    return std::nullopt;
  return Probe{Sort::Truth, double(arith::applyCmpPredicate(
                                op.getPredicate(), APInt(8, uint64_t(a.value)),
                                APInt(8, uint64_t(b.value))))};
}

std::optional<Probe> Step::pick(Operation *op, Probe a, Probe b) {
  using namespace arith;
  comparesTags |= a.sort == Sort::Tag;
  if (a.sort == Sort::Truth ||
      (a.sort == Sort::Key && !agreesOnSign(isa<MaxUIOp, MinUIOp>(op))))
    return std::nullopt;
  if (isa<MaximumFOp, MinimumFOp>(op) && std::isunordered(a.value, b.value))
    return Probe{a.sort, kNaN};
  return Probe{a.sort, isa<MaximumFOp, MaxNumFOp, MaxSIOp, MaxUIOp>(op)
                           ? std::fmax(a.value, b.value)
                           : std::fmin(a.value, b.value)};
}

std::optional<Probe> Step::evaluate(Operation *op, ArrayRef<Probe> in) {
  using namespace arith;
  if (isa<math::IsNaNOp>(op))
    return Probe{Sort::Truth, double(std::isnan(in[0].value))};
  if (in.size() < 2 || in.back().sort != in[in.size() - 2].sort)
    return std::nullopt;
  Probe a = in[in.size() - 2], b = in.back();
  // A key of one bit is its own order, so logic on such keys is exact.
  auto logic = [&](bool value) -> std::optional<Probe> {
    if (a.sort == Sort::Tag || !op->getResult(0).getType().isInteger(1) ||
        (a.sort == Sort::Key && !agreesOnSign(true)))
      return std::nullopt;
    return Probe{a.sort, double(value)};
  };
  return TypeSwitch<Operation *, std::optional<Probe>>(op)
      .Case([&](SelectOp) -> std::optional<Probe> {
        if (in[0].sort != Sort::Truth)
          return std::nullopt;
        return in[0].value != 0 ? a : b;
      })
      .Case([&](CmpFOp cmp) {
        comparesTags |= a.sort == Sort::Tag;
        return Probe{Sort::Truth, double(applyCmpPredicate(cmp.getPredicate(),
                                                           APFloat(a.value),
                                                           APFloat(b.value)))};
      })
      .Case([&](CmpIOp cmp) { return compare(cmp, a, b); })
      .Case<MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp, MaxSIOp, MinSIOp,
            MaxUIOp, MinUIOp>([&](auto) { return pick(op, a, b); })
      .Case([&](AndIOp) { return logic(a.value != 0 && b.value != 0); })
      .Case([&](OrIOp) { return logic(a.value != 0 || b.value != 0); })
      .Case([&](XOrIOp) {
        return a.sort == Sort::Truth ? logic(a.value != b.value) : std::nullopt;
      })
      .Default(std::nullopt);
}

/// An offer is the first value that is compared with, or chosen instead of, an
/// accumulator.
void Step::findOffers(Operation &op) {
  if (op.getNumOperands() < 2)
    return;
  Value a = op.getOperands().take_back(2)[0], b = op.getOperands().back();
  if (nest.carried.contains(b))
    std::swap(a, b);
  if (nest.carried.contains(b))
    return;
  if (a == best && !key)
    key = b;
  if (a == tag && !offeredTag)
    offeredTag = b;
}

std::optional<Probe> Step::lookup(Value value) const {
  if (auto known = probes.find(value); known != probes.end())
    return known->second;
  if (nest.carried.contains(value) || !value.getType().isInteger(1))
    return std::nullopt;
  std::optional<int64_t> truth = nest.importer.get(value).asInteger();
  return truth ? std::optional(Probe{Sort::Truth, double(*truth)})
               : std::nullopt;
}

std::optional<double> Step::run(Value result, double newKey, double bestKey,
                                double newTag) {
  if (!llvm::hasNItemsOrLess(nest.body, kMaxOps))
    return std::nullopt;
  for (Operation &op : nest.body.without_terminator())
    findOffers(op);
  if (!key || (tag && (!offeredTag || offeredTag == key)))
    return std::nullopt;
  probes = {{key, {Sort::Key, newKey}}, {best, {Sort::Key, bestKey}}};
  if (tag) {
    probes[offeredTag] = {Sort::Tag, newTag};
    probes[tag] = {Sort::Tag, 0};
  }
  for (Operation &op : nest.body.without_terminator()) {
    SmallVector<Probe> in;
    for (Value operand : op.getOperands())
      if (std::optional<Probe> probe = lookup(operand))
        in.push_back(*probe);
    if (in.size() == op.getNumOperands() && op.getNumResults() == 1)
      if (std::optional<Probe> probe = evaluate(&op, in))
        probes.try_emplace(op.getResult(0), *probe);
  }
  std::optional<Probe> probe = lookup(result);
  if (!probe || probe->sort != (tag ? Sort::Tag : Sort::Key))
    return std::nullopt;
  return probe->value;
}

/// The order in which accumulator `number` keeps the best key, if it does.
static std::optional<Order> findOrder(const Accumulation &nest,
                                      unsigned number) {
  Step step(nest, nest.accumulator(number), nullptr);
  auto kept = [&](double newKey, double bestKey) {
    return step.run(nest.next(number), newKey, bestKey).value_or(-1);
  };
  double winner = kept(0, 1);
  if (winner < 0 || kept(1, 0) != winner)
    return std::nullopt;
  Order order{nest.get(step.key), winner == 0, step.isUnsigned.value_or(false),
              NaNRule::Spreads};
  if (!order.key.isFloat())
    return order;
  bool takesNaN = std::isnan(kept(kNaN, 0)),
       keepsNaN = std::isnan(kept(0, kNaN));
  if (takesNaN && !keepsNaN)
    return std::nullopt;
  if (!takesNaN)
    order.rule = keepsNaN ? NaNRule::Skipped : NaNRule::Replaced;
  return order;
}

/// `key` changed so that the best is the largest.
static Array ranked(ArrayBuilder &b, const Order &order, Array key) {
  if (!key.isFloat())
    key = order.isUnsigned ? (key.isBool() ? key : asUnsigned(b, key))
                           : asSigned(b, key);
  if (!order.isMin)
    return key;
  return key.isFloat() ? b.call(Function::Neg, key) : b.bitNot(key);
}

static Array bestKey(const Accumulation &nest, const Order &order,
                     const Array &start) {
  ArrayBuilder &b = nest.importer.builder;
  Array key = ranked(b, order, order.key), initial = ranked(b, order, start);
  Array lowest = identity(Combiner::Max, key.element());
  if (order.rule != NaNRule::Spreads) {
    Array number = b.equal(key, key);
    key = b.select(number, key, lowest);
    if (order.rule == NaNRule::Replaced) {
      Array any =
          b.reduce(Combiner::Or, mask(b, nest.live, number, number.integer(0)),
                   nest.reduced);
      initial = b.select(b.bitAnd(b.isNaN(initial), any), lowest, initial);
    }
  }
  key = mask(b, nest.live, key, lowest);
  Array best = b.max(b.reduce(Combiner::Max, key, nest.reduced), initial);
  if (order.isMin)
    best = best.isFloat() ? b.call(Function::Neg, best) : b.bitNot(best);
  return truncate(b, best, start.element());
}

/// The number of each step of the reduction.
static Array stepNumber(const Accumulation &nest) {
  Index number;
  for (unsigned dim : nest.reduced.set_bits())
    number = number * nest.shape[dim] + Index::variable(dim, nest.shape[dim]);
  return nest.importer.builder.iota(nest.shape, number);
}

/// The first or the last step at which `hit` holds, or a number that is no
/// step.
static Array findStep(const Accumulation &nest, const Array &hit, bool last) {
  ArrayBuilder &b = nest.importer.builder;
  Array number = stepNumber(nest);
  if (last)
    return b.reduce(Combiner::Max, b.select(hit, number, number.integer(-1)),
                    nest.reduced);
  Array count = number.integer(b.range(number).high + 1);
  Array left = b.select(hit, b.sub(count, number), number.integer(0));
  return b.sub(count, b.reduce(Combiner::Max, left, nest.reduced));
}

/// `array` at the given step of the reduction.
static Array atStep(const Accumulation &nest, const Array &array, Array step) {
  ArrayBuilder &b = nest.importer.builder;
  if (std::optional<Index> index = array.asIndex();
      index && index == stepNumber(nest).asIndex())
    return b.convert(step, array.element());
  Arrays subscripts(nest.shape.size());
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(nest.shape.size()))) {
    subscripts[dim] = b.position(nest.shape, dim);
    if (!nest.reduced.test(dim))
      continue;
    subscripts[dim] = b.mod(step, step.integer(nest.shape[dim]));
    step = b.quotient(step, step.integer(nest.shape[dim]));
  }
  return b.gather(array, subscripts);
}

namespace {

/// When a tag is replaced, other than by a better key.
struct TagRule {
  Array offered;
  bool onTie = false;
  bool onFirstNaN = false;
  bool onLaterNaN = false;
};

} // namespace

static std::optional<TagRule> findTagRule(const Accumulation &nest,
                                          const Order &order,
                                          unsigned keyNumber, unsigned number) {
  Step step(nest, nest.accumulator(keyNumber), nest.accumulator(number));
  auto takes = [&](double newKey, double bestKey) {
    return step.run(nest.next(number), newKey, bestKey).value_or(-1);
  };
  double better = order.isMin ? 0 : 1;
  if (takes(better, 1 - better) != 1 || takes(1 - better, better) != 0 ||
      takes(0, 0) != takes(1, 1) || nest.get(step.key) != order.key ||
      step.isUnsigned.value_or(order.isUnsigned) != order.isUnsigned)
    return std::nullopt;
  TagRule rule{nest.get(step.offeredTag), takes(0, 0) == 1};

  // The runs took a new tag to be above the kept one. Step numbers from 0 are,
  // except at the first step, where the two are the same.
  if (step.comparesTags) {
    std::optional<Index> offered = rule.offered.asIndex();
    if (!offered || offered != stepNumber(nest).asIndex() ||
        nest.get(nest.accumulator(number)).asInteger() != 0)
      return std::nullopt;
  }
  if (!order.key.isFloat())
    return rule;
  if (std::isnan(
          nest.get(nest.accumulator(keyNumber)).asFloat().value_or(kNaN)))
    return std::nullopt;
  rule.onFirstNaN = takes(kNaN, 0) == 1;
  if (order.rule != NaNRule::Spreads)
    return rule.onFirstNaN ? std::nullopt : std::optional(rule);
  rule.onLaterNaN = takes(kNaN, kNaN) == 1;
  if (takes(0, kNaN) != 0 || (rule.onLaterNaN && !rule.onFirstNaN))
    return std::nullopt;
  return rule;
}

static Array bestTag(const Accumulation &nest, const Order &order,
                     const TagRule &rule, const Array &startKey,
                     const Array &startTag) {
  ArrayBuilder &b = nest.importer.builder;
  // Were the key computed twice, it might round differently and never be found.
  Array key = ranked(b, order, b.stored(order.key));
  Array initial = ranked(b, order, startKey);
  Array lowest = identity(Combiner::Max, key.element());
  key = mask(b, nest.live, key, lowest);
  Array counts =
      identity(Combiner::And, IntegerType::get(b.loc.getContext(), 1));
  if (key.isFloat() && !rule.onFirstNaN)
    counts = order.rule == NaNRule::Spreads
                 ? b.less(stepNumber(nest), findStep(nest, b.isNaN(key), false))
                 : b.equal(key, key);
  counts = mask(b, nest.live, counts, counts.integer(0));

  Array best =
      b.reduce(Combiner::Max, b.select(counts, key, lowest), nest.reduced);
  Array hit = b.bitAnd(counts, b.equal(key, best)), step;
  if (rule.onFirstNaN && rule.onTie != rule.onLaterNaN) {
    step = findStep(nest, hit, rule.onTie);
    Array ofNaN = findStep(nest, b.isNaN(key), rule.onLaterNaN);
    step = b.select(b.isNaN(best), ofNaN, step);
  } else {
    step = findStep(nest, rule.onFirstNaN ? b.bitOr(hit, b.isNaN(key)) : hit,
                    rule.onTie);
  }
  Array found = atStep(nest, rule.offered, step);

  bool startsAtFirst =
      initial.constant == lowest.constant && startTag.constant &&
      startTag.constant ==
          b.read(rule.offered, {}, SmallVector<Index>(nest.shape.size()))
              .constant &&
      !rule.offered.varying().anyCommon(~nest.reduced);
  if (startsAtFirst && counts.constant)
    return found;
  Array loses = rule.onTie ? b.less(best, initial) : b.lessEqual(best, initial);
  if (rule.onTie)
    loses = b.bitOr(loses, b.less(step, step.integer(0)));
  return b.select(loses, startTag, found);
}

std::optional<Array> importing::reduceToExtremum(const Accumulation &nest,
                                                 unsigned number) {
  Array start = nest.get(nest.accumulator(number));
  if (std::optional<Order> order = findOrder(nest, number))
    return bestKey(nest, *order, start);
  for (unsigned other = 0; other < nest.size(); ++other) {
    std::optional<Order> order =
        other == number ? std::nullopt : findOrder(nest, other);
    if (!order)
      continue;
    if (std::optional<TagRule> rule = findTagRule(nest, *order, other, number))
      return bestTag(nest, *order, *rule, nest.get(nest.accumulator(other)),
                     start);
  }
  return std::nullopt;
}
