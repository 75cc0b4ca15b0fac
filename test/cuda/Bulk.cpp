// Copies by the tensor memory accelerator.

#include "Bulk.h"
#include "Decoder.h"
#include "Machine.h"

#include <algorithm>

using namespace ptx;

namespace {

/// One thread's copy, made 16 bytes at a time.
struct BulkCopy {
  /// `bytes` of the 16 lie in global memory; a load fills the rest.
  void move(uint32_t sharedAddress, uint64_t globalAddress, unsigned bytes,
            uint16_t filling = 0) {
    Block &block = *warp.block;
    Region shared = warp.locate(Space::Shared, sharedAddress, 16, 16, lane),
           global;
    if (bytes)
      global = warp.locate(Space::Global, globalAddress, bytes, 16, lane);
    block.counts.bulkBytes += bytes;
    total += 16;
    if (isLoad) {
      block.ordering.write(warp, lane, stamp, sharedAddress, 16);
      for (unsigned i = 0; i < 16; i += 2)
        std::memcpy(shared.data + i, &filling, 2);
      std::memset(shared.defined, 0xFF, 16);
      std::copy_n(global.data, bytes, shared.data);
      std::copy_n(global.defined, bytes, shared.defined);
      return;
    }
    block.ordering.read(warp, lane, stamp, sharedAddress, 16);
    if (std::count(shared.defined, shared.defined + bytes, 0))
      warp.fail(LaunchFailed, lane,
                "the value stored depends on an unwritten value in shared "
                "memory at " +
                    std::to_string(sharedAddress));
    std::copy_n(shared.data, bytes, global.data);
    std::fill_n(global.defined, bytes, 0xFF);
  }

  void moveBox(const TensorMap &map, uint32_t address,
               std::array<int64_t, 5> corner) {
    int64_t size = map.strides[0], rowBytes = map.box[0] * size;
    int64_t first = corner[0] * size,
            end = (map.lastIndices[0] + int64_t(1)) * size;
    if (first % 16)
      warp.fail(IllegalInstruction, lane,
                "the innermost coordinate is not a multiple of 16 bytes");
    std::array<int64_t, 5> at{};
    for (unsigned axis = 1; axis < 5;
         address += map.swizzleBytes ? map.swizzleBytes : rowBytes) {
      uint64_t row = map.address;
      bool isInside = true;
      for (unsigned i = 1; i < 5; ++i) {
        row += (corner[i] + at[i]) * map.strides[i];
        isInside &= uint64_t(corner[i] + at[i]) <= map.lastIndices[i];
      }
      for (int64_t i = 0; i < rowBytes; i += 16) {
        int64_t bytes = isInside && first + i >= 0
                            ? std::clamp<int64_t>(end - first - i, 0, 16)
                            : 0;
        // A store is clipped only at the next multiple of 16 bytes.
        move(swizzle(address + i, map.swizzleBytes), row + first + i,
             bytes && !isLoad ? 16 : bytes, map.fillsWithNan ? 0x7FF7 : 0);
      }
      for (axis = 1; axis < 5 && (at[axis] += map.steps[axis]) >= map.box[axis];
           ++axis)
        at[axis] = 0;
    }
  }

