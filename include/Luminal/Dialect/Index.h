// Index expressions in a normal form that simplifies with proven ranges.

#ifndef LUMINAL_DIALECT_INDEX_H
#define LUMINAL_DIALECT_INDEX_H

#include "Luminal/Dialect/Digits.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/AffineMap.h"

#include <memory>

namespace mlir::luminal {

/// An inclusive range of integers.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;
  bool within(int64_t extent) const { return low >= 0 && high < extent; }
};

/// A constant plus multiples of variables, floored quotients and remainders.
class Index {
public:
  enum class Kind : uint8_t { Variable, Quotient, Remainder };
  struct Part {
    Kind kind;
    int64_t scale;
    /// The variable's number, or the divisor.
    int64_t value;
    /// The dividend.
    std::shared_ptr<const Index> inner;
    /// The values that the part takes before it is scaled.
    Interval range;
  };

  Index(int64_t constant = 0) : offset(constant) {}
  /// Variable `number`, which lies in [0, extent).
  static Index variable(unsigned number, int64_t extent);
  /// Variables from this number on stand for values computed at run time.
  static constexpr unsigned kFirstSymbol = 1U << 24;
  static Index symbol(unsigned position) {
    return variable(kFirstSymbol + position, int64_t{1} << 48);
  }
  /// `expr` with `leaf` in place of each dimension and symbol. It must be pure
  /// affine with positive divisors: see `isIndexExpr`.
  static Index from(AffineExpr expr, function_ref<Index(AffineExpr)> leaf);
  /// `expr`, where dimension n is variable n and lies below `extents[n]`.
  static Index from(AffineExpr expr, ArrayRef<int64_t> extents);
  /// A subscript of a term: dimension n is axis n, and symbols are allowed.
  static Index from(AffineExpr expr, ArrayRef<Axis> axes);
  /// The row-major offset of an element.
  static Index flatten(ArrayRef<Index> subscripts, ArrayRef<int64_t> shape);

  Index operator+(const Index &other) const;
  Index operator*(int64_t factor) const;
  Index floorDiv(int64_t divisor) const;
  Index mod(int64_t divisor) const;
  bool operator==(const Index &other) const;

  int64_t constant() const { return offset; }
  ArrayRef<Part> parts() const { return terms; }
  Interval range() const;
  bool uses(unsigned variable) const;
  /// How far one step of `variable` moves the index, if that is always the
  /// same.
  std::optional<int64_t> stride(unsigned variable) const;
  /// This index with `replacement` of each variable's part in its place.
  Index substitute(function_ref<Index(const Part &)> replacement) const;
  /// Variable n becomes dimension n.
  AffineExpr toAffine(MLIRContext *context) const;

private:
  static Index division(Kind kind, const Index &dividend, int64_t divisor);
  void add(const Part &part);
  void mergeDivisions();
  std::pair<Index, Index> splitMultiples(int64_t factor) const;
  int64_t exactFactor(int64_t divisor) const;

  int64_t offset;
  SmallVector<Part, 4> terms;
};

/// Whether `Index` can hold `expr`: it multiplies only by constants, divides
/// only by positive ones, and none of them is large enough to overflow.
bool isIndexExpr(AffineExpr expr);

/// `map` simplified for dimensions that lie below `extents`.
AffineMap simplifyIndexMap(AffineMap map, ArrayRef<int64_t> extents);

} // namespace mlir::luminal

#endif
