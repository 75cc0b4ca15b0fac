// Loads, stores and `cp.async`.

#include "Decoder.h"
#include "Places.h"

using namespace ptx;

namespace {

template <typename T>
T peek(const uint8_t *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

/// An `ld` or `st`, as pieces of at most 32 bits.
struct Transfer {
  Space space;
  Address address;
  std::vector<Slot> slots;
};

template <typename T>
void load(Warp &warp, Mask lanes, const Transfer &transfer) {
  Places places(warp, lanes, transfer.space, transfer.address,
                sizeof(T) * transfer.slots.size());
  Block &block = *warp.block;
  if (places.space == Space::Global)
    places.countSectors(block.counts.loads);
  if (places.space == Space::Shared) {
    places.countConflicts(block.counts);
    block.ordering.read(warp, lanes, places.addresses, places.bytes);
  }
  unsigned offset = 0;
  for (Slot slot : transfer.slots) {
    Row values;
    T missing = 0;
    for (unsigned lane = 0; lane < 32; ++lane) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse)
      values[lane] = peek<T>(places.data[lane] + offset);
      missing |= ~peek<T>(places.defined[lane] + offset);
    }
    warp.set(slot, values, lanes);
    for (unsigned lane : Each{missing ? lanes : 0})
      if (T bits = ~peek<T>(places.defined[lane] + offset))
        warp.setUndefinedBits(slot, lane, bits, warp.current->statement);
    offset += sizeof(T);
  }
}

/// Stores the bytes of a register, and whether each is defined. Returns whether
/// the memory had them already.
template <typename T>
bool put(uint8_t *data, uint8_t *defined, T value, T undefinedBits) {
  T known = ~T(0);
  for (unsigned i = 0; undefinedBits && i < 8 * sizeof(T); i += 8)
    if (undefinedBits >> i & 0xFF)
      known &= ~(0xFFU << i);
  bool isSame = peek<T>(defined) == known && !((peek<T>(data) ^ value) & known);
  std::memcpy(data, &value, sizeof(T));
  std::memcpy(defined, &known, sizeof(T));
  return isSame;
}

/// A bounded program stores what it computes beyond a size. That may stay
/// unwritten in global memory, as it does in shared memory.
bool followsPadding() {
  static const bool follows = std::getenv("LUMINAL_SIMULATOR_PADDING");
  return follows;
}

template <typename T>
void store(Warp &warp, Mask lanes, const Transfer &transfer) {
  Places places(warp, lanes, transfer.space, transfer.address,
                sizeof(T) * transfer.slots.size());
  Block &block = *warp.block;
  if (places.space == Space::Param)
    warp.fail(IllegalAddress, *Each{lanes}, "a store to a parameter");
  Mask changed = 0;
  unsigned offset = 0;
  for (Slot slot : transfer.slots) {
    for (unsigned lane : Each{lanes}) {
      T undefined = warp.getUndefinedBits(slot, lane);
      if (undefined && places.space == Space::Global && !followsPadding())
        warp.failUndefined(slot, lane, "the value stored");
      changed |= Mask(!put<T>(places.data[lane] + offset,
                              places.defined[lane] + offset,
                              warp.rows[slot][lane], undefined))
                 << lane;
    }
    offset += sizeof(T);
  }
  if (places.space == Space::Global)
    places.countSectors(block.counts.stores);
  if (places.space != Space::Shared)
    return;
  places.countConflicts(block.counts);
  for (unsigned lane : Each{lanes})
    block.ordering.write(
        warp, lane, block.ordering.stamp(warp, 32 * warp.index + lane),
        places.addresses[lane], places.bytes, !(changed >> lane & 1));
}

void takeCacheHints(Decoder &d) {
  d.takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
             "L1::evict_last", "L1::no_allocate"});
  d.takeAny({"L2::64B", "L2::128B", "L2::256B"});
}

