#include "Luminal/Target/Placement.h"

#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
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
  if (device == "cpu")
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
    device = isGpuName(plain) ? plain : "cpu";
  else if (llvm::Error error = checkPresent(device))
    return error;
  llvm::Expected<Target> description =
      Target::lookup(target.empty() ? device : target, threads);
  if (!description)
    return description.takeError();
  return Placement{std::move(*description), device.str()};
}

/// What `wanted` has that `own`, the description of `device`, lacks.
static std::string findLack(const Gpu &wanted, const Gpu &own,
                            const runtime::VulkanDescription &device) {
  if (wanted.subgroupSize < device.minSubgroupSize ||
      wanted.subgroupSize > device.maxSubgroupSize)
    return llvm::formatv("subgroups of {0}", wanted.subgroupSize);
  if (wanted.groupThreads > device.groupThreads ||
      wanted.groupThreads / wanted.subgroupSize > device.groupSubgroups)
    return llvm::formatv("workgroups of {0} threads", wanted.groupThreads);
  if (wanted.groupSharedBytes > own.groupSharedBytes)
    return llvm::formatv("{0} bytes of shared memory", wanted.groupSharedBytes);
  if (wanted.hasF64 && !own.hasF64)
    return "f64";
  if (wanted.hasI64 && !own.hasI64)
    return "i64";
  if ((wanted.preservesSpecials && !own.preservesSpecials) ||
      (wanted.roundsToNearest && !own.roundsToNearest))
    return "float controls";
  for (MatrixShape shape : wanted.matrices)
    if (wanted.subgroupSize != own.subgroupSize ||
        llvm::none_of(own.matrices, [&](MatrixShape other) {
          return other.m == shape.m && other.n == shape.n && other.k == shape.k;
        }))
      return llvm::formatv("matrices of {0}x{1}x{2}", shape.m, shape.n,
                           shape.k);
  return "";
}

/// What a CUDA target has that the card lacks.
static std::string findLack(const Target &wanted,
                            const runtime::CudaDescription &card) {
  if (!suitsCapability(wanted, card.major * 10 + card.minor))
    return llvm::formatv("{0}, with its compute capability of {1}.{2}",
                         wanted.processor, card.major, card.minor);
  if (wanted.gpu->groupSharedBytes > card.groupSharedBytes)
    return llvm::formatv("{0} bytes of shared memory",
                         wanted.gpu->groupSharedBytes);
  return "";
}

llvm::Error mlir::luminal::checkRunsOn(const Target &target, StringRef device) {
  auto refuse = [&](const Twine &reason) {
    return createStringError("device '" + device + "' cannot run code for '" +
                             target.name + "': " + reason);
  };
  if (device == "cpu")
    return target.gpu ? refuse("that is a GPU") : checkRunsOnHost(target);
  if (!target.gpu)
    return refuse("that is a CPU");
  TargetKind kind = kindOf(target);
  bool isCuda = runtime::isCudaDeviceName(device);
  if (kind != (isCuda ? TargetKind::Cuda : TargetKind::Spirv))
    return refuse(isCuda ? "it takes only PTX" : "it takes only SPIR-V");
  if (isCuda) {
    auto card = runtime::describeCudaDevice(device);
    if (!card)
      return createStringError(Twine(card.error().message));
    std::string lack = findLack(target, *card);
    return lack.empty() ? llvm::Error::success() : refuse("it lacks " + lack);
  }
  auto facts = runtime::describeVulkanDevice(device);
  if (!facts)
    return createStringError(Twine(facts.error().message));
  llvm::Expected<Target> own = Target::lookup(device);
  if (!own)
    return own.takeError();
  std::string lack = findLack(*target.gpu, *own->gpu, *facts);
  return lack.empty() ? llvm::Error::success() : refuse("it lacks " + lack);
}
