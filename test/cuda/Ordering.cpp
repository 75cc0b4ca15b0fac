#include "Ordering.h"
#include "Machine.h"

#include <algorithm>

using namespace ptx;

struct Ordering::Accessor {
  Accessor(const Ordering &ordering, const Warp &warp, unsigned lane, Stamp by,
           bool isWholeWarp = false)
      : warp(warp), lane(lane), by(by),
        thread(isWholeWarp ? ~0U : 32 * warp.index + lane),
        threads(32 * ordering.views.size()), agents(ordering.agents),
        plain(threads + ordering.views.size()), isAsync(by.agent >= plain) {
    const View &view = ordering.views[warp.index];
    // An instruction of the whole warp waits for the last of its lanes.
    bool isAhead = view.someLanes & (isWholeWarp ? allLanes : 1U << lane);
    clock = (isAhead ? view.some : view.all).data();
    fence = view.fences[lane];
  }

  bool follows(Stamp other) const {
    return other.time <= clock[other.agent] ||
           (other.agent == thread && other.time != Stamp::inFlight);
  }
  bool sees(Stamp other) const {
    return follows(other) && (!isAsync || other.agent >= plain ||
                              other.time <= clock[agents + other.agent] ||
                              (other.agent == thread && other.time <= fence));
  }

  const Warp &warp;
  unsigned lane;
  Stamp by;
  unsigned thread, threads, agents;
  /// The agents from here on use the asynchronous proxy.
  unsigned plain;
  bool isAsync;
  const uint32_t *clock;
  uint32_t fence;
};

void Ordering::reset(const Kernel &kernel, unsigned warps,
                     uint32_t sharedBytes) {
  granuleBits = std::countr_zero(kernel.granule);
  cells.assign((sharedBytes + kernel.granule - 1) >> granuleBits, {});
  agents = 35 * warps + (kernel.hasMbarriers ? maxMbarriers : 0);
  width = kernel.hasAsyncProxy ? 2 * agents : agents;
  now = 1;
  views.resize(warps);
  for (View &view : views) {
    view.all.assign(width, 0);
    view.someLanes = 0;
    view.fences = {};
  }
}

unsigned Ordering::getAgent(const Warp &warp, WarpAgent kind) const {
  return (32 + kind) * views.size() + warp.index;
}

Stamp Ordering::stamp(const Warp &warp, unsigned agent) const {
  return {now, agent, warp.current->statement};
}

void Ordering::report(const Accessor &accessor, Stamp other, bool isWrite,
                      uint32_t address) const {
  const Block &block = *accessor.warp.block;
  const Entry &entry = *block.kernel.entry;
  const Statement &statement = entry.statements[other.statement];
  std::string access = isWrite ? "write" : "read";
  if (other.agent < accessor.threads)
    access += " by thread " + block.nameThread(other.agent);
  else if (other.agent < getMbarrierAgent(0))
    access += " by warp " + std::to_string(other.agent % views.size());
  access += " at " + describe(statement);
  std::string place = "shared memory at " + std::to_string(address);
  bool isAsync = other.time == Stamp::inFlight ||
                 other.agent >= accessor.threads + views.size();
  accessor.warp.fail(
      LaunchFailed, accessor.lane,
      accessor.follows(other)
          ? "no fence.proxy.async orders " + place + " after the " + access
      : isAsync
          ? "a race on " + place +
                ": no wait comes between this and the asynchronous " + access
          : "a race on " + place + " with the " + access);
}

[[gnu::always_inline]] inline void
Ordering::read(const Accessor &accessor, uint32_t address, uint32_t bytes) {
  uint32_t offset = address - sharedBase;
  Cell *cell = &cells[offset >> granuleBits];
  for (Cell *last = &cells[(offset + bytes - 1) >> granuleBits]; cell <= last;
       ++cell) {
    if (!accessor.sees(cell->write))
      report(accessor, cell->write, true, address);
    // A read of another warp is the more likely to race with a later write.
    if (cell->read.agent != accessor.by.agent &&
        !accessor.follows(cell->read) &&
        (cell->read.agent / 32U != accessor.warp.index ||
         accessor.follows(cell->otherRead)))
      cell->otherRead = cell->read;
    cell->read = accessor.by;
  }
}

void Ordering::read(const Warp &warp, unsigned lane, Stamp by, uint32_t address,
                    uint32_t bytes) {
  read(Accessor(*this, warp, lane, by), address, bytes);
}

