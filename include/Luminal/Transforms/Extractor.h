// From a saturated region to scheduled candidates.

#ifndef LUMINAL_TRANSFORMS_EXTRACTOR_H
#define LUMINAL_TRANSFORMS_EXTRACTOR_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/Rules.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <random>

namespace mlir::luminal {

/// Answers to extraction's questions. A question that is missing, or an answer
/// that is not on offer, takes the default, so any value is a valid schedule.
using Choices = std::map<std::string, int64_t, std::less<>>;

struct Candidate {
  Choices choices;
  /// A scheduled region with the source's name and signature, in no module.
  OwningOpRef<RegionOp> region;
  /// Modelled seconds of each kernel, in order; 0 for one that runs at load.
  std::vector<double> kernelSeconds;
  /// Modelled seconds of one run.
  double seconds = 0;
};

/// Draws candidates from one saturated region, which must outlive it. All its
/// answers follow from its arguments and the state of `random`.
class Extractor {
public:
  Extractor(RegionOp saturated, const Target &target, const RuleSet &rules);
  ~Extractor();

  /// The cost model's pick.
  Candidate pick();
  Candidate replay(const Choices &choices);
  /// Any program of the e-graph.
  Candidate random(std::mt19937_64 &random);
  /// Up to `count` distinct programs near `parent`, lowest modelled time first.
  /// A kernel is changed with a chance in proportion to its `weights` entry.
  std::vector<Candidate> neighbours(const Candidate &parent,
                                    ArrayRef<double> weights, unsigned count,
                                    std::mt19937_64 &random);

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

/// Replaces the body of `region` with a copy of that of `scheduled`.
void adoptSchedule(RegionOp region, RegionOp scheduled);

} // namespace mlir::luminal

#endif
