#include "HostThreads.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/OpenMP.h"

#include <dlfcn.h>

namespace luminal::runtime {

/// Set once. Its library is never closed.
static std::atomic<const HostThreads *> shared = nullptr;

const HostThreads *HostThreads::find(int64_t size) {
  const HostThreads *host = shared;
  return host && host->forks == os::forkCount() && host->teamSize() == size
             ? host
             : nullptr;
}

bool shareThreadsWithOpenMP(const std::string &library) {
  if (shared)
    return true;
  void *handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!handle)
    return false;
  auto bind = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
  };
  HostThreads host{.forks = os::forkCount()};
  if (!bind(host.parallel, "GOMP_parallel") ||
      !bind(host.threadNumber, "omp_get_thread_num") ||
      !bind(host.teamSize, "omp_get_max_threads")) {
    dlclose(handle);
    return false;
  }
  static const HostThreads first = host;
  shared = &first;
  return true;
}

} // namespace luminal::runtime
