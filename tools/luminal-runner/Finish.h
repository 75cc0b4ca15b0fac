// What follows a program's first run, whatever its source and its device.

#ifndef LUMINAL_RUNNER_FINISH_H
#define LUMINAL_RUNNER_FINISH_H

#include "Luminal/Session/Benchmark.h"
#include "Luminal/Session/Options.h"
#include "Luminal/Session/Report.h"

namespace mlir::luminal::session {

/// Results that are not right get a report, but are not timed.
inline LogicalResult finishRun(const Options &options, bool isRight,
                               Report &report,
                               function_ref<LogicalResult()> writeReport,
                               Run run) {
  if (isRight && options.benchmark) {
    report.medianSeconds = benchmark(run);
    if (!report.medianSeconds)
      return failure();
  }
  if (failed(writeReport()) || !isRight)
    return failure();
  return options.benchmarkOnRequest ? benchmarkOnRequest(run) : success();
}

} // namespace mlir::luminal::session

#endif
