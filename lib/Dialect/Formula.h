// The notation of the scalar library, and the definitions that its files share.

#ifndef LUMINAL_LIB_DIALECT_FORMULA_H
#define LUMINAL_LIB_DIALECT_FORMULA_H

#include "Luminal/Dialect/Scalar.h"

namespace mlir::luminal::library {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Where one definition is built.
struct Site {
  OpBuilder &builder;
  Location loc;
  DenseMap<Attribute, Value> constants;
};

/// A tensor or a term, whose operators build the twelve operations. A number in
/// a formula takes the type of the value beside it.
class Formula {
public:
  Formula(Site &site, Value value) : site(&site), value(value) {}
  Value getValue() const { return value; }
  Type element() const { return elementType(value); }
  ScalarType type() const { return ScalarType(element()); }
  Builder &types() const { return site->builder; }

  /// A constant of this value's type.
  Formula like(Scalar number) const {
    TypedAttr attribute = type().toAttribute(number);
    if (auto tensor = dyn_cast<ShapedType>(value.getType()))
      attribute =
          DenseElementsAttr::get(tensor, ArrayRef<Attribute>(attribute));
    Value &constant = site->constants[attribute];
    if (!constant)
      constant = make<ConstantOp>(attribute).value;
    return {*site, constant};
  }
  Formula like(double number) const {
    return like(type().isFloat() ? Scalar::ofReal(number)
                                 : type().wrap(static_cast<int64_t>(number)));
  }
  Formula like(Formula other) const { return other; }

  Formula to(Type other) const {
    return other == element()
               ? *this
               : make<CastOp>(pointwiseType(other, value), value);
  }
  Formula exp2() const { return make<Exp2Op>(value); }
  Formula log2() const { return make<Log2Op>(value); }
  Formula sin() const { return make<SinOp>(value); }
  Formula recip() const { return make<RecipOp>(value); }
  Formula sqrt() const { return make<SqrtOp>(value); }
  Formula operator+(auto y) const { return make<AddOp>(value, like(y).value); }
  Formula operator*(auto y) const { return make<MulOp>(value, like(y).value); }
  Formula operator%(auto y) const { return make<ModOp>(value, like(y).value); }
  Formula operator<(auto y) const {
    return make<LessThanOp>(value, like(y).value);
  }

  Formula operator>(auto y) const { return like(y) < *this; }
  Formula operator-() const { return *this * -1; }
  Formula operator-(auto y) const { return *this + -y; }
  /// Logic on `i1`.
  Formula operator!() const { return *this < 1; }
  Formula operator&(Formula y) const { return *this * y; }
  Formula operator|(Formula y) const { return *this + y; }

private:
  template <typename Op, typename... Args>
  Formula make(Args... args) const {
    return {*site, Op::create(site->builder, site->loc, args...)};
  }

  Site *site;
  Value value;
};

// Any type.
Formula select(Formula condition, Formula a, Formula b);
Formula equal(Formula a, Formula b);
Formula lessEqual(Formula a, Formula b);
Formula max(Formula a, Formula b);
Formula min(Formula a, Formula b);
Formula abs(Formula x);
/// True for -0, and false for every NaN.
Formula signBit(Formula x);
Formula negateIf(Formula condition, Formula x);

// Floats.
Formula isNan(Formula x);
/// Finite and not zero.
Formula isOrdinary(Formula x);
Formula copySign(Formula magnitude, Formula sign);
/// x * 2^n for a whole n of up to twice the type's largest exponent.
Formula scale(Formula x, Formula n);

// f32 and f64.
Formula div(Formula a, Formula b);
Formula exp(Formula x);
Formula expm1(Formula x);
Formula log(Formula x);
Formula log1p(Formula x);
Formula pow(Formula base, Formula exponent);
Formula cos(Formula x);
Formula tanh(Formula x);
Formula erf(Formula x);
Formula erfc(Formula x);
Formula atan2(Formula y, Formula x);

} // namespace mlir::luminal::library

#endif
