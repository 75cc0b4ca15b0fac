// Runs the blocks of a launch one after another, and their warps in turns.

#include "Machine.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <numeric>
#include <random>

using namespace ptx;

std::string ptx::describe(const Statement &statement) {
  constexpr size_t longest = 100;
  std::string text;
  for (char c : statement.text)
    if (!std::isspace(c) || !text.ends_with(' '))
      text += std::isspace(c) ? ' ' : c;
  if (text.size() > longest)
    text.replace(longest, std::string::npos, "...");
  return "line " + std::to_string(statement.line) + " (" + text + ")";
}

std::string ptx::describe(const Entry &entry, const Statement &statement) {
  return "kernel " + std::string(entry.name) + ", " + describe(statement);
}

static std::string name(Extents position) {
  return "(" + std::to_string(position[0]) + ", " +
         std::to_string(position[1]) + ", " + std::to_string(position[2]) + ")";
}

static Extents split(uint64_t index, Extents extents) {
  return {uint32_t(index % extents[0]),
          uint32_t(index / extents[0] % extents[1]),
          uint32_t(index / extents[0] / extents[1])};
}

Extents Block::locateThread(unsigned thread) const {
  return split(thread, launch.threads);
}

std::string Block::nameThread(unsigned thread) const {
  return name(locateThread(thread));
}

template <unsigned Axis>
static Special findAlong(std::string_view name) {
  if (name == "%tid")
    return [](const Warp &warp, unsigned lane) {
      return warp.block->locateThread(32 * warp.index + lane)[Axis];
    };
  if (name == "%ntid")
    return [](const Warp &warp, unsigned) {
      return warp.block->launch.threads[Axis];
    };
  if (name == "%ctaid")
    return
        [](const Warp &warp, unsigned) { return warp.block->position[Axis]; };
  if (name == "%nctaid")
    return [](const Warp &warp, unsigned) {
      return warp.block->launch.grid[Axis];
    };
  return nullptr;
}

Special ptx::findSpecial(std::string_view name) {
  if (name == "%laneid")
    return [](const Warp &, unsigned lane) { return lane; };
  std::string_view stem = name.substr(0, name.size() - 2);
  return name.ends_with(".x")   ? findAlong<0>(stem)
         : name.ends_with(".y") ? findAlong<1>(stem)
         : name.ends_with(".z") ? findAlong<2>(stem)
                                : nullptr;
}

unsigned ptx::getRegisterLimit(const Entry &entry) {
  uint64_t limit = entry.maxRegisters ? entry.maxRegisters : 255;
  if (auto threads =
          entry.maxThreads ? entry.maxThreads : entry.requiredThreads)
    // Each quarter of a multiprocessor has its own warps and registers.
    limit = std::min(
        limit,
        512 / (((getVolume(*threads) + 31) / 32 * entry.minBlocks + 3) / 4) /
            8 * 8);
  return limit;
}

//===----------------------------------------------------------------------===//
// Warps
//===----------------------------------------------------------------------===//

void Warp::fail(Result result, unsigned lane, const std::string &why) const {
  const Entry &entry = *block->kernel.entry;
  throw Error{result, describe(entry, entry.statements[current->statement]) +
                          ", block " + name(block->position) + ", thread " +
                          block->nameThread(32 * index + lane) + ": " + why};
}

uint32_t Warp::getUniform(Slot slot, Mask lanes, const char *role) const {
  expectDefined(slot, lanes, role);
  uint32_t value = rows[slot][*Each{lanes}];
  for (unsigned lane : Each{lanes})
    if (rows[slot][lane] != value)
      fail(IllegalInstruction, lane,
           std::string(role) + " differs within the warp");
  return value;
}

void Warp::start() {
  const Kernel &kernel = block->kernel;
  uint64_t rest = getVolume(block->launch.threads) - 32 * index;
  live = rest >= 32 ? allLanes : (1U << rest) - 1;
  paths = {{{0, 0}, live}};
  for (auto [slot, special] : kernel.specials)
    for (unsigned lane = 0; lane < 32; ++lane)
      rows[slot][lane] = special(*this, lane);
  registers = std::min(getRegisterLimit(*kernel.entry), kernel.mostRegisters);
  copies.clear();
  copyGroups = {};
  storeGroups.clear();
  if (kernel.hasGroupProducts)
    flights.assign(taints.size(), {});
  productGroups.clear();
  productsIssued = productsDone = productFences = 0;
}

