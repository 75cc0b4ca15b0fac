#ifndef LUMINAL_RUNNER_HTMLREPORT_H
#define LUMINAL_RUNNER_HTMLREPORT_H

#include "Explain.h"
#include "Report.h"

namespace mlir::luminal::runner {

/// What `--html-report` writes: one page that needs no other file.
std::string toHtml(StringRef title, const Report &report,
                   const Explanation &explanation);

} // namespace mlir::luminal::runner

#endif
