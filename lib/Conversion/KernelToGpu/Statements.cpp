// All threads run all statements. A point beyond an extent computes something
// from clamped addresses, which is neither stored nor taken into a reduction.

#include "Statements.h"

#include "../Accumulators.h"
#include "Luminal/LoopNest/Fragments.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

static constexpr int64_t kVectorBytes = 16;

GpuStatements::GpuStatements(GpuEmission &state)
    : b(state.b), nest(state.nest), threads(state.threads), state(state),
      positions(state.positions), memory(state.memory), scalars(state.scalars),
      shape(nest.matrix.value_or(MatrixShape())) {
  for (const Statement &statement : nest.statements) {
    if (nest.matrix && statement.kind == Kind::Accumulate &&
        statement.buffer->holdsMatrix)
      if (std::optional<MatrixLoops> loops = findMatrixLoops(statement))
        products[statement.buffer] = *loops;
    if (nest.stagedStore && statement.kind == Kind::Store)
      blocks = state.sharedMemory(threads.subgroups() * 8 * kStagedPitch,
                                  elementType(statement.op->getResult(0)));
  }
  if (nest.matrix)
    blocks = state.sharedMemory(nest.matrixBatch * threads.subgroups() *
                                    shape.m * shape.n,
                                b.getF32Type());
}

void GpuStatements::declare(const Buffer &buffer) {
  if (products.contains(&buffer))
    clearMatrices(buffer);
  else if (isInRegisters(buffer))
    registers[&buffer].assign(
        buffer.size(), arith::ConstantOp::create(
                           b, b.getZeroAttr(computeType(buffer.element))));
}

Value GpuStatements::read(const Statement &statement) {
  const Buffer &buffer = *statement.buffer;
  Index address = positions.at(statement.address);
  if (isInRegisters(buffer))
    return registers[&buffer][address.constant()];
  Value tile = state.tiles.at(&buffer);
  return scalars.fromStorage(
      buffer.element,
      buffer.isShared()
          ? memory.load(tile, address, statement.width)
          : memref::LoadOp::create(b, tile, memory.offset(tile, address)));
}

void GpuStatements::write(const Statement &statement, Value value) {
  const Buffer &buffer = *statement.buffer;
  Index address = positions.at(statement.address);
  if (isInRegisters(buffer)) {
    registers[&buffer][address.constant()] = value;
    return;
  }
  if (buffer.feedsMatrix)
    if (Value live = state.isLive(statement, statement.digits))
      value = arith::SelectOp::create(
          b, live, value, scalars.constant(b.getZeroAttr(buffer.element)));
  if (statement.across)
    address =
        address + threads.subgroupAlong(statement.across->digit.dimension());
  memory.store(scalars.toStorage(buffer.element, value),
               state.tiles.at(&buffer), address, statement.width, [&] {
                 return buffer.isShared() ? state.isDealt(statement) : Value();
               });
}

void GpuStatements::clear(const Statement &statement,
                          ArrayRef<Value> operands) {
  const Buffer &sums = *statement.buffer;
  if (sums.seed)
    write(statement, arith::MulFOp::create(
                         b,
                         registers[sums.seed->buffer]
                                  [positions.at(statement.address).constant()],
                         operands[0]));
  else if (!products.contains(&sums))
    write(statement, scalars.constant(reductionIdentity(addsUp(statement.op),
                                                        sums.element)));
}

void GpuStatements::accumulate(const Statement &statement,
                               ArrayRef<Value> operands) {
  if (const Buffer *part = statement.operands[0]->buffer;
      part && part->seed == &statement)
    return write(statement, operands[0]);
  Value before = read(statement);
  Value after = stepAccumulator(b, scalars, statement, before, operands);
  if (Value live = state.isLive(
          statement, statement.digits - digitsOf(statement.op->getResult(0))))
    after = arith::SelectOp::create(b, live, after, before);
  write(statement, after);
}

Value GpuStatements::carry(const Statement &statement, Value now) {
  Value before = read(statement);
  write(statement, now);
  Value first = firstSteps.lookup(statement.steps);
  Value isFirst = arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq,
      positions.evaluate(positions[*statement.steps].step),
      first ? first : positions.constant(0));
  return arith::SelectOp::create(b, isFirst, now, before);
}

