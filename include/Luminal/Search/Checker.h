// Judges a candidate's results on one set of inputs.

#ifndef LUMINAL_SEARCH_CHECKER_H
#define LUMINAL_SEARCH_CHECKER_H

#include "Luminal/Search/Evaluator.h"

#include <map>
#include <random>

namespace mlir::luminal {

/// Fills `tensor` with what shows that an element was never written.
void poison(const runtime::Tensor &tensor);

class Checker {
public:
  /// `evaluator` is that of `region`.
  Checker(RegionOp region, Evaluator evaluator, uint64_t seed);

  /// Evaluates the reference at edges and random elements for about `seconds`.
  /// Fails if some result has no sample after `limit`.
  LogicalResult sample(double seconds, double limit);
  /// The part of the samples that are finite and decided.
  double getInformativeShare() const;

  /// What is wrong with `results`, if anything. They are compared with the
  /// samples, and whole with the first results that passed. The reference
  /// settles where those differ, for about `seconds`.
  std::optional<std::string> check(ArrayRef<runtime::Tensor> results,
                                   double seconds);

private:
  struct Output {
    explicit Output(Value result);

    runtime::TensorType type;
    Precision precision;
    std::map<int64_t, Estimate> samples;
    /// The largest sampled magnitude of each row.
    DenseMap<int64_t, double> rowScales;
    std::optional<runtime::Tensor> passed;

    int64_t getRowLength() const;
    void add(int64_t position, Estimate estimate);
    double getTolerance(int64_t position, Estimate estimate) const;
    double getTypicalTolerance() const;
    bool agrees(const runtime::Tensor &tensor, int64_t position,
                Estimate estimate) const;
  };

  int64_t drawCoordinate(int64_t extent);
  int64_t choosePosition(const Output &output, int64_t number);
  std::vector<int64_t> findSuspects(const Output &output,
                                    const runtime::Tensor &tensor);
  std::optional<std::string>
  checkOutput(unsigned index, const runtime::Tensor &tensor, double seconds);

  Evaluator evaluator;
  std::vector<Output> outputs;
  std::mt19937_64 random;
  /// Whether the program can compute any bits, or leaves some unwritten.
  bool mayHoldPoison = false;
};

} // namespace mlir::luminal

#endif
