// A kernel's machine code, and the form in which it is stored.

#ifndef LUMINAL_LIB_TARGET_KERNELOBJECT_H
#define LUMINAL_LIB_TARGET_KERNELOBJECT_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir::luminal {

struct KernelObject {
  int64_t tasks = 1, grain = 1, scratchBytes = 0;
  /// An object file.
  std::string code;

  std::string serialize(llvm::StringRef key) const;
  /// Null unless `contents` is exactly what `serialize` gave for `key`.
  static std::optional<KernelObject> deserialize(llvm::StringRef contents,
                                                 llvm::StringRef key);
};

} // namespace mlir::luminal

#endif
