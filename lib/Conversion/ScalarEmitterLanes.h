// Arith ops written as formulas, on scalars and vectors alike.

#ifndef LUMINAL_LIB_CONVERSION_SCALAREMITTERLANES_H
#define LUMINAL_LIB_CONVERSION_SCALAREMITTERLANES_H

#include "Luminal/Dialect/Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::luminal {

/// What the code may rely on. An exact GPU follows IEEE 754 as a CPU does, but
/// has no library.
enum class Arithmetic : uint8_t { Cpu, Vulkan, ExactGpu };

/// A scalar or a vector, with the builder that operations on it use. A number
/// in a formula takes the type of the value beside it. Integers are signed, and
/// comparisons of floats are false for NaN.
class Lanes {
public:
  Lanes(OpBuilder &builder, Location loc, Value value,
        Arithmetic arithmetic = Arithmetic::Cpu)
      : b(&builder), loc(loc), value(value), arithmetic(arithmetic) {}
  operator Value() const { return value; }
  OpBuilder &builder() const { return *b; }
  bool isOnGpu() const { return arithmetic != Arithmetic::Cpu; }
  bool isOnVulkan() const { return arithmetic == Arithmetic::Vulkan; }
  bool isOnExactGpu() const { return arithmetic == Arithmetic::ExactGpu; }
  /// Whether `max` and `min` that keep a NaN may be one instruction each.
  bool hasExtremes() const { return isOnExactGpu() && element().isF32(); }
  /// Another value of the same kernel.
  Lanes holding(Value other) const { return {*b, loc, other, arithmetic}; }

  Type element() const { return getElementTypeOrSelf(value); }
  unsigned width() const { return element().getIntOrFloatBitWidth(); }
  bool isFloat() const { return isa<FloatType>(element()); }
  /// As many lanes of another type.
  Type typeWith(Type other) const {
    auto vector = dyn_cast<VectorType>(value.getType());
    return vector ? vector.clone(other) : other;
  }

  template <typename Op, typename... Args>
  Lanes make(Args... args) const {
    return holding(Op::create(*b, loc, args...)->getResult(0));
  }
  template <typename Op>
  Lanes apply() const {
    return make<Op>(value);
  }
  /// The cast `Op` to lanes of `other`, unless they are that already.
  template <typename Op>
  Lanes to(Type other) const {
    return other == element() ? *this : make<Op>(typeWith(other), value);
  }
  Lanes bitcast(Type other) const { return to<arith::BitcastOp>(other); }
  Lanes bits() const { return bitcast(b->getIntegerType(width())); }

  /// `number` in as many lanes.
  Lanes splat(TypedAttr number) const {
    if (auto vector = dyn_cast<VectorType>(typeWith(number.getType())))
      number = DenseElementsAttr::get(vector, ArrayRef<Attribute>(number));
    return make<arith::ConstantOp>(number);
  }
  Lanes like(const APInt &number) const {
    return splat(b->getIntegerAttr(element(), number));
  }
  Lanes like(double number) const {
    if (isFloat())
      return splat(b->getFloatAttr(element(), number));
    return like(APInt(64, static_cast<int64_t>(number)).trunc(width()));
  }
  Lanes like(Lanes other) const { return other; }

  Lanes operator+(const auto &y) const {
    return either<arith::AddFOp, arith::AddIOp>(like(y));
  }
  Lanes operator-(const auto &y) const {
    return either<arith::SubFOp, arith::SubIOp>(like(y));
  }
  Lanes operator*(const auto &y) const {
    return either<arith::MulFOp, arith::MulIOp>(like(y));
  }
  Lanes operator-() const {
    return isFloat() ? apply<arith::NegFOp>() : like(0) - *this;
  }
  Lanes operator/(const auto &y) const { return with<arith::DivFOp>(y); }
  Lanes operator&(const auto &y) const { return with<arith::AndIOp>(y); }
  Lanes operator|(const auto &y) const { return with<arith::OrIOp>(y); }
  Lanes operator^(const auto &y) const { return with<arith::XOrIOp>(y); }
  Lanes operator<<(const auto &y) const { return with<arith::ShLIOp>(y); }
  Lanes operator>>(const auto &y) const { return with<arith::ShRSIOp>(y); }
  template <typename Op>
  Lanes with(const auto &y) const {
    return make<Op>(value, Value(like(y)));
  }

