#include "GpuNest.h"

#include "Narrowing.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

static ThreadDimension dimensionOf(const LoopNest &nest, TileDigit digit) {
  return digit.isOnThreads() && nest.threads
             ? nest.threads->dimensions[digit.dimension()]
             : ThreadDimension();
}

/// A digit keeps steps beyond the extent, so that threads share it evenly.
static int64_t sizeOf(const LoopNest &nest, TileDigit digit) {
  auto [number, level] = digit.digit;
  const Axis &axis = nest.axes[number];
  int64_t threads = dimensionOf(nest, digit).threads;
  return level + 1 == kDigits
             ? axis.sizes.back()
             : llvm::divideCeilSigned(axis.steps(level), threads) * threads;
}

int64_t luminal::stepsHeld(const LoopNest &nest, TileDigit digit,
                           bool isShared) {
  return llvm::divideCeilSigned(
      sizeOf(nest, digit), isShared ? 1 : dimensionOf(nest, digit).threads);
}

void luminal::sizeLoop(LoopNest &nest, Loop &loop, Operation *term) {
  ThreadDimension along = dimensionOf(nest, loop.digit);
  loop.size = sizeOf(nest, loop.digit);
  loop.slots = stepsHeld(nest, loop.digit, /*isShared=*/false);
  loop.run = std::gcd(loop.slots, along.run);

  if (loop.is(Mapping::Lanes))
    nest.fail(term, "has a loop on a CPU's lanes, but the target is a GPU");
  if (loop.digit.digit.level + 1 != kDigits &&
      (loop.is(Mapping::Matrix) || (loop.digit.isOnThreads() && loop.earlier)))
    nest.fail(term, "may put only a last digit on the matrix unit, and only a "
                    "first or a last one on threads");
  if (loop.size % along.threads)
    nest.fail(term, "has a digit of " + Twine(loop.size) + " steps, which " +
                        Twine(along.threads) + " threads cannot share evenly");
  for (const Loop *outer = loop.parent; outer->isFlat();
       outer = outer->parent) {
    if (!loop.isFlat())
      nest.fail(term,
                "has a serial loop inside one that is unrolled or on threads");
    if (loop.is(Mapping::Dealt) != outer->is(Mapping::Dealt))
      nest.fail(term, "must deal all the last loops of a tile, or none");
    if (loop.digit.isOnThreads() && loop.digit.mapping == outer->digit.mapping)
      nest.fail(term, "has two loops on one dimension of the workgroup");
  }
}

void luminal::swizzle(LoopNest &nest, Buffer &tile, Operation *term) {
  constexpr int64_t kWidest = 128, kNarrowest = 32, kRows = 8;
  int64_t bytes = elementBytes(tile.element),
          columns = tile.shape.empty() ? 1 : tile.shape.back();
  tile.panel = std::gcd(columns, kWidest / bytes);
  if (tile.panel * bytes < kNarrowest || tile.size() / columns % kRows)
    nest.fail(term, "can be swizzled only with a multiple of 8 rows, each of a "
                    "multiple of 32 bytes");
}

/// Spreads the points of each dealt tile over the threads.
static void dealTiles(LoopNest &nest, const Threads &threads,
                      int64_t vectorBytes) {
  for (const Statement &write : nest.statements) {
    if (!write.home->is(Mapping::Dealt) ||
        llvm::is_contained({Kind::Compute, Kind::Load, Kind::Read}, write.kind))
      continue;
    if (write.kind != Kind::Write || !write.buffer->isShared())
      return nest.fail(write.op, "may deal only a tile in shared memory");
    int64_t points = 1;
    for (Loop *loop = write.home; loop->isFlat(); loop = loop->parent) {
      loop->below = points;
      points *= loop->size;
    }
    int64_t run = std::gcd(write.home->size, vectorBytes / write.bytes());
    for (Loop *loop = write.home; loop->isFlat(); loop = loop->parent) {
      loop->run = run;
      loop->slots = llvm::divideCeilSigned(points / run, threads.count) * run;
    }
  }
}

/// Whether the matrix unit can read a block of `read` along `own` and `depth`.
static bool isAligned(const Statement &read, const Loop &own,
                      const Loop &depth) {
  int64_t rowAlignment = 16 / read.bytes();
  unsigned inRows = 0;
  for (const Index::Part &part : read.address.parts()) {
    bool isOwn = part.value == own.number || part.value == depth.number;
    if (isOwn && part.scale == 1)
      ++inRows;
    else if (part.scale % rowAlignment)
      return false;
  }
  return inRows == 1 && read.address.uses(own.number) &&
         read.address.uses(depth.number);
}

void luminal::feedMatrix(LoopNest &nest, const Statement &read, const Loop &own,
                         const Loop &depth) {
  if (!isAligned(read, own, depth))
    return nest.fail(
        read.op,
        "needs rows that start at multiples of 16 bytes for the matrix unit");
  read.buffer->feedsMatrix = true;
  for (Loop *loop = read.after->home; loop != read.buffer->home;
       loop = loop->parent) {
    loop->isWhole = loop->isFlat();
    if (loop->digit.digit == depth.digit.digit && !loop->isFlat())
      nest.fail(read.op,
                "may not fill the matrix unit's digit in a serial loop");
  }
}

