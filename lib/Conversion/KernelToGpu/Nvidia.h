// The instructions for fragments and asynchronous copies, as nvvm and llvm ops.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_NVIDIA_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_NVIDIA_H

#include "mlir/IR/Builders.h"

namespace mlir::luminal::nvidia {

void loadDialects(MLIRContext &context);

/// The address of element `index + constant` of a flat memref.
Value pointerTo(ImplicitLocOpBuilder &b, Value memory, Value index,
                int64_t constant);
Type tensorMapType(MLIRContext *context);

/// Each lane points at one row of 16 bytes, of four blocks of 8 rows. It gets a
/// word of each block.
SmallVector<Value> loadBlocks(ImplicitLocOpBuilder &b, Value row,
                              bool transposed);
/// The bits of an `f32`, rounded for the matrix unit.
Value roundToTf32(ImplicitLocOpBuilder &b, Value value);
/// Adds a product of `element`s to the 4 `sums` of each lane. Its depth follows
/// from the number of words.
SmallVector<Value> multiply(ImplicitLocOpBuilder &b, Type element,
                            ValueRange left, ValueRange right, ValueRange sums);

/// A factor of a product of four subgroups.
struct GroupFactor {
  /// A descriptor of shared memory, or the 4 words of a fragment.
  SmallVector<Value> values;
  /// Whether the reduced digit is not the one along the rows in memory.
  bool isTransposed = false;
};
/// `offset` and `further` are from the start of a swizzled `tile`, and all is
/// in units of 16 bytes.
Value describe(ImplicitLocOpBuilder &b, Value tile, Value offset,
               int64_t further, int64_t rowUnits, int64_t panelUnits);
/// Starts a product of 16 steps, which adds to `sums` unless they are `fresh`.
SmallVector<Value> startGroupProduct(ImplicitLocOpBuilder &b, Type element,
                                     const GroupFactor &left,
                                     const GroupFactor &right, ValueRange sums,
                                     bool fresh);
/// The same values, computed before this point and used after it. LLVM knows of
/// no dependence between registers and the fences and waits below.
SmallVector<Value> pin(ImplicitLocOpBuilder &b, ValueRange values);
void fenceGroupProducts(ImplicitLocOpBuilder &b);
void commitGroupProducts(ImplicitLocOpBuilder &b);
void awaitGroupProducts(ImplicitLocOpBuilder &b, int64_t pending);
/// Orders this thread's accesses of shared memory before those of such products
/// and of the copy engine.
void publishShared(ImplicitLocOpBuilder &b);

/// Writes zeros instead unless `live` is null or holds.
void startCopy(ImplicitLocOpBuilder &b, Value to, Value from, int64_t bytes,
               Value live);
void commitCopies(ImplicitLocOpBuilder &b);
void awaitCopies(ImplicitLocOpBuilder &b, int64_t pending);

/// `corner` lists the innermost axis first.
void startBulkCopy(ImplicitLocOpBuilder &b, Value to, Value map,
                   ValueRange corner, Value barrier);
void initBarrier(ImplicitLocOpBuilder &b, Value barrier, Value arrivals);
/// Lets the copy engine see the barriers that this thread set up.
void publishBarriers(ImplicitLocOpBuilder &b);
/// The phase then also waits for that many `bytes`, unless they are null.
void arrive(ImplicitLocOpBuilder &b, Value barrier, Value bytes = {});
void awaitPhase(ImplicitLocOpBuilder &b, Value barrier, Value parity);

void syncSubgroup(ImplicitLocOpBuilder &b);
/// A barrier for the first `threads` of the workgroup.
void syncThreads(ImplicitLocOpBuilder &b, int64_t threads);
/// True in one lane of the subgroup.
Value elect(ImplicitLocOpBuilder &b);
/// Keeps ptxas from spilling in order to fit more workgroups on a core.
void allowAllRegisters(Operation *function);
/// Gives up registers or takes more, for each thread of four subgroups.
void setRegisters(ImplicitLocOpBuilder &b, Operation *function, int64_t count,
                  bool isMore);

} // namespace mlir::luminal::nvidia

#endif
