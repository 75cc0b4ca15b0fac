// Computes a value again where it is next needed, in place of keeping it.

#include "Bytes.h"
#include "Luminal/Transforms/Stages.h"
#include "Prepare.h"

using namespace mlir;
using namespace mlir::luminal;

/// Uses that are at most this many ops apart share one copy of a value.
constexpr int64_t kNear = 24;
/// The most ops that are copied for one value.
constexpr size_t kMostOps = 200;

namespace {

class Recomputer {
public:
  Recomputer(Block &body, double effort) : body(body), effort(effort) {}
  bool run();

private:
  /// The ops that lead to a value, and the kept values that they start from.
  struct Cone {
    double work = 0;
    SmallVector<Value> leaves;
  };
  struct Life {
    int64_t last = 0;
    /// The ops for which it waits between distant uses.
    int64_t idle = 0;
    /// Those that use it, directly or through views.
    SmallVector<Operation *, 2> readers;
  };

  void measureLives();
  Cone coneOf(Value value) const;
  bool shouldKeep(Value value);
  Value copyFor(Value value, OpBuilder &builder, int64_t now);

  Block &body;
  double effort;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, int64_t> times;
  DenseMap<Value, Life> lives;
  DenseSet<Value> kept;
  /// The latest copy of a value, and when that was last used.
  DenseMap<Value, std::pair<Value, int64_t>> copies;
  bool copiedWork = false;
};

} // namespace

static bool isGiven(Value value) {
  return isa<BlockArgument>(value) || value.getDefiningOp<ConstantOp>();
}

void Recomputer::measureLives() {
  int64_t now = 0;
  for (Operation &op : body) {
    ops.push_back(&op);
    now += !isa<ViewOp, ConstantOp>(op);
    times[&op] = now;
    if (isa<ViewOp>(op))
      continue;
    for (Value operand : op.getOperands()) {
      Life &life = lives[behindViews(operand)];
      if (now - life.last > kNear)
        life.idle += now - life.last;
      life.last = now;
      if (life.readers.empty() || life.readers.back() != &op)
        life.readers.push_back(&op);
    }
    for (Value result : op.getResults())
      lives[result].last = now;
  }
}

Recomputer::Cone Recomputer::coneOf(Value value) const {
  Cone cone;
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (i == kMostOps)
      return {INFINITY};
    if (kept.contains(reached[i])) {
      cone.leaves.push_back(reached[i]);
      continue;
    }
    Operation *op = reached[i].getDefiningOp();
    cone.work += elementsOf(ReduceOp(op) ? op->getOperand(0) : reached[i]);
    for (Value operand : op->getOperands())
      if (Value source = behindViews(operand); !isGiven(source))
        reached.insert(source);
  }
  return cone;
}

bool Recomputer::shouldKeep(Value value) {
  const Life life = lives.lookup(value);
  if (isa<ContiguousOp, LaunchOp>(value.getDefiningOp()) ||
      llvm::is_contained(life.readers, body.getTerminator()))
    return true;
  // Its one reader, which is no larger, can be kept in its place.
  if (!life.idle && life.readers.size() == 1 &&
      !isa<LaunchOp>(life.readers.front()) &&
      bytesOf(life.readers.front()->getResult(0)) <= bytesOf(value))
    return false;
  Cone cone = coneOf(value);
  if (cone.work > effort * elementsOf(value))
    return true;
  if (!life.idle)
    return false;
  // In bytes times ops. An even trade may pay for the next value too.
  constexpr double kNearTie = 1.25;
  double longer = 0;
  for (Value leaf : cone.leaves)
    longer +=
        bytesOf(leaf) *
        static_cast<double>(std::max<int64_t>(life.last - lives[leaf].last, 0));
  if (longer > kNearTie * bytesOf(value) * static_cast<double>(life.idle))
    return true;
  for (Value leaf : cone.leaves)
    lives[leaf].last = std::max(lives[leaf].last, life.last);
  return false;
}

Value Recomputer::copyFor(Value value, OpBuilder &builder, int64_t now) {
  Value source = behindViews(value);
  if (isGiven(source) || kept.contains(source))
    return value;
  auto [copy, used] = copies.lookup(value);
  Operation *op = value.getDefiningOp();
  // A view costs nothing, and must follow the latest copy of its input.
  if (isa<ViewOp>(op) || now - used > kNear) {
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, copyFor(operand, builder, now));
    if (!isa<ViewOp>(op) || operands.lookup(op->getOperand(0)) !=
                                copy.getDefiningOp()->getOperand(0))
      copy = builder.clone(*op, operands)->getResult(0);
    copiedWork |= copy != value && !isa<IotaOp>(source.getDefiningOp());
  }
  copies[value] = {copy, now};
  return copy;
}

bool Recomputer::run() {
  measureLives();
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (!isa<ViewOp, ConstantOp>(op) && shouldKeep(result))
        kept.insert(result);
  // Copies are made of the ops as they were, so these change last.
  SmallVector<std::pair<OpOperand *, Value>> changes;
  for (Operation *op : ops) {
    OpBuilder builder(op);
    if (!isa<ViewOp>(op))
      for (OpOperand &operand : op->getOpOperands())
        changes.emplace_back(&operand,
                             copyFor(operand.get(), builder, times[op]));
    for (Value result : op->getResults())
      copies[result] = {result, times[op]};
  }
  for (auto [operand, value] : changes)
    operand->set(value);
  return copiedWork;
}

FailureOr<bool> luminal::recompute(ModuleOp module, int64_t effort) {
  bool changed = false;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    // This stores the sums whose rounding must not differ between two uses.
    if (failed(prepareForPartition(function)))
      return failure();
    changed |= Recomputer(function.front(), static_cast<double>(effort)).run();
  }
  return changed;
}
