// Builders and verifiers of the terms that see a reduction while it runs.

#include "Luminal/Dialect/Ops.h"

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::luminal;

static Type scanType(Value input, ValueRange repair, TileAttr over) {
  DigitSet digits = digitsOf(input) | over.getDigits();
  for (Value operand : repair)
    digits |= digitsOf(operand);
  return TermType::get(elementType(input), digits);
}

void ScanOp::build(OpBuilder &builder, OperationState &state, ScanKind kind,
                   Value input, TileAttr over, ValueRange repair) {
  build(builder, state, scanType(input, repair, over), kind, input, repair,
        over, TileAttr(), MemoryAttr());
}

/// `over` must be up to `most` first digits of an axis, and the result must
/// vary along just those of that axis.
static LogicalResult verifySteps(Operation *op, TileAttr over, size_t most) {
  ArrayRef<TileDigit> loops = over.getLoops();
  if (loops.empty() || loops.size() > most ||
      over !=
          serialTile(op->getContext(), loops[0].digit.axis, 0, loops.size()))
    return op->emitOpError("must be over the first ")
           << (most > 1 ? "digits" : "digit") << " of one axis";
  if (digitsOf(op->getResult(0)).depth(loops[0].digit.axis) != loops.size())
    return op->emitOpError("must vary along ")
           << over << " and along no later digit of that axis";
  return verifyTypes(op);
}

LogicalResult luminal::verifyRepair(Operation *op, bool isSum,
                                    ValueRange repair) {
  if (repair.empty())
    return success();
  Type element = elementType(op->getResult(0));
  if (!isSum || !(element.isF32() || element.isF64()))
    return op->emitOpError("can repair only a sum of f32 or f64");
  if (repair.size() > 1 || elementType(repair.front()) != element)
    return op->emitOpError("takes one scale of ")
           << element << " as its repair";
  return success();
}

LogicalResult ScanOp::verify() {
  if (failed(verifySteps(*this, getOver(), kDigits)) ||
      failed(verifyTile(*this, getTileAttr())) ||
      failed(verifyRepair(*this, getKind() == ScanKind::Sum, getRepair())))
    return failure();
  return verifyResultType(*this, scanType(getInput(), getRepair(), getOver()));
}

LogicalResult PreviousOp::verify() {
  return success(succeeded(verifySteps(*this, getOver(), 1)) &&
                 succeeded(verifyTile(*this, getTileAttr())));
}

LogicalResult StretchOp::verify() {
  if (failed(verifySteps(*this, getOver(), 1)))
    return failure();
  Type element = elementType(getResult());
  if (!element.isF32() && !element.isF64())
    return emitOpError("must give f32 or f64");
  return verifyResultType(*this, TermType::get(element, getOver().getDigits()));
}