inline Mask Warp::getGuarded(const Instruction &instruction) const {
  Mask set = 0;
  for (unsigned lane = 0; lane < 32; ++lane)
    set |= (rows[instruction.guard][lane] & 1) << lane;
  expectDefined(instruction.guard, path->lanes,
                instruction.kind == Instruction::Branch ? "the branch"
                                                        : "the guard");
  return path->lanes & (instruction.isGuardNegated ? ~set : set);
}

/// Returns when `path` stalls or ends, or leaves its basic block while the warp
/// has another.
void Warp::runPath(uint64_t &turns) {
  const Instruction *code = block->kernel.code.data();
  uint64_t *executions = block->counts.executions.data();
  bool hasFlights = block->kernel.hasGroupProducts;
  for (uint32_t pc = path->at.pc;;) {
    const Instruction &instruction = *(current = code + pc);
    Mask lanes = instruction.guard ? getGuarded(instruction) : path->lanes;
    if (hasFlights && lanes)
      checkFlights(instruction);

    if (instruction.kind == Instruction::Branch) {
      ++executions[pc];
      Mask rest = path->lanes & ~lanes;
      path->at = lanes ? instruction.taken : instruction.untaken;
      if (lanes && rest) {
        path->lanes = lanes;
        paths.push_back({instruction.untaken, rest, path->hasPolled});
      }
      block->hasMoved = true;
      if (!--turns || paths.size() > 1)
        return;
      pc = path->at.pc;
      continue;
    }

    if (!lanes) {
      ++pc;
      continue;
    }
    if (instruction.kind < Instruction::Act) {
      Mask spoilt = 0;
      for (Slot slot : instruction.reads)
        spoilt |= taints[slot].lanes;
      if (spoilt & lanes) {
        propagate(instruction, lanes);
      } else {
        instruction.compute(rows, instruction, lanes);
        for (Slot slot : instruction.writes)
          define(slot, lanes);
      }
    } else if (instruction.kind == Instruction::Act) {
      const Action &action = *instruction.action;
      Mask members = 0;
      if (action.members)
        for (unsigned lane = 0; lane < 32; ++lane)
          members |= rows[action.members][lane] & -(lanes >> lane & 1);
      if (members & live & ~path->lanes)
        stall();
      else if (members & live & ~lanes)
        fail(IllegalInstruction, *Each{members & live & ~lanes},
             "the guard keeps this thread from an instruction that waits for "
             "it");
      else
        action.run(*this, lanes);
      if (isStalled) {
        block->hasMoved |= pc != path->at.pc;
        path->at.pc = pc;
        return;
      }
    } else {
      live &= ~lanes;
      path->lanes &= ~lanes;
      block->hasMoved = true;
    }
    ++executions[pc++];
    if (!path->lanes)
      return;
  }
}

