#include "Luminal/LoopNest/Copies.h"

#include "GpuNest.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

const Statement &luminal::fillOf(const LoopNest &nest, const Buffer &tile) {
  return *llvm::find_if(nest.statements, [&](const Statement &statement) {
    return statement.buffer == &tile && statement.kind == Kind::Write;
  });
}

Item luminal::itemOf(const Statement &statement, const Loop &loop) {
  Item item = const_cast<Statement *>(&statement);
  for (Loop *at = statement.home; at != &loop; at = at->parent)
    item = at;
  return item;
}

/// Takes all the digits of the axis of `last` out of `address`, and gives the
/// stride of that axis, or 0 if it has none.
static int64_t takeAxis(Index &address, const Loop &last) {
  int64_t stride = address.stride(last.number).value_or(0);
  for (const Loop *loop = &last; loop; loop = loop->earlier) {
    if (last.stride != 1 ||
        address.stride(loop->number) != stride * loop->stride)
      return 0;
    address = address + Index::variable(loop->number, loop->steps) *
                            (-stride * loop->stride);
  }
  return stride;
}

std::optional<BulkSource> luminal::findBulkSource(const LoopNest &nest,
                                                  const Buffer &tile) {
  constexpr int64_t kLongestSide = 256, kLongestStride = int64_t{1} << 36;
  if (tile.tile.size() != 2 || llvm::any_of(tile.padding, std::identity()))
    return std::nullopt;
  const Statement &load = *tile.source;
  BulkSource source{load.home->parent, load.home};
  Index rest = load.address;
  if (takeAxis(rest, *source.columns) != 1)
    return std::nullopt;
  source.rowStride = takeAxis(rest, *source.rows);
  source.offset = rest.constant();
  rest = rest + -source.offset;
  for (const Index::Part &part : rest.parts())
    source.planeStride = std::gcd(source.planeStride, part.scale);

  auto extentOf = [&](const Loop *loop) {
    return nest.axes[loop->digit.digit.axis].extent;
  };
  int64_t beyond =
      cast<LoadOp>(load.op).getSource().getType().getNumElements() -
      source.offset - extentOf(source.columns) -
      (extentOf(source.rows) - 1) * source.rowStride;
  if (source.planeStride) {
    source.plane = rest.floorDiv(source.planeStride);
    source.planes = beyond / source.planeStride + 1;
  }
  int64_t width = tile.panel ? tile.panel : tile.shape[1];
  bool isAligned = llvm::all_of(
      std::array{source.offset, source.rowStride, source.planeStride, width},
      [&](int64_t n) {
        return n >= 0 && n < kLongestStride && n * load.bytes() % 16 == 0;
      });
  // A coordinate has 32 bits.
  int64_t farthest =
      std::max({source.plane.range().high, source.planes, extentOf(source.rows),
                extentOf(source.columns)});
  if (!isAligned || !source.rowStride || beyond < 0 || rest.range().low < 0 ||
      std::max(width, tile.shape[0]) > kLongestSide || farthest > (1 << 30))
    return std::nullopt;
  return source;
}

/// The most elements that one copy can take, all of them live or none.
static int64_t copyWidth(const LoopNest &nest, const Statement &write) {
  const Statement &load = *write.operands[0];
  const Loop &along = *write.home;
  if (load.address.stride(along.number) != 1 || along.stride != 1)
    return 1;
  return std::gcd(std::gcd(load.width, write.width),
                  std::gcd(load.address.constant(),
                           nest.axes[along.digit.digit.axis].extent));
}

static void checkCopy(LoopNest &nest, Statement &write, const Gpu &gpu) {
  Buffer &tile = *write.buffer;
  Statement &load = *write.operands[0];
  if (!(tile.isBulk ? gpu.bulkCopies : gpu.asyncCopies))
    return nest.fail(write.op, "asks for a kind of copy that the device lacks");
  // An `i1` is normalised when it is loaded.
  if (load.kind != Kind::Load || !load.operands.empty() || load.mayStray ||
      !write.home->is(Mapping::Dealt) || load.home != write.home ||
      tile.element.isInteger(1))
    return nest.fail(write.op, "has stages, so it must be a dealt tile of a "
                               "load that stays inside its tensor");
  for (Loop *loop = write.home; loop != tile.home; loop = loop->parent) {
    if (!loop->isFlat())
      return nest.fail(write.op, "has stages, so all its digits must be dealt");
    loop->isWhole = true;
  }
  tile.source = &load;
  if (tile.isBulk) {
    if (!findBulkSource(nest, tile))
      nest.fail(write.op, "can be copied in bulk only as two last digits of at "
                          "most 256 steps, in rows aligned to 16 bytes");
    nest.producers = nest.groupMatrix ? kGroupSubgroups : 1;
    return;
  }
  load.width = write.width = copyWidth(nest, write);
  if (load.width * load.bytes() < 4)
    nest.fail(write.op, "can be copied asynchronously only in aligned runs of "
                        "at least 4 bytes");
  // Without later steps there is nothing to fetch ahead.
  if (!tile.home->parent || !tile.home->is(Mapping::Serial))
    tile.stages = 1;
  for (const Buffer *other : tile.home->buffers)
    if (other->source && other->isAhead() && tile.isAhead() &&
        other->stages != tile.stages)
      nest.fail(write.op, "must have as many stages as its loop's other tiles");
}

void luminal::checkCopies(LoopNest &nest, const Gpu &gpu) {
  for (Statement &statement : nest.statements)
    if (statement.kind == Kind::Write && statement.buffer->stages)
      checkCopy(nest, statement, gpu);
}
