#include "Updates.h"

#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Stages.h"

using namespace mlir;
using namespace mlir::luminal;
using Ops = llvm::SmallSetVector<Operation *, 16>;

static IntegerAttr updatedBy(func::FuncOp function, unsigned result) {
  return function.getResultAttrOfType<IntegerAttr>(result, kUpdatesAttr);
}

std::optional<unsigned> luminal::updatingResult(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  if (!function || !function.getResAttrsAttr())
    return std::nullopt;
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    if (IntegerAttr updated = updatedBy(function, result);
        updated && updated.getValue() == argument.getArgNumber())
      return result;
  return std::nullopt;
}

LogicalResult luminal::verifyUpdates(func::FuncOp function) {
  DenseSet<uint64_t> taken;
  for (auto [result, type] : llvm::enumerate(function.getResultTypes())) {
    if (!function.getResultAttr(result, kUpdatesAttr))
      continue;
    auto fail = [&] {
      return emitError(function.getLoc(), "result ")
             << result << " has " << kUpdatesAttr << ", ";
    };
    IntegerAttr updated = updatedBy(function, result);
    if (!updated || updated.getValue().uge(function.getNumArguments()))
      return fail() << "which must be the position of an argument";
    uint64_t position = updated.getValue().getZExtValue();
    if (function.getArgumentTypes()[position] != type)
      return fail() << "but argument " << position << " is a "
                    << function.getArgumentTypes()[position] << ", not a "
                    << type;
    if (function.getArgAttr(position, kParameterAttr) ||
        !taken.insert(position).second)
      return fail() << "but argument " << position
                    << " is a parameter, or is updated twice";
    if (function.getResultAttr(result, kLiveAttr))
      return fail() << "so it cannot have " << kLiveAttr;
  }
  return success();
}

/// `last`, and the ops of its shape without loops that serve it alone. Users
/// come first.
static Ops privateOps(Operation *last) {
  auto shapeOf = [](Operation *op) {
    return cast<ShapedType>(op->getResult(0).getType()).getShape();
  };
  Ops ops;
  ops.insert(last);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value operand : ops[i]->getOperands())
      if (Operation *op = operand.getDefiningOp();
          op && (op->hasTrait<Pointwise>() || isa<GatherOp, ViewOp>(op)) &&
          shapeOf(op) == shapeOf(last) &&
          llvm::all_of(op->getUsers(),
                       [&](Operation *user) { return ops.contains(user); }))
        ops.insert(op);
  return ops;
}

/// Whether `ops` can write over `argument`: they read it only point by point,
/// and all else has read it before.
static bool canOverwrite(const Ops &ops, Value argument) {
  llvm::SmallPtrSet<Operation *, 16> aligned;
  for (Operation *op : ops)
    if (op->hasTrait<Pointwise>() &&
        (op == ops.front() ||
         llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return aligned.contains(user); })))
      aligned.insert(op);
  SmallVector<Value> pending{argument};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    for (Operation *user : value.getUsers()) {
      if (ops.contains(user) ? value != argument || !aligned.contains(user)
                             : !user->isBeforeInBlock(ops.front()))
        return false;
      if (isa<ViewOp>(user))
        pending.push_back(user->getResult(0));
    }
  }
  return true;
}

SmallVector<Update> luminal::isolateUpdates(func::FuncOp function) {
  SmallVector<Update> updates;
  SmallVector<OpOperand *> copied;
  Operation *end = function.front().getTerminator();
  for (OpOperand &result : end->getOpOperands()) {
    IntegerAttr updated = updatedBy(function, result.getOperandNumber());
    Operation *last = result.get().getDefiningOp();
    if (!updated || isa<LaunchOp>(last) ||
        cast<ShapedType>(result.get().getType()).getNumElements() == 0)
      continue;
    Value argument = function.getArgument(updated.getValue().getZExtValue());
    Ops ops = privateOps(last);
    if (llvm::none_of(argument.getUsers(),
                      [&](Operation *user) { return ops.contains(user); }) ||
        !canOverwrite(ops, argument)) {
      copied.push_back(&result);
      continue;
    }
    for (auto [user, op] : llvm::zip(ops, llvm::drop_begin(ops)))
      op->moveBefore(user);
    updates.push_back({ops.back(), last, argument});
  }
  // The others are all computed aside before the first is copied over.
  OpBuilder b(end);
  for (bool overwrites : {false, true}) {
    for (OpOperand *result : copied) {
      auto copy =
          ContiguousOp::create(b, result->get().getLoc(), result->get());
      result->set(copy);
      if (overwrites)
        updates.push_back({copy, copy, nullptr});
    }
  }
  return updates;
}
