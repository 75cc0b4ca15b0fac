// What the pointwise ops mean on single elements: floats in f64, integers
// exactly.

#ifndef LUMINAL_DIALECT_SCALAR_H
#define LUMINAL_DIALECT_SCALAR_H

#include "Luminal/Dialect/Ops.h"

#include <bit>

namespace mlir::luminal {

/// One element, whose type is known from elsewhere. An integer is extended to
/// 64 bits by its own signedness, and an `i1` is 0 or 1. The default is the
/// zero of every type.
class Scalar {
public:
  static Scalar ofReal(double value) {
    return ofInteger(std::bit_cast<int64_t>(value));
  }
  static Scalar ofInteger(int64_t value) {
    Scalar scalar;
    scalar.bits = value;
    return scalar;
  }
  /// The value of a `FloatAttr` or an `IntegerAttr`.
  static Scalar of(TypedAttr number);

  double real() const { return std::bit_cast<double>(bits); }
  int64_t integer() const { return bits; }
  /// Whether the bits are the same, which tells -0 from +0.
  bool operator==(const Scalar &) const = default;

private:
  int64_t bits = 0;
};

/// An element type, in a form that is quick to consult.
class ScalarType {
public:
  explicit ScalarType(Type element);

  bool isFloat() const { return semantics; }
  bool isBool() const { return bitWidth == 1; }
  bool isSigned() const { return hasSign; }
  unsigned width() const { return bitWidth; }

  /// The integer whose low bits are those of `bits`.
  Scalar wrap(uint64_t bits) const;
  /// The nearest value that the type holds.
  Scalar round(Scalar value) const;
  /// `value` of type `from` as `luminal.cast` gives it.
  Scalar cast(Scalar value, const ScalarType &from) const;
  Scalar fromBits(uint64_t bits) const;
  /// The encoding of `value`, rounded.
  uint64_t toBits(Scalar value) const;
  /// Element `index` of an array in which an `i1` takes one byte.
  Scalar load(const void *array, int64_t index) const;
  void store(void *array, int64_t index, Scalar value) const;
  /// `value`, rounded, as a `FloatAttr` or an `IntegerAttr`.
  TypedAttr toAttribute(Scalar value) const;
  /// The nearest f64, for any type.
  double toDouble(Scalar value) const;
  /// An integer as a position: an unsigned one saturates rather than wraps.
  int64_t toIndex(Scalar value) const;

  /// The ends of the type's range, which for floats are infinite.
  Scalar lowest() const;
  Scalar highest() const;
  bool less(Scalar lhs, Scalar rhs) const;
  /// The steps of `sum_reduce` and `max_reduce`.
  Scalar add(Scalar lhs, Scalar rhs) const;
  Scalar max(Scalar lhs, Scalar rhs) const;

private:
  Type type;
  const llvm::fltSemantics *semantics = nullptr;
  unsigned bitWidth;
  bool hasSign;
};

/// The meaning of one op with the `Pointwise` trait, on tensors or on terms.
/// Only a cast rounds a float.
class ScalarFunction {
public:
  explicit ScalarFunction(Operation *op);
  Scalar operator()(ArrayRef<Scalar> operands) const;

private:
  enum class Kind : uint8_t {
    Exp2,
    Log2,
    Sin,
    Recip,
    Sqrt,
    Add,
    Mul,
    Mod,
    LessThan,
    Cast,
    Call
  };
  static Kind kindOf(Operation *op);
  Scalar multiply(Scalar a, Scalar b) const;
  Scalar call(ArrayRef<Scalar> operands) const;

  Kind kind;
  Function callee = {};
  /// The types of the first and last operands, and of the result.
  ScalarType first, last, result;
};

} // namespace mlir::luminal

#endif
