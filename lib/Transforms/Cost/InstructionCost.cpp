// Issue time. Each loop that is not flat is a block of straight-line code,
// which runs at the pace of its busiest unit or its longest chain of
// accumulations.

#include "Luminal/LoopNest/Dots.h"
#include "NestCounts.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

/// One step of a block.
struct Work {
  double arithmetic = 0, loads = 0, stores = 0, other = 0;
  /// Cycles that the next step must wait for an accumulator.
  double chain = 0;
  /// Vectors that must stay in registers throughout.
  double live = 0;
};

struct Price {
  double instructions;
  /// Whether each lane is done on its own, as by a library call.
  bool perLane = false;
};

} // namespace

static Price priceOfCall(Function callee, bool isF64) {
  constexpr Price kLibraryCall{60, true};
  switch (callee) {
  case Function::Div:
    return {7};
  case Function::Rsqrt:
  case Function::Dot:
    return {16};
  case Function::Quotient:
    return {20, true};
  case Function::Max:
  case Function::Min:
  case Function::Round:
    return {2};
  case Function::Exp:
    return isF64 ? kLibraryCall : Price{14};
  case Function::Expm1:
  case Function::Log:
  case Function::Log1p:
  case Function::Tanh:
  case Function::Erf:
  case Function::Cos:
    return isF64 ? kLibraryCall : Price{26};
  case Function::Pow:
  case Function::Tan:
  case Function::Erfc:
  case Function::Atan2:
    return kLibraryCall;
  default:
    return {1};
  }
}

static Price priceOf(Operation *op) {
  Type element = elementType(op->getResult(0));
  Price price = TypeSwitch<Operation *, Price>(op)
                    .Case([](ConstantOp) { return Price{0}; })
                    .Case([](RecipOp) { return Price{7}; })
                    .Case([](SqrtOp) { return Price{10}; })
                    .Case([](ModOp) { return Price{30, true}; })
                    .Case([&](Exp2Op) {
                      return priceOfCall(Function::Exp, element.isF64());
                    })
                    .Case<Log2Op, SinOp>([&](auto) {
                      return priceOfCall(Function::Log, element.isF64());
                    })
                    .Case([&](CallOp call) {
                      return priceOfCall(call.getCallee(), element.isF64());
                    })
                    .Default([](Operation *) { return Price{1}; });
  if (!isa<ConstantOp>(op))
    price.instructions += element.isBF16() ? 5 : element.isF16() ? 2 : 0;
  return price;
}

double luminal::instructionsOf(Operation *op) {
  return priceOf(op).instructions;
}

namespace {

class InstructionModel {
public:
  InstructionModel(const LoopNest &nest, const NestCounts &counts,
                   const Target &target)
      : nest(nest), counts(counts), target(target), work(nest.loops.size()),
        dots(nest, target) {
    // A register tile that a serial loop indexes has to live on the stack.
    for (const Statement &statement : nest.statements)
      if (statement.buffer &&
          (statement.buffer->memory != Memory::Register ||
           llvm::any_of(statement.address.parts(),
                        [&](const Index::Part &part) {
                          return !nest.loops[part.value].isFlat();
                        })))
        inMemory.insert(statement.buffer);
  }

  double cycles() {
    for (const Statement &statement : nest.statements)
      add(statement, work[counts[statement.home->number].block->number]);
    double total = 0;
    for (const Loop &loop : nest.loops)
      if (!loop.isFlat())
        total += cyclesOf(loop);
    return total;
  }

private:
  double cyclesOf(const Loop &loop) const {
    constexpr double kLoopInstructions = 2, kLoopStartCycles = 3;
    const LoopCounts &count = counts[loop.number];
    Work step = work[loop.number];
    double spilled =
        step.live + 1 - static_cast<double>(target.vectorRegisters);
    if (spilled > 0) {
      step.loads += 2 * spilled;
      step.stores += 2 * spilled;
      // A spilled accumulator waits for its own store. Where most are spilled,
      // that happens at each unrolled step too.
      double slowdown = std::max(1.3, 4 * spilled / step.live);
      step.chain = std::max(
          3 * step.chain, step.arithmetic / target.arithmeticUnits * slowdown);
    }
    double all = step.arithmetic + step.loads + step.stores + step.other +
                 kLoopInstructions;
    double units = std::max({step.arithmetic / target.arithmeticUnits,
                             step.loads / target.loadUnits, step.stores,
                             all / target.issueWidth, step.chain});
    // Of two blocks that saturate a unit, the one with less beside it is
    // faster. The loop's own instructions are not worth unrolling for.
    return count.total *
           (units + 0.1 * (all - kLoopInstructions) / target.issueWidth +
            kLoopStartCycles / count.steps);
  }