template <bool IsLoad>
void loadOrStore(Decoder &d) {
  Space space = d.takeSpace();
  d.takeAny({"weak", "volatile"});
  IsLoad ? d.takeAny({"ca", "cg", "cs", "lu", "cv"})
         : d.takeAny({"wb", "cg", "cs", "wt"});
  if (IsLoad && space == Space::Global)
    d.take("nc");
  takeCacheHints(d);
  unsigned count = 1 << (1 + d.takeAny({"v2", "v4"}));
  Type type = d.takeType();
  unsigned bits = type.getWidth();
  d.require(bits >= 8 && bits * count <= 128);
  if (space == Space::Shared || space == Space::Generic)
    d.noteSharedAccess(bits * count / 8);
  Transfer transfer{space, d.address(IsLoad)};
  std::vector<Operand> items = d.getItems(d.operand(!IsLoad), count);
  for (const Operand &item : items) {
    Slot slot =
        IsLoad ? d.result(item, type, true) : d.source(item, type, true);
    transfer.slots.push_back(slot);
    if (bits == 64)
      transfer.slots.push_back(slot + 1);
  }
  bool isSigned = type.kind == Type::Signed;
  auto run = bits == 8    ? (!IsLoad    ? store<uint8_t>
                             : isSigned ? load<int8_t>
                                        : load<uint8_t>)
             : bits == 16 ? (!IsLoad    ? store<uint16_t>
                             : isSigned ? load<int16_t>
                                        : load<uint16_t>)
                          : (!IsLoad ? store<uint32_t> : load<uint32_t>);
  d.act([=](Warp &warp, Mask lanes) { run(warp, lanes, transfer); });
  if (IsLoad)
    for (const Operand &item : items)
      d.extend(item, type);
}

void convertAddress(Decoder &d) {
  bool fromGeneric = d.take("to");
  Space space = d.takeSpace();
  d.require(space != Space::Generic);
  d.expect("u64");
  uint64_t shift = fromGeneric ? -getWindow(space) : getWindow(space);
  d.arithmetic(
      d.result(0, b64), [=](uint64_t a) { return a + shift; },
      d.source(1, b64));
}

/// ldmatrix and stmatrix. Lanes 8 j to 8 j + 7 point at the rows of the matrix
/// in register j.
template <bool IsLoad>
void moveMatrices(Decoder &d) {
  d.needs(IsLoad ? 75 : 90);
  for (const char *modifier : {"sync", "aligned", "m8n8", "b16"})
    d.expect(modifier);
  unsigned count = 1 << d.expectAny({"x1", "x2", "x4"});
  bool transposes = d.take("trans");
  Transfer transfer{d.takeSpace(), d.address(IsLoad)};
  for (const Operand &item : d.getItems(d.operand(!IsLoad), count))
    transfer.slots.push_back(IsLoad ? d.result(item, b32)
                                    : d.source(item, b32));
  d.noteSharedAccess(IsLoad ? 16 : transposes ? 2 : 4);

  d.actTogether([=](Warp &warp, Mask lanes) {
    if (lanes != allLanes)
      warp.fail(IllegalInstruction, *Each{lanes},
                "this needs all 32 threads of a warp");
    Mask pointing = allLanes >> (32 - 8 * count);
    Places places(warp, pointing, transfer.space, transfer.address, 16);
    if (places.space != Space::Shared)
      warp.fail(IllegalAddress, 0, "the address is not of shared memory");
    places.countConflicts(warp.block->counts);
    Ordering &ordering = warp.block->ordering;
    if (IsLoad) {
      unsigned agent = ordering.getAgent(warp, Ordering::MatrixLoads);
      for (unsigned lane : Each{pointing})
        ordering.readTogether(warp, ordering.stamp(warp, agent),
                              places.addresses[lane], 16);
      ordering.await(warp, allLanes, agent, ordering.tick());
    }
    for (unsigned j = 0; j < count; ++j) {
      Slot slot = transfer.slots[j];
      if (IsLoad)
        warp.define(slot, allLanes);
      for (unsigned lane = 0; lane < 32; ++lane) {
        uint32_t value = IsLoad ? 0 : warp.rows[slot][lane];
        uint32_t undefined = warp.getUndefinedBits(slot, lane);
        for (unsigned half = 0; half < 2; ++half) {
          unsigned row = lane / 4, column = lane % 4 * 2 + half,
                   shift = 16 * half;
          if (transposes)
            std::swap(row, column);
          uint8_t *data = places.data[8 * j + row] + 2 * column;
          uint8_t *defined = places.defined[8 * j + row] + 2 * column;
          if (IsLoad) {
            value |= uint32_t(peek<uint16_t>(data)) << shift;
            undefined |= (peek<uint16_t>(defined) ^ 0xFFFFU) << shift;
            continue;
          }
          put<uint16_t>(data, defined, value >> shift, undefined >> shift);
          ordering.write(warp, lane,
                         ordering.stamp(warp, 32 * warp.index + lane),
                         places.addresses[8 * j + row] + 2 * column, 2);
        }
        warp.rows[slot][lane] = value;
        if (IsLoad && undefined)
          warp.setUndefinedBits(slot, lane, undefined, warp.current->statement);
      }
    }
  });
}

