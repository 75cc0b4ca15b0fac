// What the rules and the cost model know of a device.

#ifndef LUMINAL_DIALECT_TARGET_H
#define LUMINAL_DIALECT_TARGET_H

#include "llvm/Support/Error.h"

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace mlir::luminal {

struct CacheLevel {
  int64_t bytes = 0;
  /// What one core can read from this level.
  double bytesPerCycle = 0;
  /// Whether all cores share it.
  bool shared = false;
};

/// A subgroup adds the product of `m x k` and `k x n` values of `f16` to
/// `m x n` of `f32` at once.
struct MatrixShape {
  int64_t m = 16, n = 16, k = 16;
};

/// What a GPU has besides cores and caches. A core runs several workgroups at
/// once, and issues each instruction for one subgroup.
struct Gpu {
  int64_t subgroupSize = 32;
  /// The limits of one workgroup.
  int64_t groupThreads = 1024, groupSharedBytes = 48 << 10;
  /// The limits of one launch: its grid, its largest tensor and its tensors.
  std::array<int64_t, 3> gridGroups = {65535, 65535, 65535};
  int64_t bufferBytes = 1 << 27, buffers = 30;
  bool hasF64 = false, hasI64 = true;
  /// Whether kernels can ask to keep infinities, NaN and signed zeros, and to
  /// round to nearest.
  bool preservesSpecials = true, roundsToNearest = true;

  /// What the workgroups on one core share. A register has 32 bits.
  int64_t coreThreads = 2048, coreGroups = 32, coreRegisters = 64 << 10,
          coreSharedBytes = 96 << 10;
  /// Shared memory serves one word of 4 bytes from each bank at a time.
  int64_t banks = 32;
  /// The least that is fetched of a line.
  int64_t sectorBytes = 32;
  double memoryLatency = 500, barrierCycles = 30;
  /// Where a subgroup's lanes access memory one after another, the cycles for
  /// each lane's access. Else 0.
  double laneAccessCycles = 0;

  std::vector<MatrixShape> matrices;
  /// Multiply-adds that a core's matrix units do in a cycle.
  double matrixProductsPerCycle = 1024;

  /// A fragment is a matrix that lies in the registers of a subgroup's lanes in
  /// a known layout. If not 0, a subgroup adds the product of `16 x depth` and
  /// `depth x 8` values of `f16` to a fragment of `f32`.
  int64_t fragmentDepth = 0;
  /// Whether the factors may be `bf16`, and `f32` rounded to 11 bits. The
  /// latter changes results, so only the user sets it.
  bool bf16Fragments = false, tf32Fragments = false;
  /// If not 0, four subgroups can multiply together, straight from shared
  /// memory, at this rate for a core.
  double groupMatrixProductsPerCycle = 0;
  /// Whether a thread can start a copy to shared memory and go on, and whether
  /// a copy engine can fetch a whole tile.
  bool asyncCopies = false, bulkCopies = false;
  /// Whether arithmetic follows IEEE 754, as through LLVM, rather than only the
  /// bounds that Vulkan promises.
  bool exactArithmetic = false;
};

/// A description of a device. Rules read its numbers, never its name.
struct Target {
  std::string name;
  /// For LLVM. They are empty for a GPU that takes SPIR-V.
  std::string triple, processor, features;

  int64_t cores = 1;
  int64_t vectorBytes = 32;
  int64_t vectorRegisters = 16;
  /// Vector multiply-adds, loads and instructions that a core starts per cycle.
  double arithmeticUnits = 2, loadUnits = 2, issueWidth = 4;
  /// Cycles until the result of a multiply-add can be used.
  double arithmeticLatency = 4;
  double gigahertz = 3;
  int64_t lineBytes = 64;
  /// From the nearest level outward.
  std::vector<CacheLevel> caches;
  /// What one core can read from main memory.
  double memoryBytesPerCycle = 6;
  /// The cost of a kernel that runs on all cores, barrier included.
  double launchCycles = 3000;
  /// On a GPU a vector is the widest access of one thread, its registers are
  /// those of one thread, and the units count instructions of a subgroup.
  std::optional<Gpu> gpu;

  /// Lanes of 32 bits in a vector.
  int64_t lanes() const { return vectorBytes / 4; }

  /// The description of `cpu` (this machine), `cpu:PROCESSOR` or `@FILE`.
  /// `threads` overrides its cores unless 0.
  static llvm::Expected<Target> lookup(llvm::StringRef name,
                                       int64_t threads = 0);
  /// The versioned JSON that `@FILE` reads.
  std::string toJson() const;
  static llvm::Expected<Target> fromJson(llvm::StringRef text);
};

} // namespace mlir::luminal

#endif
