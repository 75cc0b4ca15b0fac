#include "CompilerThread.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Session/Compilation.h"
#include "WithoutGil.h"
#include "llvm/Support/thread.h"

#include <cfenv>
#include <future>
#include <list>

namespace luminal::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);

struct Running {
  std::atomic<bool> *interrupt;
  std::shared_future<void> outcome;
  uint32_t forks;
};

/// The GIL guards it.
std::list<Running> running;

/// Daemon threads may still compile when LLVM's statics are to be destroyed.
void finishAll() {
  for (const Running &one : running) {
    if (one.forks != runtime::os::forkCount())
      continue;
    *one.interrupt = true;
    one.outcome.wait();
  }
}

bool endsSoon(const std::shared_future<void> &outcome) {
  WithoutGil released;
  return outcome.wait_for(kSignalInterval) == std::future_status::ready;
}

} // namespace

void runOnCompilerThread(const std::function<void()> &work,
                         std::atomic<bool> &interrupt) {
  [[maybe_unused]] static const int registered = Py_AtExit(finishAll);
  std::packaged_task<void()> task([&] {
    std::fesetenv(FE_DFL_ENV);
    work();
  });
  std::shared_future<void> outcome = task.get_future();
  auto entry = running.insert(running.end(),
                              {&interrupt, outcome, runtime::os::forkCount()});
  llvm::thread thread(std::optional(mlir::luminal::session::kStackBytes),
                      [&] { task(); });
  while (!interrupt && !endsSoon(outcome))
    if (PyErr_CheckSignals() != 0)
      interrupt = true;
  {
    WithoutGil released;
    thread.join();
  }
  running.erase(entry);
  if (interrupt)
    throw nanobind::python_error();
  outcome.get();
}

} // namespace luminal::python