void Warp::run(uint64_t turns) {
  for (Mask waiting = 0; turns && live & ~waiting;) {
    size_t chosen = paths.size();
    for (size_t i = 0; i < paths.size(); ++i)
      if (paths[i].lanes & ~waiting &&
          (chosen == paths.size() || paths[i].at.rank < paths[chosen].at.rank))
        chosen = i;
    path = &paths[chosen];
    isStalled = false;
    Mask wereLive = live;
    runPath(turns);
    if (isStalled)
      waiting |= paths[chosen].lanes;
    if (live != wereLive)
      waiting = 0;
    for (size_t i = 0; i < paths.size(); ++i)
      for (size_t j = 0; j < i; ++j)
        if (paths[i].lanes && paths[j].lanes &&
            paths[i].at.pc == paths[j].at.pc) {
          paths[j].lanes |= std::exchange(paths[i].lanes, 0);
          waiting &= ~paths[j].lanes;
        }
    std::erase_if(paths, [](const Path &each) { return !each.lanes; });
  }
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

Block::Block(const Launch &launch, Heap &heap, Counts &counts)
    : launch(launch), kernel(*launch.kernel), heap(heap), counts(counts),
      warps((getVolume(launch.threads) + 31) / 32) {
  size_t slots = kernel.slotBits.size();
  initialTaints.assign(slots, {allLanes, 0, Taint::fromNowhere});
  for (auto [slot, special] : kernel.specials)
    initialTaints[slot].lanes = 0;
  rows = std::make_unique_for_overwrite<Row[]>(2 * slots * warps.size());
  for (unsigned i = 0; i < warps.size(); ++i) {
    Warp &warp = warps[i];
    warp.block = this;
    warp.index = i;
    warp.rows = &rows[i * slots];
    warp.undefinedBits = &rows[(warps.size() + i) * slots];
    for (auto [slot, value] : kernel.constants) {
      warp.rows[slot].fill(value);
      initialTaints[slot].lanes = 0;
    }
  }

  shared = {sharedBase, launch.dynamicSharedBytes
                            ? kernel.dynamicSharedStart - sharedBase +
                                  launch.dynamicSharedBytes
                            : kernel.staticSharedBytes};
  local = {0, kernel.localBytes};
  parameters = {0, kernel.parameterBytes};
  size_t half = parameters.size + shared.size + 32 * warps.size() * local.size;
  storage.resize(2 * half);
  uint8_t *next = storage.data();
  for (Region *region : {&parameters, &shared, &local}) {
    region->data = next;
    region->defined = next + half;
    next += region->size;
  }
  std::copy(launch.parameters.begin(), launch.parameters.end(),
            parameters.data);
  std::fill_n(parameters.defined, parameters.size, 0xFF);
}

void Block::run(Extents where, uint64_t seed) {
  position = where;
  std::fill(shared.defined, storage.data() + storage.size(), 0);
  ordering.reset(kernel, warps.size(), shared.size);
  ended.clear();
  barriers = {};
  mbarriers.clear();
  idlePolls = spareRegisters = 0;
  liveWarps = warps.size();
  for (Warp &warp : warps) {
    warp.taints = initialTaints;
    warp.start();
  }

  // Warps get as far ahead of each other as they can, the first or the last in
  // the lead; or they take short turns in any order.
  enum { Forwards, Backwards, Shuffled };
  unsigned policy = seed % 3;
  std::minstd_rand random(seed);
  std::vector<unsigned> order(warps.size());
  std::iota(order.begin(), order.end(), 0);
  if (policy == Backwards)
    std::reverse(order.begin(), order.end());
  while (liveWarps) {
    hasMoved = false;
    for (size_t i = 1; policy == Shuffled && i < order.size(); ++i)
      std::swap(order[i], order[random() % (i + 1)]);
    for (unsigned index : order) {
      Warp &warp = warps[index];
      if (!warp.live)
        continue;
      warp.run(policy == Shuffled ? 1 + random() % 16 : 4096);
      if (warp.live)
        continue;
      --liveWarps;
      if (shared.size)
        ordering.release(warp, allLanes, ended);
      completeBarriers();
    }
    if (!hasMoved)
      reportDeadlock();
  }
  checkEnd();
}

void Block::reportDeadlock() {
  std::map<uint32_t, unsigned> firstThreads;
  Warp *first = nullptr;
  for (Warp &warp : warps)
    for (const Path &path : warp.paths) {
      firstThreads.emplace(path.at.pc, 32 * warp.index + *Each{path.lanes});
      first = first ? first : &warp;
    }
  const Path &path = first->paths[0];
  first->current = &kernel.code[path.at.pc];
  firstThreads.erase(path.at.pc);
  std::string message = "a deadlock: this thread waits for ever";
  for (auto [pc, thread] : firstThreads)
    message += ", and thread " + nameThread(thread) + " at " +
               describe(kernel.entry->statements[kernel.code[pc].statement]);
  first->fail(LaunchTimeout, *Each{path.lanes}, message);
}

/// The next block takes over the shared memory.
void Block::checkEnd() {
  auto fail = [&](Warp &warp, Stamp stamp) {
    warp.fail(LaunchFailed, 0,
              "the block ends with no wait for the copy at " +
                  describe(kernel.entry->statements[stamp.statement]));
  };
  for (auto &[address, mbarrier] : mbarriers)
    if (!mbarrier.loads.empty())
      fail(warps[0], mbarrier.loads.front().first);
  for (Warp &warp : warps) {
    if (warp.lastStore)
      fail(warp, *warp.lastStore);
    if (warp.productsIssued != warps[warp.index & ~3U].productsIssued)
      warp.fail(IllegalInstruction, 0,
                "the warps of a warpgroup issued different numbers of wgmma");
  }
}

Counts ptx::run(const Launch &launch, Heap &heap, uint64_t seed) {
  // The caller may flush subnormal numbers, and a kernel may fault in any mode.
  struct Environment {
    Environment() {
      std::fegetenv(&saved);
      std::fesetenv(FE_DFL_ENV);
    }
    ~Environment() { std::fesetenv(&saved); }
    std::fenv_t saved;
  } environment;

  Counts counts;
  counts.executions.resize(launch.kernel->code.size());
  Block block(launch, heap, counts);
  uint64_t blocks = getVolume(launch.grid);
  for (uint64_t i = 0; i < blocks; ++i)
    block.run(split(seed % 2 ? blocks - 1 - i : i, launch.grid), seed + i);
  return counts;
}
