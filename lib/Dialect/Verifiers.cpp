#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"
using namespace mlir;
using namespace mlir::luminal;
LogicalResult Exp2Op::verify() { return success(); }
OpFoldResult Exp2Op::fold(FoldAdaptor) { return {}; }
LogicalResult Log2Op::verify() { return success(); }
OpFoldResult Log2Op::fold(FoldAdaptor) { return {}; }
LogicalResult SinOp::verify() { return success(); }
OpFoldResult SinOp::fold(FoldAdaptor) { return {}; }
LogicalResult RecipOp::verify() { return success(); }
OpFoldResult RecipOp::fold(FoldAdaptor) { return {}; }
LogicalResult SqrtOp::verify() { return success(); }
OpFoldResult SqrtOp::fold(FoldAdaptor) { return {}; }
LogicalResult AddOp::verify() { return success(); }
OpFoldResult AddOp::fold(FoldAdaptor) { return {}; }
LogicalResult MulOp::verify() { return success(); }
OpFoldResult MulOp::fold(FoldAdaptor) { return {}; }
LogicalResult ModOp::verify() { return success(); }
OpFoldResult ModOp::fold(FoldAdaptor) { return {}; }
LogicalResult LessThanOp::verify() { return success(); }
OpFoldResult LessThanOp::fold(FoldAdaptor) { return {}; }
LogicalResult CallOp::verify() { return success(); }
OpFoldResult CallOp::fold(FoldAdaptor) { return {}; }
LogicalResult SumReduceOp::verify() { return success(); }
OpFoldResult SumReduceOp::fold(FoldAdaptor) { return {}; }
LogicalResult MaxReduceOp::verify() { return success(); }
OpFoldResult MaxReduceOp::fold(FoldAdaptor) { return {}; }
LogicalResult ContiguousOp::verify() { return success(); }
OpFoldResult ContiguousOp::fold(FoldAdaptor) { return {}; }
LogicalResult IotaOp::verify() { return success(); }
OpFoldResult IotaOp::fold(FoldAdaptor) { return {}; }
LogicalResult CastOp::verify() { return success(); }
OpFoldResult CastOp::fold(FoldAdaptor) { return {}; }
LogicalResult ViewOp::verify() { return success(); }
OpFoldResult ViewOp::fold(FoldAdaptor) { return {}; }
LogicalResult GatherOp::verify() { return success(); }
OpFoldResult GatherOp::fold(FoldAdaptor) { return {}; }
LogicalResult ScatterOp::verify() { return success(); }
LogicalResult ConstantOp::verify() { return success(); }
OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }
bool ViewOp::isTotal() {
  for (auto [expr, size] :
       llvm::zip(getMap().getResults(), getInput().getType().getShape()))
    if (!Index::from(expr, getType().getShape()).range().within(size))
      return false;
  return !getValid();
}
void LuminalDialect::getCanonicalizationPatterns(RewritePatternSet &) const {}
