// The files that a session writes.

#ifndef LUMINAL_SESSION_FILES_H
#define LUMINAL_SESSION_FILES_H

#include "mlir/Support/LLVM.h"

namespace mlir::luminal::session {

/// Fails if no file can be at `path`, which is worth knowing before a search.
LogicalResult checkDestination(StringRef path);

/// To standard output if `path` is empty or `-`.
LogicalResult writeText(const std::string &path, StringRef text);

} // namespace mlir::luminal::session

#endif