  /// The loop on lanes that the statement varies along, or null.
  const Loop *lanesOf(const Statement &statement) const {
    const Loop *lanes = counts[statement.home->number].lanes;
    return lanes && statement.variesAlong(*lanes) ? lanes : nullptr;
  }

  /// How often it is laid out in its block, counting only some flat loops.
  double copies(const Statement &statement,
                function_ref<bool(const Loop &)> counted) const {
    double product = 1;
    for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent)
      product *= counted(*loop) ? counts[loop->number].steps : 1;
    return product;
  }

  /// The same in the block's widest copy, which is what registers must hold.
  double mostCopies(const Statement &statement,
                    function_ref<bool(const Loop &)> counted) const {
    int64_t product = 1;
    for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent)
      if (counted(*loop))
        product *= llvm::divideCeilSigned(
            loop->steps, loop->is(Mapping::Lanes) ? target.lanes() : 1);
    return static_cast<double>(product);
  }

  /// Adds a memory access to `unit`. Lanes that lie apart move one by one.
  void addAccess(const Statement &statement, double times, double &unit,
                 Work &step) const {
    const Loop *lanes = lanesOf(statement);
    double pieces = 1;
    if (const Loop *row = lanes ? statement.transposedAlong() : nullptr) {
      // Each lane's run moves in powers of two.
      auto count = static_cast<uint64_t>(std::min(row->steps, target.lanes()));
      double side = static_cast<double>(llvm::PowerOf2Ceil(count));
      pieces = std::max(
          1.0, counts[lanes->number].points / counts[lanes->number].steps *
                   llvm::popcount(count) / static_cast<double>(count));
      step.arithmetic +=
          times * side * std::log2(side) / static_cast<double>(count);
    } else if (lanes &&
               (statement.address.stride(lanes->number) != 1 ||
                (statement.kind == Kind::Load &&
                 llvm::any_of(statement.operands, [&](const Statement *symbol) {
                   return symbol->variesAlong(*lanes);
                 }))))
      pieces = counts[lanes->number].points / counts[lanes->number].steps;
    else if (lanes && lanes->steps % target.lanes())
      pieces = 1 + 1 / counts[lanes->number].steps;
    unit += times * pieces;
    step.arithmetic += times * (pieces - 1);
    step.other +=
        times * pieces *
        (addressInstructions(statement) + (statement.mayStray ? 3 : 0));
  }

  /// Divisions of the block's own variable cannot be hoisted out of it.
  double addressInstructions(const Statement &statement) const {
    unsigned block = counts[statement.home->number].block->number;
    double count = 0;
    for (const Index::Part &part : statement.address.parts())
      if (part.inner)
        count += part.inner->uses(block) ? 6 : 1;
    return count;
  }

  void addAccumulate(const Statement &statement, double times,
                     Work &step) const {
    const Loop &block = *counts[statement.home->number].block;
    auto isHeld = [&](const Loop &loop) {
      return statement.address.uses(loop.number);
    };
    double held = copies(statement, isHeld);
    bool isSum = addsUp(statement.op);
    bool isWide = statement.buffer->element.getIntOrFloatBitWidth() > 32;
    // Wide lanes take two vectors, and a narrower summand has to be widened.
    double width =
        !isWide ? 1
        : statement.buffer->element == elementType(statement.op->getResult(0))
            ? 2
            : 4;
    step.arithmetic += times * width * (isSum ? 1 : 2);
    double latency = target.arithmeticLatency * (isSum ? 1 : 1.5);
    // LLVM turns a chain of integer additions into a tree of partial sums.
    if (dots.forms.lookup_or(statement.operands.front(), DotForm::Whole) !=
        DotForm::Whole) {
      step.live += (times - held) / 2;
      latency = 1;
    }
    if (inMemory.contains(statement.buffer)) {
      addAccess(statement, times, step.loads, step);
      addAccess(statement, times, step.stores, step);
      latency *= 2;
    } else {
      step.live += mostCopies(statement, isHeld) *
                   (isWide && lanesOf(statement) ? 2 : 1);
    }
    if (isHeld(block))
      return;
    step.chain = std::max(step.chain, latency * times / held);
    step.arithmetic +=
        times / held *
        idleInTails(statement, held, latency * target.arithmeticUnits / width);
  }

  /// The short last step of an axis may hold too few accumulators to keep the
  /// units busy. This is how many are missing, on average over all steps.
  double idleInTails(const Statement &statement, double held,
                     double needed) const {
    double idle = 0;
    for (const Loop *loop = statement.home; loop->isFlat() && held > needed;
         loop = loop->parent) {
      int64_t extent = nest.axes[loop->digit.digit.axis].extent;
      int64_t tail = llvm::divideCeilSigned(
          extent % loop->steps, loop->is(Mapping::Lanes) ? target.lanes() : 1);
      if (!tail || !statement.address.uses(loop->number))
        continue;
      double inTail =
          held / counts[loop->number].steps * static_cast<double>(tail);
      idle += std::max(0.0, needed - inTail) /
              static_cast<double>(llvm::divideCeilSigned(extent, loop->steps));
    }
    return idle;
  }

  /// The steps of an unrolled window load the same elements again, so LLVM
  /// keeps one step's in registers for the next.
  double windowRegisters(const Statement &load) const {
    for (const Loop *row = load.home; row->isFlat(); row = row->parent) {
      std::optional<int64_t> stride = load.address.stride(row->number);
      if (row->is(Mapping::Lanes) || !stride || *stride == 0)
        continue;
      for (const Loop *window = row->parent; window->isFlat();
           window = window->parent)
        if (load.address.stride(window->number) == stride)
          return mostCopies(load, [&](const Loop &loop) {
            return loop.depth > window->depth && load.variesAlong(loop);
          });
    }
    return 0;
  }

  /// Adds a `dot` that has instructions, but for the one that accumulates.
  bool addDot(const Statement &call, double times, Work &step) const {
    DotForm form = dots.forms.lookup_or(&call, DotForm::Bytes);
    if (form == DotForm::Bytes)
      return false;
    step.arithmetic += times * static_cast<double>(form);
    // Each word takes two or three instructions to widen, and two registers.
    for (const Statement *word : call.operands) {
      if (form != DotForm::Widened)
        break;
      step.arithmetic += 2.5 * copies(call, [&](const Loop &loop) {
                           return word->variesAlong(loop);
                         });
      step.live += 1 + mostCopies(call, [&](const Loop &loop) {
                     return loop.is(Mapping::Lanes) && word->variesAlong(loop);
                   });
    }
    return true;
  }

  void add(const Statement &statement, Work &step) const {
    auto varies = [&](const Loop &loop) { return statement.variesAlong(loop); };
    double times = copies(statement, varies);
    const Loop *lanes = lanesOf(statement);
    // What several unrolled steps share stays in registers in between.
    if (statement.kind != Kind::Accumulate &&
        (statement.operands.empty() || isa<CastOp>(statement.op))) {
      const Loop *sharing = nullptr;
      for (const Loop *loop = statement.home; loop->isFlat();
           loop = loop->parent)
        sharing = varies(*loop) ? sharing : loop;
      if (sharing)
        step.live += mostCopies(statement, [&](const Loop &loop) {
          return varies(loop) && loop.depth > sharing->depth;
        });
    }

    switch (statement.kind) {
    case Kind::Compute: {
      if (addDot(statement, times, step))
        break;
      Price price = priceOf(statement.op);
      double width = 1;
      if (lanes && price.perLane)
        width = static_cast<double>(target.lanes());
      else if (lanes &&
               elementType(statement.op->getResult(0)).getIntOrFloatBitWidth() >
                   32)
        width = 2;
      if (lanes && !statement.address.stride(lanes->number))
        width *= static_cast<double>(4 * target.lanes());
      step.arithmetic += times * width * price.instructions;
      break;
    }
    case Kind::Load:
      addAccess(statement, times, step.loads, step);
      step.live += windowRegisters(statement);
      if (elementType(statement.op->getResult(0)).getIntOrFloatBitWidth() < 32)
        step.arithmetic += times;
      break;
    case Kind::Store:
      addAccess(statement, times, step.stores, step);
      break;
    case Kind::Read:
    case Kind::Write:
    case Kind::Clear:
      if (inMemory.contains(statement.buffer))
        addAccess(statement, times,
                  statement.kind == Kind::Read ? step.loads : step.stores,
                  step);
      else if (statement.kind == Kind::Clear)
        step.other += times;
      break;
    case Kind::Accumulate:
    case Kind::Repair:
      addAccumulate(statement, times, step);
      break;
    case Kind::Carry:
      addAccess(statement, times, step.loads, step);
      addAccess(statement, times, step.stores, step);
      step.arithmetic += times;
      break;
    case Kind::Combine: {
      int64_t joins = statement.buffer->shape.back() / target.lanes() +
                      int64_t{3} * llvm::Log2_64(target.lanes());
      step.arithmetic += times * static_cast<double>(joins) * 2;
      break;
    }
    }
  }

  const LoopNest &nest;
  const NestCounts &counts;
  const Target &target;
  SmallVector<Work, 32> work;
  Dots dots;
  llvm::SmallPtrSet<const Buffer *, 8> inMemory;
};

} // namespace

double luminal::instructionCycles(const LoopNest &nest,
                                  const NestCounts &counts,
                                  const Target &target) {
  return InstructionModel(nest, counts, target).cycles();
}
