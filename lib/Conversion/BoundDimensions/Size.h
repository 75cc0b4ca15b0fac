// Integers that depend on a call's dimensions, and what can be proven of them.

#ifndef LUMINAL_LIB_CONVERSION_BOUNDDIMENSIONS_SIZE_H
#define LUMINAL_LIB_CONVERSION_BOUNDDIMENSIONS_SIZE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/DynamicAPInt.h"

#include <map>
#include <string>
#include <vector>

namespace mlir::luminal::bounding {

/// Frontends write the largest `i64` for the open end of a slice, and add to
/// it.
using Integer = llvm::DynamicAPInt;

/// A polynomial of the atoms of a `SizeTable`. Equal polynomials are equal
/// sizes, but the converse does not hold.
struct Size {
  /// The numbers of atoms, sorted.
  using Product = std::vector<unsigned>;

  Size(int64_t number = 0) : Size(Integer(number)) {}
  explicit Size(const Integer &factor, const Product &product = {});

  std::optional<Integer> asConstant() const;
  bool operator==(const Size &) const = default;
  friend Size operator+(Size a, const Size &b);
  friend Size operator-(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);

  /// No factor is zero.
  std::map<Product, Integer> terms;
};

/// Both ends are included.
struct Span {
  Integer low, high;
};

/// Holds the atoms: dimensions, and minima and quotients of sizes. What cannot
/// vary within the dimensions' ranges becomes a constant.
class SizeTable {
public:
  Size dimension(unsigned number, StringRef name, const Span &span);
  Size min(const Size &a, const Size &b);
  Size max(const Size &a, const Size &b) { return 0 - min(0 - a, 0 - b); }
  /// `b` must be positive.
  Size floorDiv(const Size &a, const Size &b);
  /// The same, but it rounds toward zero.
  Size quotient(const Size &a, const Size &b);
  /// 1 where it holds, and else 0.
  Size atLeast(const Size &a, const Size &b);

  Span span(const Size &size) const;
  /// The number of the dimension that `product` is, if it is one.
  std::optional<unsigned> asDimension(const Size::Product &product) const;
  std::string print(const Size &size, unsigned depth = 0) const;

  /// The value of each atom, for these sizes of the dimensions.
  std::vector<Integer> atomsAt(ArrayRef<int64_t> dimensions) const;
  static Integer evaluate(const Size &size, ArrayRef<Integer> atoms);

private:
  enum class Kind : uint8_t { Dimension, Min, Quotient };
  struct Atom {
    Kind kind;
    Span span;
    /// They hold only earlier atoms.
    Size a, b;
    unsigned dimension = 0;
    std::string name;
  };

  Size intern(const Atom &atom);

  std::vector<Atom> atoms;
};

} // namespace mlir::luminal::bounding

#endif
