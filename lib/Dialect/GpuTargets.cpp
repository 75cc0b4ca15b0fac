#include "GpuTargets.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/Requirements.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

#include <bit>

using namespace mlir::luminal;
using llvm::Expected;
using llvm::StringRef;
namespace runtime = ::luminal::runtime;
using Facts = runtime::VulkanDescription;

/// What a tiny dispatch and its barrier take on an H100.
static constexpr double kLaunchNanoseconds = 5300;

/// A desktop GPU of the middle range, within limits that most GPUs exceed.
static Target describePortable() {
  return {.name = "vulkan:portable",
          .cores = 32,
          .vectorBytes = 16,
          .vectorRegisters = 128,
          .arithmeticUnits = 4,
          .loadUnits = 1,
          .issueWidth = 4,
          .arithmeticLatency = 4,
          .gigahertz = 1.5,
          .lineBytes = 128,
          .caches = {{32 << 10, 64, false}, {2 << 20, 24, true}},
          .memoryBytesPerCycle = 6,
          .launchCycles = 1.5 * kLaunchNanoseconds,
          .gpu = Gpu{.groupThreads = 256,
                     .groupSharedBytes = 16 << 10,
                     .coreThreads = 1024,
                     .coreGroups = 16,
                     .coreSharedBytes = 64 << 10}};
}

/// The SXM card with 80 GB. Cooperative matrices reach half the rate of its
/// matrix units.
static Target describeH100() {
  Target target = describePortable();
  target.name = "vulkan:h100";
  target.cores = 132;
  target.vectorRegisters = 255;
  target.gigahertz = 1.75;
  target.caches = {{256 << 10, 64, false}, {50 << 20, 24, true}};
  target.memoryBytesPerCycle = 13;
  target.launchCycles = target.gigahertz * kLaunchNanoseconds;
  target.gpu = Gpu{.groupThreads = 1024,
                   .groupSharedBytes = 48 << 10,
                   .gridGroups = {INT32_MAX, 65535, 65535},
                   .bufferBytes = UINT32_MAX,
                   .buffers = 1 << 20,
                   .hasF64 = true,
                   .coreThreads = 2048,
                   .coreGroups = 32,
                   .coreSharedBytes = 228 << 10,
                   .matrices = {{16, 16, 16}},
                   .matrixProductsPerCycle = 1024};
  return target;
}

/// About an M2. Its ordinary units multiply the matrices.
static Target describeApple() {
  Target target = describePortable();
  target.name = "metal:apple";
  target.cores = 10;
  target.gigahertz = 1.4;
  target.caches = {{8 << 10, 64, false}, {8 << 20, 16, true}};
  target.memoryBytesPerCycle = 7;
  target.launchCycles = target.gigahertz * kLaunchNanoseconds;
  target.gpu = Gpu{.groupThreads = 1024,
                   .groupSharedBytes = 32 << 10,
                   .bufferBytes = 1 << 30,
                   .buffers = 31,
                   .coreThreads = 2048,
                   .coreGroups = 32,
                   .coreRegisters = 52 << 10,
                   .coreSharedBytes = 60 << 10,
                   .matrices = {{8, 8, 8}},
                   .matrixProductsPerCycle = 128};
  return target;
}

/// A driver that runs on the processor, such as lavapipe. A subgroup is a
/// vector, and one core runs the subgroups of a workgroup in turn.
static Target describeSoftware() {
  Target target = describePortable();
  target.cores = runtime::os::usableCpus();
  target.arithmeticUnits = 2;
  target.loadUnits = 2;
  target.gigahertz = 3;
  target.lineBytes = 64;
  target.caches = {{32 << 10, 64, false}, {16 << 20, 16, true}};
  target.launchCycles = target.gigahertz * 16'000;
  target.gpu = Gpu{.coreGroups = 1,
                   .coreRegisters = 128 << 10,
                   .sectorBytes = 64,
                   .memoryLatency = 100,
                   .barrierCycles = 100,
                   .laneAccessCycles = 3,
                   .matrixProductsPerCycle = 4};
  return target;
}

/// Vulkan tells nothing of clocks, caches and units, so a similar GPU's serve.
static Target describeSimilar(const Facts &facts) {
  if (facts.kind == Facts::Kind::Cpu)
    return describeSoftware();
  if (facts.vendor == Facts::Vendor::Apple)
    return describeApple();
  if (StringRef(facts.name).contains("H100"))
    return describeH100();
  Target target = describePortable();
  if (facts.vendor == Facts::Vendor::Nvidia)
    target.vectorRegisters = 255;
  if (facts.kind == Facts::Kind::Integrated)
    target.cores = 8;
  return target;
}

static Target describePresent(const Facts &facts) {
  Target target = describeSimilar(facts);
  // The name is part of each cache key.
  std::string name = llvm::formatv(
      "{0}, driver {1:x-8}", facts.name,
      static_cast<uint32_t>(llvm::xxh3_64bits(facts.fingerprint)));
  target.name = llvm::json::isUTF8(name) ? name : llvm::json::fixUTF8(name);
  if (facts.cores)
    target.cores = facts.cores;
  auto count = [](uint64_t value) {
    return static_cast<int64_t>(std::min<uint64_t>(value, INT32_MAX));
  };
  Gpu &gpu = *target.gpu;
  gpu.subgroupSize = facts.subgroupSize;
  gpu.groupThreads = count(std::bit_floor(std::min<uint64_t>(
      {1024, facts.groupThreads,
       uint64_t{facts.groupSubgroups} * facts.subgroupSize})));
  gpu.groupSharedBytes = facts.groupSharedBytes;
  llvm::transform(facts.gridGroups, gpu.gridGroups.begin(), count);
  gpu.bufferBytes =
      static_cast<int64_t>(std::min(facts.bufferBytes, facts.allocationBytes));
  gpu.buffers = count(facts.buffers);
  auto features = runtime::VulkanFeatures::of(facts);
  gpu.hasF64 = features.hasF64;
  gpu.hasI64 = features.hasI64;
  gpu.preservesSpecials = features.preservesSpecials;
  gpu.roundsToNearest = features.roundsToNearest;
  gpu.coreThreads =
      std::max(gpu.groupThreads,
               facts.coreThreads ? facts.coreThreads : gpu.coreThreads);
  gpu.coreSharedBytes = std::max(gpu.coreSharedBytes, gpu.groupSharedBytes);
  gpu.matrices.clear();
  for (auto [m, n, k] : features.matrices)
    gpu.matrices.push_back({m, n, k});
  return target;
}

Expected<Target> mlir::luminal::describeGpu(StringRef name) {
  for (const Target &target :
       {describePortable(), describeH100(), describeApple()})
    if (target.name == name)
      return target;
  if (runtime::isVulkanDeviceName(name)) {
    runtime::Result<Facts> facts = runtime::describeVulkanDevice(name);
    if (facts &&
        (facts->subgroupSize < kLeastSubgroupSize || !facts->subgroupShuffle))
      return llvm::createStringError(
          "device '" + name + "' lacks shuffles in subgroups of " +
          llvm::Twine(kLeastSubgroupSize) + " or more");
    if (facts)
      return describePresent(*facts);
    if (name.contains(':'))
      return llvm::createStringError(llvm::Twine(facts.error().message));
    return name == "metal" ? describeApple() : describePortable();
  }
  return llvm::createStringError(
      "unknown GPU '" + name +
      "': use vulkan, vulkan:N, vulkan:portable, vulkan:h100, metal or "
      "metal:apple");
}
