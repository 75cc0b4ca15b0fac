// What the algebraic rules ask of a sum, and how they build new terms.

#ifndef LUMINAL_LIB_TRANSFORMS_RULES_SUMALGEBRA_H
#define LUMINAL_LIB_TRANSFORMS_RULES_SUMALGEBRA_H

#include "Luminal/Transforms/Rule.h"

namespace mlir::luminal {

struct Factor {
  /// A multiplier, a divisor, or a test that gives 0 where it fails or holds.
  enum class Role : uint8_t { Times, Over, Where, Unless };
  Value term;
  Role role = Role::Times;

  bool operator==(const Factor &) const = default;
};

struct Product {
  SmallVector<Factor, 2> taken;
  /// What is left, or null for 1.
  Value rest;
  /// Whether two varying operands of one product both lost a factor.
  bool isFromBothSides = false;
};

/// Whether `node` reduces all the digits of an axis.
bool isWhole(Operation *node);
bool isCall(Operation *node, Function callee);

/// Works on one sum of floats over a whole axis. New terms have the type that
/// the sum accumulates in, and a cast between floats counts as exact. But what
/// is left of a factor that fragments can multiply is rounded as that was.
class SumAlgebra {
public:
  static bool accepts(SumReduceOp sum);
  SumAlgebra(SumReduceOp sum, TermGraph &graph);

  bool varies(Value term) const { return digitsOf(term).depth(axis) > 0; }
  /// The reductions that `term` is made from by pointwise ops alone.
  SmallVector<ReduceOp, 2> reductionsIn(Value term) const;
  /// Those of them that run over this sum's axis.
  SmallVector<ReduceOp, 2> leaders(Value term) const;
  std::optional<double> valueOf(Value term) const;
  /// Whether `node` converts between floats that are no wider than the sum's.
  bool isFloatCast(Operation *node) const;

  using Wanted = function_ref<bool(Factor)>;
  /// Removes the wanted factors from a product, and keeps its shape otherwise.
  /// With `throughSums`, also from the sums over other axes inside it.
  Product take(Value term, Wanted wanted, bool throughSums = false);
  Value apply(Value term, ArrayRef<Factor> factors);

  Value constant(double value, Type element = {});
  /// The number that `term` is, if it is one op on numbers, and else `term`.
  Value folded(Value term);
  Value convert(Value term, Type element);
  Value widen(Value term) { return convert(term, wide); }
  /// Null counts as 0.
  Value add(Value lhs, Value rhs);
  /// Null counts as 1.
  Value mul(Value lhs, Value rhs);
  Value call(Function callee, ValueRange operands);
  /// The wide sum of `term`, in which a product is not rounded first.
  Value sumOver(Value term, TileAttr over);
  /// `term` in the type of the sum's result.
  Value finish(Value term) { return convert(term, elementType(sum)); }

  SumReduceOp sum;
  TermGraph &graph;
  unsigned axis;
  Type wide;

private:
  Value roundedLike(Value factor, Value rest);
  Value takeFrom(Value term, Wanted wanted, bool throughSums, Product &product,
                 unsigned &visits);
};

} // namespace mlir::luminal

#endif
