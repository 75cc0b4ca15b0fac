#include "Adapter.h"

#include "../DriverSupport.h"
#include "Luminal/Runtime/OS.h"

#include <algorithm>
#include <mutex>

namespace luminal::runtime::vulkan {
namespace {

using Kind = VulkanDescription::Kind;
using Vendor = VulkanDescription::Vendor;

/// Older ones silently end a thread's loops after 65,535 steps in all.
constexpr uint32_t kOldestLavapipe = VK_MAKE_API_VERSION(0, 26, 1, 0);

constexpr const char *kSizeControl =
                         VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
                     *kNvidiaCores = VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME,
                     *kAmdCores = VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME,
                     *kPortabilitySubset = "VK_KHR_portability_subset";

bool has(const Adapter &adapter, std::string_view extension) {
  return std::ranges::count(adapter.extensions, extension) != 0;
}

bool hasSizeControl(const Adapter &adapter) {
  return adapter.apiMinor >= 3 || has(adapter, kSizeControl);
}

template <typename Head, typename Link>
void chain(Head &head, Link &link) {
  link.pNext = std::exchange(head.pNext, &link);
}

/// The features, all off, that can be asked of an adapter.
struct Features {
  explicit Features(const Adapter &adapter) {
    chain(all, v11);
    chain(all, v12);
    if (adapter.apiMinor >= 3)
      chain(all, maintenance4);
    if (hasSizeControl(adapter))
      chain(all, sizeControl);
    if (has(adapter, kMatrixExtension))
      chain(all, matrices);
  }
  Features(const Features &) = delete;
  Features &operator=(const Features &) = delete;

  void read(const Adapter &adapter) {
    adapter.instance->vk.vkGetPhysicalDeviceFeatures2(adapter.handle, &all);
  }

  /// Those that kernels may use. Others, such as robust access, cost time.
  auto useful() {
    return std::array{&all.features.shaderInt16,
                      &all.features.shaderInt64,
                      &all.features.shaderFloat64,
                      &v11.storageBuffer16BitAccess,
                      &v12.storageBuffer8BitAccess,
                      &v12.shaderFloat16,
                      &v12.shaderInt8,
                      &v12.shaderSubgroupExtendedTypes,
                      &v12.vulkanMemoryModel,
                      &v12.vulkanMemoryModelDeviceScope,
                      &maintenance4.maintenance4,
                      &sizeControl.subgroupSizeControl,
                      &sizeControl.computeFullSubgroups,
                      &matrices.cooperativeMatrix};
  }

  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceMaintenance4Features maintenance4{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  MatrixFeatures matrices;
};

struct Properties {
  explicit Properties(const Adapter &adapter) {
    chain(all, v11);
    chain(all, v12);
    if (adapter.apiMinor >= 3)
      chain(all, maintenance4);
    if (hasSizeControl(adapter))
      chain(all, sizeControl);
    if (has(adapter, kNvidiaCores))
      chain(all, nvidia);
    if (has(adapter, kAmdCores))
      chain(all, amd);
    adapter.instance->vk.vkGetPhysicalDeviceProperties2(adapter.handle, &all);
  }

  bool isLavapipe() const { return v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE; }