Value GpuStatements::stretch(const Statement &statement) {
  Type element = elementType(statement.op->getResult(0));
  if (!statement.steps)
    return scalars.constant(b.getFloatAttr(element, 1));
  const Loop &loop = *statement.steps;
  int64_t extent = nest.axes[loop.digit.digit.axis].extent;
  Index start = positions.position(&loop);
  Value points = cast<StretchOp>(statement.op).getRunning()
                     ? positions.clamp(start + loop.stride, 1, extent)
                     : positions.clamp(start * -1 + extent, 1, loop.stride);
  return arith::DivFOp::create(
      b, scalars.constant(b.getFloatAttr(element, static_cast<double>(extent))),
      arith::SIToFPOp::create(b, element, points));
}

/// The value of the lane whose number differs by the bit `distance`.
Value GpuStatements::shuffle(Value value, int64_t distance) {
  Type type = value.getType(), word = b.getI32Type(), wide = b.getI64Type();
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 32)
    return gpu::ShuffleOp::create(b, value, positions.constant(distance),
                                  positions.constant(threads.subgroupSize),
                                  gpu::ShuffleMode::XOR)
        .getShuffleResult();
  if (width < 32)
    return arith::TruncIOp::create(
        b, type, shuffle(arith::ExtUIOp::create(b, word, value), distance));
  if (type != wide)
    return arith::BitcastOp::create(
        b, type, shuffle(arith::BitcastOp::create(b, wide, value), distance));
  auto lowHalf = [&](Value bits) -> Value {
    return arith::ExtUIOp::create(
        b, wide, shuffle(arith::TruncIOp::create(b, word, bits), distance));
  };
  Value shift = positions.constant(32, wide), low = lowHalf(value);
  Value high = lowHalf(arith::ShRUIOp::create(b, value, shift));
  return arith::OrIOp::create(b, low, arith::ShLIOp::create(b, high, shift));
}

Value GpuStatements::combine(const Statement &statement) {
  const Buffer &buffer = *statement.buffer;
  if (buffer.holdsMatrix) {
    unpackMatrices(buffer);
    return read(statement);
  }
  if (buffer.isShared()) {
    int64_t count = buffer.shape.back();
    int64_t width =
        std::gcd(count, kVectorBytes / elementBytes(buffer.element));
    Index first = positions.at(statement.address);
    SmallVector<Value> parts;
    for (int64_t i = 0; i < count; ++i)
      parts.push_back(scalars.fromStorage(
          buffer.element,
          memory.load(state.tiles.at(&buffer), first + i, width)));
    for (size_t i = 0; i + 1 < parts.size(); i += 2)
      parts.push_back(joinParts(scalars, statement, parts[i], parts[i + 1]));
    return parts.back();
  }
  unsigned dimension = statement.across->digit.dimension();
  Value total = read(statement);
  for (int64_t half = threads.dimensions[dimension].lanes / 2; half > 0;
       half /= 2)
    total = joinParts(scalars, statement, total,
                      shuffle(total, half * threads.laneStride(dimension)));
  return total;
}

Value GpuStatements::emit(const Statement &statement,
                          ArrayRef<Value> operands) {
  Operation *op = statement.op;
  Type element = elementType(op->getResult(0));
  switch (statement.kind) {
  case Kind::Compute:
    if (auto constant = dyn_cast<ConstantOp>(op))
      return scalars.constant(constant.getValue());
    if (isa<StretchOp>(op))
      return stretch(statement);
    if (isa<IndexOp>(op))
      return positions.convert(
          positions.evaluate(positions.at(statement.address)),
          computeType(element));
    return scalars.pointwise(op, operands);
  case Kind::Load:
    return scalars.fromStorage(element,
                               memory.load(state.sourceOf(statement),
                                           positions.at(statement.address),
                                           statement.width, operands));
  case Kind::Store:
    if (nest.stagedStore)
      storeStaged(statement, scalars.toStorage(element, operands[0]));
    else
      memory.store(scalars.toStorage(element, operands[0]), state.result,
                   positions.at(statement.address), statement.width, [&] {
                     Value isFirst =
                         positions.isBelow(threads.replicaOf(statement), 1);
                     return positions.both(
                         isFirst, state.isLive(statement, statement.digits));
                   });
    return {};
  case Kind::Read:
    return roundRead(b, scalars, statement, read(statement));
  case Kind::Write:
    write(statement, operands[0]);
    return {};
  case Kind::Clear:
    clear(statement, operands);
    return {};
  case Kind::Accumulate:
  case Kind::Repair:
    accumulate(statement, operands);
    return {};
  case Kind::Carry:
    return carry(statement, operands[0]);
  case Kind::Combine:
    return combine(statement);
  }
  llvm_unreachable("unknown statement");
}
