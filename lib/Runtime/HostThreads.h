// The host's OpenMP runtime, through the entry points that GNU's, LLVM's and
// Intel's all have.

#ifndef LUMINAL_LIB_RUNTIME_HOSTTHREADS_H
#define LUMINAL_LIB_RUNTIME_HOSTTHREADS_H

#include <cstdint>

namespace luminal::runtime {

struct HostThreads {
  /// Null unless the calling thread may have a team of just `size` there. A
  /// team of another size would make the runtime end or start threads.
  static const HostThreads *find(int64_t size);

  /// Calls `body` on at most `size` threads, of which the caller is number 0.
  void (*parallel)(void (*body)(void *), void *argument, unsigned size,
                   unsigned flags) = nullptr;
  int (*threadNumber)() = nullptr;
  int (*teamSize)() = nullptr;
  uint32_t forks = 0;
};

} // namespace luminal::runtime

#endif
