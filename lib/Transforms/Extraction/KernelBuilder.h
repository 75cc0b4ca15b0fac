#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELBUILDER_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_KERNELBUILDER_H

#include "KernelPlan.h"

#include <variant>

namespace mlir::luminal {

/// A class made of constants, stored at load in the order that a kernel reads
/// it.
struct Packing {
  const TermClass *term;
  /// The digits from the outside in, with the reader's sizes.
  Tile digits;
  SmallVector<Axis, 4> sizes;
  /// If not 0, the last digit is a whole axis, with zeros up to this length.
  int64_t row = 0;

  bool operator==(const Packing &) const = default;
};

/// An argument of the region by position, a class in global memory, or a
/// packing.
using KernelInput = std::variant<unsigned, const TermClass *, Packing>;

struct ScheduledKernel {
  /// In no region, and without operands.
  OwningOpRef<KernelOp> op;
  SmallVector<KernelInput, 4> inputs;
  /// Everything that it depends on.
  std::vector<Question> questions;
  std::vector<Settled> settled;
  /// The axes that accumulators can hold.
  SmallVector<unsigned> heldAxes;
  Tiling::Needs needs;
  std::set<StringRef> rules;
  /// The classes that it computes, operands first, each with its chosen node.
  SmallVector<std::pair<const TermClass *, Operation *>> nodes;
  double seconds = 0, scratchBytes = 0;
  /// Whether it leaves cores without work.
  bool isNarrow = false;
  /// See `KernelCost`.
  bool mayPrefetch = false;
  /// The axes that some loop has on lanes or threads, and whether others were
  /// meant to be.
  DigitSet onLanes;
  bool hasIdleKnob = false;
  /// The region's answers that would store its factors as whole, aligned
  /// vectors, where it cannot copy them as they are.
  SmallVector<std::pair<std::string, int64_t>, 4> alignments;
  /// See `KernelPlan`.
  DigitSet running;
  SmallVector<Contraction, 2> contractions;
  bool contracts() const { return !contractions.empty(); }
};

ScheduledKernel buildKernel(const RegionGraph &graph, KernelRoot root,
                            Choices &choices,
                            const Answers::Dice *dice = nullptr);

/// Narrows the kernel's loops if that pays, and sets its time and memory.
void priceKernel(const RegionGraph &graph, KernelRoot root,
                 ScheduledKernel &kernel);

ScheduledKernel buildPacking(const RegionGraph &graph, const Packing &packing);

} // namespace mlir::luminal

#endif
