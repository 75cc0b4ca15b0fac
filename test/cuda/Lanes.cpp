// Instructions by which the lanes of a warp exchange values.

#include "Decoder.h"
#include "Machine.h"

#include <algorithm>

using namespace ptx;

namespace {

/// Emits an action that waits for the lanes that the last operand names.
/// `run` is called for each set of lanes that name each other.
template <typename F>
void collective(Decoder &d, F run) {
  Slot members = d.source(d.countOperands() - 1, b32);
  d.act([=](Warp &warp, Mask lanes) {
     warp.expectDefined(members, lanes, "the mask");
     while (lanes) {
       Mask named = warp.rows[members][*Each{lanes}], team = named & warp.live;
       if (!(named >> *Each{lanes} & 1))
         warp.fail(IllegalInstruction, *Each{lanes},
                   "the mask leaves out its own thread");
       warp.getUniform(members, team, "the mask");
       run(warp, team);
       lanes &= ~team;
     }
   }).members = members;
}

/// The results of `d|p`, or of a lone `d`.
std::array<Slot, 2> takeResults(Decoder &d) {
  const Operand &to = d.operand(0);
  if (to.kind != Operand::Pair)
    return {d.result(to, b32), 0};
  return {d.result(to.items[0], b32), d.result(to.items[1], pred)};
}

void shuffle(Decoder &d) {
  enum { Up, Down, Butterfly, Index };
  int mode = d.expectAny({"up", "down", "bfly", "idx"});
  d.expect("b32");
  d.require(d.countOperands() == 5);
  Slot a = d.source(1, b32), b = d.source(2, b32), c = d.source(3, b32);
  collective(d, [=, to = takeResults(d)](Warp &warp, Mask lanes) {
    warp.expectDefined(b, lanes, "the lane");
    warp.expectDefined(c, lanes, "the width");
    Row values, valid, sources;
    Mask read = 0;
    for (int lane = 0; lane < 32; ++lane) {
      int step = warp.rows[b][lane] & 31,
          segment = warp.rows[c][lane] >> 8 & 31;
      int limit = (lane & segment) | (warp.rows[c][lane] & 31 & ~segment);
      int source = mode == Up          ? lane - step
                   : mode == Down      ? lane + step
                   : mode == Butterfly ? lane ^ step
                                       : (lane & segment) | (step & ~segment);
      valid[lane] = mode == Up ? source >= limit : source <= limit;
      sources[lane] = valid[lane] ? source : lane;
      read |= (lanes >> lane & 1) << sources[lane];
    }
    for (unsigned lane = 0; lane < 32; ++lane)
      values[lane] = warp.rows[a][sources[lane]];
    // What comes from a lane that takes no part is not defined either.
    Mask spoilt = read & (warp.taints[a].lanes | ~lanes) ? lanes : 0;
    uint32_t origin =
        read & ~lanes ? warp.current->statement : warp.taints[a].statement;
    Row undefined;
    for (unsigned lane : Each{spoilt})
      undefined[lane] = lanes >> sources[lane] & 1
                            ? warp.getUndefinedBits(a, sources[lane])
                            : ~0U;
    warp.set(to[0], values, lanes);
    for (unsigned lane : Each{spoilt})
      warp.setUndefinedBits(to[0], lane, undefined[lane], origin);
    if (to[1])
      warp.set(to[1], valid, lanes);
  });
}

void broadcast(Warp &warp, Slot to, uint32_t value, Mask lanes) {
  Row values;
  values.fill(value);
  warp.set(to, values, lanes);
}

/// Emits `d = reduce(values, lanes)` for all the lanes.
template <typename F>
void reduction(Decoder &d, Type toType, Type fromType, F reduce) {
  d.require(d.countOperands() == 3);
  Slot to = d.result(0, toType), from = d.source(1, fromType);
  collective(d, [=](Warp &warp, Mask lanes) {
    Taint taint = warp.taints[from];
    broadcast(warp, to, reduce(warp.rows[from], lanes), lanes);
    for (unsigned lane : Each{taint.lanes & lanes ? lanes : 0})
      warp.setUndefinedBits(to, lane, ~0U, taint.statement);
  });
}

void vote(Decoder &d) {
  enum { All, Any, Uniform, Ballot };
  int mode = d.expectAny({"all", "any", "uni", "ballot"});
  d.expect(mode == Ballot ? "b32" : "pred");
  reduction(d, mode == Ballot ? b32 : pred, pred,
            [=](const Row &values, Mask lanes) {
              Mask set = 0;
              for (unsigned lane : Each{lanes})
                set |= (values[lane] & 1) << lane;
              return std::array<uint32_t, 4>{set == lanes, set != 0,
                                             set == lanes || !set, set}[mode];
            });
}

void reduce(Decoder &d) {
  d.needs(80);
  int mode = d.expectAny({"add", "min", "max", "and", "or", "xor"});
  uint32_t sign = d.expectAny({"s32", "u32", "b32"}) == 0 ? 1U << 31 : 0;
  reduction(d, b32, b32, [=](const Row &values, Mask lanes) {
    uint32_t a = values[*Each{lanes}];
    for (unsigned lane : Each{lanes & (lanes - 1)}) {
      uint32_t b = values[lane];
      bool isLess = (a ^ sign) < (b ^ sign);
      a = std::array{
          a + b, isLess ? a : b, isLess ? b : a, a & b, a | b, a ^ b}[mode];
    }
    return a;
  });
}

void elect(Decoder &d) {
  d.needs(90, 80);
  std::array<Slot, 2> to = takeResults(d);
  d.require(to[1] && d.countOperands() == 2);
  collective(d, [=](Warp &warp, Mask lanes) {
    broadcast(warp, to[0], *Each{lanes}, lanes);
    broadcast(warp, to[1], 0, lanes);
    warp.rows[to[1]][*Each{lanes}] = 1;
  });
}

} // namespace

void ptx::addWarpOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"shfl.sync", shuffle},
                  {"vote.sync", vote},
                  {"redux.sync", reduce},
                  {"elect.sync", elect}});
  opcodes["bar.warp.sync"] = [](Decoder &d) {
    d.require(d.countOperands() == 1);
    collective(d, [](Warp &warp, Mask lanes) {
      warp.block->ordering.synchronise(warp, lanes);
    });
  };
}
