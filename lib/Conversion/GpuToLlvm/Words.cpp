// A register holds two 16-bit elements. LLVM would take them apart and put them
// together with moves of their own, which cost more than the conversions.

#include "../ScalarEmitterLanes.h"
#include "Vendor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;

static Value withoutBitcast(Value value) {
  auto bitcast = value.getDefiningOp<arith::BitcastOp>();
  return bitcast ? bitcast.getIn() : value;
}

/// The type of the same bits as words, or null unless `type` has whole pairs.
static VectorType wordsOf(VectorType type) {
  if (type.getRank() != 1 || type.getNumElements() % 2 ||
      !type.getElementType().isIntOrFloat() ||
      type.getElementTypeBitWidth() != 16)
    return {};
  return VectorType::get(type.getNumElements() / 2,
                         IntegerType::get(type.getContext(), 32));
}

/// The rounding of an `f32` that gives the bits of `value`, if there is one.
static arith::TruncFOp roundingOf(Value value) {
  auto rounding = withoutBitcast(value).getDefiningOp<arith::TruncFOp>();
  return rounding && rounding.getIn().getType().isF32() ? rounding : nullptr;
}

/// The word whose upper half is the `bf16`, and whose lower half is zero.
static Lanes widen(ImplicitLocOpBuilder &b, Lanes x, const Vendor &vendor) {
  if (arith::TruncFOp rounding = roundingOf(x);
      rounding && rounding.getType().isBF16())
    if (Value word = vendor.roundPair(b, x.element(),
                                      x.holding(rounding.getIn()).like(0),
                                      rounding.getIn()))
      return x.holding(word);
  auto extract = withoutBitcast(x).getDefiningOp<vector::ExtractOp>();
  VectorType type = extract && !extract.hasDynamicPosition()
                        ? wordsOf(extract.getSourceVectorType())
                        : nullptr;
  if (!type)
    return x.bits().to<arith::ExtUIOp>(b.getI32Type()) << 16;
  int64_t lane = extract.getStaticPosition().front();
  Lanes word = x.make<vector::ExtractOp>(
      Value(vector::BitCastOp::create(b, type, extract.getSource())), lane / 2);
  return lane % 2 ? word & ~0xFFFF : word << 16;
}

static Value pack(ImplicitLocOpBuilder &b, vector::FromElementsOp op,
                  const Vendor &vendor) {
  VectorType type = wordsOf(op.getType());
  ValueRange elements = op.getElements();
  if (!type || llvm::none_of(elements, roundingOf))
    return {};
  SmallVector<Value> words;
  for (size_t i = 0; i < elements.size(); i += 2) {
    arith::TruncFOp low = roundingOf(elements[i]),
                    high = roundingOf(elements[i + 1]);
    Value word;
    if (low && high && low.getType() == high.getType())
      word = vendor.roundPair(b, low.getType(), low.getIn(), high.getIn());
    if (!word)
      word = LLVM::BitcastOp::create(
          b, b.getI32Type(),
          vector::FromElementsOp::create(
              b, VectorType::get(2, elements[i].getType()),
              elements.slice(i, 2)));
    words.push_back(word);
  }
  return vector::BitCastOp::create(
      b, op.getType(), vector::FromElementsOp::create(b, type, words));
}

Value luminal::emitWithWords(ImplicitLocOpBuilder &b, Operation *op,
                             const Vendor &vendor) {
  if (auto elements = dyn_cast<vector::FromElementsOp>(op))
    return pack(b, elements, vendor);
  auto extend = dyn_cast<arith::ExtFOp>(op);
  if (!extend || !extend.getIn().getType().isBF16() ||
      !extend.getType().isF32())
    return {};
  return widen(b, Lanes(b, b.getLoc(), extend.getIn()), vendor)
      .bitcast(extend.getType());
}
