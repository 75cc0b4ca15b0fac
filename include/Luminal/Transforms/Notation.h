// Terms as short formulas, for people to read.

#ifndef LUMINAL_TRANSFORMS_NOTATION_H
#define LUMINAL_TRANSFORMS_NOTATION_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

struct Phrase {
  /// How tightly the text holds together beside an operator.
  enum class Binding : uint8_t { Comparison, Sum, Product, Atom };

  std::string text;
  Binding binding = Binding::Atom;
};

class Notation {
public:
  Notation() = default;
  /// Names the axes as a kernel of `axes` does. Others take the next names.
  explicit Notation(ArrayRef<unsigned> axes);

  /// One op, given a phrase for each operand: `sum[j](a * arg0[i, j])`.
  Phrase spell(Operation *op, ArrayRef<Phrase> operands);
  /// `[i, j.0]`, without the mapping of the digits to hardware.
  std::string spell(TileAttr tile);
  /// `arg0` for an argument of a region.
  static Phrase spellArgument(Value tensor);

private:
  std::string nameOf(unsigned axis);
  std::string spell(AffineExpr index, ArrayRef<Phrase> symbols);
  std::string spell(AffineMap map, ArrayRef<Phrase> symbols);

  std::optional<SmallVector<unsigned>> order;
};

} // namespace mlir::luminal

#endif
