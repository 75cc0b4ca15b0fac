// Products on the matrix unit. One run of a subgroup's lanes along the rows and
// one along the columns make a block of the result, which is one matrix.

#include "Statements.h"

using namespace mlir;
using namespace mlir::luminal;

static int64_t blocksAlong(const Loop &loop) { return loop.slots / loop.run; }

gpu::MMAMatrixType GpuStatements::matrixType(StringRef operand) const {
  return gpu::MMAMatrixType::get(
      {operand == "BOp" ? shape.k : shape.m,
       operand == "AOp" ? shape.k : shape.n},
      operand == "COp" ? Type(b.getF32Type()) : b.getF16Type(), operand);
}

void GpuStatements::clearMatrices(const Buffer &sums) {
  const MatrixLoops &loops = products.at(&sums);
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  registers[&sums].assign(
      blocksAlong(*loops.rows) * blocksAlong(*loops.columns),
      gpu::SubgroupMmaConstantMatrixOp::create(b, matrixType("COp"), zero));
}

Value GpuStatements::loadMatrix(const Statement &read, const Loop &own,
                                int64_t block, const Loop &depth, bool isLeft) {
  unsigned dimension = own.digit.dimension();
  const ThreadDimension &along = threads.dimensions[dimension];
  positions[own].step =
      (threads.subgroupAlong(dimension) * along.lanes + block * along.threads) *
      own.run;
  int64_t down = read.address.stride((isLeft ? own : depth).number).value_or(0),
          right =
              read.address.stride((isLeft ? depth : own).number).value_or(0);
  Value tile = state.tiles.at(read.buffer);
  return gpu::SubgroupMmaLoadMatrixOp::create(
      b, matrixType(isLeft ? "AOp" : "BOp"), tile,
      memory.offset(tile, positions.at(read.address)),
      b.getIndexAttr(std::max(down, right)),
      right == 1 ? UnitAttr() : b.getUnitAttr());
}

void GpuStatements::multiplyMatrices(const Loop &depth) {
  int64_t extent = nest.axes[depth.digit.digit.axis].extent;
  for (int64_t step = 0; step < depth.size; step += shape.k) {
    positions[depth] = {step, step};
    if (positions.position(&depth).range().low >= extent)
      return;
    for (const Buffer &sums : nest.buffers) {
      auto found = products.find(&sums);
      if (found == products.end())
        continue;
      const auto &[rows, columns, left, right] = found->second;
      if (rows->parent != &depth && columns->parent != &depth)
        continue;
      SmallVector<Value> rights;
      for (int64_t column = 0; column < blocksAlong(*columns); ++column)
        rights.push_back(
            loadMatrix(*right, *columns, column, depth, /*isLeft=*/false));
      Value *sum = registers[&sums].data();
      for (int64_t row = 0; row < blocksAlong(*rows); ++row) {
        Value lhs = loadMatrix(*left, *rows, row, depth, /*isLeft=*/true);
        for (Value rhs : rights) {
          *sum = gpu::SubgroupMmaComputeOp::create(b, lhs, rhs, *sum,
                                                   UnitAttr(), UnitAttr());
          ++sum;
        }
      }
    }
  }
}

void GpuStatements::unpackMatrices(const Buffer &sums) {
  if (!isa<gpu::MMAMatrixType>(registers[&sums].front().getType()))
    return;
  const Loop &rows = *products.at(&sums).rows,
             &columns = *products.at(&sums).columns;
  bool rowsFirst = sums.tile.front() == rows.digit;
  int64_t rowStride = sums.stride(rowsFirst ? 0 : 1),
          columnStride = sums.stride(rowsFirst ? 1 : 0);
  auto cornerOf = [&](int64_t block) {
    return (threads.subgroup() * nest.matrixBatch + block % nest.matrixBatch) *
           (shape.m * shape.n);
  };
  Index own = threads.laneAlong(rows.digit.dimension()) * (rows.run * shape.n) +
              threads.laneAlong(columns.digit.dimension()) * columns.run;
  std::vector<Value> elements(sums.size());
  auto takeOwn = [&](int64_t block) {
    int64_t first = block / blocksAlong(columns) * rows.run * rowStride +
                    block % blocksAlong(columns) * columns.run * columnStride;
    for (int64_t row = 0; row < rows.run; ++row)
      for (int64_t column = 0; column < columns.run; ++column)
        elements[first + row * rowStride + column * columnStride] = memory.load(
            blocks, cornerOf(block) + own + (row * shape.n + column),
            std::min<int64_t>(columns.run, 4));
  };

  ArrayRef<Value> matrices = registers[&sums];
  auto count = static_cast<int64_t>(matrices.size());
  for (int64_t first = 0; first < count; first += nest.matrixBatch) {
    auto batch = llvm::seq(first, std::min(count, first + nest.matrixBatch));
    for (int64_t block : batch)
      gpu::SubgroupMmaStoreMatrixOp::create(
          b, matrices[block], blocks, memory.offset(blocks, cornerOf(block)),
          b.getIndexAttr(shape.n), UnitAttr());
    gpu::BarrierOp::create(b);
    memory.enter();
    llvm::for_each(batch, takeOwn);
    memory.leave();
    gpu::BarrierOp::create(b);
  }
  registers[&sums] = std::move(elements);
}
