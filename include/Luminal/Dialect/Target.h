// What the rules and the cost model know of a device.

#ifndef LUMINAL_DIALECT_TARGET_H
#define LUMINAL_DIALECT_TARGET_H

#include "llvm/Support/Error.h"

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

/// A description of a device. Rules read its numbers, never its name.
struct Target {
  std::string name;
  /// For LLVM.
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
