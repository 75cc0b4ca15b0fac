// The derivatives of pointwise ops.

#ifndef LUMINAL_PLUGINS_AUTODIFF_DERIVATIVES_H
#define LUMINAL_PLUGINS_AUTODIFF_DERIVATIVES_H

#include "Tensor.h"

namespace mlir::luminal::autodiff {

/// A gradient that is `value` where `mask` holds, if there is one, and else 0.
/// The mask is applied only after a whole chain of pointwise ops, so that the
/// infinite slope of a branch that was not taken gives no NaN.
struct Adjoint {
  Tensor value, mask;

  Tensor applied() const { return mask ? mask * value : value; }
};

/// Takes the gradients that ops pass to their operands.
class AdjointSink {
public:
  virtual ~AdjointSink() = default;
  /// Whether `value` depends on what is differentiated for.
  virtual bool varies(Value value) const = 0;
  virtual void add(Value value, const Adjoint &adjoint) = 0;
};

void differentiatePointwise(Operation *op, const Adjoint &adjoint,
                            AdjointSink &sink);

} // namespace mlir::luminal::autodiff

#endif
