// The kernels of a program in run order, and where each of their tensors lies.

#ifndef LUMINAL_TRANSFORMS_BUFFERPLAN_H
#define LUMINAL_TRANSFORMS_BUFFERPLAN_H

#include "Luminal/Dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

struct PlannedBuffer {
  enum class Kind : uint8_t {
    /// An argument that each run gives.
    Input,
    /// An argument that is given once, at load.
    Parameter,
    Result,
    /// An argument that lies where the result at `place` will.
    State,
    /// The value of a `luminal.constant`.
    Constant,
    /// The result of a kernel that runs at load.
    Packed,
    /// A part of an argument or a constant.
    Slice,
    Arena
  };
  Kind kind;
  /// A value that holds the buffer's contents.
  Value value;
  int64_t bytes = 0;
  /// The position of an argument or a result, or the offset into the arena or
  /// into the buffer that a slice is part of.
  int64_t place = 0;
  /// For a slice, the position of that buffer.
  unsigned whole = 0;
};

struct PlannedLaunch {
  KernelOp kernel;
  /// Null if the plan is of a region alone.
  LaunchOp site;
  /// Positions in the plan's buffers: the inputs, then the result.
  SmallVector<unsigned> operands;
};

struct BufferPlan {
  /// The arguments come first, in order.
  std::vector<PlannedBuffer> buffers;
  std::vector<PlannedLaunch> loadLaunches, launches;
  SmallVector<Type> resultTypes;
  int64_t arenaBytes = 0;
};

/// Checks each `luminal.updates` among the attributes of results.
LogicalResult verifyUpdates(func::FuncOp function);

/// The position of the result that takes the place of `value`, if that is such
/// an argument of a function.
std::optional<unsigned> updatingResult(Value value);

/// If `op` views a smaller run of consecutive elements of an argument or a
/// constant, the first one's position. A launch reads such a slice in place.
std::optional<int64_t> sliceOffset(Operation *op);

/// Plans a function of constants, slices and launches of scheduled regions.
/// Buffers share arena memory only if no launch needs both.
FailureOr<BufferPlan> planBuffers(func::FuncOp function,
                                  SymbolTableCollection &symbols);
/// Plans one scheduled region, whose `constants` are the parameters.
FailureOr<BufferPlan> planBuffers(RegionOp region);

} // namespace mlir::luminal

#endif
