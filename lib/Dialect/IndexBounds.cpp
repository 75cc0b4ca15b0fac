#include "IndexBounds.h"

#include "Luminal/Dialect/Index.h"

#include <cmath>

using namespace mlir;
using namespace mlir::luminal;

double luminal::magnitudeBound(AffineExpr expr, ArrayRef<double> dimensions) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return std::abs(static_cast<double>(constant.getValue()));
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dimensions[dim.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  double lhs = magnitudeBound(binary.getLHS(), dimensions);
  double rhs = magnitudeBound(binary.getRHS(), dimensions);
  if (lhs >= kMaxIndexMagnitude)
    return lhs;
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return rhs;
  default:
    return lhs / rhs + 1;
  }
}

SmallVector<double> luminal::dimensionBounds(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector<6>(shape, [](int64_t extent) {
    return static_cast<double>(std::max<int64_t>(extent - 1, 1));
  });
}

bool luminal::isSafeIndexExpr(AffineExpr expr, ArrayRef<int64_t> shape) {
  return isIndexExpr(expr) &&
         magnitudeBound(expr, dimensionBounds(shape)) < kMaxIndexMagnitude;
}
