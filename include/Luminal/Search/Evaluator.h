// Single elements of a region's results, straight from its terms.

#ifndef LUMINAL_SEARCH_EVALUATOR_H
#define LUMINAL_SEARCH_EVALUATOR_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Tensor.h"
#include "Luminal/Search/Estimate.h"

namespace mlir::luminal {

/// The op that computes `term` in the program as it was written, seen through
/// e-graphs and `contiguous`.
Operation *sourceNode(Value term);

/// The source nodes of a partitioned or saturated region, operands first.
std::vector<Operation *> sourceProgram(RegionOp region);

Products productsOf(const Target &target);

/// Shares no code with loop nests. It computes only what an element needs, and
/// remembers what it may need again.
class Evaluator {
public:
  /// `region` must outlive the evaluator.
  static llvm::Expected<Evaluator>
  create(RegionOp region, std::vector<runtime::Tensor> inputs, Errors errors,
         Products products = Products::Rounded);
  Evaluator(Evaluator &&) noexcept;
  Evaluator &operator=(Evaluator &&) noexcept;
  ~Evaluator();

  /// The element at a row-major `position`, unless that takes over `seconds`.
  std::optional<Estimate> evaluate(unsigned result, int64_t position,
                                   double seconds);

private:
  class Impl;
  explicit Evaluator(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl;
};

} // namespace mlir::luminal

#endif
