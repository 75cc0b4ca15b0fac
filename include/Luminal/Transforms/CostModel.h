// What a kernel should cost, from the target's description alone.

#ifndef LUMINAL_TRANSFORMS_COSTMODEL_H
#define LUMINAL_TRANSFORMS_COSTMODEL_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"

namespace mlir::luminal {

struct KernelCost {
  /// Infinite if the kernel's tiles describe no loop nest.
  double seconds = 0;
  /// Scalar operations, with a multiply-add as two.
  double operations = 0;
  /// Bytes of tensors that must be read or written at least once.
  double bytes = 0;
  /// Bytes of the tiles that all its cores keep in cache.
  double scratchBytes = 0;
  /// The share of its steps that the most narrowed loop takes.
  double live = 1;
  /// On a CPU, whether it has anything to prefetch.
  bool mayPrefetch = false;
  /// On a GPU: its workgroups, the share of a core's threads that they can keep
  /// busy, and the rounds that the busiest core takes.
  double groups = 1, occupancy = 1, waves = 1;
  /// The cycles of its shared memory, and the sectors that it asks of global
  /// memory, as multiples of the least that those accesses could take.
  double bankConflicts = 1, uncoalesced = 1;
  /// With fragments: the registers that a thread needs, and how many of them it
  /// cannot have.
  double registers = 0, spilled = 0;
};

/// `programBytes` is what the kernels around this one keep in the last cache.
KernelCost estimateCost(KernelOp kernel, const Target &target,
                        double programBytes = 0);

/// The factor on the time of a program that keeps `bytes` besides its
/// `tensorBytes` of arguments and results: 25% for each doubling beyond them.
double memoryHandicap(double bytes, double tensorBytes);

} // namespace mlir::luminal

#endif
