#include "GpuMemory.h"

#include "Nvidia.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;

static MemRefType typeOf(Value memory) {
  return cast<MemRefType>(memory.getType());
}

/// The position of `address` in its vector.
static int64_t laneOf(const Index &address, int64_t width) {
  return llvm::mod(address.constant(), width);
}

Index GpuMemory::inPanels(Value memory, const Index &address) const {
  auto [tile, stage] = layouts.lookup(memory);
  if (!tile)
    return address;
  Index start = stage * (tile->bytes() / elementBytes(tile->element));
  if (!tile->panel)
    return start + address;
  int64_t columns = tile->shape.back(), rows = tile->size() / columns;
  Index column = address.mod(columns);
  return start +
         (column.floorDiv(tile->panel) * rows + address.floorDiv(columns)) *
             tile->panel +
         column.mod(tile->panel);
}

/// A swizzle repeats after 8 rows, so most steps stay outside it.
Index GpuMemory::place(Value memory, Index address, int64_t width) {
  const Buffer *tile = layouts.lookup(memory).tile;
  // A point beyond the extents may not stray into a stage that is being filled.
  if (tile && tile->stages > 1 && !address.range().within(tile->size())) {
    int64_t last = (tile->size() - 1) / width * width;
    address = positions.name(positions.clamp(address, 0, last), last + 1);
  }
  Index whole = inPanels(memory, address);
  if (!tile || !tile->panel)
    return whole;
  int64_t period = 8 * tile->panel;
  Index near = whole.mod(period);
  return whole.floorDiv(period) * period +
         positions.swizzle(near,
                           tile->panel - 16 / elementBytes(tile->element));
}

Value GpuMemory::inside(Value memory, const Index &place, int64_t width,
                        ArrayRef<Value> symbols) {
  int64_t last = typeOf(memory).getNumElements() - width;
  bool isWide = !llvm::isInt<32>(last);
  Value at = positions.convert(positions.evaluate(place, symbols, isWide),
                               b.getIntegerType(isWide ? 64 : 32));
  if (!place.range().within(last + 1))
    at = arith::MinUIOp::create(b, at, positions.constant(last, at.getType()));
  return at;
}

Value GpuMemory::offset(Value memory, const Index &address, int64_t width,
                        ArrayRef<Value> symbols) {
  return arith::IndexCastUIOp::create(
      b, b.getIndexType(),
      inside(memory, place(memory, address, width), width, symbols));
}

/// A constant is added last, so that it becomes part of the instruction.
Value GpuMemory::pointer(Value memory, const Index &address, int64_t width) {
  Index at = place(memory, address, width);
  if (!at.range().within(typeOf(memory).getNumElements() - width + 1))
    return nvidia::pointerTo(b, memory, inside(memory, at, width, {}), 0);
  return nvidia::pointerTo(b, memory, positions.evaluate(at + -at.constant()),
                           at.constant());
}

Value GpuMemory::load(Value memory, const Index &address, int64_t width,
                      ArrayRef<Value> symbols) {
  Type element = typeOf(memory).getElementType();
  if (typeOf(memory).getNumElements() == 0)
    return arith::ConstantOp::create(b, b.getZeroAttr(element));
  if (!symbols.empty())
    return memref::LoadOp::create(b, memory,
                                  offset(memory, address, 1, symbols));
  for (const Row &row : llvm::reverse(loaded)) {
    int64_t lane = address.constant() - row.first.constant();
    if (row.memory == memory && lane >= 0 && lane < std::ssize(row.elements) &&
        row.first + lane == address)
      return row.elements[lane];
  }

  int64_t lane = laneOf(address, width);
  Row row{memory, address + -lane, {}};
  Value at = offset(memory, row.first, width);
  if (width == 1) {
    row.elements.push_back(memref::LoadOp::create(b, memory, at));
  } else {
    Value all =
        vector::LoadOp::create(b, VectorType::get(width, element), memory, at);
    for (int64_t i = 0; i < width; ++i)
      row.elements.push_back(vector::ExtractOp::create(b, all, i));
  }
  loaded.push_back(row);
  return row.elements[lane];
}

void GpuMemory::store(Value value, Value memory, const Index &address,
                      int64_t width, function_ref<Value()> guard) {
  int64_t lane = laneOf(address, width);
  Index first = address + -lane;
  auto row = llvm::find_if(waiting, [&](const Row &other) {
    return other.memory == memory && other.first == first &&
           !other.elements[lane];
  });
  if (row == waiting.end())
    row = waiting.insert(row, {memory, first, SmallVector<Value, 4>(width)});
  row->elements[lane] = value;
  if (llvm::is_contained(row->elements, Value()))
    return;
  if (width > 1)
    value = vector::FromElementsOp::create(
        b, VectorType::get(width, value.getType()), row->elements);
  waiting.erase(row);

  Value at = offset(memory, first, width);
  OpBuilder::InsertionGuard restore(b);
  if (Value condition = guard())
    b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
  if (width > 1)
    vector::StoreOp::create(b, value, memory, at);
  else
    memref::StoreOp::create(b, value, memory, at);
}
