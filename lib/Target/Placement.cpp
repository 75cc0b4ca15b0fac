#include "Luminal/Target/Placement.h"

#include "Backend.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Runtime/Vulkan.h"
#include "Luminal/Target/CpuCompiler.h"

using namespace mlir;
using namespace mlir::luminal;
using llvm::createStringError;

static bool isGpuName(StringRef device) {
  return runtime::isVulkanDeviceName(device) ||
         runtime::isCudaDeviceName(device);
}

static llvm::Error checkPresent(StringRef device) {
  if (device == "cpu" || runtime::findDevicePlugin(device))
    return llvm::Error::success();
  if (!isGpuName(device))
    return createStringError(
        "there is no device '" + device +
        "': use cpu, cuda, cuda:N, vulkan, vulkan:N or metal");
  auto check = [](const auto &found) -> llvm::Error {
    if (found)
      return llvm::Error::success();
    return createStringError(Twine(found.error().message));
  };
  return runtime::isCudaDeviceName(device)
             ? check(runtime::describeCudaDevice(device))
             : check(runtime::describeVulkanDevice(device));
}

llvm::Expected<Placement> Placement::choose(StringRef target, StringRef device,
                                            int64_t threads) {
  StringRef plain = target;
  plain.consume_back(kTf32Suffix);
  if (device.empty())
    device =
        isGpuName(plain) || runtime::findDevicePlugin(plain) ? plain : "cpu";
  else if (llvm::Error error = checkPresent(device))
    return error;
  llvm::Expected<Target> description =
      Target::lookup(target.empty() ? device : target, threads);
  if (!description)
    return description.takeError();
  return Placement{std::move(*description), device.str()};
}

llvm::Expected<runtime::Requirements>
mlir::luminal::requirementsOf(const Target &target) {
  using Driver = runtime::Requirements::Driver;
  TargetKind kind = kindOf(target);
  if (kind == TargetKind::Cpu)
    return requirementsOfCpu(target);
  if (kind == TargetKind::Rocm)
    return createStringError("no driver runs code for '" + target.name +
                             "', so it can only be emitted");
  runtime::Requirements wanted{Driver::Plugin, target.name, target.processor};
  if (kind == TargetKind::Plugin)
    return wanted;
  const Gpu &gpu = *target.gpu;
  wanted.driver = kind == TargetKind::Cuda ? Driver::Cuda : Driver::Vulkan;
  wanted.subgroupSize = gpu.subgroupSize;
  wanted.groupThreads = gpu.groupThreads;
  wanted.groupSharedBytes = gpu.groupSharedBytes;
  if (kind == TargetKind::Cuda)
    return wanted;
  wanted.vulkan = {gpu.hasF64, gpu.hasI64, gpu.preservesSpecials,
                   gpu.roundsToNearest};
  for (auto [m, n, k] : gpu.matrices)
    wanted.vulkan.matrices.push_back({static_cast<uint32_t>(m),
                                      static_cast<uint32_t>(n),
                                      static_cast<uint32_t>(k)});
  return wanted;
}

llvm::Error mlir::luminal::checkRunsOn(const Target &target, StringRef device) {
  if (device == "cpu" && kindOf(target) == TargetKind::Cpu)
    return checkRunsOnHost(target);
  if (kindOf(target) == TargetKind::Rocm)
    return createStringError(
        "device '" + device + "' cannot run code for '" + target.name + "': " +
        (runtime::isCudaDeviceName(device)     ? "it takes only PTX"
         : runtime::isVulkanDeviceName(device) ? "it takes only SPIR-V"
                                               : "that is a GPU"));
  llvm::Expected<runtime::Requirements> wanted = requirementsOf(target);
  if (!wanted)
    return wanted.takeError();
  if (runtime::Status status = wanted->check(device); !status)
    return createStringError(Twine(status.error().message));
  return llvm::Error::success();
}
