// Gives offsets in one arena to buffers whose lives are known.

#ifndef LUMINAL_LIB_TRANSFORMS_ARENALAYOUT_H
#define LUMINAL_LIB_TRANSFORMS_ARENALAYOUT_H

#include <cstdint>
#include <optional>
#include <vector>

namespace mlir::luminal {

struct Tenant {
  int64_t bytes = 0;
  /// The first and the last step that use it.
  std::size_t first = 0, last = 0;
  int64_t offset = 0;
};

/// Sets the offsets, and gives the arena's size unless that reaches 2^62 bytes.
/// The tenants are in the order of their first steps.
std::optional<int64_t> layOutArena(std::vector<Tenant> &tenants);

} // namespace mlir::luminal

#endif
