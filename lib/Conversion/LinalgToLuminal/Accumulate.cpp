// Reductions by one associative operation.

#include "Accumulate.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

/// The most ops between an accumulator and its next value that are looked at.
constexpr unsigned kMaxChain = 8;

LogicalResult Accumulation::runIndependentOps() {
  for (unsigned number = 0; number < size(); ++number)
    carried.insert(accumulator(number));
  for (Operation &op : body.without_terminator()) {
    WalkResult reads = op.walk([&](Operation *inner) {
      bool any = llvm::any_of(inner->getOperands(), [&](Value operand) {
        return carried.contains(operand);
      });
      return any ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (reads.wasInterrupted())
      carried.insert(op.result_begin(), op.result_end());
    else if (failed(importer.run(&op)))
      return failure();
  }
  return success();
}

Array importing::mask(ArrayBuilder &builder, ArrayRef<Array> live, Array array,
                      const Array &fill) {
  for (const Array &test : live)
    array = builder.select(test, array, fill);
  return array;
}

static std::optional<Combiner> combinerOf(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<arith::AddFOp, arith::SubFOp>([](auto) { return Combiner::Add; })
      .Case<arith::AddIOp, arith::SubIOp>([](auto sum) {
        return sum.getType().isInteger(1) ? Combiner::Xor : Combiner::Add;
      })
      .Case<arith::MulFOp, arith::MulIOp>([](auto) { return Combiner::Mul; })
      .Case([](arith::AndIOp) { return Combiner::And; })
      .Case([](arith::OrIOp) { return Combiner::Or; })
      .Case([](arith::XOrIOp) { return Combiner::Xor; })
      .Default(std::nullopt);
}

namespace {

/// Finds the term that a value has combined with one accumulator.
struct TermFinder {
  /// The outer result is empty if there is no such term, and the array is null
  /// if the value is the accumulator itself.
  std::optional<Array> find(Value value, unsigned depth) {
    auto widened = value.getDefiningOp<arith::ExtFOp>();
    if ((widened ? widened.getIn() : value) == accumulator)
      return Array();
    Operation *op = value.getDefiningOp();
    if (!op || !nest.carried.contains(value) || depth > kMaxChain)
      return std::nullopt;
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return findInBranches(select, depth);

    std::optional<Combiner> own = combinerOf(op);
    if (!own || combiner.value_or(*own) != *own)
      return std::nullopt;
    combiner = own;
    Value chain = op->getOperand(0), other = op->getOperand(1);
    bool subtracts = isa<arith::SubFOp, arith::SubIOp>(op);
    if (nest.carried.contains(other) && !subtracts)
      std::swap(chain, other);
    std::optional<Array> before =
        nest.carried.contains(other) ? std::nullopt : find(chain, depth + 1);
    if (!before)
      return std::nullopt;
    ArrayBuilder &b = nest.importer.builder;
    Array term = nest.get(other);
    if (subtracts && own == Combiner::Add)
      term = b.call(Function::Neg, term);
    return before->type ? b.combine(*own, *before, term) : term;
  }

  std::optional<Array> findInBranches(arith::SelectOp select, unsigned depth) {
    if (nest.carried.contains(select.getCondition()))
      return std::nullopt;
    std::optional<Array> yes = find(select.getTrueValue(), depth + 1);
    std::optional<Array> no = find(select.getFalseValue(), depth + 1);
    if (!yes || !no || !combiner)
      return std::nullopt;
    Array nothing = identity(*combiner, convertElementType(select.getType()));
    return nest.importer.builder.select(nest.get(select.getCondition()),
                                        yes->type ? *yes : nothing,
                                        no->type ? *no : nothing);
  }

  const Accumulation &nest;
  Value accumulator;
  std::optional<Combiner> combiner;
};

} // namespace

std::optional<Contribution>
importing::matchContribution(const Accumulation &nest, unsigned number) {
  Value next = nest.next(number);
  if (auto rounded = next.getDefiningOp<arith::TruncFOp>())
    next = rounded.getIn();
  if (!convertElementType(next.getType()))
    return std::nullopt;
  TermFinder finder{nest, nest.accumulator(number)};
  std::optional<Array> term = finder.find(next, 0);
  if (!term || !term->type || !finder.combiner)
    return std::nullopt;
  return Contribution{*finder.combiner,
                      mask(nest.importer.builder, nest.live, *term,
                           identity(*finder.combiner, term->element()))};
}

std::optional<Array> importing::reduceAtOnce(const Accumulation &nest,
                                             unsigned number) {
  ArrayBuilder &b = nest.importer.builder;
  Array initial = nest.get(nest.accumulator(number));
  if (nest.next(number) == nest.accumulator(number))
    return initial;
  if (!nest.carried.contains(nest.next(number))) {
    if (!nest.live.empty())
      return std::nullopt;
    SmallVector<Index> last = positions(nest.shape);
    for (unsigned dim : nest.reduced.set_bits())
      last[dim] = nest.shape[dim] - 1;
    return b.read(nest.get(nest.next(number)), nest.shape, last);
  }
  std::optional<Contribution> step = matchContribution(nest, number);
  if (!step)
    return reduceToExtremum(nest, number);
  Array total = b.reduce(step->combiner, step->term, nest.reduced);
  total = b.combine(step->combiner, total, b.convert(initial, total.element()));
  return b.convert(total, initial.element());
}
