// Simplifications that need a new op: arithmetic on positions becomes one iota,
// and a gather at such positions becomes a view.

#include "Folders.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::luminal;

static LogicalResult replaceWithIota(Operation *op, const Index &index,
                                     PatternRewriter &rewriter) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  AffineMap map = toIndexMap(index, type);
  if (!map || !holds(type.getElementType(), index.range()))
    return failure();
  rewriter.replaceOpWithNewOp<IotaOp>(op, type, map);
  return success();
}

static std::optional<Index> multiply(const Index &a, const Index &b) {
  if (!b.parts().empty())
    return a.parts().empty() ? multiply(b, a) : std::nullopt;
  double largest = std::max(std::abs(a.range().low), std::abs(a.range().high));
  if (largest * static_cast<double>(std::abs(b.constant())) > 0x1p48)
    return std::nullopt;
  return a * b.constant();
}

/// What `op` gives for operands `a` and `b`, if an index expression can say.
static std::optional<Index> combine(Operation *op, const Index &a,
                                    const Index &b) {
  // The ops truncate and index expressions floor.
  bool floors = a.range().low >= 0 && b.parts().empty() && b.constant() > 0;
  if (isa<CastOp>(op))
    return a;
  if (isa<AddOp>(op))
    return a + b;
  if (isa<MulOp>(op))
    return multiply(a, b);
  if (isa<ModOp>(op))
    return floors ? std::optional(a.mod(b.constant())) : std::nullopt;
  switch (cast<CallOp>(op).getCallee()) {
  case Function::Neg:
    return a * -1;
  case Function::Sub:
    return a + b * -1;
  case Function::Quotient:
    return floors ? std::optional(a.floorDiv(b.constant())) : std::nullopt;
  default:
    return std::nullopt;
  }
}

template <typename Op>
static LogicalResult mergeIotas(Op op, PatternRewriter &rewriter) {
  Type element = elementType(op);
  if (isa<TermType>(op.getType()) || !element.isInteger() ||
      element.isInteger(1))
    return failure();
  std::optional<Index> a = indexOf(op->getOperands().front());
  std::optional<Index> b = indexOf(op->getOperands().back());
  std::optional<Index> result = a && b ? combine(op, *a, *b) : std::nullopt;
  return result ? replaceWithIota(op, *result, rewriter) : failure();
}

static LogicalResult viewOfIota(ViewOp view, PatternRewriter &rewriter) {
  auto iota = view.getInput().getDefiningOp<IotaOp>();
  if (!iota || !view.isTotal())
    return failure();
  auto composed = composeWithView(iota.getMap(), view);
  return composed ? replaceWithIota(view, composed->front(), rewriter)
                  : failure();
}

static LogicalResult gatherAsView(GatherOp gather, PatternRewriter &rewriter) {
  SmallVector<Index> subscripts;
  for (auto [operand, extent] :
       llvm::zip(gather.getIndices(), gather.getInput().getType().getShape())) {
    std::optional<Index> index = extent == 1 ? Index() : indexOf(operand);
    if (index && index->parts().empty() && extent > 0)
      index = std::clamp<int64_t>(index->constant(), 0, extent - 1);
    if (!index || !index->range().within(extent))
      return failure();
    subscripts.push_back(*index);
  }
  AffineMap map = toIndexMap(subscripts, gather.getType());
  if (!map)
    return failure();
  rewriter.replaceOpWithNewOp<ViewOp>(gather, gather.getType(),
                                      gather.getInput(), map, IntegerSetAttr(),
                                      TypedAttr());
  return success();
}

static LogicalResult emptyScatter(ScatterOp scatter,
                                  PatternRewriter &rewriter) {
  if (scatter.getInput().getType().getNumElements() != 0 &&
      scatter.getType().getNumElements() != 0)
    return failure();
  rewriter.replaceOpWithNewOp<ConstantOp>(scatter,
                                          denseOf(scatter.getType(), Scalar()));
  return success();
}

void LuminalDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add(mergeIotas<AddOp>)
      .add(mergeIotas<MulOp>)
      .add(mergeIotas<ModOp>)
      .add(mergeIotas<CastOp>)
      .add(mergeIotas<CallOp>)
      .add(viewOfIota)
      .add(gatherAsView)
      .add(emptyScatter);
}