  Warp &warp;
  unsigned lane;
  bool isLoad;
  Stamp stamp;
  uint32_t total = 0;
};

TensorMap readMap(const Warp &warp, unsigned lane, const Address &address,
                  unsigned rank) {
  TensorMap map;
  std::memcpy(
      &map,
      warp.locate(Space::Generic, warp.getAddress(address, lane), 128, 64, lane)
          .data,
      sizeof(map));
  if (map.check != TensorMap::signature || map.rank != rank)
    warp.fail(IllegalInstruction, lane,
              "this is not a tensor map of rank " + std::to_string(rank));
  return map;
}

void copyBulk(Decoder &d) {
  d.needs(90, 80);
  d.kernel.hasAsyncProxy = true;
  unsigned rank =
      d.take("tensor") ? 1 + d.expectAny({"1d", "2d", "3d", "4d", "5d"}) : 0;
  if (rank)
    d.take("tile");
  bool isLoad = d.expectAny({"bulk_group", "mbarrier::complete_tx::bytes"});
  if (isLoad && d.take("shared::cta"))
    d.needs(90, 86);
  else
    d.expect(isLoad ? "shared::cluster" : "shared::cta");
  d.expect("global");
  Address shared = d.address(!isLoad), global = d.address(isLoad), signal{};
  std::vector<Slot> corner;
  size_t next = 2;
  Slot size = rank ? 0 : d.source(next++, b32);
  d.require(d.operand(isLoad).items.size() == (rank ? 2 : 1));
  if (rank)
    for (const Operand &item : d.getItems(d.operand(isLoad).items[1], rank))
      corner.push_back(d.source(item, b32));
  if (isLoad)
    signal = d.address(next++);
  if (d.take("L2::cache_hint"))
    d.source(next, b64);

  d.act([=](Warp &warp, Mask lanes) {
    Ordering &ordering = warp.block->ordering;
    warp.expectDefined(size, lanes, "the size");
    for (unsigned lane : Each{lanes}) {
      Mbarrier *mbarrier =
          isLoad ? &warp.block->getMbarrier(warp, lane, signal, Space::Shared)
                 : nullptr;
      BulkCopy copy{
          warp, lane, isLoad,
          ordering.stamp(
              warp, mbarrier ? mbarrier->agent
                             : ordering.getAgent(warp, Ordering::BulkStores))};
      uint32_t address =
          warp.locate(Space::Shared, warp.getAddress(shared, lane), 16,
                      rank ? 128 : 16, lane)
              .start;
      if (rank) {
        std::array<int64_t, 5> at{};
        for (unsigned i = 0; i < rank; ++i)
          at[i] =
              int32_t(warp.getUniform(corner[i], 1U << lane, "a coordinate"));
        copy.moveBox(readMap(warp, lane, global, rank), address, at);
      } else if (warp.rows[size][lane] % 16) {
        warp.fail(IllegalInstruction, lane,
                  "the size is not a multiple of 16 bytes");
      }
      for (uint32_t i = 0; i < warp.rows[size][lane]; i += 16)
        copy.move(address + i, warp.getAddress(global, lane) + i, 16);
      ordering.tick();
      if (mbarrier)
        mbarrier->loads.emplace_back(copy.stamp, copy.total);
      else
        warp.lastStore = copy.stamp;
    }
    warp.block->hasMoved = true;
  });
}

void commitStores(Decoder &d) {
  d.needs(90, 80);
  d.act([](Warp &warp, Mask lanes) {
    for (unsigned lane : Each{lanes})
      warp.storeGroups[lane].push_back(warp.block->ordering.tick());
  });
}

void awaitStores(Decoder &d) {
  d.needs(90, 80);
  d.take("read");
  d.act([left = d.getInteger(0)](Warp &warp, Mask lanes) {
    Ordering &ordering = warp.block->ordering;
    for (auto &[lane, groups] : warp.storeGroups)
      for (; lanes >> lane & 1 && groups.size() > left; groups.pop_front()) {
        ordering.await(warp, 1U << lane,
                       ordering.getAgent(warp, Ordering::BulkStores),
                       groups.front());
        if (warp.lastStore && warp.lastStore->time <= groups.front())
          warp.lastStore.reset();
      }
  });
}

void prefetchMap(Decoder &d) {
  d.needs(90, 80);
  Space space = d.takeSpace();
  d.expect("tensormap");
  d.act([space, address = d.address(0)](Warp &warp, Mask lanes) {
    for (unsigned lane : Each{lanes})
      warp.locate(space, warp.getAddress(address, lane), 128, 64, lane);
  });
}

} // namespace

void ptx::addBulkOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"cp.async.bulk", copyBulk},
                  {"cp.async.bulk.commit_group", commitStores},
                  {"cp.async.bulk.wait_group", awaitStores},
                  {"prefetch", prefetchMap}});
}
