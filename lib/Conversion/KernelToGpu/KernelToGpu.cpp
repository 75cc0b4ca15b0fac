// Walks a loop nest and emits one thread's code. A thread's steps of the flat
// loops are laid out in a row. Serial loops have the same bounds throughout a
// workgroup, so all its threads reach each barrier together. Their short last
// step is emitted apart where it is known, so that no hot loop tests for it.

#include "Luminal/Conversion/KernelToGpu.h"

#include "Statements.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

constexpr int64_t kMostStatements = 200'000;

class Emitter {
public:
  Emitter(const LoopNest &nest, const Threads &threads, const Gpu &gpu,
          gpu::GPUFuncOp function);

  LogicalResult run(ArrayRef<int64_t> grid);

private:
  using Instance = std::pair<const Statement *, SmallVector<int64_t, 4>>;

  Instance instanceOf(const Statement &statement) const;
  void emitStatement(const Statement &statement);
  void emitBody(const Loop &loop);
  void inScope(Operation *op, function_ref<void()> emit);
  void emitFor(const Loop &loop, Value begin, Value end,
               function_ref<void(Value)> emit);
  void emitSteps(const Loop &loop, const Index &first, int64_t count);
  Value evaluate(const Bound &bound, int64_t most);
  void emitSerial(const Loop &loop);
  void emitFlat(const Loop &loop);
  void emitLoop(const Loop &loop);

  const LoopNest &nest;
  const Threads &threads;
  ImplicitLocOpBuilder b;
  mutable Positions positions;
  GpuMemory memory;
  GpuStatements statements;
  /// The tiles in registers that each loop changes and leaves behind.
  DenseMap<const Loop *, llvm::SmallSetVector<const Buffer *, 4>> carried;
  /// For each open scope, the statements that it has emitted.
  std::vector<std::map<Instance, Value>> emitted;
  /// The workgroup's number.
  Value group;
  int64_t statementCount = 0;
};

} // namespace

Emitter::Emitter(const LoopNest &nest, const Threads &threads, const Gpu &gpu,
                 gpu::GPUFuncOp function)
    : nest(nest), threads(threads), b(ImplicitLocOpBuilder::atBlockBegin(
                                        function.getLoc(), &function.front())),
      positions(b, nest, gpu, function.front()), memory(b, positions),
      statements(b, nest, threads, gpu, function, positions, memory) {
  for (const Statement &statement : nest.statements)
    if (statement.buffer && GpuStatements::isInRegisters(*statement.buffer) &&
        statement.kind != Kind::Read && statement.kind != Kind::Combine)
      for (const Loop *loop = statement.home; loop != statement.buffer->home;
           loop = loop->parent)
        carried[loop].insert(statement.buffer);
}

/// A statement is emitted once for all slots that it does not vary along.
Emitter::Instance Emitter::instanceOf(const Statement &statement) const {
  Instance instance{&statement, {}};
  for (const Loop *loop = statement.home; loop->parent; loop = loop->parent)
    if (statement.variesAlong(*loop))
      instance.second.push_back(positions[*loop].slot /
                                (loop->below > 1 ? loop->run : 1));
  return instance;
}

void Emitter::emitStatement(const Statement &statement) {
  Instance instance = instanceOf(statement);
  if (emitted.back().contains(instance))
    return;
  SmallVector<Value, 3> operands;
  for (const Statement *operand : statement.operands) {
    Instance needed = instanceOf(*operand);
    auto scope = llvm::find_if(llvm::reverse(emitted), [&](auto &done) {
      return done.contains(needed);
    });
    operands.push_back(scope->at(needed));
  }
  emitted.back()[instance] = statements.emit(statement, operands);
}

void Emitter::emitBody(const Loop &loop) {
  for (const Buffer *buffer : loop.buffers)
    statements.declare(*buffer);
  for (Item item : loop.body) {
    if (++statementCount > kMostStatements)
      return;
    if (llvm::is_contained(loop.barriers, item))
      gpu::BarrierOp::create(b);
    if (auto *inner = dyn_cast<Loop *>(item))
      emitLoop(*inner);
    else
      emitStatement(*cast<Statement *>(item));
  }
}

void Emitter::inScope(Operation *op, function_ref<void()> emit) {
  emitted.emplace_back();
  positions.enter(op);
  memory.enter();
  emit();
  memory.leave();
  positions.leave();
  emitted.pop_back();
}

