// Decides between two programs from few and noisy measurements.

#ifndef LUMINAL_SEARCH_DUEL_H
#define LUMINAL_SEARCH_DUEL_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::luminal {

/// The middle value, or the lower of the two.
double median(std::vector<double> values);
/// The value that a quarter of the others lie below. Noise mostly adds time,
/// but one sample can also be too short.
double lowerQuartile(std::vector<double> values);
/// The mean of the middle half, which unlike the median is finer than the
/// clock's tick.
double interquartileMean(std::vector<double> values);

/// Rounds in which a challenger and the incumbent were timed one after the
/// other. Kernels that both have would only add noise, so they are left out.
class Duel {
public:
  /// Each kernel is a number that is the same for the same code. A `thorough`
  /// duel gives a slow start more rounds.
  Duel(ArrayRef<int64_t> challengerKernels, ArrayRef<int64_t> incumbentKernels,
       bool thorough);

  /// The seconds of each kernel.
  void addRound(ArrayRef<double> challenger, ArrayRef<double> incumbent);
  /// Whether more rounds would be wasted.
  bool isDecided() const;
  /// The challenger's time over the incumbent's, for whole programs. It is
  /// below 1 only after a clear win.
  double getRatio() const;

private:
  size_t countWins() const;

  /// Which kernels the other side lacks.
  std::vector<bool> challengerOwn, incumbentOwn;
  bool thorough;
  /// For each round: the ratio of those kernels' times, and the part of the
  /// incumbent's time that its own kernels take.
  std::vector<double> ratios, shares;
  /// For each round: the seconds of those kernels.
  std::vector<double> challengerSeconds, incumbentSeconds;
};

} // namespace mlir::luminal

#endif
