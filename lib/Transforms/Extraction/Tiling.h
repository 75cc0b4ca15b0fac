#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_TILING_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_TILING_H

#include "Answers.h"
#include "RegionGraph.h"

namespace mlir::luminal {

using Tile = SmallVector<TileDigit, 12>;

/// The knobs of one kernel: each axis's digit sizes, its place in the order of
/// loops, and its hardware. On a CPU the last digit is a register tile and the
/// middle one a cache block. Axes have their numbers in the region here.
class Tiling {
public:
  struct Needs {
    /// The kernel's axes, in their default order from the outside in.
    SmallVector<unsigned> axes;
    /// For an axis with stored partial results, the points that make one.
    llvm::SmallDenseMap<unsigned, int64_t> chunks;
    /// The axes along which a reduction is split after the first digit.
    DigitSet split;
    /// The axes that a scan walks point by point.
    DigitSet serial;
    /// Without accumulators, unrolling serves only to transpose.
    bool reduces = false;
    /// The axes that lie innermost in its tensors of several axes.
    DigitSet grains;
  };

  Tiling(const RegionGraph &graph, Answers &answers, const Needs &needs);
  /// Serial loops of the given sizes, by axis.
  explicit Tiling(const llvm::SmallDenseMap<unsigned, Axis> &sizes);

  const Axis &axis(unsigned number) const { return knobs[slots[number]].axis; }
  /// The axis's number in the kernel.
  unsigned slot(unsigned number) const { return slots[number]; }
  /// Those of `digits` that take more than one step.
  DigitSet stepping(DigitSet digits) const { return digits & steppers; }

  /// The loops of `digits`, in the kernel's order.
  Tile order(DigitSet digits) const;
  /// Moves the last digits to the end and maps them. With `mayVectorize`, one
  /// goes on lanes.
  void mapToRegisters(Tile &tile, bool mayVectorize = true) const;

  /// In the kernel's own numbers.
  AxesAttr axesAttr(MLIRContext *context) const;
  TileAttr tileAttr(MLIRContext *context, ArrayRef<TileDigit> tile) const;
  DigitSet renumber(DigitSet digits) const;
  AffineMap renumber(MLIRContext *context, ArrayRef<AffineExpr> indices) const;

  bool usesBlocks() const;
  /// How many axes are meant for lanes.
  size_t countLanesAxes() const;
  bool reorders() const { return reordered; }

private:
  struct Knobs {
    Axis axis;
    Mapping last = Mapping::Serial;
    std::array<int64_t, 2> ranks = {};
  };

  SmallVector<Knobs, 8> knobs;
  std::array<uint8_t, kMaxAxes> slots = {};
  DigitSet steppers;
  bool reordered = false;
};

/// The answer to `Topic::Flat` that puts `vectors` vectors on lanes.
constexpr int64_t onLanes(int64_t vectors) { return -vectors; }

} // namespace mlir::luminal

#endif
