// What the users of a loop nest ask of its parts.

#include "Luminal/LoopNest/LoopNest.h"

using namespace mlir;
using namespace mlir::luminal;

int64_t Buffer::stride(size_t position) const {
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > position;) {
    stride += i < padding.size() ? padding[i] : 0;
    stride *= i > position ? shape[i] : 1;
  }
  return stride;
}

Value luminal::matrixOperand(Value factor) {
  auto isHalf = [](Value term) {
    return elementType(term).isF16() || elementType(term).isBF16();
  };
  if (!elementType(factor).isF32())
    return isHalf(factor) ? factor : Value();
  auto cast = factor.getDefiningOp<CastOp>();
  return cast && isHalf(cast.getInput()) ? cast.getInput() : factor;
}

const Loop *Statement::transposedAlong() const {
  bool isPlainLoad = kind == Kind::Load && operands.empty() && !mayStray;
  if ((!isPlainLoad && kind != Kind::Store) || !home->is(Mapping::Lanes) ||
      address.stride(home->number) == 1)
    return nullptr;
  for (const Loop *loop = home->parent; loop->isFlat(); loop = loop->parent)
    if (address.stride(loop->number) == 1)
      return loop;
  return nullptr;
}

SmallVector<const Loop *> LoopNest::coreLoops() const {
  SmallVector<const Loop *> result;
  for (const Loop &loop : loops)
    if (loop.is(Mapping::Cores))
      result.push_back(&loop);
  return result;
}

bool luminal::addsUp(Operation *op) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan ? scan.getKind() == ScanKind::Sum : isa<SumReduceOp>(op);
}

TypedAttr luminal::reductionIdentity(bool isSum, Type element) {
  if (isSum)
    return Builder(element.getContext()).getZeroAttr(element);
  if (auto real = dyn_cast<FloatType>(element))
    return FloatAttr::get(real,
                          APFloat::getInf(real.getFloatSemantics(), true));
  unsigned width = element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element, width == 1 || element.isUnsignedInteger()
                                       ? APInt::getZero(width)
                                       : APInt::getSignedMinValue(width));
}