/// A subgroup's lanes must cover one block of the result, so that the unit's
/// results stay inside the subgroup.
static void checkMatrix(LoopNest &nest, const Threads &threads, const Gpu &gpu,
                        const Statement &step) {
  std::optional<MatrixLoops> loops = findMatrixLoops(step);
  auto isHalves = [](const Statement *read) {
    return read->buffer->isShared() && read->buffer->element.isF16() &&
           !read->buffer->panel && !read->buffer->stages;
  };
  if (!loops || !isHalves(loops->left) || !isHalves(loops->right) ||
      !addsUp(step.op) || !step.buffer->element.isF32() ||
      step.buffer->tile.size() != 2)
    return nest.fail(
        step.op, "can use the matrix unit only for a sum of products of two "
                 "f16 tiles in shared memory, with two digits on threads");
  const Loop &depth = *step.home->parent->parent;
  int64_t rowLanes = dimensionOf(nest, loops->rows->digit).lanes,
          columnLanes = dimensionOf(nest, loops->columns->digit).lanes;
  auto shape = llvm::find_if(gpu.matrices, [&](MatrixShape offered) {
    return rowLanes * columnLanes == threads.subgroupSize &&
           dimensionOf(nest, loops->rows->digit).span == 1 &&
           dimensionOf(nest, loops->columns->digit).span == 1 &&
           offered.m == rowLanes * loops->rows->run &&
           offered.n == columnLanes * loops->columns->run &&
           (nest.matrix
                ? std::tie(offered.m, offered.n, offered.k) ==
                      std::tie(nest.matrix->m, nest.matrix->n, nest.matrix->k)
                : true) &&
           depth.size % offered.k == 0;
  });
  if (shape == gpu.matrices.end() || depth.parent->isFlat())
    return nest.fail(step.op, "has lanes and runs that cover no shape of the "
                              "device's matrix unit");
  nest.matrix = *shape;
  feedMatrix(nest, *loops->left, *loops->rows, depth);
  feedMatrix(nest, *loops->right, *loops->columns, depth);
}

/// A scan goes point by point. Its steps are unrolled, while they are short, so
/// that they need not wait for memory one by one.
static void unrollScans(LoopNest &nest) {
  constexpr int64_t kLongestRun = 16, kMostStatements = 256;
  DenseMap<Loop *, int64_t> statements;
  llvm::SmallPtrSet<Loop *, 2> scanned;
  for (const Statement &statement : nest.statements) {
    Loop *loop = statement.home;
    int64_t copies = 1;
    for (; loop->isFlat(); loop = loop->parent)
      copies = std::min(kMostStatements, copies * loop->slots);
    statements[loop] += copies;
    if (statement.kind == Kind::Accumulate && isa<ScanOp>(statement.op))
      scanned.insert(loop);
  }
  for (Loop *loop : scanned)
    if (loop->stride == 1 && !loop->earlier && loop->buffers.empty() &&
        !loop->live)
      loop->run =
          static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::clamp<int64_t>(
              kMostStatements / statements[loop], 1, kLongestRun)));
}

/// Innermost serial loops of last digits go in runs, and unrolled loops in as
/// long ones as they can.
static void setRuns(LoopNest &nest, int64_t vectorBytes) {
  constexpr int64_t kSerialRun = 4;
  unrollScans(nest);
  for (Loop &loop : llvm::drop_begin(nest.loops)) {
    if (loop.is(Mapping::Unrolled))
      loop.run = std::gcd(loop.size, vectorBytes);
    else if (loop.is(Mapping::Serial) &&
             loop.digit.digit.level + 1 == kDigits && loop.buffers.empty() &&
             !loop.live)
      loop.run = std::gcd(loop.size, kSerialRun);
    if (!loop.isFlat())
      loop.parent->run = 1;
  }
}

/// The most elements that one aligned access can take along a run.
static int64_t widthOf(const LoopNest &nest, const Statement &statement,
                       int64_t vectorBytes) {
  bool writes = statement.kind == Kind::Store || statement.kind == Kind::Write;
  int64_t width = vectorBytes / statement.bytes();
  if (auto load = dyn_cast<LoadOp>(statement.op); load && !statement.buffer)
    width = std::gcd(width, load.getSource().getType().getNumElements());
  else if (statement.kind == Kind::Store)
    width =
        std::gcd(width, cast<StoreOp>(statement.op).getType().getNumElements());

  const Loop *along = nullptr;
  for (const Index::Part &part : statement.address.parts()) {
    if (!along && !part.inner && part.scale == 1 &&
        part.value < Loop::kFirstSlot && nest.loops[part.value].below == 1)
      along = &nest.loops[part.value];
    else
      width = std::gcd(width, part.scale);
  }
  if (!along || !statement.address.stride(along->number) || statement.across)
    return 1;
  width = std::gcd(width, along->run);
  if (!writes)
    return statement.operands.empty() ? width : 1;
  // All the elements of a store are live, or none is.
  if (statement.kind == Kind::Store)
    width = std::gcd(width, along->stride == 1
                                ? nest.axes[along->digit.digit.axis].extent
                                : 1);
  return along->isFlat() ? std::gcd(width, statement.address.constant()) : 1;
}

