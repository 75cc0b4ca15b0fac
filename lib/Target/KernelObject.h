// A kernel's machine code, and the form in which it is stored.

#ifndef LUMINAL_LIB_TARGET_KERNELOBJECT_H
#define LUMINAL_LIB_TARGET_KERNELOBJECT_H

#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>
#include <string>

namespace mlir::luminal {

struct KernelObject {
  /// The sizes that a launch needs, in the order that its generator chose.
  std::array<int64_t, 6> launch = {};
  /// An object file, a SPIR-V module or PTX.
  std::string code;

  std::string serialize(llvm::StringRef key) const;
  /// Null unless `contents` is exactly what `serialize` gave for `key`.
  static std::optional<KernelObject> deserialize(llvm::StringRef contents,
                                                 llvm::StringRef key);
};

} // namespace mlir::luminal

#endif
