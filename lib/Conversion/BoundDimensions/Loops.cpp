// The `linalg` dialect. Loops run to their bounds, and the importer masks those
// that `luminal.live` names.

#include "Bounder.h"

#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::luminal::bounding {

/// Each loop has the size of an axis that it indexes, a constant one if any.
static FailureOr<Shape> findLoops(Bounder &bounder, linalg::LinalgOp op) {
  SmallVector<std::optional<Size>> found(op.getNumLoops());
  for (auto [operand, map] :
       llvm::zip_equal(op->getOperands(), op.getIndexingMapsArray())) {
    if (map.getNumSymbols() > 0)
      return refuse(op) << "an indexing map has symbols";
    for (auto [expr, size] :
         llvm::zip(map.getResults(), bounder.shapeOf(operand)))
      if (auto dim = dyn_cast<AffineDimExpr>(expr);
          dim && (!found[dim.getPosition()] || size.asConstant()))
        found[dim.getPosition()] = size;
  }
  Shape loops;
  for (const std::optional<Size> &size : found) {
    if (!size)
      return refuse(op) << "no operand gives the size of one of its loops";
    loops.push_back(*size);
  }
  return loops;
}

/// As MLIR's verifier does for static shapes, this checks the subscripts that
/// are not a loop's index at the first and the last step.
static LogicalResult fitOperand(Bounder &bounder, OpOperand &operand,
                                AffineMap map, ArrayRef<Size> loops) {
  SizeTable &sizes = bounder.sizes;
  Shape shape = bounder.shapeOf(operand.get()), first(loops.size()), last;
  Size runs = 1;
  for (const Size &size : loops) {
    last.push_back(size - 1);
    runs = runs * sizes.atLeast(size, 1);
  }
  for (auto [expr, size] : llvm::zip(map.getResults(), shape)) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
      size = loops[dim.getPosition()];
      continue;
    }
    for (const Shape *step : {&first, &last}) {
      std::optional<Size> place = evaluate(sizes, expr, loops.size(), *step);
      if (!place)
        return refuse(operand.getOwner())
               << "an indexing map divides by what is not positive";
      if (failed(bounder.requireAtLeast(
              operand.getOwner(), runs * (size - 1 - *place), 0,
              "the subscript " + sizes.print(*place) + " to be below " +
                  sizes.print(size))))
        return failure();
    }
  }
  return bounder.conform(operand, shape);
}

static LogicalResult boundNest(Bounder &bounder, linalg::LinalgOp op) {
  FailureOr<Shape> loops = findLoops(bounder, op);
  if (failed(loops))
    return failure();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [operand, map] : llvm::zip_equal(op->getOpOperands(), maps))
    if (failed(fitOperand(bounder, operand, map, *loops)))
      return failure();

  // A step beyond a size does no harm if it writes to the padding alone.
  Shape masked(loops->size());
  for (OpResult result : op->getResults()) {
    OpOperand &output = *op.getDpsInitOperand(result.getResultNumber());
    bounder.setShape(result, bounder.shapeOf(output.get()));
    for (auto [dim, size] : llvm::enumerate(*loops))
      if (!size.asConstant() &&
          !llvm::is_contained(maps[output.getOperandNumber()].getResults(),
                              getAffineDimExpr(dim, op.getContext())))
        masked[dim] = size;
  }
  if (masked != Shape(loops->size()))
    op->setAttr(kLiveAttr, bounder.liveAttr(masked));
  if (llvm::any_of(masked, [&](const Size &size) {
        return !size.asConstant() && bounder.sizes.span(size).low <= 0;
      }))
    op->setAttr("luminal.may_be_empty", bounder.builder.getUnitAttr());
  llvm::SaveAndRestore nest(bounder.loops, *loops);
  return bounder.visitRegions(op);
}

static LogicalResult boundSoftmax(Bounder &bounder, linalg::SoftmaxOp op) {
  Shape shape = bounder.shapeOf(op->getOperand(0)), masked(shape.size());
  if (failed(bounder.conform(op->getOpOperand(1), shape)))
    return failure();
  masked[op.getDimension()] = shape[op.getDimension()];
  Operation *copy = bounder.builder.clone(*op);
  copy->setAttr(kLiveAttr, bounder.liveAttr(masked));
  bounder.setShape(copy->getResult(0), shape);
  return bounder.replace(op, copy->getResults());
}

std::optional<LogicalResult> boundLinalgOp(Bounder &bounder, Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    if (index.getDim() < bounder.loops.size())
      bounder.indices[index.getResult()] = bounder.loops[index.getDim()];
    return success();
  }
  if (op->getNumResults() == 0)
    return std::nullopt;
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return boundSoftmax(bounder, softmax);
  if (auto nest = dyn_cast<linalg::LinalgOp>(op))
    return boundNest(bounder, nest);
  return std::nullopt;
}

} // namespace mlir::luminal::bounding
