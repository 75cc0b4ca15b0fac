#include "DotProducts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;

static int64_t bitsOf(Value vector) {
  auto type = cast<VectorType>(vector.getType());
  return type.getNumElements() * type.getElementTypeBitWidth();
}

static VectorType typeLike(Value vector, unsigned width) {
  return VectorType::get(bitsOf(vector) / width,
                         IntegerType::get(vector.getContext(), width));
}

static Value inLanesOf(ImplicitLocOpBuilder &b, unsigned width, Value vector) {
  return vector::BitCastOp::create(b, typeLike(vector, width), vector);
}

static Value shorts(ImplicitLocOpBuilder &b, Value like, int16_t number) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(typeLike(like, 16), number));
}

/// The intrinsic of 256 or 512 bits, whose result has lanes of `width`.
static Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef narrow,
                           StringRef wide, unsigned width,
                           ValueRange operands) {
  StringRef name = bitsOf(operands[0]) == 512 ? wide : narrow;
  return LLVM::CallIntrinsicOp::create(b, typeLike(operands[0], width),
                                       b.getStringAttr("llvm.x86." + name),
                                       operands)
      .getResult(0);
}

/// The sums of neighbouring products of 16-bit lanes, in 32 bits.
static Value multiplyShorts(ImplicitLocOpBuilder &b, Value x, Value y) {
  return callIntrinsic(b, "avx2.pmadd.wd", "avx512.pmaddw.d.512", 32, {x, y});
}

Value luminal::joinHalves(ImplicitLocOpBuilder &b, Value sums) {
  return multiplyShorts(b, inLanesOf(b, 16, sums), shorts(b, sums, 1));
}

/// The even and the odd bytes, in lanes of 16 bits.
static std::array<Value, 2> widen(ImplicitLocOpBuilder &b, Value words,
                                  bool isUnsigned) {
  Value both = inLanesOf(b, 16, words), eight = shorts(b, words, 8);
  if (isUnsigned)
    return {arith::AndIOp::create(b, both, shorts(b, words, 0xFF)),
            arith::ShRUIOp::create(b, both, eight)};
  Value raised = arith::ShLIOp::create(b, both, eight);
  return {arith::ShRSIOp::create(b, raised, eight),
          arith::ShRSIOp::create(b, both, eight)};
}

Value luminal::addDots(ImplicitLocOpBuilder &b, DotForm form, Operation *call,
                       ValueRange words, Value sums) {
  auto isUnsigned = [&](unsigned side) {
    return elementType(call->getOperand(side)).isUnsignedInteger();
  };
  if (form == DotForm::Widened) {
    std::array<Value, 2> first = widen(b, words[0], isUnsigned(0));
    for (auto [x, y] : llvm::zip(first, widen(b, words[1], isUnsigned(1))))
      sums = arith::AddIOp::create(b, sums, multiplyShorts(b, x, y));
    return sums;
  }
  Value x = inLanesOf(b, 8, words[isUnsigned(0) ? 0 : 1]),
        y = inLanesOf(b, 8, words[isUnsigned(0) ? 1 : 0]);
  if (form == DotForm::Whole)
    return callIntrinsic(b, "avx512.vpdpbusd.256", "avx512.vpdpbusd.512", 32,
                         {sums, x, y});
  Value pairs =
      callIntrinsic(b, "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512", 16, {x, y});
  if (form == DotForm::Pairs)
    return arith::AddIOp::create(b, sums,
                                 multiplyShorts(b, pairs, shorts(b, pairs, 1)));
  return inLanesOf(b, 32,
                   arith::AddIOp::create(b, inLanesOf(b, 16, sums), pairs));
}
