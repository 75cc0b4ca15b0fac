#include "Luminal/Session/Files.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Session/Errors.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace mlir::luminal::session {

LogicalResult checkDestination(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  if (llvm::sys::fs::is_directory(path))
    return fail("cannot write '" + path + "': it is a folder");
  if (!folder.empty() && !llvm::sys::fs::is_directory(folder))
    return fail("cannot write '" + path + "': there is no folder '" + folder +
                "'");
  return success();
}

LogicalResult writeText(const std::string &path, StringRef text) {
  bool prints = path.empty() || path == "-";
  if (prints)
    llvm::outs() << text;
  llvm::outs().flush();
  return prints ? success()
                : orFail(runtime::os::writeFileAtomically(path, text));
}

} // namespace mlir::luminal::session
