// Where each kernel came from, how it is scheduled, and how fast it is.

#ifndef LUMINAL_SESSION_EXPLAIN_H
#define LUMINAL_SESSION_EXPLAIN_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Session/Steps.h"

namespace mlir::luminal::session {

/// Its text is safe for a terminal.
struct KernelExplanation {
  std::string heading;
  /// Labelled lines: sources, rules, axes, loops, time and speed.
  std::vector<std::pair<StringRef, std::string>> facts;
  std::vector<Step> steps;

  /// 0 for a kernel that runs at load, as are the shares.
  int64_t launches = 0;
  double shareOfRun = 0, shareOfLimit = 0;
  /// `arithmetic` or `memory`.
  StringRef limit;
};

struct Explanation {
  /// `seconds` has the measured time of each of `launched`. If it is empty, the
  /// cost model's times are shown.
  Explanation(ArrayRef<KernelOp> launchedAtLoad, ArrayRef<KernelOp> launched,
              ArrayRef<double> seconds, const Target &target);

  void print(raw_ostream &out) const;

  std::string summary, limits;
  /// A kernel's number is its position here.
  std::vector<KernelExplanation> kernels;
};

} // namespace mlir::luminal::session

#endif
