#ifndef LUMINAL_SEARCH_PROGRESS_H
#define LUMINAL_SEARCH_PROGRESS_H

#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::luminal {

/// One line on standard error that is rewritten in place, on a terminal only.
class ProgressLine {
public:
  ~ProgressLine() { clear(); }

  /// `[###.......]`, full unless `done` lies from 0 to 1.
  static std::string bar(double done) {
    constexpr size_t kWidth = 10;
    auto filled =
        done >= 0 && done < 1 ? static_cast<size_t>(done * kWidth) : kWidth;
    return '[' + std::string(filled, '#') + std::string(kWidth - filled, '.') +
           ']';
  }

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
