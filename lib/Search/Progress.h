#ifndef LUMINAL_SEARCH_PROGRESS_H
#define LUMINAL_SEARCH_PROGRESS_H

#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::luminal {

/// One line on standard error that is rewritten in place, on a terminal only.
class ProgressLine {
public:
  ~ProgressLine() { clear(); }

  void show(llvm::StringRef text) {
    if (!llvm::sys::Process::StandardErrIsDisplayed())
      return;
    llvm::errs() << '\r' << text.take_front(kColumns) << kEraseRest;
    visible = true;
  }
  /// Makes room for other output.
  void clear() {
    if (std::exchange(visible, false))
      llvm::errs() << '\r' << kEraseRest;
  }

private:
  /// A line that wraps cannot be rewritten.
  static constexpr size_t kColumns = 79;
  static constexpr llvm::StringLiteral kEraseRest = "\033[K";
  bool visible = false;
};

} // namespace mlir::luminal

#endif
