// The statements of a loop nest, as one thread of a GPU runs them.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_STATEMENTS_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_STATEMENTS_H

#include "Emission.h"

namespace mlir::luminal {

class GpuStatements {
public:
  explicit GpuStatements(GpuEmission &state);

  /// Starts the life of a tile.
  void declare(const Buffer &buffer);
  /// Whether the elements of a tile are values, which loops have to carry.
  static bool isInRegisters(const Buffer &buffer) {
    return !buffer.isShared() && !buffer.isIndexed;
  }
  /// Those values, or the matrices that stand for them.
  MutableArrayRef<Value> registersOf(const Buffer &buffer) {
    return registers[&buffer];
  }

  Value emit(const Statement &statement, ArrayRef<Value> operands);
  /// All the steps of a loop on cooperative matrices.
  void multiplyMatrices(const Loop &depth);

  /// For each narrowed loop, the first step that runs.
  DenseMap<const Loop *, Value> firstSteps;

private:
  Value read(const Statement &statement);
  void write(const Statement &statement, Value value);
  void clear(const Statement &statement, ArrayRef<Value> operands);
  void storeStaged(const Statement &store, Value element);
  void accumulate(const Statement &statement, ArrayRef<Value> operands);
  Value carry(const Statement &statement, Value now);
  Value stretch(const Statement &statement);
  Value shuffle(Value value, int64_t distance);
  Value combine(const Statement &statement);

  gpu::MMAMatrixType matrixType(StringRef operand) const;
  void clearMatrices(const Buffer &sums);
  Value loadMatrix(const Statement &read, const Loop &own, int64_t block,
                   const Loop &depth, bool isLeft);
  /// Gives each thread its own elements of the matrices of `sums`.
  void unpackMatrices(const Buffer &sums);

  ImplicitLocOpBuilder &b;
  const LoopNest &nest;
  const Threads &threads;
  GpuEmission &state;
  Positions &positions;
  GpuMemory &memory;
  ScalarEmitter &scalars;
  MatrixShape shape;

  DenseMap<const Buffer *, std::vector<Value>> registers;
  DenseMap<const Buffer *, MatrixLoops> products;
  /// Where each subgroup takes a matrix apart, or stages its store.
  Value blocks;
  SmallVector<Value> unstored;
};

} // namespace mlir::luminal

#endif
