#ifndef LUMINAL_SESSION_REPORT_H
#define LUMINAL_SESSION_REPORT_H

#include "Luminal/Search/Search.h"

namespace mlir::luminal::session {

/// What `--report` writes.
struct Report {
  int64_t kernels = 0, arenaBytes = 0;
  SearchStatistics search;
  double compileSeconds = 0;
  std::optional<double> medianSeconds;

  std::string toJson() const;
};

} // namespace mlir::luminal::session

#endif
