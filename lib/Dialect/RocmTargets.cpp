// Descriptions of AMD's GPUs, from their data sheets. A core is a compute unit.

#include "GpuTargets.h"

using namespace mlir::luminal;

/// An MI300X.
static Target describeGfx942() {
  return {.name = "rocm:gfx942",
          .triple = kRocmTriple.str(),
          .processor = "gfx942",
          .cores = 304,
          .vectorBytes = 16,
          .vectorRegisters = 256,
          .arithmeticUnits = 1,
          .loadUnits = 0.5,
          .issueWidth = 2,
          .arithmeticLatency = 4,
          .gigahertz = 2.1,
          .lineBytes = 128,
          .caches = {{32 << 10, 64, false}, {256 << 20, 24, true}},
          .memoryBytesPerCycle = 7,
          .launchCycles = 5000,
          // A grid has fewer than 2^32 threads along each dimension.
          .gpu = Gpu{.subgroupSize = 64,
                     .groupSharedBytes = 64 << 10,
                     .gridGroups = {UINT32_MAX / 1024, 65535, 65535},
                     .bufferBytes = kMostBufferBytes,
                     .buffers = kMostAddresses,
                     .hasF64 = true,
                     .coreRegisters = 128 << 10,
                     .coreSharedBytes = 64 << 10,
                     .sectorBytes = 64,
                     .exactArithmetic = true}};
}

/// A Radeon RX 7900 XTX.
static Target describeGfx1100() {
  Target target = describeGfx942();
  target.name = "rocm:gfx1100";
  target.processor = "gfx1100";
  target.cores = 96;
  target.arithmeticUnits = 2;
  target.loadUnits = 1;
  target.issueWidth = 4;
  target.gigahertz = 2.5;
  target.caches.back().bytes = 96 << 20;
  target.memoryBytesPerCycle = 3.6;
  Gpu &gpu = *target.gpu;
  gpu.subgroupSize = 32;
  gpu.coreThreads = 1024;
  gpu.coreGroups = 16;
  gpu.coreRegisters = 96 << 10;
  return target;
}

std::vector<Target> mlir::luminal::listRocmTargets() {
  return {describeGfx942(), describeGfx1100()};
}
