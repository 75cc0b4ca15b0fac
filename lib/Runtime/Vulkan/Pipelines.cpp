#include "Pipelines.h"

#include <algorithm>
#include <bit>

namespace luminal::runtime::vulkan {
namespace {

// From the SPIR-V specification.
constexpr uint32_t kMagic = 0x07230203, kHeaderWords = 5;
constexpr uint32_t kOpCapability = 2 << 16 | 17;

/// The name of an optional capability that the device lacks, or null.
const char *findMissing(uint32_t capability, const VulkanDescription &device) {
  struct Optional {
    uint32_t number;
    const char *name;
    bool present;
  };
  for (auto [number, name, present] : std::initializer_list<Optional>{
           {9, "Float16", device.float16},
           {10, "Float64", device.float64},
           {11, "Int64", device.int64},
           {22, "Int16", device.int16},
           {39, "Int8", device.int8},
           {63, "GroupNonUniformArithmetic", device.subgroupArithmetic},
           {65, "GroupNonUniformShuffle", device.subgroupShuffle},
           {4433, "StorageBuffer16BitAccess", device.storage16},
           {4448, "StorageBuffer8BitAccess", device.storage8},
           {4466, "SignedZeroInfNanPreserve",
            device.controls32.preservesSpecials},
           {4467, "RoundingModeRTE", device.controls32.roundsToNearest},
           {5345, "VulkanMemoryModel", device.memoryModel},
           {6022, "CooperativeMatrixKHR", !device.matrices.empty()}})
    if (number == capability && !present)
      return name;
  return nullptr;
}

/// What the module needs and the device lacks, or nothing.
std::string findModuleFault(std::span<const uint32_t> words,
                            const VulkanDescription &device) {
  if (words.size() < kHeaderWords || words[0] != kMagic)
    return "is not SPIR-V";
  uint32_t minor = words[1] >> 8 & 0xff, newest = device.vulkanMinor + 3;
  if (minor > newest)
    return "needs SPIR-V 1." + std::to_string(minor) +
           ", and the device has 1." + std::to_string(newest);
  for (size_t i = kHeaderWords;
       i + 1 < words.size() && words[i] == kOpCapability; i += 2)
    if (const char *name = findMissing(words[i + 1], device))
      return "needs the capability " + std::string(name) +
             ", which the device lacks";
  return {};
}

} // namespace

std::string PipelineCache::findFault(const SpirvKernel &code,
                                     const Launch &launch) const {
  const VulkanDescription &device = connection->adapter.description;
  uint32_t size = code.subgroupSize;
  if (!std::has_single_bit(size) || size < device.minSubgroupSize ||
      size > device.maxSubgroupSize)
    return "needs subgroups of " + std::to_string(size) +
           ", and the device has " + std::to_string(device.minSubgroupSize) +
           (device.minSubgroupSize == device.maxSubgroupSize
                ? ""
                : " to " + std::to_string(device.maxSubgroupSize));
  if (code.threads == 0 || code.threads % size != 0)
    return "has a workgroup that is not whole subgroups";

  std::string broken = findBroken(
      {{"threads in a workgroup", code.threads, device.groupThreads},
       {"subgroups in a workgroup", code.threads / size, device.groupSubgroups},
       {"bytes of shared memory", code.sharedBytes, device.groupSharedBytes},
       {"workgroups along x", code.groups[0], device.gridGroups[0]},
       {"workgroups along y", code.groups[1], device.gridGroups[1]},
       {"workgroups along z", code.groups[2], device.gridGroups[2]},
       {"operands", launch.operands.size(), device.buffers},
       {"bytes in one operand",
        std::ranges::max(launch.operands, {}, &Operand::bytes).bytes,
        device.bufferBytes}});
  return broken.empty() ? findModuleFault(code.words, device) : broken;
}

Result<SharedPipeline> PipelineCache::compile(const Kernel &kernel,
                                              size_t operands) const {
  const DeviceApi &vk = connection->vk;
  const SpirvKernel &code = codeOf(kernel);
  std::string action = "compile the kernel '" + kernel.name + "'";
  auto pipeline = std::make_shared<Pipeline>();

  std::vector<VkDescriptorSetLayoutBinding> bindings;
  bindings.reserve(operands);
  for (uint32_t i = 0; i < operands; ++i)
    bindings.push_back(
        {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  Status status = connection->create(
      pipeline->operands, vk.vkCreateDescriptorSetLayout,
      vk.vkDestroyDescriptorSetLayout,
      VkDescriptorSetLayoutCreateInfo{
          .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
          .bindingCount = static_cast<uint32_t>(operands),
          .pBindings = bindings.data()},
      action);
  VkDescriptorSetLayout set = pipeline->operands.get();
  if (status)
    status = connection->create(
        pipeline->layout, vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout,
        VkPipelineLayoutCreateInfo{
            .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
            .setLayoutCount = 1,
            .pSetLayouts = &set},
        action);
  Owned<VkShaderModule> module;
  if (status)
    status = connection->create(
        module, vk.vkCreateShaderModule, vk.vkDestroyShaderModule,
        VkShaderModuleCreateInfo{
            .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
            .codeSize = code.words.size() * sizeof(uint32_t),
            .pCode = code.words.data()},
        action);
  if (!status)
    return status.error();

  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      nullptr, code.subgroupSize};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = kernel.name.c_str()},
      .layout = pipeline->layout.get()};
  if (connection->adapter.choosesSubgroupSize)
    info.stage.pNext = &size;
  if (connection->adapter.fillsSubgroups)
    info.stage.flags =
        VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  VkPipeline handle = nullptr;
  status =
      connection->check(vk.vkCreateComputePipelines(connection->device, nullptr,
                                                    1, &info, nullptr, &handle),
                        action);
  if (!status)
    return status.error();
  pipeline->handle = connection->own(handle, vk.vkDestroyPipeline);
  return pipeline;
}

std::string PipelineCache::keyOf(const SpirvKernel &code) const {
  std::string key = std::to_string(code.subgroupSize) + " ";
  return key.append(reinterpret_cast<const char *>(code.words.data()),
                    code.words.size() * sizeof(uint32_t));
}

} // namespace luminal::runtime::vulkan
