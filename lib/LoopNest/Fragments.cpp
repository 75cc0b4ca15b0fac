// A fragment of 16 by 8 sums has the layout that threads have anyway with 4
// lanes in runs of 2 along x, and 8 lanes in spans of 2 along y. So here is
// only what such a product asks of its operands.

#include "GpuNest.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

static bool hasFragmentLayout(const Threads &threads) {
  const auto &[x, y, z] = threads.dimensions;
  return threads.subgroupSize == 32 && x.lanes == 4 && x.run == 2 &&
         y.lanes == 8 && y.run == 1 && y.span == 2 && z.threads == 1;
}

/// Whether `read` is of the sums of an earlier product, or lies as they do.
static bool isInFragments(const Statement &read, const Loop &rows,
                          const Loop &depth, const Threads &threads) {
  const Buffer &tile = *read.buffer;
  TileDigit along{depth.digit.digit, Mapping::ThreadsX};
  return !tile.isIndexed && threads.dimensions[0].threads == 4 &&
         llvm::is_contained(tile.tile, rows.digit) &&
         llvm::is_contained(tile.tile, along) &&
         read.address.parts().size() == 1;
}

/// Four subgroups read whole rows of a panel, eight at a time.
static bool suitsGroups(const Statement &read, const Loop &own,
                        const Loop &depth) {
  const Buffer &tile = *read.buffer;
  if (!tile.isShared())
    return true;
  ArrayRef<TileDigit> last = ArrayRef(tile.tile).take_back(2);
  return tile.panel && llvm::all_of(last, [&](TileDigit held) {
           return held.digit == own.digit.digit ||
                  held.digit == depth.digit.digit;
         });
}

void luminal::checkFragments(LoopNest &nest, const Gpu &gpu,
                             const Statement &step) {
  constexpr int64_t kDepth = 16, kMostGroupColumns = 256;
  const Threads &threads = *nest.threads;
  std::optional<MatrixLoops> loops = findMatrixLoops(step);
  if (!loops || !addsUp(step.op) || !step.buffer->element.isF32() ||
      step.buffer->tile.size() != 2 || step.buffer->isIndexed)
    return nest.fail(step.op,
                     "can use the matrix unit only for a sum of products of "
                     "two stored tiles, with two digits on threads");
  auto [rows, columns, left, right] = *loops;
  const Loop &depth = *step.home->parent->parent;
  if (!hasFragmentLayout(threads) || !rows->is(Mapping::ThreadsY) ||
      rows->slots % 2 || columns->slots % 2 || depth.size % kDepth ||
      rows->stride * columns->stride != 1 || depth.parent->isFlat())
    return nest.fail(step.op,
                     "needs lanes [4, 8, 1], runs [2, 1, 1], a span of 2 along "
                     "y, and whole blocks of 16 by 8 by 16 for each subgroup");

  Type element = left->buffer->element;
  bool isOffered = element.isF16() || (element.isBF16() && gpu.bf16Fragments) ||
                   (element.isF32() && gpu.tf32Fragments && !nest.groupMatrix);
  if (!isOffered || right->buffer->element != element)
    return nest.fail(step.op, "has factors of a type that the device's matrix "
                              "unit does not multiply");
  if (!right->buffer->isShared() ||
      (!left->buffer->isShared() &&
       !isInFragments(*left, *rows, depth, threads)))
    return nest.fail(step.op,
                     "needs its factors in shared memory, or the left one in "
                     "the registers of subgroups that hold whole rows");
  if (nest.groupMatrix &&
      (threads.dimensions[0].threads != 4 ||
       threads.subgroups() % kGroupSubgroups ||
       columns->size > kMostGroupColumns || !suitsGroups(*left, *rows, depth) ||
       !suitsGroups(*right, *columns, depth)))
    return nest.fail(step.op,
                     "needs swizzled factors, at most 256 columns, and its "
                     "subgroups in fours along y, for a group_matrix");
  if (left->buffer->isShared())
    feedMatrix(nest, *left, *rows, depth);
  feedMatrix(nest, *right, *columns, depth);
}

const Loop *luminal::onlyProductOf(const Loop &loop) {
  const Loop *product = nullptr;
  for (Item item : loop.body) {
    const auto *inner = dyn_cast<Loop *>(item);
    if (inner && inner->is(Mapping::Matrix) && !product)
      product = inner;
    else if (!inner || !inner->is(Mapping::Dealt))
      return nullptr;
  }
  bool areCopies = llvm::all_of(
      loop.buffers, [](const Buffer *tile) { return tile->stages > 1; });
  return areCopies && loop.parent && loop.is(Mapping::Serial) &&
                 !loop.buffers.empty()
             ? product
             : nullptr;
}