  Lanes compare(arith::CmpFPredicate predicate, const auto &y) const {
    return make<arith::CmpFOp>(predicate, value, Value(like(y)));
  }
  Lanes compare(arith::CmpIPredicate predicate, const auto &y) const {
    return make<arith::CmpIOp>(predicate, value, Value(like(y)));
  }
  Lanes operator<(const auto &y) const {
    return isFloat() ? compare(arith::CmpFPredicate::OLT, y)
                     : compare(arith::CmpIPredicate::slt, y);
  }
  Lanes operator>(const auto &y) const { return like(y) < *this; }
  Lanes equals(const auto &y) const {
    return isFloat() ? compare(arith::CmpFPredicate::OEQ, y)
                     : compare(arith::CmpIPredicate::eq, y);
  }
  Lanes isNonZero() const {
    return isFloat() ? compare(arith::CmpFPredicate::UNE, 0)
                     : compare(arith::CmpIPredicate::ne, 0);
  }
  Lanes isNan() const { return compare(arith::CmpFPredicate::UNO, *this); }

  /// `other` where `condition` holds, and this value elsewhere.
  Lanes unless(Lanes condition, const auto &other) const {
    return make<arith::SelectOp>(Value(condition), Value(like(other)), value);
  }
  /// These keep a NaN, as one x86 instruction does. The bound is no NaN.
  Lanes atLeast(auto bound) const {
    Lanes low = like(bound);
    return hasExtremes() ? with<arith::MaximumFOp>(low)
                         : unless(*this < low, low);
  }
  Lanes atMost(auto bound) const {
    Lanes high = like(bound);
    return hasExtremes() ? with<arith::MinimumFOp>(high)
                         : unless(high < *this, high);
  }

private:
  template <typename FloatOp, typename IntegerOp>
  Lanes either(Lanes y) const {
    return isFloat() ? with<FloatOp>(y) : with<IntegerOp>(y);
  }

  OpBuilder *b;
  Location loc;
  Value value;
  Arithmetic arithmetic;
};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Lanes mulAdd(Lanes x, auto factor, auto addend) {
  Value y = x.like(factor), z = x.like(addend);
  return x.make<math::FmaOp>(Value(x), y, z);
}
/// x / y, which on an exact GPU may be 2 ulp off in f32, and takes a subnormal
/// y or 1 / y for zero.
Lanes roughQuotient(Lanes x, Lanes y);
/// sin(x + quarters * pi / 2) for an f32 in [0, 2^20], if `math.fma` fuses.
Lanes shiftedSine(Lanes x, int quarters);
/// The coefficients start with the constant.
Lanes polynomial(Lanes x, ArrayRef<double> coefficients);
/// `logarithm` where x is positive and finite, and the limits elsewhere.
Lanes withLogarithmEdges(Lanes logarithm, Lanes x);

/// Functions of f32 as inline polynomials with a relative error below 1e-6, and
/// of f64 as calls of the C library.
Lanes emitExp2(Lanes x);
Lanes emitExp(Lanes x);
Lanes emitExpm1(Lanes x);
Lanes emitLog2(Lanes x);
Lanes emitLog(Lanes x);
Lanes emitLog1p(Lanes x, Lanes (*logarithm)(Lanes) = emitLog);
Lanes emitSin(Lanes x);
Lanes emitCos(Lanes x);
Lanes emitTanh(Lanes x);
Lanes emitErf(Lanes x);

/// The pointwise `op` of floats, if a GPU needs a form of its own. Those of the
/// second function are still to be rounded to a narrow float.
std::optional<Lanes> emitExactOnGpu(Operation *op, Lanes x, Lanes y);
std::optional<Lanes> emitInexactOnGpu(Operation *op, Lanes x, Lanes y);
/// The same as the second, where an exact GPU has a shorter form still.
std::optional<Lanes> emitLeanOnGpu(Operation *op, Lanes x, Lanes y);
/// The nearest f16 to an f32, as an f32.
Lanes roundToHalfOnGpu(Lanes x);

} // namespace mlir::luminal

#endif
