// Which thread of a workgroup takes which steps of a loop.

#ifndef LUMINAL_LOOPNEST_THREADS_H
#define LUMINAL_LOOPNEST_THREADS_H

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Target.h"

namespace mlir::luminal {

struct Loop;
struct Statement;

/// A workgroup on a device. Its indices are in the variables `kLane` and
/// `kSubgroup`.
class Threads {
public:
  static constexpr unsigned kLane = 1U << 21, kSubgroup = kLane + 1;

  /// Takes fewer or more lanes than `wanted`, x first, so that they fill a
  /// subgroup of any size.
  Threads(const Workgroup &wanted, int64_t subgroupSize);

  /// Whole subgroups run, so there may be lanes beyond `count`. They repeat the
  /// work of others, and write nothing.
  int64_t subgroups() const {
    return std::max<int64_t>(1, count / subgroupSize);
  }
  Index lane() const { return Index::variable(kLane, subgroupSize); }
  Index subgroup() const { return Index::variable(kSubgroup, subgroups()); }
  Index laneAlong(unsigned dimension) const;
  Index subgroupAlong(unsigned dimension) const;
  /// How far apart two lanes are that follow each other along `dimension`.
  int64_t laneStride(unsigned dimension) const;

  /// Where a thread's `slot` lies among all the points of a dealt tile.
  Index pointOf(const Loop &dealt, int64_t slot) const;
  /// How many turns of a loop on threads a subgroup takes in a row.
  int64_t spanOf(const Loop &loop) const;
  /// The first step of a subgroup's `turn` of such a loop.
  Index startOf(const Loop &loop, int64_t turn) const;
  /// The step that a thread takes at its `slot` of a flat loop.
  Index stepOf(const Loop &loop, int64_t slot) const;
  /// Zero in exactly one of the threads that have the same value to write.
  Index replicaOf(const Statement &write) const;

  Workgroup dimensions;
  int64_t subgroupSize, count = 1;
};

/// The loops of the two digits in the tile of a product on the matrix unit.
struct MatrixLoops {
  const Loop *rows, *columns;
  /// The reads of the stored factors that vary along them.
  const Statement *left, *right;
};
/// Nothing if `accumulate` is not of that form.
std::optional<MatrixLoops> findMatrixLoops(const Statement &accumulate);

} // namespace mlir::luminal

#endif
