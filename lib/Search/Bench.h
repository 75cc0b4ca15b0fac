// What the search asks of whatever measures its candidates.

#ifndef LUMINAL_SEARCH_BENCH_H
#define LUMINAL_SEARCH_BENCH_H

#include "Luminal/Transforms/Extractor.h"

namespace mlir::luminal {

enum class Step : uint8_t {
  /// Check on random inputs, and time against the incumbent.
  First,
  /// Check on hostile inputs, before a candidate becomes the incumbent.
  Hostile,
  /// Check and time a finalist once more.
  Final
};

struct Outcome {
  enum class Kind : uint8_t {
    Passed,
    /// It took too much time or memory to be judged.
    CutOff,
    /// It crashed, hung or was wrong.
    Rejected,
    /// Nothing more can be measured in this region.
    Unavailable
  };
  Kind kind = Kind::Passed;
  /// One run, scaled so that the incumbent keeps the seconds that it had. They
  /// are fewer than the incumbent's only after a clear win.
  double seconds = 0;
  /// Each kernel's part of that, in order. Empty if not known.
  std::vector<double> kernelSeconds;
  /// Why it did not pass. If `Unavailable`, empty when that needs no warning.
  std::string reason;

  bool passed() const { return kind == Kind::Passed; }
  static Outcome failure(Kind kind, std::string reason = "") {
    return {.kind = kind, .reason = std::move(reason)};
  }
};

/// A candidate, and what became of it.
struct Trial {
  /// Its position among the region's candidates, from 0.
  int64_t ordinal = 0;
  Candidate candidate;
  Outcome outcome;
};

/// What a trial that passed is ranked by: its seconds, raised by about the
/// noise of a measurement for each doubling of the kernels and by less for the
/// memory between them. One number, unlike a rule for ties, cannot drift
/// towards slower programs.
double scoreOf(const Trial &trial);

/// The kernels of one run.
inline int64_t countKernels(const Candidate &candidate) {
  return llvm::count_if(candidate.region.get().getOps<KernelOp>(),
                        [](KernelOp kernel) { return !kernel.getAtLoad(); });
}

/// Measures the candidates of one region.
class Bench {
public:
  virtual ~Bench() = default;
  /// Says which candidates come next, so that they can be built together.
  virtual void prepare(ArrayRef<Candidate> candidates) {}
  /// `incumbent` is null if no candidate has passed yet.
  virtual Outcome run(Step step, const Trial &trial,
                      const Trial *incumbent) = 0;
};

} // namespace mlir::luminal

#endif
