// Recognises what the body of a reduction does to its accumulators.

#ifndef LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_ACCUMULATE_H
#define LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_ACCUMULATE_H

#include "Importer.h"

namespace mlir::luminal::importing {

/// The body of a loop nest, whose last arguments are accumulators. The importer
/// holds the initial value of each of them, and the arrays of all values that
/// are not `carried`.
struct Accumulation {
  Importer &importer;
  Block &body;
  ArrayRef<int64_t> shape;
  llvm::SmallBitVector reduced;
  /// The accumulators, and all that is computed from them.
  DenseSet<Value> carried;
  /// A step counts only where all of these hold.
  Arrays live;

  /// Runs the ops that no accumulator reaches.
  LogicalResult runIndependentOps();
  unsigned size() const { return body.back().getNumOperands(); }
  Value accumulator(unsigned number) const {
    return body.getArguments().take_back(size())[number];
  }
  Value next(unsigned number) const { return body.back().getOperand(number); }
  /// The array of a value that is not carried, at every point of the nest.
  Array get(Value value) const {
    return importer.builder.broadcast(importer.get(value), shape);
  }
};

/// `array` where all of `live` hold, and elsewhere `fill`. Each is a selection
/// of its own, which is how the partition finds the sizes of a reduction's
/// axes.
Array mask(ArrayBuilder &builder, ArrayRef<Array> live, Array array,
           const Array &fill);

/// A step that is `combiner` of the accumulator and `term`.
struct Contribution {
  Combiner combiner;
  /// It may be a wider float than the accumulator.
  Array term;
};

std::optional<Contribution> matchContribution(const Accumulation &nest,
                                              unsigned number);

/// The final value of an accumulator that keeps the largest or the smallest
/// element, or something that belongs to that element, such as its position.
std::optional<Array> reduceToExtremum(const Accumulation &nest,
                                      unsigned number);

/// The final value of an accumulator, if its steps have a closed form.
std::optional<Array> reduceAtOnce(const Accumulation &nest, unsigned number);

} // namespace mlir::luminal::importing

#endif
