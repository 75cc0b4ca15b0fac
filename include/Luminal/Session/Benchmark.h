// Timing repeated runs.

#ifndef LUMINAL_SESSION_BENCHMARK_H
#define LUMINAL_SESSION_BENCHMARK_H

#include "mlir/Support/LLVM.h"

#include <chrono>
#include <vector>

namespace mlir::luminal::session {

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// Runs once, and gives the seconds that count.
using Run = function_ref<FailureOr<double>()>;

/// The seconds of `body` on the host's clock.
FailureOr<double> timeOnHost(function_ref<LogicalResult()> body);

/// The seconds of each run, with as many runs as fit in about a second, but no
/// more than `mostRuns`.
FailureOr<std::vector<double>> timeRuns(Run run, size_t mostRuns = 1'000'000);

/// `samples` must not be empty.
double median(std::vector<double> samples);

/// Times `run`, prints a summary, and gives the median in seconds.
FailureOr<double> benchmark(Run run);

/// Prints `ready`. Then, for each line N on standard input, prints the
/// milliseconds of N runs on one line.
LogicalResult benchmarkOnRequest(Run run);

} // namespace mlir::luminal::session

#endif
