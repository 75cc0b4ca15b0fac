// Object files as images that the runtime maps without LLVM.

#ifndef LUMINAL_LIB_TARGET_CPULINKER_H
#define LUMINAL_LIB_TARGET_CPULINKER_H

#include "Luminal/Runtime/CpuImage.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::luminal {

/// Links an ELF or Mach-O `object` for x86-64 or AArch64, whatever this machine
/// is. The image's entry is the function `name`.
llvm::Expected<runtime::CpuImage> linkImage(llvm::StringRef object,
                                            llvm::StringRef name);

} // namespace mlir::luminal

#endif
