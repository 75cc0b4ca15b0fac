#include "Luminal/LoopNest/Threads.h"

#include "Luminal/LoopNest/LoopNest.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;

Threads::Threads(const Workgroup &wanted, int64_t subgroupSize)
    : dimensions(wanted), subgroupSize(subgroupSize) {
  int64_t left = subgroupSize;
  for (ThreadDimension &along : dimensions) {
    count *= along.threads;
    along.lanes = std::min(along.lanes, left);
    left /= along.lanes;
  }
  // What x leaves is meant for the others.
  for (unsigned dimension : {1, 2, 0}) {
    ThreadDimension &along = dimensions[dimension];
    int64_t more = std::min(left, along.threads / along.lanes);
    along.lanes *= more;
    left /= more;
  }
}

int64_t Threads::laneStride(unsigned dimension) const {
  int64_t stride = 1;
  for (const ThreadDimension &along :
       ArrayRef(dimensions).take_front(dimension))
    stride *= along.lanes;
  return stride;
}

Index Threads::laneAlong(unsigned dimension) const {
  return lane()
      .floorDiv(laneStride(dimension))
      .mod(dimensions[dimension].lanes);
}

Index Threads::subgroupAlong(unsigned dimension) const {
  int64_t stride = 1;
  for (const ThreadDimension &along :
       ArrayRef(dimensions).take_front(dimension))
    stride *= along.threads / along.lanes;
  const ThreadDimension &along = dimensions[dimension];
  return subgroup().floorDiv(stride).mod(along.threads / along.lanes);
}

Index Threads::pointOf(const Loop &dealt, int64_t slot) const {
  Index thread = subgroup() * subgroupSize + lane().mod(count);
  return (thread + slot / dealt.run * count) * dealt.run + slot % dealt.run;
}

int64_t Threads::spanOf(const Loop &loop) const {
  const ThreadDimension &along = dimensions[loop.digit.dimension()];
  int64_t turns = loop.slots / loop.run;
  return along.threads == along.lanes ? turns : std::gcd(turns, along.span);
}

Index Threads::startOf(const Loop &loop, int64_t turn) const {
  unsigned dimension = loop.digit.dimension();
  const ThreadDimension &along = dimensions[dimension];
  int64_t span = spanOf(loop), inSpan = turn % span;
  return ((subgroupAlong(dimension) * span + inSpan) * along.lanes +
          (turn - inSpan) * along.threads) *
         loop.run;
}

Index Threads::stepOf(const Loop &loop, int64_t slot) const {
  if (loop.is(Mapping::Dealt))
    return pointOf(loop, slot).floorDiv(loop.below).mod(loop.size);
  if (!loop.digit.isOnThreads())
    return slot;
  return startOf(loop, slot / loop.run) +
         laneAlong(loop.digit.dimension()) * loop.run + slot % loop.run;
}

Index Threads::replicaOf(const Statement &write) const {
  Index replica = lane().floorDiv(count);
  std::array<bool, 3> isUsed = {};
  for (const Loop *loop = write.home; loop->isFlat(); loop = loop->parent) {
    if (loop->is(Mapping::Dealt))
      return replica;
    if (loop->digit.isOnThreads())
      isUsed[loop->digit.dimension()] = true;
  }
  for (unsigned dimension = 0; dimension < isUsed.size(); ++dimension) {
    if (isUsed[dimension])
      continue;
    replica = replica + laneAlong(dimension);
    if (!write.across || write.across->digit.dimension() != dimension)
      replica = replica + subgroupAlong(dimension);
  }
  return replica;
}

std::optional<MatrixLoops>
luminal::findMatrixLoops(const Statement &accumulate) {
  const Loop *inner = accumulate.home, *outer = inner->parent;
  if (accumulate.operands.size() != 2 || !inner->digit.isOnThreads() ||
      !outer->digit.isOnThreads() || !outer->parent->is(Mapping::Matrix))
    return std::nullopt;
  if (inner->digit.mapping > outer->digit.mapping)
    std::swap(inner, outer);
  MatrixLoops found{outer, inner, accumulate.operands[0],
                    accumulate.operands[1]};
  if (!found.left->variesAlong(*found.rows))
    std::swap(found.left, found.right);
  auto isOperand = [](const Statement &read, const Loop &own,
                      const Loop &other) {
    return read.kind == Statement::Kind::Read && read.variesAlong(own) &&
           !read.variesAlong(other);
  };
  if (!isOperand(*found.left, *found.rows, *found.columns) ||
      !isOperand(*found.right, *found.columns, *found.rows))
    return std::nullopt;
  return found;
}
