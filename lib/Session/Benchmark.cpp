#include "Luminal/Session/Benchmark.h"

#include "Luminal/Session/Errors.h"
#include "llvm/Support/FormatVariadic.h"

#include <iostream>

namespace mlir::luminal::session {

static constexpr int64_t kMostRequested = 10'000'000;

FailureOr<double> timeOnHost(function_ref<LogicalResult()> body) {
  Stopwatch watch;
  if (failed(body()))
    return failure();
  return watch.seconds();
}

static LogicalResult timeOnce(Run run, std::vector<double> &samples) {
  FailureOr<double> seconds = run();
  samples.push_back(seconds.value_or(0));
  return seconds;
}

FailureOr<std::vector<double>> timeRuns(Run run, size_t mostRuns) {
  std::vector<double> samples;
  // A slow program gets up to ten seconds to reach five runs.
  for (Stopwatch total;
       samples.empty() || (samples.size() < mostRuns &&
                           total.seconds() < (samples.size() < 5 ? 10 : 1));)
    if (failed(timeOnce(run, samples)))
      return failure();
  return samples;
}

double median(std::vector<double> samples) {
  llvm::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

FailureOr<double> benchmark(Run run) {
  FailureOr<std::vector<double>> samples = timeRuns(run);
  if (failed(samples))
    return failure();
  double middle = median(*samples);
  llvm::outs() << llvm::formatv(
      "median {0:f4} ms, least {1:f4} ms, {2}\n", middle * 1e3,
      *llvm::min_element(*samples) * 1e3, countOf(std::ssize(*samples), "run"));
  return middle;
}

LogicalResult benchmarkOnRequest(Run run) {
  (llvm::outs() << "ready\n").flush();
  for (std::string line; std::getline(std::cin, line);) {
    int64_t count = 0;
    if (StringRef(line).trim().getAsInteger(10, count) || count < 0 ||
        count > kMostRequested)
      return fail("a request must be a number of runs from 0 to " +
                  Twine(kMostRequested) + ", not '" + printable(line, 40) +
                  "'");
    std::vector<double> samples;
    samples.reserve(count);
    while (std::ssize(samples) < count)
      if (failed(timeOnce(run, samples)))
        return failure();
    llvm::interleave(
        samples, llvm::outs(),
        [](double seconds) {
          llvm::outs() << llvm::formatv("{0:f6}", seconds * 1e3);
        },
        " ");
    (llvm::outs() << "\n").flush();
  }
  return success();
}

} // namespace mlir::luminal::session
