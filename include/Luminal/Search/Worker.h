#ifndef LUMINAL_SEARCH_WORKER_H
#define LUMINAL_SEARCH_WORKER_H

#include "Luminal/Runtime/OS.h"

namespace mlir::luminal {

/// Compiles, runs and checks candidates for the search at the other end of
/// `channel`, until that closes.
void serveSearch(const runtime::os::Channel &channel);

/// Serves the search that started this process, and gives the exit status.
int runWorker();

} // namespace mlir::luminal

#endif
