// Serial loops have the same bounds throughout a workgroup, so all its threads
// reach each barrier together. Their short last step is emitted apart where it
// is known, so that no hot loop tests for it.

#include "Luminal/LoopNest/Fragments.h"
#include "Walk.h"

using namespace mlir;
using namespace mlir::luminal;

void GpuWalk::emitSteps(const Loop &loop, const Index &first, int64_t count) {
  for (int64_t slot = 0; slot < count; ++slot) {
    positions[loop] = {first + slot, slot};
    emitBody(loop);
  }
}

/// `count` steps of each run from `begin` up to `end`, which lie below `runs`.
void GpuWalk::emitRuns(const Loop &loop, Value begin, Value end, int64_t runs,
                       int64_t count) {
  emitFor(loop, begin, end, 1, [&](Value counter) {
    emitSteps(loop, positions.define(loop.number, counter, runs) * loop.run,
              count);
  });
}

Value GpuWalk::evaluate(const Bound &bound, int64_t most) {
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

/// The whole steps in which no mask hides anything get a loop of their own.
void GpuWalk::emitAroundClear(const Loop &loop, const StepRange &clear,
                              Value begin, Value end) {
  int64_t extent = nest.axes[loop.digit.digit.axis].extent;
  int64_t whole = loop.earlier ? loop.steps : extent / loop.stride;
  auto between = [&](Value low, const Bound &bound) -> Value {
    return arith::MaxSIOp::create(
        b, low, arith::MinSIOp::create(b, end, evaluate(bound, whole)));
  };
  if (clear.begin != Bound{0}) {
    Value first = between(begin, clear.begin);
    emitRuns(loop, std::exchange(begin, first), first, loop.steps, 1);
  }
  Value last = between(begin, clear.end);
  decided.insert_range(loop.decided);
  emitRuns(loop, begin, last, whole, 1);
  for (auto [test, result] : loop.decided)
    decided.erase(test);
  emitRuns(loop, last, end, loop.steps, 1);
}

/// The products that are left running at the end of each step of `loop`.
const Loop *GpuWalk::overlappedProductOf(const Loop &loop) const {
  const Loop *depth = onlyProductOf(loop);
  return nest.groupMatrix && depth && fragments.canOverlap(*depth) &&
                 llvm::all_of(loop.buffers, std::mem_fn(&Buffer::isBulk))
             ? depth
             : nullptr;
}

/// Emits the steps of `loop` between what starts its copies and products early
/// and what finishes them.
void GpuWalk::inPipeline(const Loop &loop, Value begin, Value end,
                         function_ref<void()> emit) {
  if (isProducer)
    return emit();
  if (llvm::any_of(loop.buffers, std::mem_fn(&Buffer::isAhead))) {
    CopyPipeline &pipeline =
        pipelines.try_emplace(&loop, state, loop, begin, end).first->second;
    if (const Loop *depth = prefetchedProductOf(nest, loop)) {
      pipeline.await();
      pipeline.select(0);
      inScope(nullptr, [&] { fragments.prefetch(*depth); });
    }
  }
  const Loop *overlapped = overlappedProductOf(loop);
  auto own = llvm::make_filter_range(
      bulk.rings, [&](Ring &ring) { return ring.home == &loop; });
  if (overlapped) {
    fragments.pinSums(*overlapped);
    for (Ring &ring : own)
      entered[&ring] = ring.count;
  }
  emit();
  pipelines.erase(&loop);
  if (!overlapped)
    return;
  nvidia::awaitGroupProducts(b, 0);
  fragments.pinSums(*overlapped);
  for (Ring &ring : own)
    bulk.release(ring, 0, entered.at(&ring));
}

void GpuWalk::emitSerial(const Loop &loop) {
  int64_t span = loop.steps * loop.stride,
          extent = nest.axes[loop.digit.digit.axis].extent;
  Index points = positions.position(loop.earlier) * -1 + extent;
  if (points.range().low >= span)
    points = span;
  Value begin = positions.constant(0);
  Value end = positions.clamp(
      (points + (loop.stride - 1)).floorDiv(loop.stride), 0, loop.steps);
  if (loop.live) {
    begin = statements.firstSteps[&loop] =
        evaluate(loop.live->begin, loop.steps);
    end = arith::MinSIOp::create(b, end, evaluate(loop.live->end, loop.steps));
  }

  inPipeline(loop, begin, end, [&] {
    if (loop.clear && !isProducer)
      return emitAroundClear(loop, *loop.clear, begin, end);
    if (loop.live || !points.parts().empty()) {
      int64_t runs = llvm::divideCeilSigned(loop.steps, loop.run);
      Value run = positions.constant(loop.run),
            whole = b.createOrFold<arith::DivUIOp>(end, run);
      emitRuns(loop, begin, whole, runs, loop.run);
      // Only the run at the end of the axis can be short.
      if (int64_t rest = extent % loop.run) {
        Value last = arith::DivUIOp::create(
            b, arith::AddIOp::create(b, end, positions.constant(loop.run - 1)),
            run);
        emitRuns(loop, whole, last, runs, rest);
      }
      return;
    }
    int64_t count = std::max<int64_t>(0, points.constant());
    int64_t whole = count / (loop.stride * loop.run);
    int64_t rest =
        llvm::divideCeilSigned(count, loop.stride) - whole * loop.run;
    if (whole == 1)
      inScope(nullptr, [&] { emitSteps(loop, 0, loop.run); });
    else if (whole)
      emitRuns(loop, begin, positions.constant(whole), whole, loop.run);
    if (rest)
      inScope(nullptr, [&] { emitSteps(loop, whole * loop.run, rest); });
  });
}
