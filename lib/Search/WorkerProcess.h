// The search's handle on its worker.

#ifndef LUMINAL_SEARCH_WORKERPROCESS_H
#define LUMINAL_SEARCH_WORKERPROCESS_H

#include "Luminal/Runtime/OS.h"
#include "Protocol.h"

namespace mlir::luminal {

class WorkerProcess {
public:
  /// The worker at `path`, or if that is empty the one beside the running tool
  /// or library. It starts with the first call.
  static llvm::Expected<WorkerProcess> find(StringRef path);

  /// Waits for at most `seconds`. No reply in that time is `CutOff`, and the
  /// worker's death is `Rejected`; both leave it stopped.
  Reply call(const Request &request, double seconds);
  bool isRunning() const { return process != nullptr; }
  void stop() { process.reset(); }

private:
  explicit WorkerProcess(std::string path) : path(std::move(path)) {}

  std::string path;
  std::unique_ptr<runtime::os::Process> process;
};

} // namespace mlir::luminal

#endif
