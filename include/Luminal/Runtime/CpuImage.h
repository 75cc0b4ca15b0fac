// A CPU kernel's machine code, linked so that it runs at any address.

#ifndef LUMINAL_RUNTIME_CPUIMAGE_H
#define LUMINAL_RUNTIME_CPUIMAGE_H

#include "Luminal/Runtime/Result.h"

#include <cstdint>
#include <memory>
#include <vector>

namespace luminal::runtime {

/// All that depends on the processor was resolved when it was linked. What is
/// left is to fill in the addresses of a few functions of the C library.
struct CpuImage {
  /// Instructions and read-only data.
  std::string bytes;
  /// Where in them the `CpuFunction` starts.
  uint64_t entry = 0;

  /// 64 bits at `offset` that must hold the address of the function `name`.
  struct Import {
    uint64_t offset = 0;
    std::string name;
  };
  std::vector<Import> imports;

  /// The `CpuFunction`, in executable memory that stays while anyone holds the
  /// pointer. The image must be for this machine.
  Result<std::shared_ptr<const void>> map() const;
};

} // namespace luminal::runtime

#endif
