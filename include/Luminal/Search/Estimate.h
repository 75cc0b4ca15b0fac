// Values with a bound on how far a right program may be from them.

#ifndef LUMINAL_SEARCH_ESTIMATE_H
#define LUMINAL_SEARCH_ESTIMATE_H

#include "Luminal/Dialect/Scalar.h"

#include <cmath>

namespace mlir::luminal {

/// A value computed in f64, and how far rounding in the element types may move
/// it. An integer, an infinity and a NaN are either exact or undecided.
struct Estimate {
  Scalar value;
  double error = 0;

  static Estimate ofReal(double value, double error = 0) {
    return {Scalar::ofReal(value), error};
  }
  /// Any value is right: it lies at a jump or a pole, or is unspecified.
  static Estimate undecided() { return {Scalar(), INFINITY}; }
  bool isUndecided() const { return !(error < INFINITY); }
  double real() const { return value.real(); }
};

/// The larger of two floats. A clear winner is returned unchanged.
Estimate maximum(Estimate a, Estimate b);

/// What one operation in a float type may do to its result.
struct Precision {
  explicit Precision(Type element);
  /// `value` with its `error` so far, once it is rounded to the type.
  Estimate round(double value, double error) const;

  /// A small multiple of the relative error of one rounding.
  double rounding = 0;
  /// The absolute error of an underflow, and the largest finite value.
  double tiny = 0, largest = 0;
  /// A factor beyond this may overflow if it is summed before it is scaled.
  double largestFactor = 0;
  /// The bits of an f64 that are zero if the type holds it.
  uint64_t spareBits = 0;
};

/// How the errors of a sum's terms relate.
enum class Errors : uint8_t {
  /// They partly cancel, as on random inputs.
  Independent,
  /// The same, but a few may be as large as their bounds: see `hasJumps`.
  Jumpy,
  /// They may all point one way, as on inputs with a pattern.
  Correlated
};

/// The worst that a device may do to a sum of products.
enum class Products : uint8_t {
  Rounded,
  /// A matrix unit cuts the sums of 16-bit factors off towards zero.
  Truncated,
  /// It also takes factors of f32, which it cuts to 11 bits.
  Tf32
};

/// One pointwise op on estimates.
class EstimateFunction {
public:
  EstimateFunction(Operation *op, Errors errors);
  /// `operands` has a run of as many estimates as `results` for each operand.
  void apply(ArrayRef<const Estimate *> operands,
             MutableArrayRef<Estimate> results) const;
  /// Whether a tiny change of an operand can move the result by all of its
  /// bound. Other bounds are several times the likely error.
  bool hasJumps() const;

private:
  enum class Kind : uint8_t {
    Add,
    Sub,
    Mul,
    Mask,
    Select,
    And,
    Or,
    Max,
    Min,
    Compare,
    Cast,
    Bitcast,
    Integer,
    /// Exact, and moves no faster than its operand.
    Sign,
    CopySign,
    Step,
    Mod,
    Divide,
    Root,
    Exponential,
    Wave,
    Tan,
    Pow,
    Atan2,
    /// Approximated, and monotonic.
    Smooth
  };
  static Kind kindOf(Operation *op);
  Estimate applyOnce(Estimate a, Estimate b) const;
  Estimate multiply(Estimate a, Estimate b) const;
  Estimate add(Estimate a, Estimate b) const;
  Estimate select(Estimate condition, Estimate a, Estimate b) const;
  Estimate compare(Estimate a, Estimate b) const;
  Estimate cast(Estimate a) const;
  Estimate applyToFloats(Estimate a, Estimate b) const;
  Estimate approximate(Estimate a, Estimate b) const;
  Estimate fromCorners(Estimate a, Estimate b) const;
  Estimate finish(Estimate unrounded, double extra) const;
  Scalar evaluate(Scalar a, Scalar b) const;

  Kind kind;
  Errors errors;
  bool isUnary;
  ScalarFunction function;
  ScalarType first, last, result;
  Precision precision;
};

/// A sum or a maximum of estimates, in any order of its terms.
class EstimateReduction {
public:
  /// Each term is itself a sum of `innerTerms`, which a program may add
  /// straight into this sum.
  EstimateReduction(bool isSum, Type element, double innerTerms, Errors errors,
                    Products products = Products::Rounded);
  void add(ArrayRef<Estimate> terms);
  Estimate finish() const;

private:
  void addFloats(ArrayRef<Estimate> terms);

  bool isSum;
  double innerTerms;
  Errors errors;
  Products products;
  ScalarType type;
  Precision precision;
  /// The result so far, unless this is a sum of floats.
  Estimate running;

  struct Sums {
    double count = 0, exact = 0, magnitudes = 0, squares = 0, largest = 0;
    /// The program as written: one term after the other, in f32.
    float plain = 0;
    double errors = 0, signedErrors = 0, squaredErrors = 0, largestError = 0;
    /// Over the partial sums, and over those that add the same term again.
    double partials = 0, squaredPartials = 0, repeatedPartials = 0,
           previous = 0;
  } sums;
};

} // namespace mlir::luminal

#endif