void copyAsync(Decoder &d) {
  d.needs(80);
  bool bypassesL1 = d.expectAny({"ca", "cg"});
  d.require(d.takeSpace() == Space::Shared && d.take("global"));
  takeCacheHints(d);
  Address to = d.address(0), from = d.address(1);
  uint32_t bytes = d.getInteger(2);
  d.require(bytes == 16 || (!bypassesL1 && (bytes == 4 || bytes == 8)));
  d.noteSharedAccess(bytes);
  // How many bytes are read; the rest become zero.
  Slot taken = d.constant(bytes);
  if (d.countOperands() > 3 && d.getBits(d.operand(3)) == 1)
    taken = d.bitwise(
        d.temporary(32), [=](bool skips) { return skips ? 0 : bytes; },
        d.source(3, pred));
  else if (d.countOperands() > 3)
    taken = d.source(3, b32);

  d.act([=](Warp &warp, Mask lanes) {
    Block &block = *warp.block;
    warp.expectDefined(taken, lanes, "the size");
    Places places(warp, lanes, Space::Shared, to, bytes);
    places.countConflicts(block.counts);
    Places sources = places;
    for (unsigned lane : Each{lanes}) {
      uint32_t size = warp.rows[taken][lane], address = places.addresses[lane];
      if (size > bytes)
        warp.fail(IllegalInstruction, lane,
                  "the source is larger than the copy");
      Stamp stamp = block.ordering.stamp(warp, 32 * warp.index + lane);
      stamp.time = Stamp::inFlight;
      block.ordering.write(warp, lane, stamp, address, bytes);
      warp.copies.push_back({address, bytes, lane, warp.copyGroups[lane]});
      std::memset(places.data[lane], 0, bytes);
      std::memset(places.defined[lane], 0xFF, bytes);
      if (!size) {
        sources.lanes &= ~(1U << lane);
        continue;
      }
      Region source = warp.locate(Space::Global, warp.getAddress(from, lane),
                                  size, bytes, lane);
      sources.addresses[lane] = source.start;
      std::memcpy(places.data[lane], source.data, size);
      std::memcpy(places.defined[lane], source.defined, size);
    }
    if (sources.lanes)
      sources.countSectors(block.counts.loads);
  });
}

void commitCopies(Warp &warp, Mask lanes) {
  for (unsigned lane : Each{lanes})
    ++warp.copyGroups[lane];
}

void awaitCopies(Warp &warp, Mask lanes, uint64_t groupsLeft) {
  std::erase_if(warp.copies, [&](const Warp::AsyncCopy &copy) {
    if (!(lanes >> copy.lane & 1) ||
        copy.group + groupsLeft >= warp.copyGroups[copy.lane])
      return false;
    warp.block->ordering.land(copy.address, copy.bytes);
    return true;
  });
}

} // namespace

void ptx::addMemoryOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"ld", loadOrStore<true>},
                  {"st", loadOrStore<false>},
                  {"cvta", convertAddress},
                  {"ldmatrix", moveMatrices<true>},
                  {"stmatrix", moveMatrices<false>},
                  {"cp.async", copyAsync}});
  opcodes["cp.async.commit_group"] = [](Decoder &d) {
    d.needs(80);
    d.act(commitCopies);
  };
  opcodes["cp.async.wait_group"] = [](Decoder &d) {
    d.needs(80);
    d.act([left = d.getInteger(0)](Warp &warp, Mask lanes) {
      awaitCopies(warp, lanes, left);
    });
  };
  opcodes["cp.async.wait_all"] = [](Decoder &d) {
    d.needs(80);
    d.act([](Warp &warp, Mask lanes) {
      commitCopies(warp, lanes);
      awaitCopies(warp, lanes, 0);
    });
  };
}