void Emitter::emitFor(const Loop &loop, Value begin, Value end,
                      function_ref<void(Value)> emit) {
  auto current = [&] {
    SmallVector<Value> values;
    for (const Buffer *buffer : carried[&loop])
      llvm::append_range(values, statements.registersOf(*buffer));
    return values;
  };
  auto adopt = [&](ValueRange values) {
    auto next = values.begin();
    for (const Buffer *buffer : carried[&loop])
      for (Value &value : statements.registersOf(*buffer))
        value = *next++;
  };
  auto steps =
      scf::ForOp::create(b, begin, end, positions.constant(1), current(),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(steps.getBody());
  adopt(steps.getRegionIterArgs());
  inScope(steps, [&] { emit(steps.getInductionVar()); });
  scf::YieldOp::create(b, current());
  b.setInsertionPointAfter(steps);
  adopt(steps.getResults());
}

void Emitter::emitSteps(const Loop &loop, const Index &first, int64_t count) {
  for (int64_t slot = 0; slot < count; ++slot) {
    positions[loop] = {first + slot, slot};
    emitBody(loop);
  }
}

Value Emitter::evaluate(const Bound &bound, int64_t most) {
  Value value = bound.parts.empty()
                    ? positions.clamp(positions.at(bound.value), 0, most)
                    : Value();
  for (const Bound &part : bound.parts) {
    Value next = evaluate(part, most);
    if (value && bound.isLeast)
      next = arith::MinSIOp::create(b, value, next);
    else if (value)
      next = arith::MaxSIOp::create(b, value, next);
    value = next;
  }
  return value;
}

void Emitter::emitSerial(const Loop &loop) {
  int64_t span = loop.steps * loop.stride,
          extent = nest.axes[loop.digit.digit.axis].extent;
  Index points = positions.position(loop.earlier) * -1 + extent;
  if (points.range().low >= span)
    points = span;
  auto emitRange = [&](Value begin, Value end, int64_t runs, int64_t count) {
    emitFor(loop, begin, end, [&](Value counter) {
      emitSteps(loop, positions.define(loop.number, counter, runs) * loop.run,
                count);
    });
  };

  if (loop.live || !points.parts().empty()) {
    Value begin = positions.constant(0);
    Value end = positions.clamp(
        (points + (loop.stride - 1)).floorDiv(loop.stride), 0, loop.steps);
    if (loop.live) {
      begin = statements.firstSteps[&loop] =
          evaluate(loop.live->begin, loop.steps);
      end =
          arith::MinSIOp::create(b, end, evaluate(loop.live->end, loop.steps));
    }
    int64_t runs = llvm::divideCeilSigned(loop.steps, loop.run);
    Value run = positions.constant(loop.run),
          whole = b.createOrFold<arith::DivUIOp>(end, run);
    emitRange(begin, whole, runs, loop.run);
    // Only the run at the end of the axis can be short.
    if (int64_t rest = extent % loop.run) {
      Value last = arith::DivUIOp::create(
          b, arith::AddIOp::create(b, end, positions.constant(loop.run - 1)),
          run);
      emitRange(whole, last, runs, rest);
    }
    return;
  }

  int64_t count = std::max<int64_t>(0, points.constant());
  int64_t whole = count / (loop.stride * loop.run);
  int64_t rest = llvm::divideCeilSigned(count, loop.stride) - whole * loop.run;
  if (whole == 1)
    inScope(nullptr, [&] { emitSteps(loop, 0, loop.run); });
  else if (whole)
    emitRange(positions.constant(0), positions.constant(whole), whole,
              loop.run);
  if (rest)
    inScope(nullptr, [&] { emitSteps(loop, whole * loop.run, rest); });
}

void Emitter::emitFlat(const Loop &loop) {
  // The outermost loop of a dealt tile counts for them all.
  if (loop.parent->is(Mapping::Dealt)) {
    int64_t slot = positions[*loop.parent].slot;
    positions[loop] = {threads.stepOf(loop, slot), slot};
    return emitBody(loop);
  }
  int64_t extent = nest.axes[loop.digit.digit.axis].extent;
  for (int64_t slot = 0; slot < loop.slots && statementCount <= kMostStatements;
       ++slot) {
    positions[loop] = {threads.stepOf(loop, slot), slot};
    // Runs stay whole, since they may be stored as vectors.
    if (slot % loop.run == 0 && !loop.isWhole && !loop.is(Mapping::Dealt) &&
        positions.position(&loop).range().low >= extent)
      return;
    emitBody(loop);
  }
}

void Emitter::emitLoop(const Loop &loop) {
  if (loop.is(Mapping::Matrix))
    return statements.multiplyMatrices(loop);
  if (loop.isFlat())
    return emitFlat(loop);
  if (loop.is(Mapping::Serial))
    return emitSerial(loop);
  int64_t inside = 1;
  for (const Loop *inner : nest.coreLoops())
    inside *= inner->depth > loop.depth ? inner->steps : 1;
  Value step =
      b.createOrFold<arith::DivUIOp>(group, positions.constant(inside));
  if (loop.parent->parent)
    step = arith::RemUIOp::create(b, step, positions.constant(loop.steps));
  positions[loop] = {positions.define(loop.number, step, loop.steps)};
  emitBody(loop);
}

static int64_t countGroups(const LoopNest &nest) {
  int64_t groups = 1;
  for (const Loop *loop : nest.coreLoops())
    groups *= loop->steps;
  return groups;
}

LogicalResult Emitter::run(ArrayRef<int64_t> grid) {
  auto narrow = [&](Value id) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), id);
  };
  for (auto dimension :
       {gpu::Dimension::z, gpu::Dimension::y, gpu::Dimension::x}) {
    int64_t count = grid[static_cast<size_t>(dimension)];
    if (count == 1)
      continue;
    Value id = narrow(gpu::BlockIdOp::create(b, dimension));
    group =
        group
            ? arith::AddIOp::create(
                  b, arith::MulIOp::create(b, group, positions.constant(count)),
                  id)
            : id;
  }
  if (int64_t groups = countGroups(nest); groups < llvm::product_of(grid)) {
    Value isNeeded = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, group,
                                           positions.constant(groups));
    b.setInsertionPointToStart(scf::IfOp::create(b, isNeeded).thenBlock());
  }
  inScope(nullptr, [&] {
    if (threads.subgroupSize > 1)
      positions.define(Threads::kLane,
                       narrow(gpu::LaneIdOp::create(b, IntegerAttr())),
                       threads.subgroupSize);
    if (threads.subgroups() > 1)
      positions.define(Threads::kSubgroup,
                       narrow(gpu::SubgroupIdOp::create(b, IntegerAttr())),
                       threads.subgroups());
    emitBody(nest.root());
  });
  return success(statementCount <= kMostStatements);
}

