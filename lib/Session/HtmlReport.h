#ifndef LUMINAL_SESSION_HTMLREPORT_H
#define LUMINAL_SESSION_HTMLREPORT_H

#include "Luminal/Session/Explain.h"
#include "Luminal/Session/Report.h"

namespace mlir::luminal::session {

/// What `--html-report` writes: one page that needs no other file.
std::string toHtml(StringRef title, const Report &report,
                   const Explanation &explanation);

} // namespace mlir::luminal::session

#endif
