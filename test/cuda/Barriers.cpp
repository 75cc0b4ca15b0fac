// Barriers, mbarriers, fences, and the registers that warpgroups trade.

#include "Decoder.h"
#include "Machine.h"

using namespace ptx;

void Block::completeBarriers() {
  for (Barrier &barrier : barriers) {
    if (!barrier.arrived ||
        unsigned(std::popcount(barrier.arrived)) <
            (barrier.expected ? barrier.expected : liveWarps))
      continue;
    if (!barrier.expected)
      Ordering::join(barrier.arriving, ended);
    barrier.lastVotes = std::exchange(barrier.votes, {});
    barrier.arrived = 0;
    // Those that wait learn now, since the barrier may complete again before
    // their next turn.
    for (unsigned index : Each{std::exchange(barrier.waiting, 0)})
      ordering.acquire(warps[index], allLanes, barrier.arriving);
    barrier.arriving.clear();
  }
}

Mbarrier &Block::getMbarrier(const Warp &warp, unsigned lane,
                             const Address &address, Space space) {
  uint32_t at =
      warp.locate(space, warp.getAddress(address, lane), 8, 8, lane).start;
  auto found = mbarriers.find(at);
  if (found == mbarriers.end())
    warp.fail(LaunchFailed, lane,
              "no mbarrier has been initialised at " + std::to_string(at));
  ordering.expectWrite(warp, lane, found->second.initialised, at);
  return found->second;
}