const Loop *luminal::prefetchedProductOf(const LoopNest &nest,
                                         const Loop &loop) {
  if (!nest.prefetched || nest.groupMatrix || loop.live ||
      llvm::any_of(loop.buffers, [](Buffer *tile) { return tile->isBulk; }))
    return nullptr;
  return onlyProductOf(loop);
}

int64_t luminal::stagedColumns(const LoopNest &nest, const Statement &store) {
  constexpr int64_t kPiece = 8, kMost = 64;
  const Loop &columns = *store.home;
  if (!hasFragmentLayout(*nest.threads) || !columns.is(Mapping::ThreadsX) ||
      !columns.parent->is(Mapping::ThreadsY) || store.bytes() != 2 ||
      columns.run != 2 || columns.stride != 1 ||
      store.address.stride(columns.number) != 1)
    return 0;
  int64_t aligned = std::gcd(store.address.constant(),
                             nest.axes[columns.digit.digit.axis].extent);
  for (const Index::Part &part : store.address.parts())
    if (part.inner || part.value != columns.number)
      aligned = std::gcd(aligned, part.scale);
  aligned =
      std::gcd(aligned, cast<StoreOp>(store.op).getType().getNumElements());
  int64_t inRow = std::gcd(kMost, kPiece * nest.threads->spanOf(columns));
  return aligned % kPiece || inRow == kPiece ? 0 : inRow;
}

RegisterShares luminal::shareRegisters(const LoopNest &nest,
                                       const Threads &threads, const Gpu &gpu) {
  constexpr int64_t kOfProducer = 40, kEnough = 240, kGrain = 8;
  int64_t consumers = threads.subgroups(), all = consumers + nest.producers;
  int64_t each =
      gpu.coreRegisters / (all * threads.subgroupSize) / kGrain * kGrain;
  int64_t more =
      (each * all - kOfProducer * nest.producers) / consumers / kGrain * kGrain;
  if (nest.groupMatrix && each < kEnough && more > each)
    return {each, kOfProducer, std::min(more, kEnough)};
  return {each, each, each};
}

/// The sums of one instruction cannot be spilled, and ptxas wants room for them
/// and for the operands among the registers of the launch.
static void checkGroupRegisters(LoopNest &nest, const Threads &threads,
                                const Gpu &gpu) {
  constexpr int64_t kBesideSums = 30;
  int64_t most = shareRegisters(nest, threads, gpu).atLaunch;
  for (const Statement &step : nest.statements) {
    if (step.kind != Kind::Accumulate || !step.buffer->holdsMatrix)
      continue;
    std::optional<MatrixLoops> loops = findMatrixLoops(step);
    int64_t needed = kBesideSums + (loops ? 2 * loops->columns->slots : 0);
    if (needed > most)
      nest.fail(step.op, "needs " + Twine(needed) +
                             " registers for a group_matrix, and a thread of "
                             "this workgroup has " +
                             Twine(most));
  }
}

void luminal::checkFragmentWords(LoopNest &nest, KernelOp kernel,
                                 const Gpu &gpu) {
  if (nest.groupMatrix &&
      (!nest.hasFragments || gpu.groupMatrixProductsPerCycle == 0))
    nest.fail(kernel, "is marked group_matrix, but has no product that four "
                      "subgroups of this device can share");
  if (nest.groupMatrix && nest.threads)
    checkGroupRegisters(nest, *nest.threads, gpu);
  if (nest.prefetched &&
      (!nest.hasFragments || llvm::none_of(nest.loops, [&](const Loop &loop) {
        return prefetchedProductOf(nest, loop);
      })))
    nest.fail(kernel, "is marked prefetched, but has no loop of only tiles "
                      "that are copied ahead and their product");
  for (Statement &store : nest.statements) {
    if (store.kind != Kind::Store || !nest.stagedStore)
      continue;
    if (!gpu.fragmentDepth || !stagedColumns(nest, store))
      return nest.fail(store.op, "can be staged only for fragments of 16-bit "
                                 "elements, in rows aligned to 16 bytes");
    store.home->isWhole = true;
  }
}
