// Object files as functions of this process.

#ifndef LUMINAL_LIB_TARGET_JIT_H
#define LUMINAL_LIB_TARGET_JIT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::luminal {

class Jit {
public:
  /// Links `object`, and gives the address of its function `name`, which must
  /// be new. The code stays while anyone holds that pointer.
  llvm::Expected<std::shared_ptr<const void>> link(llvm::StringRef object,
                                                   llvm::StringRef name);

private:
  std::shared_ptr<llvm::orc::LLJIT> engine;
};

} // namespace mlir::luminal

#endif
