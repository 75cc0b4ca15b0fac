#include "ThreadCopies.h"

#include "Luminal/LoopNest/Copies.h"
#include "Nvidia.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::luminal;

void luminal::startCopy(GpuEmission &state, const Statement &write) {
  const Statement &load = *write.buffer->source;
  Positions &positions = state.positions;
  for (int64_t slot = 0; slot < write.home->slots; slot += write.width) {
    for (const Loop *loop = write.home; loop->isFlat(); loop = loop->parent)
      positions[*loop] = {state.threads.stepOf(*loop, slot), slot};
    state.when(state.isDealt(write), [&] {
      Value to = state.memory.pointer(state.tiles.at(write.buffer),
                                      positions.at(write.address), write.width);
      Value from = state.memory.pointer(state.sourceOf(load),
                                        positions.at(load.address), load.width);
      nvidia::startCopy(state.b, to, from, load.width * load.bytes(),
                        state.isLive(write, write.digits));
    });
  }
}

CopyPipeline::CopyPipeline(GpuEmission &state, const Loop &loop, Value begin,
                           Value end)
    : state(state), loop(loop), end(end),
      tiles(
          llvm::make_filter_range(loop.buffers, std::mem_fn(&Buffer::isAhead))),
      stages(tiles.front()->stages) {
  // Other threads may still read the last steps of the loop's previous run.
  if (state.nest.persistent ||
      (loop.parent->parent && !loop.parent->is(Mapping::Cores)))
    state.barrier();
  for (int64_t i = 0; i + 1 < stages; ++i)
    fetch(state.b.createOrFold<arith::AddIOp>(begin,
                                              state.positions.constant(i)));
}

void CopyPipeline::fetch(Value step) {
  Value runs =
      state.b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, step, end);
  if (!matchPattern(runs, m_Zero())) {
    state.when(matchPattern(runs, m_One()) ? Value() : runs, [&] {
      select(state.positions.name(step, loop.steps));
      for (const Buffer *tile : tiles)
        startCopy(state, fillOf(state.nest, *tile));
    });
  }
  nvidia::commitCopies(state.b);
}

void CopyPipeline::await() {
  nvidia::awaitCopies(state.b, stages - 2);
  state.barrier();
}

void CopyPipeline::refill() {
  Index step = state.positions[loop].step;
  fetch(state.positions.evaluate(step + (stages - 1)));
  select(step);
}

void CopyPipeline::select(const Index &step) {
  state.positions[loop].step = step;
  for (const Buffer *tile : tiles)
    state.memory.layouts[state.tiles.at(tile)].stage = step.mod(stages);
}

Index CopyPipeline::following() {
  Positions &positions = state.positions;
  Value last = state.b.createOrFold<arith::SubIOp>(end, positions.constant(1));
  return positions.name(state.b.createOrFold<arith::MinSIOp>(
                            positions.evaluate(positions[loop].step + 1), last),
                        loop.steps);
}
