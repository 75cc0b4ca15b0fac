#include "Luminal/Runtime/Requirements.h"

#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace luminal::runtime {
namespace {

using Driver = Requirements::Driver;
using std::to_string;

Error refuse(const Requirements &wanted, std::string_view device,
             const std::string &reason) {
  return {"device '" + std::string(device) + "' cannot run code for '" +
          wanted.target + "': " + reason};
}

std::optional<Driver> driverOf(std::string_view device) {
  if (device == "cpu")
    return Driver::Cpu;
  if (isVulkanDeviceName(device))
    return Driver::Vulkan;
  if (isCudaDeviceName(device))
    return Driver::Cuda;
  return findDevicePlugin(device) ? std::optional(Driver::Plugin)
                                  : std::nullopt;
}

/// Why a device of the driver `own` has no use for the code.
std::string describeMismatch(const Requirements &wanted, Driver own) {
  if (wanted.driver == Driver::Cpu)
    return "that is a CPU";
  if (wanted.driver == Driver::Plugin)
    return "that is a plugin's device";
  if (own == Driver::Vulkan)
    return "it takes only SPIR-V";
  return own == Driver::Cuda ? "it takes only PTX" : "that is a GPU";
}

Status checkCpu(const Requirements &wanted) {
  std::string missing;
  for (const std::string &feature : wanted.features)
    if (!hostHasFeature(feature).value_or(false))
      missing += (missing.empty() ? "" : ", ") + feature;
  bool isForeign = wanted.processor != hostProcessor();
  if (!isForeign && missing.empty())
    return {};
  return Error{"this machine cannot run code for '" + wanted.target + "': " +
               (isForeign ? "it is " + std::string(hostProcessor()) + ", not " +
                                wanted.processor
                          : "it lacks " + missing)};
}

std::string findLack(const Requirements &wanted,
                     const VulkanDescription &device) {
  if (wanted.subgroupSize < device.minSubgroupSize ||
      wanted.subgroupSize > device.maxSubgroupSize)
    return "subgroups of " + to_string(wanted.subgroupSize);
  if (!device.subgroupShuffle)
    return "shuffles in subgroups";
  if (wanted.groupThreads > device.groupThreads ||
      wanted.groupThreads / wanted.subgroupSize > device.groupSubgroups)
    return "workgroups of " + to_string(wanted.groupThreads) + " threads";
  if (wanted.groupSharedBytes > device.groupSharedBytes)
    return to_string(wanted.groupSharedBytes) + " bytes of shared memory";
  const VulkanFeatures &used = wanted.vulkan, own = VulkanFeatures::of(device);
  if (used.hasF64 && !own.hasF64)
    return "f64";
  if (used.hasI64 && !own.hasI64)
    return "i64";
  if ((used.preservesSpecials && !own.preservesSpecials) ||
      (used.roundsToNearest && !own.roundsToNearest))
    return "float controls";
  for (const std::array<uint32_t, 3> &shape : used.matrices)
    if (wanted.subgroupSize != device.subgroupSize ||
        !std::ranges::count(own.matrices, shape))
      return "matrices of " + to_string(shape[0]) + "x" + to_string(shape[1]) +
             "x" + to_string(shape[2]);
  return "";
}

std::string findLack(const Requirements &wanted, const CudaDescription &card) {
  if (!runsPtxFor(wanted.processor, card.major * 10 + card.minor))
    return wanted.processor + ", with its compute capability of " +
           to_string(card.major) + "." + to_string(card.minor);
  if (std::cmp_greater(wanted.groupSharedBytes, card.groupSharedBytes))
    return to_string(wanted.groupSharedBytes) + " bytes of shared memory";
  return "";
}

template <typename Description>
Status checkGpu(const Requirements &wanted, std::string_view device,
                const Result<Description> &facts) {
  if (!facts)
    return facts.error();
  std::string lack = findLack(wanted, *facts);
  return lack.empty() ? Status() : refuse(wanted, device, "it lacks " + lack);
}

} // namespace

VulkanFeatures VulkanFeatures::of(const VulkanDescription &device) {
  using Controls = VulkanDescription::FloatControls;
  auto allWidthsHave = [&](bool Controls::*control) {
    return device.controls32.*control &&
           (!device.float16 || device.controls16.*control);
  };
  VulkanFeatures own{
      .hasI64 = device.int64,
      .preservesSpecials = allWidthsHave(&Controls::preservesSpecials),
      .roundsToNearest = allWidthsHave(&Controls::roundsToNearest)};
  // A kernel asks for the same controls in each width that it uses.
  own.hasF64 =
      device.float64 &&
      (!own.preservesSpecials || device.controls64.preservesSpecials) &&
      (!own.roundsToNearest || device.controls64.roundsToNearest);
  if (!device.memoryModel || !device.float16)
    return own;
  auto suits = [](uint32_t size) {
    return size >= 8 && std::has_single_bit(size);
  };
  for (auto [m, n, k, operand, accumulator] : device.matrices)
    if (operand == ElementType::F16 && accumulator == ElementType::F32 &&
        suits(m) && suits(n) && suits(k) && m * n >= device.subgroupSize)
      own.matrices.push_back({m, n, k});
  return own;
}

bool runsPtxFor(std::string_view processor, int64_t capability) {
  if (!processor.starts_with("sm_"))
    return false;
  int64_t needed = 0;
  std::from_chars(processor.data() + 3, processor.data() + processor.size(),
                  needed);
  return processor.ends_with('a') ? capability == needed : capability >= needed;
}

std::string Requirements::defaultDevice() const {
  if (driver == Driver::Plugin)
    return processor;
  if (driver == Driver::Cpu)
    return "cpu";
  return driver == Driver::Vulkan ? "vulkan" : "cuda";
}

Status Requirements::check(std::string_view device) const {
  std::optional<Driver> own = driverOf(device);
  if (!own)
    return Error{"device '" + std::string(device) + "' is not available" +
                 (driver == Driver::Plugin && device == processor
                      ? " until its plugin is loaded"
                      : "")};
  if (own != driver)
    return refuse(*this, device, describeMismatch(*this, *own));
  switch (driver) {
  case Driver::Cpu:
    return checkCpu(*this);
  case Driver::Vulkan:
    return checkGpu(*this, device, describeVulkanDevice(device));
  case Driver::Cuda:
    return checkGpu(*this, device, describeCudaDevice(device));
  case Driver::Plugin:
    break;
  }
  return device == processor
             ? Status()
             : refuse(*this, device, "that is another plugin's device");
}

} // namespace luminal::runtime
