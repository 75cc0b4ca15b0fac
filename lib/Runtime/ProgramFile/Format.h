// The layout of a program file, which is little-endian:
//
//   the `Header`
//   the index: all of the `ProgramFile` but the elements of its weights
//   each weight, from the next multiple of `kAlignment`
//   a checksum of 64 bits for each weight

#ifndef LUMINAL_LIB_RUNTIME_PROGRAMFILE_FORMAT_H
#define LUMINAL_LIB_RUNTIME_PROGRAMFILE_FORMAT_H

#include "Luminal/Runtime/ProgramFile.h"

#include <bit>

namespace luminal::runtime::format {

static_assert(std::endian::native == std::endian::little);

/// As in PNG, its ends show if the file was treated as text.
constexpr std::string_view kMagic = "\x89LUMINAL\r\n\x1a\n";

struct Header {
  /// These two are the same in every version.
  std::array<char, kMagic.size()> magic = {};
  uint32_t version = kProgramFileVersion;
  uint64_t fileBytes = 0, indexBytes = 0, indexChecksum = 0;
};
static_assert(sizeof(Header) == 40);

/// XXH64, with the seed 0.
uint64_t checksum(std::string_view bytes);

inline std::string_view bytesOf(const Tensor &tensor) {
  return {reinterpret_cast<const char *>(tensor.data()), tensor.bytes()};
}

/// The constants of the source `Value` are the weights. Every kernel must have
/// its code in the form of the file's driver, and on a CPU its image. Null if
/// `decodeIndex` would refuse the result.
std::optional<std::string> encodeIndex(ProgramFile file);
/// Null unless `index` is what `encodeIndex` gave. The weights lack their
/// values, and the kernels of a CPU have only their images.
std::optional<ProgramFile> decodeIndex(std::string_view index);

struct Layout {
  /// For each constant, where its elements start if it is a weight.
  std::vector<uint64_t> offsets;
  uint64_t checksumsOffset = 0, fileBytes = 0;

  /// Null if the file would be beyond 2^62 bytes.
  static std::optional<Layout> of(const Plan &plan, size_t indexBytes);
};

} // namespace luminal::runtime::format

#endif
