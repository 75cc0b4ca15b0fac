// XXH64, which is specified at github.com/Cyan4973/xxHash.

#include "Format.h"

#include <cstring>

namespace luminal::runtime::format {
namespace {

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F,
                   kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63,
                   kPrime5 = 0x27D4EB2F165667C5;

template <typename Word>
uint64_t take(std::string_view &bytes) {
  Word word = 0;
  std::memcpy(&word, &bytes.front(), sizeof(word));
  bytes.remove_prefix(sizeof(word));
  return word;
}

uint64_t mix(uint64_t state, uint64_t word) {
  return std::rotl(state + word * kPrime2, 31) * kPrime1;
}

/// Takes all whole stripes of 32 bytes.
uint64_t hashStripes(std::string_view &bytes) {
  uint64_t a = kPrime1 + kPrime2, b = kPrime2, c = 0, d = -kPrime1;
  while (bytes.size() >= 32) {
    a = mix(a, take<uint64_t>(bytes));
    b = mix(b, take<uint64_t>(bytes));
    c = mix(c, take<uint64_t>(bytes));
    d = mix(d, take<uint64_t>(bytes));
  }
  uint64_t hash =
      std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
  for (uint64_t lane : {a, b, c, d})
    hash = (hash ^ mix(0, lane)) * kPrime1 + kPrime4;
  return hash;
}

} // namespace

uint64_t checksum(std::string_view bytes) {
  uint64_t hash = bytes.size();
  hash += bytes.size() >= 32 ? hashStripes(bytes) : kPrime5;
  while (bytes.size() >= 8)
    hash =
        std::rotl(hash ^ mix(0, take<uint64_t>(bytes)), 27) * kPrime1 + kPrime4;
  if (bytes.size() >= 4)
    hash = std::rotl(hash ^ take<uint32_t>(bytes) * kPrime1, 23) * kPrime2 +
           kPrime3;
  while (!bytes.empty())
    hash = std::rotl(hash ^ take<uint8_t>(bytes) * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

} // namespace luminal::runtime::format
