#include "Places.h"

#include <algorithm>

using namespace ptx;

/// Turns a generic address into one of the space that it points into.
static Space resolve(uint64_t &address) {
  for (Space space : {Space::Shared, Space::Local, Space::Param})
    if (address >> 32 == getWindow(space) >> 32) {
      address -= getWindow(space);
      return space;
    }
  return Space::Global;
}

[[noreturn]] static void failToLocate(const Warp &warp, unsigned lane,
                                      Space space, const Region &region,
                                      uint64_t address, uint64_t bytes,
                                      unsigned alignment) {
  std::string access = "an access of " + std::to_string(bytes) + " bytes at ";
  if (space == Space::Global && !region.data)
    warp.fail(IllegalAddress, lane,
              access + std::to_string(address) +
                  " is out of bounds of every allocation");
  access +=
      "offset " + std::to_string(int64_t(address - region.start)) + " of " +
      std::to_string(region.size) + " bytes of " +
      std::array{"", "global", "shared", "local", "parameter"}[int(space)] +
      " memory";
  if (!region.contains(address, bytes))
    warp.fail(IllegalAddress, lane, access + " is out of bounds");
  warp.fail(MisalignedAddress, lane,
            access + " is misaligned: it needs a multiple of " +
                std::to_string(alignment));
}

uint64_t Warp::getAddress(const Address &address, unsigned lane) const {
  expectDefined(address.low, 1U << lane, "the address");
  expectDefined(address.high, 1U << lane, "the address");
  uint64_t sum =
      (rows[address.low][lane] | uint64_t(rows[address.high][lane]) << 32) +
      address.offset;
  return address.high ? sum : uint32_t(sum);
}

Region Warp::locate(Space space, uint64_t address, uint64_t bytes,
                    unsigned alignment, unsigned lane) const {
  if (space == Space::Generic)
    space = resolve(address);
  // Addresses of the small spaces have 32 bits, whatever their register has.
  if (space != Space::Global)
    address = uint32_t(address);
  else if (!block->global.contains(address, bytes))
    block->global = block->heap.find(address);
  const Region &region = space == Space::Global   ? block->global
                         : space == Space::Shared ? block->shared
                         : space == Space::Local  ? block->local
                                                  : block->parameters;
  if (!region.contains(address, bytes) || address & (alignment - 1))
    failToLocate(*this, lane, space, region, address, bytes, alignment);
  Region rest = region.from(address);
  if (space == Space::Local) {
    rest.data += (32 * index + lane) * region.size;
    rest.defined += (32 * index + lane) * region.size;
  }
  return rest;
}

Places::Places(const Warp &warp, Mask lanes, Space from, const Address &address,
               unsigned bytes)
    : space(from), lanes(lanes), bytes(bytes) {
  warp.expectDefined(address.low, lanes, "the address");
  warp.expectDefined(address.high, lanes, "the address");
  const Row &low = warp.rows[address.low], &high = warp.rows[address.high];
  unsigned first = *Each{lanes};
  for (unsigned lane = 0; lane < 32; ++lane)
    addresses[lane] = (low[lane] | uint64_t(high[lane]) << 32) + address.offset;
  if (from == Space::Generic) {
    space = resolve(addresses[first]);
    for (unsigned lane : Each{lanes & (lanes - 1)})
      if (resolve(addresses[lane]) != space)
        warp.fail(NotSupported, lane,
                  "the simulator does not know a request to two spaces");
  }
  if (space != Space::Global)
    for (uint64_t &each : addresses)
      each = uint32_t(each);

  // Most requests stay within one region, which the lowest address finds.
  uint64_t least = ~uint64_t(0), greatest = 0, bits = 0;
  for (unsigned lane = 0; lane < 32; ++lane) {
    uint64_t each = addresses[lane] =
        addresses[lanes >> lane & 1 ? lane : first];
    least = std::min(least, each);
    greatest = std::max(greatest, each);
    bits |= each;
  }
  unsigned lowest =
      std::find(addresses.begin(), addresses.end(), least) - addresses.begin();
  Region region = warp.locate(space, least, bytes, bytes,
                              lanes >> lowest & 1 ? lowest : first);
  if (space != Space::Local && region.contains(greatest, bytes) &&
      !(bits & (bytes - 1))) {
    for (unsigned lane = 0; lane < 32; ++lane) {
      data[lane] = region.data + (addresses[lane] - least);
      defined[lane] = region.defined + (addresses[lane] - least);
    }
    return;
  }
  data.fill(region.data);
  defined.fill(region.defined);
  for (unsigned lane : Each{lanes}) {
    Region own = warp.locate(space, addresses[lane], bytes, bytes, lane);
    data[lane] = own.data;
    defined[lane] = own.defined;
  }
}

void Places::countSectors(Counts::Traffic &traffic) const {
  std::array<uint64_t, 32> sectors;
  uint64_t greatest = 0;
  unsigned count = 0;
  for (unsigned lane : Each{lanes}) {
    uint64_t sector = addresses[lane] / 32;
    if (sector > greatest ||
        (sector < greatest &&
         !std::count(sectors.begin(), sectors.begin() + count, sector)))
      sectors[count++] = sector;
    greatest = std::max(greatest, sector);
  }
  ++traffic.requests;
  traffic.bytes += uint64_t(bytes) * std::popcount(lanes);
  traffic.sectors += count;
}

void Places::countConflicts(Counts &counts) const {
  unsigned width = std::max(bytes, 4U), together = 128 / width;
  ++counts.sharedRequests;
  for (unsigned first = 0; first < 32; first += together) {
    std::array<uint8_t, 32> depths{};
    std::array<std::array<uint32_t, 32>, 32> words;
    uint8_t passes = 1;
    for (unsigned lane : Each{lanes & allLanes >> (32 - together) << first}) {
      uint32_t word = addresses[lane] & -width, bank = word / 4 % 32;
      unsigned depth = 0;
      while (depth < depths[bank] && words[bank][depth] != word)
        ++depth;
      words[bank][depth] = word;
      depths[bank] = std::max<uint8_t>(depths[bank], depth + 1);
      passes = std::max(passes, depths[bank]);
    }
    counts.bankConflicts += passes - 1;
  }
}