/// More blocks at a time take fewer barriers, and leave less room for other
/// workgroups.
static void reserveBlocks(LoopNest &nest, int64_t subgroups, MatrixShape shape,
                          const Gpu &gpu) {
  int64_t each = subgroups * shape.m * shape.n * 4;
  int64_t room = std::min(gpu.groupSharedBytes / 3,
                          gpu.groupSharedBytes - nest.sharedBytes);
  for (const Buffer &buffer : nest.buffers)
    if (buffer.holdsMatrix && buffer.home->parent &&
        buffer.home->is(Mapping::Serial))
      nest.matrixBatch =
          std::max(nest.matrixBatch,
                   std::min(room / each, buffer.size() * gpu.subgroupSize /
                                             (shape.m * shape.n)));
  nest.sharedBytes += nest.matrixBatch * each;
}

static void checkLimits(LoopNest &nest, const Threads &threads, KernelOp kernel,
                        const Gpu &gpu) {
  /// Beyond its registers, a thread has little memory of its own.
  constexpr int64_t kMostPrivateBytes = 16 << 10;
  int64_t privateBytes = 0;
  for (const Buffer &buffer : nest.buffers) {
    if (buffer.isShared())
      nest.sharedBytes =
          llvm::divideCeilSigned(nest.sharedBytes, buffer.alignment()) *
              buffer.alignment() +
          buffer.bytes() * std::max<int64_t>(1, buffer.stages);
    else
      privateBytes += buffer.size() * elementBytes(buffer.element);
  }
  // Each stage has two barriers of 8 bytes.
  for (const Buffer &buffer : nest.buffers)
    nest.sharedBytes += buffer.isBulk ? 16 * buffer.stages : 0;
  if (nest.stagedStore)
    nest.sharedBytes += threads.subgroups() * 8 * kStagedPitch * 2;
  if (nest.matrix)
    reserveBlocks(nest, threads.subgroups(), *nest.matrix, gpu);
  double groups = 1;
  for (const Loop *loop : nest.coreLoops())
    groups *= static_cast<double>(loop->steps);
  double mostGroups = 1;
  for (int64_t count : gpu.gridGroups)
    mostGroups *= static_cast<double>(count);

  auto limit = [&](int64_t needed, int64_t most, StringRef what) {
    if (needed > most)
      nest.fail(kernel, "needs " + Twine(needed) + " " + what +
                            ", and the limit is " + Twine(most));
  };
  limit(threads.count + nest.producers * gpu.subgroupSize, gpu.groupThreads,
        "threads in a workgroup");
  limit(nest.sharedBytes, gpu.groupSharedBytes, "bytes of shared memory");
  limit(privateBytes, kMostPrivateBytes, "bytes in each thread");
  limit(static_cast<int64_t>(std::min(groups, 0x1p62)),
        static_cast<int64_t>(std::min(mostGroups, 0x1p30)), "workgroups");
  limit(kernel.getBody()->getNumArguments() + 1, gpu.buffers, "tensors");
}

void luminal::finishGpuNest(LoopNest &nest, KernelOp kernel,
                            const Target &target) {
  if (!nest.threads || !target.gpu)
    return;
  const Threads &threads = *nest.threads;
  const Gpu &gpu = *target.gpu;
  dealTiles(nest, threads, target.vectorBytes);
  setRuns(nest, target.vectorBytes);
  nest.hasFragments &=
      llvm::any_of(nest.buffers, std::mem_fn(&Buffer::holdsMatrix));
  for (Statement &statement : nest.statements) {
    if (statement.leavesThread())
      statement.width = widthOf(nest, statement, target.vectorBytes);
    bool isProduct =
        statement.kind == Kind::Accumulate && statement.buffer->holdsMatrix;
    if (isProduct && nest.hasFragments)
      checkFragments(nest, gpu, statement);
    else if (isProduct)
      checkMatrix(nest, threads, gpu, statement);
    else if (statement.kind != Kind::Read)
      for (const Loop *loop = statement.home; loop->isFlat();
           loop = loop->parent)
        if (loop->is(Mapping::Matrix))
          nest.fail(
              statement.op,
              "lies in a loop of the matrix unit, which only sums products");
  }
  if (!nest.culprit)
    checkCopies(nest, gpu);
  if (!nest.culprit)
    checkFragmentWords(nest, kernel, gpu);
  if (nest.hasFragments && kernel.getNarrowed() && !nest.culprit)
    findClearSteps(nest);
  placeBarriers(nest);
  checkLimits(nest, threads, kernel, gpu);
}
