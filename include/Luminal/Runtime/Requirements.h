// What compiled code needs of a device, in terms that take no LLVM to check.

#ifndef LUMINAL_RUNTIME_REQUIREMENTS_H
#define LUMINAL_RUNTIME_REQUIREMENTS_H

#include "Luminal/Runtime/Vulkan.h"

namespace luminal::runtime {

/// The optional parts of Vulkan that kernels use.
struct VulkanFeatures {
  bool hasF64 = false, hasI64 = false;
  bool preservesSpecials = false, roundsToNearest = false;
  /// `m`, `n` and `k` of products of `f16` that add to `f32`.
  std::vector<std::array<uint32_t, 3>> matrices;

  static VulkanFeatures of(const VulkanDescription &device);
};

struct Requirements {
  /// Program files hold these numbers.
  enum class Driver : uint8_t { Cpu = 0, Vulkan = 1, Cuda = 2, Plugin = 3 };
  Driver driver = Driver::Cpu;
  /// The target's name, for people.
  std::string target;
  /// `x86_64-linux` or `aarch64-macos` for a CPU, `sm_90a` for CUDA, and the
  /// device's name for a plugin.
  std::string processor;
  /// Extensions of a CPU's instruction set, by LLVM's names.
  std::vector<std::string> features;
  /// For a GPU.
  uint32_t subgroupSize = 0, groupThreads = 0, groupSharedBytes = 0;
  VulkanFeatures vulkan;

  /// The first device of the driver.
  std::string defaultDevice() const;
  /// Fails, naming what is missing, unless `device` is present and suits.
  Status check(std::string_view device) const;
};

/// This machine, as `Requirements::processor` names it.
std::string_view hostProcessor();

/// Whether this machine has an extension. Null for one that kernels never use.
std::optional<bool> hostHasFeature(std::string_view feature);

/// Whether kernels for that `Requirements::processor` may use an extension.
bool isKernelFeature(std::string_view processor, std::string_view feature);

/// Whether a card of that compute capability, as in 86, runs PTX for
/// `processor`.
bool runsPtxFor(std::string_view processor, int64_t capability);

} // namespace luminal::runtime

#endif
