#include "Heap.h"

#include <cstdlib>
#include <cstring>

using namespace ptx;

uint64_t Heap::allocate(uint64_t bytes) {
  auto *data = static_cast<uint8_t *>(std::calloc(2, bytes));
  if (!data)
    throw Error{OutOfMemory};
  // The driver promises no more alignment than 256 bytes.
  uint64_t start = ((2 * ++windows + 1) << (windowBits - 1)) + 256;
  allocations[windows] = {{start, bytes, data, data + bytes}};
  used += bytes;
  return start;
}

void Heap::free(uint64_t address) {
  auto found = allocations.find(address >> windowBits);
  if (found == allocations.end() || found->second.region.start != address)
    throw Error{InvalidValue, "no allocation starts at the address to free"};
  used -= found->second.region.size;
  std::free(found->second.region.data);
  allocations.erase(found);
}

void Heap::clear() {
  while (!allocations.empty())
    free(allocations.begin()->second.region.start);
}

Region Heap::find(uint64_t address) {
  auto found = allocations.find(address >> windowBits);
  if (found == allocations.end())
    return {};
  auto &[region, filledBytes, filling] = found->second;
  if (filledBytes) {
    std::memset(region.data, filling, filledBytes);
    std::memset(region.defined, 0xFF, filledBytes);
    filledBytes = 0;
  }
  return region;
}

void Heap::check(uint64_t address, uint64_t bytes) const {
  auto found = allocations.find(address >> windowBits);
  if (found == allocations.end() ||
      !found->second.region.contains(address, bytes))
    throw Error{InvalidValue, "no allocation holds the " +
                                  std::to_string(bytes) +
                                  " bytes to copy or set"};
}

Region Heap::get(uint64_t address, uint64_t bytes) {
  check(address, bytes);
  return find(address).from(address);
}

void Heap::write(uint64_t address, const void *data, uint64_t bytes) {
  Region region = get(address, bytes);
  std::memcpy(region.data, data, bytes);
  std::memset(region.defined, 0xFF, bytes);
}

void Heap::read(void *data, uint64_t address, uint64_t bytes) {
  Region region = get(address, bytes);
  for (uint64_t i = 0; i < bytes; ++i)
    static_cast<uint8_t *>(data)[i] = region.data[i] | ~region.defined[i];
}

void Heap::fill(uint64_t address, uint8_t value, uint64_t bytes) {
  check(address, bytes);
  Allocation &allocation = allocations[address >> windowBits];
  if (address == allocation.region.start && bytes >= allocation.filledBytes) {
    allocation.filledBytes = bytes;
    allocation.filling = value;
    return;
  }
  Region region = get(address, bytes);
  std::memset(region.data, value, bytes);
  std::memset(region.defined, 0xFF, bytes);
}