  VkPhysicalDeviceProperties2 all{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): an output.
  VkPhysicalDeviceVulkan12Properties v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties maintenance4{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, nullptr,
      UINT64_MAX};
  VkPhysicalDeviceSubgroupSizeControlProperties sizeControl{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCorePropertiesAMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
};

Kind toKind(VkPhysicalDeviceType type) {
  switch (type) {
  case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
    return Kind::Discrete;
  case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
    return Kind::Integrated;
  case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU:
    return Kind::Virtual;
  case VK_PHYSICAL_DEVICE_TYPE_CPU:
    return Kind::Cpu;
  default:
    return Kind::Other;
  }
}

Vendor toVendor(uint32_t pciId) {
  switch (pciId) {
  case 0x1002:
    return Vendor::Amd;
  case 0x106b:
    return Vendor::Apple;
  case 0x10de:
    return Vendor::Nvidia;
  case 0x13b5:
    return Vendor::Arm;
  case 0x5143:
    return Vendor::Qualcomm;
  case 0x8086:
    return Vendor::Intel;
  default:
    return Vendor::Other;
  }
}

/// From a `VkComponentTypeKHR`.
std::optional<ElementType> toElement(uint32_t component) {
  using enum ElementType;
  constexpr std::array kElements = {F16, F32, F64,  I8,   I16, I32,
                                    I64, UI8, UI16, UI32, UI64};
  if (component < kElements.size())
    return kElements[component];
  return std::nullopt;
}

void readIdentity(const Properties &properties, VulkanDescription &device) {
  const VkPhysicalDeviceProperties &basic = properties.all.properties;
  device.name = basic.deviceName;
  device.kind = toKind(basic.deviceType);
  device.vendor = toVendor(basic.vendorID);
  device.driver =
      std::string(properties.v12.driverName) + " " + properties.v12.driverInfo;
  device.fingerprint = device.name;
  for (uint32_t number : {basic.vendorID, basic.deviceID, basic.driverVersion})
    device.fingerprint += "/" + std::to_string(number);
  device.fingerprint += "/";
  for (uint8_t byte : basic.pipelineCacheUUID)
    for (int digit : {byte / 16, byte % 16})
      device.fingerprint += "0123456789abcdef"[digit];
}

void readSubgroups(const Properties &properties, const Features &features,
                   Adapter &adapter) {
  VulkanDescription &device = adapter.description;
  const auto &control = properties.sizeControl;
  device.subgroupSize = device.minSubgroupSize = device.maxSubgroupSize =
      properties.v11.subgroupSize;
  device.groupSubgroups = device.groupThreads / device.subgroupSize;
  VkSubgroupFeatureFlags operations =
      properties.v11.subgroupSupportedOperations;
  device.subgroupShuffle = operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  device.subgroupArithmetic = operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;

  adapter.fillsSubgroups = features.sizeControl.computeFullSubgroups;
  adapter.choosesSubgroupSize =
      features.sizeControl.subgroupSizeControl &&
      (control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  device.vulkanMinor = adapter.apiMinor;
  if (adapter.choosesSubgroupSize) {
    device.minSubgroupSize = control.minSubgroupSize;
    device.maxSubgroupSize = control.maxSubgroupSize;
    device.groupSubgroups = control.maxComputeWorkgroupSubgroups;
  } else if (control.minSubgroupSize != control.maxSubgroupSize) {
    // SPIR-V 1.6 would leave the size to the driver.
    device.vulkanMinor = 2;
  }
}

void readLimits(const Properties &properties, Adapter &adapter) {
  VulkanDescription &device = adapter.description;
  const VkPhysicalDeviceLimits &limits = properties.all.properties.limits;
  device.groupThreads = std::min(limits.maxComputeWorkGroupInvocations,
                                 limits.maxComputeWorkGroupSize[0]);
  device.groupSharedBytes = limits.maxComputeSharedMemorySize;
  std::ranges::copy(limits.maxComputeWorkGroupCount, device.gridGroups.begin());
  device.buffers = std::min({limits.maxPerStageDescriptorStorageBuffers,
                             limits.maxDescriptorSetStorageBuffers,
                             limits.maxPerStageResources});
  device.bufferAlignment =
      std::max(device.bufferAlignment, limits.minStorageBufferOffsetAlignment);
  for (const VkMemoryHeap &heap :
       std::span(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount))
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      device.memoryBytes = std::max(device.memoryBytes, heap.size);
  // Sizes are rounded up, to the alignment and to words, and must still fit.
  device.allocationBytes =
      std::min({device.memoryBytes, properties.v11.maxMemoryAllocationSize,
                properties.maintenance4.maxBufferSize}) /
      device.bufferAlignment * device.bufferAlignment;
  device.bufferBytes = std::min<uint64_t>(limits.maxStorageBufferRange / 4 * 4,
                                          device.allocationBytes);
  adapter.timestampSeconds = limits.timestampPeriod * 1e-9;

  const auto &nvidia = properties.nvidia;
  const auto &amd = properties.amd;
  if (has(adapter, kNvidiaCores)) {
    device.cores = nvidia.shaderSMCount;
    device.coreThreads = nvidia.shaderWarpsPerSM * properties.v11.subgroupSize;
  } else if (has(adapter, kAmdCores)) {
    device.cores = amd.shaderEngineCount * amd.shaderArraysPerEngineCount *
                   amd.computeUnitsPerShaderArray;
    device.coreThreads =
        amd.simdPerComputeUnit * amd.wavefrontsPerSimd * amd.wavefrontSize;
  }
}

void readArithmetic(const Properties &properties, const Features &features,
                    VulkanDescription &device) {
  device.storage8 = features.v12.storageBuffer8BitAccess;
  device.storage16 = features.v11.storageBuffer16BitAccess;
  device.int8 = features.v12.shaderInt8;
  device.int16 = features.all.features.shaderInt16;
  device.int64 = features.all.features.shaderInt64;
  device.float16 = features.v12.shaderFloat16;
  device.float64 = features.all.features.shaderFloat64;
  device.memoryModel = features.v12.vulkanMemoryModel;

  auto controls = [](bool specials, bool rounding, bool subnormals) {
    return VulkanDescription::FloatControls{specials, rounding, subnormals};
  };
  const VkPhysicalDeviceVulkan12Properties &can = properties.v12;
  device.controls16 = controls(can.shaderSignedZeroInfNanPreserveFloat16,
                               can.shaderRoundingModeRTEFloat16,
                               can.shaderDenormPreserveFloat16);
  device.controls32 = controls(can.shaderSignedZeroInfNanPreserveFloat32,
                               can.shaderRoundingModeRTEFloat32,
                               can.shaderDenormPreserveFloat32);
  device.controls64 = controls(can.shaderSignedZeroInfNanPreserveFloat64,
                               can.shaderRoundingModeRTEFloat64,
                               can.shaderDenormPreserveFloat64);
}

void readMatrices(const Properties &properties, const Features &features,
                  Adapter &adapter) {
  VulkanDescription &device = adapter.description;
  ListMatrices list = adapter.instance->vk.listMatrices;
  // lavapipe also lists them for subgroups of 16, and then crashes.
  if (!list || !features.matrices.cooperativeMatrix || !device.memoryModel ||
      device.vulkanMinor < 3 ||
      (properties.isLavapipe() && device.subgroupSize != 8))
    return;
  for (const MatrixProperties &shape :
       enumerate<MatrixProperties>(list, adapter.handle)) {
    std::optional<ElementType> operand = toElement(shape.aType),
                               accumulator = toElement(shape.cType);
    if (operand && accumulator && shape.bType == shape.aType &&
        shape.resultType == shape.cType && shape.scope == kSubgroupScope &&
        !shape.saturatingAccumulation)
      device.matrices.push_back(
          {shape.m, shape.n, shape.k, *operand, *accumulator});
  }
}

/// Takes the first family that computes, or a later one if only that has a
/// clock.
bool chooseQueue(Adapter &adapter) {
  auto list = adapter.instance->vk.vkGetPhysicalDeviceQueueFamilyProperties;
  uint32_t count = 0;
  list(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  list(adapter.handle, &count, families.data());
  bool found = false;
  for (uint32_t i = 0; i < count && adapter.timestampBits == 0; ++i) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) ||
        (found && families[i].timestampValidBits == 0))
      continue;
    found = true;
    adapter.queueFamily = i;
    adapter.timestampBits = families[i].timestampValidBits;
  }
  return found;
}

Result<Adapter> examine(const std::shared_ptr<const Instance> &instance,
                        VkPhysicalDevice handle) {
  const InstanceApi &vk = instance->vk;
  VkPhysicalDeviceProperties basic = {};
  vk.vkGetPhysicalDeviceProperties(handle, &basic);
  std::string name = "'" + std::string(basic.deviceName) + "'";
  Adapter adapter{instance, handle};
  adapter.apiMinor =
      std::min(VK_API_VERSION_MINOR(basic.apiVersion), kNewestMinor);
  if (adapter.apiMinor < kOldestMinor)
    return Error{name + " has Vulkan 1." + std::to_string(adapter.apiMinor) +
                 ", and 1.2 is needed"};
  if (!chooseQueue(adapter))
    return Error{name + " cannot run compute kernels"};

  auto offered = enumerate<VkExtensionProperties>(
      vk.vkEnumerateDeviceExtensionProperties, handle, nullptr);
  for (const char *extension : {kMatrixExtension, kSizeControl, kNvidiaCores,
                                kAmdCores, kPortabilitySubset})
    if (contains(offered, extension))
      adapter.extensions.push_back(extension);
  Properties properties(adapter);
  if (properties.isLavapipe() && basic.driverVersion < kOldestLavapipe)
    return Error{name + " is the lavapipe of " + properties.v12.driverInfo +
                 ", which may cut long loops short; Mesa 26.1 is needed"};
  if (properties.isLavapipe() && properties.v11.subgroupSize > 16)
    return Error{name + " computes wrongly with subgroups of more than 16"};

  Features features(adapter);
  features.read(adapter);
  vk.vkGetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  readIdentity(properties, adapter.description);
  readLimits(properties, adapter);
  readSubgroups(properties, features, adapter);
  readArithmetic(properties, features, adapter.description);
  readMatrices(properties, features, adapter);
  return adapter;
}

struct DeviceName {
  bool appleOnly = false;
  size_t index = 0;
};

std::optional<DeviceName> parseName(std::string_view name) {
  for (bool appleOnly : {false, true})
    if (auto index = parseDeviceNumber(name, appleOnly ? "metal" : "vulkan"))
      return DeviceName{appleOnly, *index};
  return std::nullopt;
}

} // namespace

Result<VkDevice> Adapter::createDevice() const {
  Features present(*this), wanted(*this);
  present.read(*this);
  auto from = present.useful(), to = wanted.useful();
  for (size_t i = 0; i < from.size(); ++i)
    *to[i] = *from[i];

  // The others only describe the device.
  std::vector<const char *> enabled;
  for (const char *name : {kMatrixExtension, kSizeControl, kPortabilitySubset})
    if (has(*this, name))
      enabled.push_back(name);
  float priority = 1;
  VkDeviceQueueCreateInfo queue{.sType =
                                    VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = queueFamily,
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &wanted.all,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount =
                              static_cast<uint32_t>(enabled.size()),
                          .ppEnabledExtensionNames = enabled.data()};
  VkDevice device = nullptr;
  if (VkResult result =
          instance->vk.vkCreateDevice(handle, &info, nullptr, &device);
      result != VK_SUCCESS)
    return toError(result, "open '" + description.name + "'");
  return device;
}

Adapters Adapters::find(PFN_vkGetInstanceProcAddr loader) {
  Result<std::shared_ptr<const Instance>> instance = Instance::create(loader);
  if (!instance)
    return {.faults = {instance.error().message}};
  Adapters found;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(
           (*instance)->vk.vkEnumeratePhysicalDevices, (*instance)->handle)) {
    if (Result<Adapter> adapter = examine(*instance, handle))
      found.usable.push_back(std::move(*adapter));
    else
      found.faults.push_back(adapter.error().message);
  }
  std::ranges::stable_sort(found.usable, {}, [](const Adapter &adapter) {
    return adapter.description.kind;
  });
  return found;
}

Adapters Adapters::ofSystem() {
  static std::mutex mutex;
  // Never destroyed: at exit, the driver's library may have ended before it.
  static Adapters *known = nullptr;
  static uint32_t forks = 0;
  std::scoped_lock lock(mutex);
  if (!known || forks != os::forkCount()) {
    Result<PFN_vkGetInstanceProcAddr> loader = openLoader();
    known = new Adapters(loader ? find(*loader)
                                : Adapters{.faults = {loader.error().message}});
    forks = os::forkCount();
  }
  return *known;
}

Result<Adapter> Adapters::choose(std::string_view name) const {
  std::string message = "device '" + std::string(name) + "' is not available";
  std::optional<DeviceName> wanted = parseName(name);
  if (!wanted)
    return Error{message};
  size_t count = 0;
  for (const Adapter &adapter : usable)
    if ((!wanted->appleOnly || adapter.description.vendor == Vendor::Apple) &&
        count++ == wanted->index)
      return adapter;
  std::string noun = wanted->appleOnly ? "Apple GPU" : "Vulkan device";
  message += count == 0 ? ": there is no usable " + noun
                        : ": the last " + noun + " has the number " +
                              std::to_string(count - 1);
  for (const std::string &fault : faults)
    message += "; " + fault;
  return Error{message};
}

} // namespace luminal::runtime::vulkan

namespace luminal::runtime {

bool isVulkanDeviceName(std::string_view name) {
  return vulkan::parseName(name).has_value();
}

Result<VulkanDescription> describeVulkanDevice(std::string_view name) {
  Result<vulkan::Adapter> adapter = vulkan::Adapters::ofSystem().choose(name);
  if (!adapter)
    return adapter.error();
  return adapter->description;
}

} // namespace luminal::runtime
