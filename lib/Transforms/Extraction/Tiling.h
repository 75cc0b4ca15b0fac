#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_TILING_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_TILING_H

#include "Answers.h"
#include "RegionGraph.h"

namespace mlir::luminal {

using Tile = SmallVector<TileDigit, 12>;

/// The rows of a fragment, and the least depth of its product.
constexpr int64_t kFragmentSide = 16;

/// A sum of products that fragments could hold.
struct Product {
  /// For each factor, the axes of the result that only it varies along, and
  /// whether it comes from loops of the kernel.
  std::array<DigitSet, 2> sides;
  std::array<bool, 2> computed = {};
  /// The reduced axis that the matrix unit takes.
  unsigned depth = 0;
  /// Of an element of a factor.
  int64_t bytes = 2;

  std::optional<size_t> sideOf(unsigned axis) const {
    for (size_t side : {0, 1})
      if (sides[side].depth(axis))
        return side;
    return std::nullopt;
  }
};

/// What the axes of a kernel's products are to the matrix unit: the rows that
/// they have in common, and the columns and the depths of each.
struct Roles {
  unsigned common = 0;
  SmallVector<unsigned, 2> others, depths;
  /// The axes that could stand in for the only one of `others`, itself first.
  Options pairs;
};

struct Fragments {
  /// Whether several subgroups multiply together.
  bool inGroups = false;
  /// The subgroups that share a row.
  int64_t across = 1;
  /// The buffers of each factor by default.
  int64_t stages = 1;
};

/// The knobs of one kernel: each axis's digit sizes, its place in the order of
/// loops, and its hardware. On a CPU the last digit is a register tile and the
/// middle one a cache block. On a GPU the last is that of a workgroup: its
/// threads times the registers of each. Axes have their numbers in the region
/// here.
class Tiling {
public:
  struct Needs {
    /// The kernel's axes, in their default order from the outside in.
    SmallVector<unsigned> axes;
    /// For an axis with stored partial results, the points that make one.
    llvm::SmallDenseMap<unsigned, int64_t> chunks;
    /// Those of them of which it uses only the results, by their first digit.
    DigitSet joined;
    /// The axes along which a reduction is split after the first digit.
    DigitSet split;
    /// The axes that a scan walks point by point.
    DigitSet serial;
    /// Without accumulators, unrolling serves only to transpose.
    bool reduces = false;
    /// The axes that lie innermost in its tensors of several axes.
    DigitSet grains;
    /// The axes of its result that may go on threads, from the outside in.
    SmallVector<unsigned> written;
    /// The digits that all its reductions vary along.
    DigitSet everywhere;
    /// Whether it sums products that a matrix unit could take.
    bool multipliesHalves = false;
    SmallVector<Product, 2> products;
    std::optional<Roles> roles;
    /// The axes that one reduction has to walk to their end before another can.
    DigitSet awaited;
    /// The elements of its narrowest floats that one access takes.
    int64_t vector = 1;
    /// An axis that it walks beyond its extent to store zeros, and how far.
    std::optional<std::pair<unsigned, int64_t>> padded;

    /// Whether each tile along an axis of the result repeats a reduction.
    bool repeatsWork(unsigned axis) const {
      return llvm::is_contained(written, axis) && !everywhere.depth(axis);
    }
    /// Whether each chunk of several tiles would be walked more than once.
    bool isWalkedTwice(unsigned axis) const {
      return chunks.contains(axis) && awaited.depth(axis);
    }

    /// The most points or partial results of an axis that one workgroup can
    /// take.
    int64_t pointsOf(const RegionGraph &graph, unsigned axis) const {
      int64_t extent = graph.axes[axis].extent,
              chunk = chunks.lookup_or(axis, extent);
      return joined.depth(axis) ? llvm::divideCeilSigned(extent, chunk) : chunk;
    }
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
  /// The same on a GPU. A digit whose dimension a later one or `inner` has
  /// taken is serial.
  void mapToThreads(Tile &tile, ArrayRef<TileDigit> inner = {}) const;
  /// The loops of a tile that is read in the loops of `use`, in the kernel's
  /// order. On a GPU each thread keeps the steps that it has there.
  Tile arrange(ArrayRef<TileDigit> use) const;

  /// In the kernel's own numbers.
  AxesAttr axesAttr(MLIRContext *context) const;
  TileAttr tileAttr(MLIRContext *context, ArrayRef<TileDigit> tile) const;
  DigitSet renumber(DigitSet digits) const;
  AffineMap renumber(MLIRContext *context, ArrayRef<AffineExpr> indices) const;

  bool usesBlocks() const;
  /// How many axes are meant for lanes or threads.
  size_t countLanesAxes() const;
  bool reorders() const { return reordered; }

  /// On a GPU.
  std::optional<Workgroup> workgroup;
  std::optional<MatrixShape> matrix;
  std::optional<Fragments> fragments;

private:
  struct Knobs {
    Axis axis;
    Mapping last = Mapping::Serial;
    std::array<int64_t, 2> ranks = {};
    /// The level that `last` applies to.
    unsigned level = kDigits - 1;
  };

  void sort(Tile &tile) const;
  void askMatrix(const Gpu &gpu, Answers &answers, Workgroup &least);
  /// Does all that `askWorkgroup` does if the answer is to use fragments.
  bool askFragments(const RegionGraph &graph, const Gpu &gpu, Answers &answers,
                    const Needs &needs);
  int64_t countStages(const Gpu &gpu, const Needs &needs, bool inGroups) const;
  void askDimensions(const RegionGraph &graph, Answers &answers,
                     const Needs &needs);
  /// Sets the workgroup, and the size and the mapping of each last digit.
  void askWorkgroup(const RegionGraph &graph, Answers &answers,
                    const Needs &needs);

  SmallVector<Knobs, 8> knobs;
  std::array<uint8_t, kMaxAxes> slots = {};
  DigitSet steppers;
  bool reordered = false;
};

/// The answer to `Topic::Flat` that puts `vectors` vectors on lanes.
constexpr int64_t onLanes(int64_t vectors) { return -vectors; }

/// The answers to `Topic::Flat` on a GPU, ascending, where `threads` share
/// `points`.
Options stepsPerThread(int64_t points, int64_t threads);

/// The powers of two from `least` to `most`, with the nearest to `usual` first.
Options powersOfTwo(int64_t least, int64_t most, int64_t usual);

/// Nothing if no product has two axes that fragments can take.
std::optional<Roles> findRoles(const RegionGraph &graph,
                               const Tiling::Needs &needs);

/// A subgroup whose lanes and runs cover one block of the matrix unit's
/// results.
Workgroup subgroupFor(MatrixShape shape, const Gpu &gpu);

inline int64_t powerOfTwoFrom(int64_t count) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(count, 1)));
}

} // namespace mlir::luminal

#endif