void Ordering::read(const Warp &warp, Mask lanes,
                    const std::array<uint64_t, 32> &addresses, uint32_t bytes) {
  for (unsigned lane : Each{lanes})
    read(Accessor(*this, warp, lane, stamp(warp, 32 * warp.index + lane)),
         addresses[lane], bytes);
}

void Ordering::readTogether(const Warp &warp, Stamp by, uint32_t address,
                            uint32_t bytes) {
  read(Accessor(*this, warp, 0, by, true), address, bytes);
}

void Ordering::write(const Warp &warp, unsigned lane, Stamp by,
                     uint32_t address, uint32_t bytes, bool changesNothing) {
  Accessor accessor(*this, warp, lane, by);
  uint32_t offset = address - sharedBase;
  Cell *cell = &cells[offset >> granuleBits];
  for (Cell *last = &cells[(offset + bytes - 1) >> granuleBits]; cell <= last;
       ++cell) {
    if (!accessor.sees(cell->write) &&
        !(changesNothing && cell->write.agent < accessor.threads &&
          cell->write.time != Stamp::inFlight))
      report(accessor, cell->write, true, address);
    for (Stamp read : {cell->read, cell->otherRead})
      if (!accessor.sees(read))
        report(accessor, read, false, address);
    *cell = {by};
  }
}

void Ordering::expectWrite(const Warp &warp, unsigned lane, Stamp stamp,
                           uint32_t address) {
  Accessor accessor(*this, warp, lane, {});
  Stamp last = cells[(address - sharedBase) >> granuleBits].write;
  if (last != stamp)
    warp.fail(
        LaunchFailed, lane,
        "the mbarrier was overwritten at " +
            describe(warp.block->kernel.entry->statements[last.statement]));
  if (!accessor.follows(last))
    report(accessor, last, true, address);
}

void Ordering::land(uint32_t address, uint32_t bytes) {
  for (uint32_t i = 0; i < bytes; i += 1 << granuleBits)
    cells[(address - sharedBase + i) >> granuleBits].write.time = now;
}

void Ordering::join(Clock &clock, const Clock &other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i)
    clock[i] = std::max(clock[i], other[i]);
}

void Ordering::advance(Clock &clock, unsigned agent, uint32_t time) const {
  clock.resize(width);
  clock[agent] = std::max(clock[agent], time);
}

void Ordering::release(const Warp &warp, Mask lanes, Clock &clock) {
  const View &view = views[warp.index];
  join(clock, lanes & view.someLanes ? view.some : view.all);
  for (unsigned lane : Each{lanes}) {
    unsigned thread = 32 * warp.index + lane;
    clock[thread] = now;
    if (width > agents)
      advance(clock, agents + thread, view.fences[lane]);
  }
  ++now;
}

/// The second clock of a warp, once it is shared by `lanes` too.
Clock &Ordering::getLearner(const Warp &warp, Mask lanes) {
  View &view = views[warp.index];
  if (!view.someLanes)
    view.some = view.all;
  view.someLanes |= lanes;
  return view.some;
}

void Ordering::acquire(const Warp &warp, Mask lanes, const Clock &clock) {
  View &view = views[warp.index];
  if (warp.live & ~lanes)
    return join(getLearner(warp, lanes), clock);
  join(view.all, clock);
  if (view.someLanes)
    join(view.some, clock);
}

void Ordering::await(const Warp &warp, Mask lanes, unsigned agent,
                     uint32_t time) {
  View &view = views[warp.index];
  if (warp.live & ~lanes)
    return advance(getLearner(warp, lanes), agent, time);
  advance(view.all, agent, time);
  if (view.someLanes)
    advance(view.some, agent, time);
}

void Ordering::synchronise(const Warp &warp, Mask lanes) {
  View &view = views[warp.index];
  if (warp.live & ~lanes)
    return release(warp, lanes, getLearner(warp, lanes));
  release(warp, lanes, view.all);
  view.someLanes = 0;
}

void Ordering::fenceProxy(const Warp &warp, Mask lanes) {
  if (width == agents)
    return;
  View &view = views[warp.index];
  for (unsigned lane : Each{lanes})
    view.fences[lane] = now;
  ++now;
  auto cover = [&](Clock &clock) {
    std::copy_n(clock.begin(), agents, clock.begin() + agents);
  };
  if (warp.live & ~lanes)
    return cover(getLearner(warp, lanes));
  cover(view.all);
  if (view.someLanes)
    cover(view.some);
}
