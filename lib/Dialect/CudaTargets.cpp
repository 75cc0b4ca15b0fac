// Descriptions of NVIDIA's GPUs. Limits are those of the compute capability,
// and speeds those of one common card that has it.

#include "GpuTargets.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Requirements.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir::luminal;
using llvm::StringRef;

/// What a tiny kernel takes in a graph.
static constexpr double kLaunchNanoseconds = 800;
/// The share of a memory's peak rate that a copy reaches.
static constexpr double kReachedBandwidth = 0.9;

static void setChip(Target &target, StringRef processor, int64_t cores,
                    double gigahertz, double gigabytesPerSecond) {
  target.name = ("cuda:" + processor).str();
  target.processor = processor;
  target.cores = cores;
  target.gigahertz = gigahertz;
  target.memoryBytesPerCycle =
      gigabytesPerSecond / gigahertz / static_cast<double>(cores);
  target.launchCycles = gigahertz * kLaunchNanoseconds;
}

/// From sm_80 on, the driver keeps 1 KiB of each workgroup for itself.
static void setSharedBytes(Gpu &gpu, int64_t coreBytes) {
  gpu.coreSharedBytes = coreBytes;
  gpu.groupSharedBytes = coreBytes - 1024;
}

/// A T4.
static Target describeSm75() {
  Target target{.triple = kCudaTriple.str(),
                .vectorBytes = 16,
                .vectorRegisters = 255,
                .arithmeticUnits = 2,
                .loadUnits = 0.5,
                .issueWidth = 4,
                .arithmeticLatency = 4,
                .lineBytes = 128,
                .caches = {{96 << 10, 64, false}, {4 << 20, 24, true}},
                .gpu = Gpu{.groupSharedBytes = 64 << 10,
                           .gridGroups = {INT32_MAX, 65535, 65535},
                           .bufferBytes = kMostBufferBytes,
                           .buffers = kMostAddresses,
                           .hasF64 = true,
                           .coreThreads = 1024,
                           .coreGroups = 16,
                           .coreSharedBytes = 64 << 10,
                           .matrixProductsPerCycle = 512,
                           .fragmentDepth = 8,
                           .exactArithmetic = true}};
  setChip(target, "sm_75", 40, 1.59, 290);
  return target;
}

/// An A100 with 80 GB.
static Target describeSm80() {
  Target target = describeSm75();
  setChip(target, "sm_80", 108, 1.41, 1800);
  target.loadUnits = 1;
  target.caches = {{192 << 10, 64, false}, {40 << 20, 40, true}};
  Gpu &gpu = *target.gpu;
  setSharedBytes(gpu, 164 << 10);
  gpu.coreThreads = 2048;
  gpu.coreGroups = 32;
  gpu.matrixProductsPerCycle = 1024;
  gpu.fragmentDepth = 16;
  gpu.bf16Fragments = gpu.asyncCopies = true;
  return target;
}

/// An A10.
static Target describeSm86() {
  Target target = describeSm80();
  setChip(target, "sm_86", 72, 1.7, 540);
  target.arithmeticUnits = 4;
  target.caches = {{128 << 10, 64, false}, {6 << 20, 24, true}};
  Gpu &gpu = *target.gpu;
  setSharedBytes(gpu, 100 << 10);
  gpu.coreThreads = 1536;
  gpu.coreGroups = 16;
  gpu.matrixProductsPerCycle = 512;
  return target;
}

/// An L40S.
static Target describeSm89() {
  Target target = describeSm86();
  setChip(target, "sm_89", 142, 2.52, 780);
  target.caches.back().bytes = 96 << 20;
  target.gpu->coreGroups = 24;
  return target;
}

/// An H100 SXM, with only the instructions that later GPUs have too.
static Target describeSm90() {
  Target target = describeSm80();
  setChip(target, "sm_90", 132, 1.75, 3000);
  target.arithmeticUnits = 4;
  target.caches = {{256 << 10, 64, false}, {50 << 20, 64, true}};
  setSharedBytes(*target.gpu, 228 << 10);
  target.gpu->matrixProductsPerCycle = 1120;
  return target;
}

/// The same card with all its instructions.
static Target describeSm90a() {
  Target target = describeSm90();
  target.name += "a";
  target.processor += "a";
  target.gpu->groupMatrixProductsPerCycle = 2048;
  target.gpu->bulkCopies = true;
  return target;
}

std::vector<Target> mlir::luminal::listCudaTargets() {
  return {describeSm75(), describeSm80(), describeSm86(),
          describeSm89(), describeSm90(), describeSm90a()};
}

llvm::Expected<Target> mlir::luminal::describeCudaCard(StringRef device) {
  auto facts = runtime::describeCudaDevice(device);
  if (!facts)
    return llvm::createStringError(llvm::Twine(facts.error().message));
  std::optional<Target> newest;
  for (const Target &target : listCudaTargets())
    if (suitsCapability(target, facts->major * 10 + facts->minor))
      newest = target;
  if (!newest)
    return llvm::createStringError(llvm::formatv(
        "device '{0}' has compute capability {1}.{2}, and Luminal needs 7.5",
        device, facts->major, facts->minor));
  Target target = *newest;
  // The peak clock is rarely held under load, so the model's own stays.
  double peakGigabytes =
      1e-6 * facts->memoryKilohertz * facts->memoryBusBits / 4;
  setChip(target, newest->processor, facts->cores, newest->gigahertz,
          peakGigabytes > 0
              ? kReachedBandwidth * peakGigabytes
              : newest->memoryBytesPerCycle * newest->gigahertz * facts->cores);
  target.launchCycles = newest->launchCycles;
  // The name is part of each cache key.
  target.name = llvm::json::isUTF8(facts->name)
                    ? facts->name
                    : llvm::json::fixUTF8(facts->name);
  if (facts->l2Bytes)
    target.caches.back().bytes = facts->l2Bytes;
  Gpu &gpu = *target.gpu;
  gpu.groupThreads = std::min<int64_t>(gpu.groupThreads, facts->groupThreads);
  gpu.groupSharedBytes = facts->groupSharedBytes;
  llvm::copy(facts->gridGroups, gpu.gridGroups.begin());
  gpu.coreThreads = facts->coreThreads;
  gpu.coreGroups = facts->coreGroups;
  gpu.coreRegisters = facts->coreRegisters;
  gpu.coreSharedBytes = facts->coreSharedBytes;
  return target;
}

bool mlir::luminal::suitsCapability(const Target &target, int64_t capability) {
  return ::luminal::runtime::runsPtxFor(target.processor, capability);
}

int64_t mlir::luminal::computeCapability(const Target &target) {
  int64_t number = 0;
  StringRef(target.processor).substr(3, 2).getAsInteger(10, number);
  return number;
}

int64_t mlir::luminal::ptxVersion(const Target &target) {
  if (target.processor == "sm_90a")
    return 80;
  int64_t capability = computeCapability(target);
  // sm_75 is older than its `ldmatrix` and `tanh`.
  return capability >= 89 ? 78 : capability >= 86 ? 71 : 70;
}

llvm::Error mlir::luminal::allowTf32(Target &target) {
  if (!target.gpu || !target.gpu->bf16Fragments)
    return llvm::createStringError(
        "'" + target.name + "' has no TF32: that takes cuda:sm_80 or later");
  if (!std::exchange(target.gpu->tf32Fragments, true))
    target.name += kTf32Suffix;
  return llvm::Error::success();
}
