// Follows values that a program must not depend on: those loaded from unwritten
// memory, which it may compute with and then drop, and those that a `wgmma` has
// yet to deliver.

#include "Machine.h"

#include <algorithm>

using namespace ptx;

void Warp::setUndefinedBits(Slot slot, unsigned lane, uint32_t bits,
                            uint32_t statement) {
  uint32_t all = block->kernel.slotBits[slot];
  define(slot, 1U << lane);
  bits &= all;
  if (!bits)
    return;
  taints[slot].lanes |= 1U << lane;
  taints[slot].partly |= Mask(bits != all) << lane;
  taints[slot].statement = statement;
  undefinedBits[slot][lane] = bits;
}

void Warp::failUndefined(Slot slot, unsigned lane, const char *role) const {
  uint32_t origin = taints[slot].statement;
  fail(LaunchFailed, lane,
       std::string(role) + " depends on " +
           (origin == Taint::fromNowhere
                ? "an unwritten register"
                : "an unwritten value, read at " +
                      describe(block->kernel.entry->statements[origin])));
}

/// The bits of a bitwise instruction's result that change with the undefined
/// bits of its operands: it is run with those all clear, all set, and set in
/// one operand at a time.
static std::array<Row, 2> probe(Warp &warp, const Instruction &instruction,
                                Mask lanes) {
  // A copy of the operands, then the result.
  std::array<Row, 10> rows;
  Instruction trial{instruction.kind};
  trial.closure = instruction.closure;
  trial.writes = {8, 9};
  std::array<Row, 8> undefined;
  unsigned spoilt = 0;
  for (unsigned i = 0; i < 8; ++i) {
    Slot slot = instruction.reads[i / 2 + i % 2 * 4];
    trial.reads[i / 2] = i & ~1U;
    rows[i] = warp.rows[slot];
    if (!(warp.taints[slot].lanes & lanes))
      continue;
    spoilt |= 1 << i;
    for (unsigned lane = 0; lane < 32; ++lane)
      undefined[i][lane] = warp.getUndefinedBits(slot, lane);
  }

  rows[9] = {};
  std::array<Row, 2> first, changed{};
  auto tryWith = [&](unsigned set) {
    for (unsigned i : Each{spoilt})
      for (unsigned lane = 0; lane < 32; ++lane)
        rows[i][lane] = set >> i & 1 ? rows[i][lane] | undefined[i][lane]
                                     : rows[i][lane] & ~undefined[i][lane];
    instruction.compute(rows.data(), trial, allLanes);
    if (!set)
      first = {rows[8], rows[9]};
    for (unsigned half = 0; half < 2; ++half)
      for (unsigned lane = 0; lane < 32; ++lane)
        changed[half][lane] |= rows[8 + half][lane] ^ first[half][lane];
  };
  tryWith(0);
  tryWith(spoilt);
  if (!std::has_single_bit(spoilt))
    for (unsigned i : Each{spoilt})
      tryWith(1 << i);
  return changed;
}

void Warp::propagate(const Instruction &instruction, Mask lanes) {
  Mask spoilt = 0;
  uint32_t origin = Taint::fromNowhere;
  for (Slot slot : instruction.reads)
    if (Mask some = taints[slot].lanes & lanes) {
      spoilt |= some;
      origin = std::min(origin, taints[slot].statement);
    }
  std::array<Row, 2> bits;
  if (instruction.kind != Instruction::Arithmetic)
    bits = probe(*this, instruction, lanes);
  instruction.compute(rows, instruction, lanes);
  for (Slot slot = instruction.writes[0]; slot <= instruction.writes[1];
       ++slot) {
    define(slot, lanes);
    if (instruction.kind == Instruction::Arithmetic) {
      taints[slot].lanes |= spoilt;
      taints[slot].statement = origin;
      continue;
    }
    for (unsigned lane : Each{spoilt})
      if (uint32_t some = bits[slot - instruction.writes[0]][lane])
        setUndefinedBits(slot, lane, some, origin);
  }
}

void Warp::checkFlights(const Instruction &instruction) {
  auto refuse = [&](const char *what) {
    fail(LaunchFailed, *Each{path->lanes},
         std::string("this ") + what +
             " a register of a wgmma that no wait has covered");
  };
  // LLVM copies accumulators in flight, for ptxas to coalesce.
  if (instruction.kind == Instruction::Copy) {
    Flight &to = flights[instruction.writes[0]],
           from = flights[instruction.reads[0]];
    if (to.holding > productsDone)
      refuse("overwrites");
    to.awaited = from.awaited;
    to.fence = from.fence;
    return;
  }
  auto check = [&](const auto &reads, const auto &writes) {
    if (productsDone != productsIssued)
      for (Slot slot : reads)
        if (flights[slot].awaited > productsDone)
          refuse("reads");
    for (Slot slot : writes) {
      Flight &flight = flights[slot];
      if (std::max(flight.summing, flight.holding) > productsDone)
        refuse("overwrites");
      flight.awaited = 0;
      flight.fence = productFences + 1;
    }
  };
  if (instruction.kind < Instruction::Act)
    check(instruction.reads, instruction.writes);
  else if (instruction.action && !instruction.action->isGroupProduct)
    check(instruction.action->reads, instruction.action->writes);
}
