// Visiting ops: control flow, elementwise ops, and those that are not known.

#include "Bounder.h"

#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::luminal::bounding {

LogicalResult Bounder::visit(Block &block) {
  llvm::SaveAndRestore nested(depth, depth + 1);
  if (depth > importing::kMaxDepth)
    return refuse(block.getParentOp())
           << "calls and regions nest deeper than the limit of "
           << importing::kMaxDepth;
  for (Operation &op : llvm::make_early_inc_range(block))
    if (!op.hasTrait<OpTrait::IsTerminator>() && failed(visit(&op)))
      return failure();
  return success();
}

LogicalResult Bounder::visitRegions(Operation *op) {
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(visit(block)))
        return failure();
  return success();
}

LogicalResult Bounder::visit(Operation *op) {
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  // No op may claim masks that were not derived here.
  op->removeAttr(kLiveAttr);
  for (auto bound : {boundNumberOp, boundTensorOp, boundLinalgOp})
    if (std::optional<LogicalResult> outcome = bound(*this, op))
      return *outcome;
  if (isa<scf::IfOp>(op))
    return visitBranches(op);
  if (isa<scf::ForOp>(op))
    return visitLoop(op);
  if (auto call = dyn_cast<func::CallOp>(op))
    return inlineCall(call);
  return op->hasTrait<OpTrait::Elementwise>() ? visitElementwise(op)
                                              : visitOther(op);
}

LogicalResult Bounder::visitElementwise(Operation *op) {
  std::optional<Shape> common;
  for (Value operand : op->getOperands()) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    Shape shape = shapeOf(operand);
    common = common.value_or(shape);
    for (auto [size, own] : llvm::zip(*common, shape))
      if (own.asConstant())
        size = own;
  }
  if (!common)
    return visitOther(op);
  for (OpOperand &operand : op->getOpOperands())
    if (isa<TensorType>(operand.get().getType()) &&
        failed(conform(operand, *common)))
      return failure();
  Operation *copy = builder.clone(*op);
  for (Value result : copy->getResults())
    setShape(result, *common);
  return replace(op, copy->getResults());
}

LogicalResult Bounder::visitOther(Operation *op) {
  auto isPadded = [&](Value value) {
    return isDynamic(value.getType()) || shapes.contains(value);
  };
  auto check = [&](ValueRange values) -> LogicalResult {
    if (llvm::any_of(values, isPadded))
      return refuse(op) << "it is not supported with a dynamic dimension";
    return success();
  };
  if (failed(check(op->getOperands())) || failed(check(op->getResults())))
    return failure();
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(check(block.getArguments())) || failed(visit(block)) ||
          (!block.empty() && failed(check(block.back().getOperands()))))
        return failure();
  return success();
}

/// Replaces `op` by the ops of `block`, which it holds.
LogicalResult Bounder::inlineBlock(Operation *op, Block &block) {
  if (failed(visit(block)))
    return failure();
  Operation &end = block.back();
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         block.getOperations(), block.begin(),
                                         end.getIterator());
  return replace(op, Values(end.getOperands()));
}

/// The importer inlines the calls that have static types.
LogicalResult Bounder::inlineCall(func::CallOp call) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      scope, call.getCalleeAttr());
  if (!callee || !callee.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(callee.front().back()) ||
      (llvm::none_of(callee.getArgumentTypes(), isDynamic) &&
       llvm::none_of(callee.getResultTypes(), isDynamic)))
    return visitOther(call);
  if (callee == scope)
    return refuse(call) << "@" << callee.getName() << " calls itself";
  callee.walk([&](Operation *) { --opsLeft; });
  if (opsLeft < 0)
    return refuse(call) << "inlining adds more than the limit of "
                        << importing::kMaxAddedOps << " operations";

  call.getContext()->loadDialect<scf::SCFDialect>();
  auto holder = scf::ExecuteRegionOp::create(builder, call.getResultTypes());
  IRMapping mapping;
  mapping.map(callee.getArguments(), call.getOperands());
  callee.getBody().cloneInto(&holder.getRegion(), mapping);
  call->replaceAllUsesWith(holder);
  replaced.push_back(call);
  return inlineBlock(holder, holder.getRegion().front());
}

LogicalResult Bounder::visitBranches(Operation *op) {
  std::optional<Size> condition = numberOf(op->getOperand(0));
  if (condition && condition->asConstant()) {
    Region &taken = op->getRegion(*condition == 0 ? 1 : 0);
    return taken.empty() ? replace(op, {}) : inlineBlock(op, taken.front());
  }
  if (failed(visitRegions(op)))
    return failure();
  for (OpResult result : op->getResults()) {
    if (!isa<TensorType>(result.getType()))
      continue;
    unsigned number = result.getResultNumber();
    Operation &yes = op->getRegion(0).front().back();
    Operation &no = op->getRegion(1).front().back();
    Shape shape = shapeOf(yes.getOperand(number));
    builder.setInsertionPoint(&no);
    if (failed(conform(no.getOpOperand(number), shape)))
      return failure();
    setShape(result, shape);
  }
  return success();
}

LogicalResult Bounder::visitLoop(Operation *op) {
  auto loop = cast<scf::ForOp>(op);
  for (auto [start, state, result] : llvm::zip_equal(
           loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults())) {
    if (isa<TensorType>(start.getType())) {
      setShape(state, shapeOf(start));
      setShape(result, shapeOf(start));
    }
  }
  if (failed(visitRegions(op)))
    return failure();
  Operation &end = loop.getBody()->back();
  builder.setInsertionPoint(&end);
  for (auto [next, result] :
       llvm::zip_equal(end.getOpOperands(), loop.getResults()))
    if (failed(conform(next, shapeOf(result))))
      return failure();
  return success();
}

} // namespace mlir::luminal::bounding