/// The smallest grid inside `limits` that has at least `groups` workgroups.
static std::array<int64_t, 3> gridFor(int64_t groups,
                                      std::array<int64_t, 3> limits) {
  using llvm::divideCeilSigned;
  int64_t rows = divideCeilSigned(groups, limits[0]),
          z = divideCeilSigned(rows, limits[1]);
  int64_t y = divideCeilSigned(rows, z);
  return {divideCeilSigned(groups, y * z), y, z};
}

void mlir::luminal::loadGpuKernelDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, gpu::GPUDialect, math::MathDialect,
                      memref::MemRefDialect, scf::SCFDialect,
                      vector::VectorDialect>();
}

FailureOr<GpuKernel> mlir::luminal::lowerKernelToGpu(OpBuilder &builder,
                                                     KernelOp kernel,
                                                     StringRef name,
                                                     const Target &target) {
  if (!target.gpu)
    return kernel.emitOpError("cannot be lowered to the gpu dialect for ")
           << target.name << ", which is no GPU";
  LoopNest nest;
  if (failed(nest.build(kernel, target)) || !nest.threads)
    return nest.culprit->emitOpError(nest.problem);
  const Threads &threads = *nest.threads;
  loadGpuKernelDialects(*builder.getContext());

  SmallVector<Type> types(kernel.getBody()->getArgumentTypes());
  types.push_back(kernel.getType());
  for (Type &type : types) {
    auto tensor = cast<RankedTensorType>(type);
    type = MemRefType::get({tensor.getNumElements()},
                           storageType(tensor.getElementType()));
  }
  GpuKernel lowered{gpu::GPUFuncOp::create(builder, kernel.getLoc(), name,
                                           builder.getFunctionType(types, {})),
                    gridFor(countGroups(nest), target.gpu->gridGroups),
                    threads.subgroups() * threads.subgroupSize,
                    nest.sharedBytes};
  gpu::GPUFuncOp function = lowered.function;
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(lowered.threads), 1, 1});
  function.setKnownGridSize(llvm::to_vector_of<int32_t>(lowered.groups));

  if (failed(
          Emitter(nest, threads, *target.gpu, function).run(lowered.groups))) {
    function.erase();
    return kernel.emitOpError("unrolls to more than ")
           << kMostStatements << " statements";
  }
  auto end = OpBuilder::atBlockEnd(&function.front());
  gpu::ReturnOp::create(end, kernel.getLoc());
  return lowered;
}
