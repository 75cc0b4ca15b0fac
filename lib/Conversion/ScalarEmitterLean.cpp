// Functions of f32 in a few of a GPU's own instructions. Its approximations of
// exp2, 1 / x and 1 / sqrt x are within 2 ulp, and that of tanh has 11 bits.

#include "ScalarEmitterLanes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::luminal;

/// A product, with a step of Newton's method where the result would show its
/// error. A quotient of `bf16` values is never that near to a tie.
static std::optional<Lanes> divideByConstant(Type element, Lanes x, Lanes y) {
  APFloat constant(0.0F);
  if (!matchPattern(y, m_ConstantFloat(&constant)) || !constant.isNormal() ||
      std::abs(ilogb(constant)) > 64)
    return std::nullopt;
  Lanes inverse = y.like(1 / constant.convertToDouble());
  Lanes quotient = x * inverse;
  if (element.isBF16() || constant.getExactInverse(nullptr))
    return quotient;
  Lanes better = mulAdd(mulAdd(-quotient, y, x), inverse, quotient);
  // The step makes a NaN of an infinity, and may lose the sign of a zero.
  return quotient.unless(better.compare(arith::CmpFPredicate::ONE, quotient),
                         better);
}

std::optional<Lanes> luminal::emitLeanOnGpu(Operation *op, Lanes x, Lanes y) {
  if (!x.isOnExactGpu() || !x.element().isF32())
    return std::nullopt;
  if (isa<RecipOp>(op))
    return roughQuotient(x.like(1), x);
  auto call = dyn_cast<CallOp>(op);
  if (!call)
    return std::nullopt;
  Type element = elementType(call);
  if (call.getCallee() == Function::Div)
    return divideByConstant(element, x, y);
  if (call.getCallee() == Function::Rsqrt)
    return x.apply<math::RsqrtOp>();
  if (call.getCallee() == Function::Tanh && element.isBF16())
    return x.apply<math::TanhOp>();
  return std::nullopt;
}
