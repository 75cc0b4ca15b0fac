// Kernels, checked against the device's limits and compiled by its driver.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_MODULES_H
#define LUMINAL_LIB_RUNTIME_CUDA_MODULES_H

#include "../KernelCache.h"
#include "Connection.h"

namespace luminal::runtime::cuda {

struct EntryPoint {
  Owned<Module> module;
  Function function = nullptr;
};
using SharedEntry = std::shared_ptr<const EntryPoint>;

class ModuleCache : public KernelCache<CudaKernel, EntryPoint> {
public:
  ModuleCache(std::shared_ptr<Connection> connection, int64_t threads)
      : KernelCache(threads), connection(std::move(connection)) {}

  /// A kernel whose threads share the copying of bytes at any addresses. Its
  /// parameters are the source, the destination and the count, of 64 bits each.
  Result<SharedEntry> getCopier();
  static constexpr uint32_t kCopierThreads = 256;

private:
  std::string findFault(const CudaKernel &code,
                        const Launch &launch) const override;
  std::string keyOf(const CudaKernel &code) const override;
  Result<SharedEntry> compile(const Kernel &kernel,
                              size_t operands) const override;

  std::shared_ptr<Connection> connection;
};

} // namespace luminal::runtime::cuda

#endif
