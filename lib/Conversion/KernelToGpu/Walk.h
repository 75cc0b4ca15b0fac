// One thread's way through the loops of a kernel.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_WALK_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_WALK_H

#include "BulkCopies.h"
#include "Fragments.h"
#include "ThreadCopies.h"

namespace mlir::luminal {

constexpr int64_t kMostStatements = 200'000;

/// The steps of all the `cores` loops together.
int64_t countGroups(const LoopNest &nest);

class GpuWalk {
public:
  explicit GpuWalk(GpuEmission &state);

  /// Fails if the kernel unrolls to more than `kMostStatements`.
  LogicalResult run(ArrayRef<int64_t> grid);

private:
  using Instance = std::pair<const Statement *, SmallVector<int64_t, 4>>;

  Instance instanceOf(const Statement &statement) const;
  void emitStatement(const Statement &statement);
  void produce(const Loop &loop);
  void emitItem(Item item);
  void emitBody(const Loop &loop);
  void inScope(Operation *op, function_ref<void()> emit);
  SmallVector<Value *> stateOf(const Loop &loop);
  void emitFor(const Loop &loop, Value begin, Value end, int64_t step,
               function_ref<void(Value)> emit);
  void emitSteps(const Loop &loop, const Index &first, int64_t count);
  void emitRuns(const Loop &loop, Value begin, Value end, int64_t runs,
                int64_t count);
  Value evaluate(const Bound &bound, int64_t most);
  void emitAroundClear(const Loop &loop, const StepRange &clear, Value begin,
                       Value end);
  const Loop *overlappedProductOf(const Loop &loop) const;
  void inPipeline(const Loop &loop, Value begin, Value end,
                  function_ref<void()> emit);
  void emitSerial(const Loop &loop);
  void emitFlat(const Loop &loop);
  void emitProducts(const Loop &depth);
  void emitLoop(const Loop &loop);
  void emitGroups(ArrayRef<int64_t> grid);

  GpuEmission &state;
  const LoopNest &nest;
  const Threads &threads;
  ImplicitLocOpBuilder &b;
  Positions &positions;
  GpuStatements statements;
  GpuFragments fragments;
  BulkCopies bulk;
  /// Whether this is the thread that only starts bulk copies.
  bool isProducer = false;
  /// The tiles in registers that each loop changes and leaves behind.
  DenseMap<const Loop *, llvm::SmallSetVector<const Buffer *, 4>> carried;
  /// The items that fill a tile asynchronously, and their writes.
  DenseMap<Item, const Statement *> copies;
  std::map<const Loop *, CopyPipeline> pipelines;
  /// In a loop whose products overlap, the count of each ring before it.
  DenseMap<const Ring *, Value> entered;
  /// The tests whose results are known in the current steps.
  DenseMap<const Statement *, bool> decided;
  /// For each open scope, the statements that it has emitted.
  std::vector<std::map<Instance, Value>> emitted;
  /// The workgroup's number.
  Value group;
  int64_t statementCount = 0;
};

} // namespace mlir::luminal

#endif
