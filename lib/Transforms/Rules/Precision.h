// Rules that rewrite a region's terms in place, before they become an e-graph.
// They leave no choice: what they give is never slower than what was written.

#ifndef LUMINAL_LIB_TRANSFORMS_RULES_PRECISION_H
#define LUMINAL_LIB_TRANSFORMS_RULES_PRECISION_H

#include "Luminal/EGraph/EGraph.h"
#include "Luminal/Transforms/Rules.h"

namespace mlir::luminal {

constexpr RuleInfo kExcessPrecision{
    "excess-precision",
    "A 16-bit value stays in f32 unless something depends on its rounding."};
/// The ops on f32 that were written on 16-bit values.
using WidenedOps = DenseSet<Operation *>;
WidenedOps keepExcessPrecision(RegionOp region);

constexpr RuleInfo kUseReciprocal{
    "use-reciprocal",
    "A quotient or a tanh that ends in 16 bits is made from a reciprocal."};
void useReciprocals(RegionOp region, const WidenedOps &widened);

constexpr RuleInfo kFoldScales{
    "fold-scales", "The constant factors in an exponential of 16-bit data "
                   "become one, after any maximum is subtracted."};
void foldScales(RegionOp region);

/// The part of `matrix-unit` that concerns integers.
void useDotProducts(RegionOp region);

inline bool isNarrow(Type element) {
  return element.isF16() || element.isBF16();
}

/// The 16-bit value that `node` casts to f32, or null.
inline Value narrowSource(Operation *node) {
  auto cast = dyn_cast_or_null<CastOp>(node);
  return cast && elementType(cast).isF32() &&
                 isNarrow(elementType(cast.getInput()))
             ? cast.getInput()
             : Value();
}

/// Makes terms that are credited to a rule, in place of those of a region.
class TermEditor {
public:
  TermEditor(RegionOp region, RuleInfo rule);
  /// Erases the terms that have lost their users.
  ~TermEditor();
  TermEditor(const TermEditor &) = delete;
  TermEditor &operator=(const TermEditor &) = delete;

  /// The ops that the region had at the start, operands first.
  ArrayRef<Operation *> ops() const { return source; }
  /// New terms go before `op`, and take its location.
  void workOn(Operation *op);

  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return credit(Op::create(builder, loc, std::forward<Args>(args)...));
  }
  /// An op like `model` on other operands.
  Value remake(Operation *model, ValueRange operands, Type element);
  Value credit(Operation *op);
  /// An f32.
  Value constant(double value);
  Value call(Function callee, ArrayRef<Value> operands) {
    return make<CallOp>(callee, ValueRange(operands));
  }
  Value convert(Value term, Type element) {
    return make<CastOp>(pointwiseType(element, term), term);
  }

  /// The number that `term` is, if it is a constant float.
  static std::optional<double> valueOf(Value term);

private:
  Block &body;
  SmallVector<Operation *> source;
  OpBuilder builder;
  Location loc;
  StringAttr rule;
};

} // namespace mlir::luminal

#endif