namespace {

void arriveAtBarrier(Warp &warp, Barrier &barrier, unsigned threads,
                     bool waits) {
  Block &block = *warp.block;
  unsigned lane = *Each{warp.live};
  if (threads % 32)
    warp.fail(IllegalInstruction, lane, "a barrier counts whole warps");
  if (barrier.arrived &&
      (barrier.expected ? barrier.expected : block.warps.size()) !=
          (threads ? threads / 32 : block.warps.size()))
    warp.fail(IllegalInstruction, lane,
              "warps expect different numbers of threads at one barrier");
  if (barrier.arrived >> warp.index & 1)
    warp.fail(IllegalInstruction, lane,
              "the warp arrives twice before the barrier completes");
  barrier.expected = threads / 32;
  barrier.arrived |= 1U << warp.index;
  barrier.waiting |= Mask(waits) << warp.index;
  block.ordering.synchronise(warp, allLanes);
  block.ordering.release(warp, allLanes, barrier.arriving);
  block.hasMoved = true;
  block.completeBarriers();
}

void barrier(Decoder &d) {
  enum { Sync, Arrive, Reduce };
  enum { Count, And, Or };
  d.take("cta");
  d.take("aligned");
  int mode = d.expectAny({"sync", "arrive", "red"}), reduction = Count;
  Slot to = 0, vote = 0;
  size_t first = 0, end = d.countOperands();
  if (mode == Reduce) {
    reduction = d.expectAny({"popc", "and", "or"});
    d.expect(reduction == Count ? "u32" : "pred");
    to = d.result(first++, reduction == Count ? b32 : pred);
    vote = d.source(--end, pred);
  }
  d.require(end == first + 2 || (end == first + 1 && mode != Arrive));
  Slot name = d.source(first, b32);
  Slot threads = end > first + 1 ? d.source(first + 1, b32) : 0;
  d.actTogether([=](Warp &warp, Mask lanes) {
    uint32_t index = warp.getUniform(name, lanes, "the barrier");
    if (index >= warp.block->barriers.size())
      warp.fail(IllegalInstruction, *Each{lanes}, "there are only 16 barriers");
    Barrier &barrier = warp.block->barriers[index];
    if (!std::exchange(warp.hasArrived, true)) {
      warp.expectDefined(vote, lanes, "the vote");
      for (unsigned lane : Each{to ? lanes : 0})
        barrier.votes = {barrier.votes[0] + 1,
                         barrier.votes[1] + (warp.rows[vote][lane] & 1)};
      arriveAtBarrier(warp, barrier,
                      warp.getUniform(threads, lanes, "the count"),
                      mode != Arrive);
    }
    if (barrier.waiting >> warp.index & 1)
      return warp.stall();
    warp.hasArrived = false;
    if (!to)
      return;
    auto [voters, ayes] = barrier.lastVotes;
    Row values;
    values.fill(reduction == Count ? ayes
                : reduction == And ? ayes == voters
                                   : ayes != 0);
    warp.set(to, values, lanes);
  });
}

//===----------------------------------------------------------------------===//
// mbarrier
//===----------------------------------------------------------------------===//

constexpr int64_t countLimit = 1 << 20;

Space takeMbarrierSpace(Decoder &d) {
  d.needs(80);
  d.expect("b64");
  d.take("cta");
  d.noteSharedAccess(8);
  d.kernel.hasMbarriers = true;
  Space space = d.takeSpace();
  d.require(space == Space::Shared || space == Space::Generic);
  return space;
}

uint32_t getCount(const Warp &warp, Slot slot, unsigned lane) {
  warp.expectDefined(slot, 1U << lane, "the count");
  if (warp.rows[slot][lane] >= countLimit)
    warp.fail(IllegalInstruction, lane, "an mbarrier's counts have 20 bits");
  return warp.rows[slot][lane];
}

void update(Block &block, Mbarrier &mbarrier, int64_t arrivals,
            int64_t transactions) {
  block.hasMoved = true;
  block.idlePolls = 0;
  mbarrier.pending -= arrivals;
  mbarrier.transactions += transactions;
  if (mbarrier.pending || mbarrier.transactions)
    return;
  ++mbarrier.phase;
  mbarrier.pending = mbarrier.expected;
  mbarrier.completed = mbarrier.arriving;
}

void initialise(Decoder &d) {
  Space space = takeMbarrierSpace(d);
  d.act([space, address = d.address(0), count = d.source(1, b32)](Warp &warp,
                                                                  Mask lanes) {
    Block &block = *warp.block;
    for (unsigned lane : Each{lanes}) {
      uint32_t at =
          warp.locate(space, warp.getAddress(address, lane), 8, 8, lane).start;
      Region bytes = warp.locate(Space::Shared, at, 8, 8, lane);
      Stamp stamp = block.ordering.stamp(warp, 32 * warp.index + lane);
      block.ordering.write(warp, lane, stamp, at, 8);
      std::memset(bytes.defined, 0, 8);
      int64_t expected = getCount(warp, count, lane);
      if (!expected)
        warp.fail(IllegalInstruction, lane, "an mbarrier expects no arrivals");
      if (block.mbarriers.size() == Ordering::maxMbarriers)
        warp.fail(NotSupported, lane,
                  "the simulator does not know so many mbarriers");
      unsigned agent =
          block.mbarriers.contains(at)
              ? block.mbarriers[at].agent
              : block.ordering.getMbarrierAgent(block.mbarriers.size());
      block.mbarriers[at] = {agent, stamp, expected, expected};
    }
  });
}

void arrive(Decoder &d) {
  bool expects = d.take("expect_tx");
  d.take("release");
  Space space = takeMbarrierSpace(d);
  Slot state = d.result(0, b64);
  Address address = d.address(1);
  Slot count = d.constant(1), bytes = 0;
  if (expects || d.countOperands() > 2) {
    d.needs(90);
    (expects ? bytes : count) = d.source(2, b32);
  }
  d.act([=](Warp &warp, Mask lanes) {
    Block &block = *warp.block;
    for (unsigned lane : Each{lanes}) {
      Mbarrier &mbarrier = block.getMbarrier(warp, lane, address, space);
      uint32_t arrivals = getCount(warp, count, lane), phase = mbarrier.phase;
      if (arrivals > mbarrier.pending)
        warp.fail(LaunchFailed, lane,
                  "more arrive than the mbarrier's phase expects");
      block.ordering.release(warp, 1U << lane, mbarrier.arriving);
      update(block, mbarrier, arrivals, getCount(warp, bytes, lane));
      warp.rows[state][lane] = phase;
      warp.rows[state + 1][lane] = 0;
    }
    warp.define(state, lanes);
    warp.define(state + 1, lanes);
  });
}

template <int Sign>
void transact(Decoder &d) {
  d.needs(90, 80);
  d.take("relaxed");
  Space space = takeMbarrierSpace(d);
  d.act([space, address = d.address(0), bytes = d.source(1, b32)](Warp &warp,
                                                                  Mask lanes) {
    for (unsigned lane : Each{lanes})
      update(*warp.block, warp.block->getMbarrier(warp, lane, address, space),
             0, Sign * int64_t(getCount(warp, bytes, lane)));
  });
}

/// Whether the phase of that parity is over, once the bulk loads that it needs
/// have arrived.
bool isOver(Block &block, Mbarrier &mbarrier, uint32_t parity) {
  auto isCurrent = [&] { return (mbarrier.phase & 1) == (parity & 1); };
  for (; isCurrent() && !mbarrier.loads.empty(); mbarrier.loads.pop_front()) {
    auto [stamp, bytes] = mbarrier.loads.front();
    block.ordering.advance(mbarrier.arriving, mbarrier.agent, stamp.time);
    update(block, mbarrier, 0, -int64_t(bytes));
  }
  return !isCurrent();
}

/// `try_wait` may block, but gives up once, so that the loop around it is run.
template <bool MayBlock>
void test(Decoder &d) {
  constexpr unsigned patience = 100000;
  if (MayBlock)
    d.needs(90);
  bool takesParity = d.take("parity");
  d.take("acquire");
  Space space = takeMbarrierSpace(d);
  Slot to = d.result(0, pred), phase = d.source(2, takesParity ? b32 : b64);
  Address address = d.address(1);
  if (MayBlock && d.countOperands() > 3)
    d.source(3, b32);
  d.act([=](Warp &warp, Mask lanes) {
    Block &block = *warp.block;
    warp.expectDefined(phase, lanes, "the phase");
    Row answers{};
    for (Mask rest = lanes; rest;) {
      unsigned first = *Each{rest};
      Mbarrier &mbarrier = block.getMbarrier(warp, first, address, space);
      bool isReady = isOver(block, mbarrier, warp.rows[phase][first]);
      if (!isReady && MayBlock && warp.path->hasPolled)
        return warp.stall();
      if (!isReady && ++block.idlePolls > patience)
        warp.fail(LaunchTimeout, first,
                  "a deadlock: this thread polls for ever");
      Mask alike = 0;
      for (unsigned lane : Each{rest})
        if (warp.rows[address.low][lane] == warp.rows[address.low][first] &&
            warp.rows[phase][lane] == warp.rows[phase][first]) {
          alike |= 1U << lane;
          answers[lane] = isReady;
        }
      if (isReady)
        block.ordering.acquire(warp, alike, mbarrier.completed);
      rest &= ~alike;
    }
    warp.path->hasPolled = false;
    for (unsigned lane : Each{lanes})
      warp.path->hasPolled |= !answers[lane];
    warp.set(to, answers, lanes);
  });
}

//===----------------------------------------------------------------------===//
// Fences and registers
//===----------------------------------------------------------------------===//

void fenceProxy(Decoder &d) {
  d.needs(90, 80);
  Space space = d.takeSpace();
  d.require(space <= Space::Shared);
  d.act([=](Warp &warp, Mask lanes) {
    if (space != Space::Global)
      warp.block->ordering.fenceProxy(warp, lanes);
  });
}

/// Without atomics, a fence orders nothing that a barrier does not.
void doNothing(Decoder &d) {
  d.act([](Warp &, Mask) {});
}

void setRegisters(Decoder &d) {
  d.needsHopper();
  bool increases = d.expectAny({"dec", "inc"});
  for (const char *modifier : {"sync", "aligned", "u32"})
    d.expect(modifier);
  uint64_t count = d.getInteger(0);
  if (count < 24 || count > 256 || count % 8)
    d.refuse("the count is not a multiple of 8 from 24 to 256");
  d.kernel.mostRegisters = std::max<unsigned>(d.kernel.mostRegisters, count);
  d.actTogether([=](Warp &warp, Mask lanes) {
    unsigned &spare = warp.block->spareRegisters;
    if (increases ? count < warp.registers : count > warp.registers)
      warp.fail(IllegalInstruction, *Each{lanes},
                "the thread has " + std::to_string(warp.registers) +
                    " registers");
    if (count > warp.registers + spare)
      return warp.stall();
    spare = spare + warp.registers - count;
    warp.registers = count;
    warp.block->hasMoved = true;
  });
}

} // namespace

void ptx::addBarrierOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"bar", barrier},
                  {"barrier", barrier},
                  {"mbarrier.init", initialise},
                  {"mbarrier.arrive", arrive},
                  {"mbarrier.expect_tx", transact<1>},
                  {"mbarrier.complete_tx", transact<-1>},
                  {"mbarrier.test_wait", test<false>},
                  {"mbarrier.try_wait", test<true>},
                  {"fence.proxy.async", fenceProxy},
                  {"setmaxnreg", setRegisters}});
  opcodes["fence.mbarrier_init.release.cluster"] = [](Decoder &d) {
    d.needs(90, 80);
    doNothing(d);
  };
  opcodes["membar"] = opcodes["fence"] = [](Decoder &d) {
    d.takeAny({"sc", "acq_rel"});
    d.expectAny({"cta", "gl", "gpu", "sys"});
    doNothing(d);
  };
}
