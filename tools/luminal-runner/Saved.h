// Running a program file.

#ifndef LUMINAL_RUNNER_SAVED_H
#define LUMINAL_RUNNER_SAVED_H

#include "Luminal/Session/Options.h"

namespace mlir::luminal::session {

/// Whether `path` is a program file, or is named like one.
bool isSavedProgram(const std::string &path);

/// Loads `options.file` and runs it, with no search and no compiler.
LogicalResult runSaved(const Options &options);

} // namespace mlir::luminal::session

#endif
