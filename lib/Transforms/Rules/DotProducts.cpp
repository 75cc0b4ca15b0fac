// The matrix unit for integers: a sum over the four bytes of two words is one
// call of `dot`, for which most devices have an instruction.

#include "Luminal/Dialect/Index.h"
#include "Luminal/Transforms/Rule.h"
#include "Precision.h"

using namespace mlir;
using namespace mlir::luminal;

/// What `term` is cast from, if it is a cast to an integer of `width` bits.
static Value castFrom(Value term, unsigned width) {
  auto cast = term ? term.getDefiningOp<CastOp>() : nullptr;
  return cast && elementType(term).isInteger(width) ? cast.getInput() : Value();
}

static bool isEightTimes(Value count, unsigned axis) {
  if (Value other = castFrom(count, 32))
    count = other;
  auto index = count.getDefiningOp<IndexOp>();
  return index && index.getSubscripts().getResult(0) ==
                      getAffineDimExpr(axis, count.getContext()) * 8;
}

/// If `factor` widens byte `axis` of a word: that word, and the type that gives
/// its bytes the same sign.
static std::pair<Value, Type> wordOf(Value factor, unsigned axis) {
  Value byte = castFrom(factor, 32), shifted = castFrom(byte, 8);
  auto shift = shifted ? shifted.getDefiningOp<CallOp>() : nullptr;
  if (!shift || shift.getCallee() != Function::ShiftRight ||
      !elementType(shifted).isInteger(32) ||
      digitsOf(shift.getOperand(0)).depth(axis) ||
      !isEightTimes(shift.getOperand(1), axis))
    return {};
  return {
      shift.getOperand(0),
      IntegerType::get(factor.getContext(), 32,
                       cast<IntegerType>(elementType(byte)).getSignedness())};
}

void luminal::useDotProducts(RegionOp region) {
  TermEditor editor(region, permit::kMatrix);
  for (Operation *op : editor.ops()) {
    auto sum = dyn_cast<SumReduceOp>(op);
    auto product = sum ? sum.getInput().getDefiningOp<MulOp>() : nullptr;
    if (!product || !elementType(sum).isSignlessInteger(32) ||
        sum->getNumOperands() > 1)
      continue;
    unsigned axis = ReduceOp(op).getAxis();
    std::array words = {wordOf(product.getLhs(), axis),
                        wordOf(product.getRhs(), axis)};
    const Axis &bytes = region.getAxes().getAxes()[axis];
    if (!words[0].first || !words[1].first || bytes.extent != 4 ||
        bytes.dynamic || sum.getOverAttr().getDigits() != DigitSet::of(axis))
      continue;
    editor.workOn(op);
    SmallVector<Value, 2> operands;
    for (auto [word, type] : words)
      operands.push_back(
          elementType(word) == type ? word : editor.convert(word, type));
    sum.replaceAllUsesWith(editor.call(Function::Dot, operands));
  }
}
