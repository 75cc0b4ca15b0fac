// What a loop nest needs on a GPU.

#ifndef LUMINAL_LIB_LOOPNEST_GPUNEST_H
#define LUMINAL_LIB_LOOPNEST_GPUNEST_H

#include "Luminal/LoopNest/Fragments.h"

namespace mlir::luminal {

/// How many steps of `digit` a shared tile holds, or one of a thread's own.
int64_t stepsHeld(const LoopNest &nest, TileDigit digit, bool isShared);

/// Deals the steps of `loop`, which `term` has just opened, to the threads.
void sizeLoop(LoopNest &nest, Loop &loop, Operation *term);

/// Cuts the rows of `tile` into the widest panels that a swizzle can have.
void swizzle(LoopNest &nest, Buffer &tile, Operation *term);

/// Sets runs, widths and barriers, and checks the device's limits.
void finishGpuNest(LoopNest &nest, KernelOp kernel, const Target &target);

/// Makes the shared tile of `read` an operand of the matrix unit.
void feedMatrix(LoopNest &nest, const Statement &read, const Loop &own,
                const Loop &depth);

/// Checks a product in fragments.
void checkFragments(LoopNest &nest, const Gpu &gpu, const Statement &step);
/// Checks that the kernel has a use for each of its flags about fragments.
void checkFragmentWords(LoopNest &nest, KernelOp kernel, const Gpu &gpu);

/// Finds the source of each tile with stages, and checks that it can be copied.
void checkCopies(LoopNest &nest, const Gpu &gpu);

/// Puts the fewest barriers into each loop that keep the writes and the reads
/// of its shared tiles apart.
void placeBarriers(LoopNest &nest);

} // namespace mlir::luminal

#endif
