// The model of a GPU with fragments has two halves. One counts what a workgroup
// does, and the other turns those counts into time. Only the second has fitted
// constants, and it knows nothing of loop nests.

#ifndef LUMINAL_LIB_TRANSFORMS_COST_GPUWORK_H
#define LUMINAL_LIB_TRANSFORMS_COST_GPUWORK_H

#include "Luminal/Dialect/Target.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::luminal {

/// What one subgroup does in one step of a serial loop, without the loops
/// inside it.
struct StepWork {
  /// The position of the loop around it, and its steps each time it starts.
  size_t parent = 0;
  double steps = 1;

  /// Instructions: arithmetic, those among them for the special-function unit,
  /// accesses, and those that feed and start the matrix unit.
  double arithmetic = 0, special = 0, accesses = 0, matrixInstructions = 0;
  /// Multiply-adds on the matrix unit.
  double products = 0;
  /// The most instructions of one subgroup's products that wait for each other.
  double chain = 0;
  /// Cycles of shared memory and the first cache: for accesses, and for what
  /// copies write.
  double turns = 0, copyTurns = 0;
  /// Requests to the last cache, each within one line. Of those, the copies
  /// that padding moves off a line of shared memory.
  double requests = 0, splitRequests = 0;
  /// Sectors that its stores touch beyond the least.
  double partialSectors = 0;

  /// How often it waits for the other subgroups, for shared memory or a
  /// shuffle, for a product of four subgroups, and for global memory.
  double barriers = 0, nearWaits = 0, productWaits = 0, farWaits = 0;
  /// If its tiles are copied ahead, by how many steps.
  double ahead = 0;
  /// Whether a producer copies all of them.
  bool isProduced = false;
};

struct GpuWork {
  /// The workgroup itself, and then its serial loops, the outer ones first.
  llvm::SmallVector<StepWork, 4> loops;
  double subgroups = 1, groups = 1;
  /// The workgroups that a core runs at once.
  double resident = 1;
  /// The registers that a thread needs, and how many of them it cannot have.
  double registers = 0, spilled = 0;
  /// The longest workgroup as a multiple of the mean, and whether the long ones
  /// start first.
  double longest = 1;
  bool isLongestFirst = true;
  bool groupMatrix = false, persistent = false, hasProducer = false;
  /// What passes between the last cache and the device's memory.
  double memoryBytes = 0;
  /// By how much its accesses of global memory fall short of the widest, from 0
  /// to 1.
  double narrowness = 0;
  /// Instructions of code.
  double code = 0;
};

struct GpuConstants {
#define CONSTANT(name, guess, value) double name = value;
#include "GpuConstants.def"
};

double gpuSeconds(const GpuWork &work, const Target &target,
                  const GpuConstants &constants = {});

} // namespace mlir::luminal

#endif
