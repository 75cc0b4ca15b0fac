// The search's handle on its worker.

#ifndef LUMINAL_SEARCH_WORKERPROCESS_H
#define LUMINAL_SEARCH_WORKERPROCESS_H

#include "Luminal/Runtime/OS.h"
#include "Luminal/Search/Search.h"
#include "Protocol.h"

namespace mlir::luminal {

class WorkerProcess {
public:
  /// The worker that `options` name, or else the one beside the running tool or
  /// library. It starts with the first call.
  static llvm::Expected<WorkerProcess> find(const SearchOptions &options);

  /// Waits for at most `seconds`. No reply in that time is `CutOff`, and the
  /// worker's death is `Rejected`; both leave it stopped. So does an
  /// interrupt, after which every reply is `Unavailable`.
  Reply call(const Request &request, double seconds);
  bool isRunning() const { return process != nullptr; }
  void stop() { process.reset(); }

private:
  WorkerProcess(std::string path, const std::atomic<bool> *interrupt)
      : path(std::move(path)), interrupt(interrupt) {}

  std::string path;
  const std::atomic<bool> *interrupt;
  std::unique_ptr<runtime::os::Process> process;
};

} // namespace mlir::luminal

#endif
