// Kernels, checked against the device's limits and compiled by its driver.

#ifndef LUMINAL_LIB_RUNTIME_VULKAN_PIPELINES_H
#define LUMINAL_LIB_RUNTIME_VULKAN_PIPELINES_H

#include "../KernelCache.h"
#include "Connection.h"

namespace luminal::runtime::vulkan {

struct Pipeline {
  Owned<VkDescriptorSetLayout> operands;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> handle;
};
using SharedPipeline = std::shared_ptr<const Pipeline>;

class PipelineCache : public KernelCache<SpirvKernel, Pipeline> {
public:
  PipelineCache(std::shared_ptr<Connection> connection, int64_t threads)
      : KernelCache(threads), connection(std::move(connection)) {}

private:
  std::string findFault(const SpirvKernel &code,
                        const Launch &launch) const override;
  std::string keyOf(const SpirvKernel &code) const override;
  Result<SharedPipeline> compile(const Kernel &kernel,
                                 size_t operands) const override;

  std::shared_ptr<Connection> connection;
};

} // namespace luminal::runtime::vulkan

#endif
