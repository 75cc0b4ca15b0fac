// How a session tells of failure.

#ifndef LUMINAL_SESSION_ERRORS_H
#define LUMINAL_SESSION_ERRORS_H

#include "Luminal/Runtime/Result.h"
#include "mlir/Support/LLVM.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::luminal::session {

/// While one exists, the messages of its thread go here, and not to standard
/// error. They then name options as keywords.
class MessageLog {
public:
  MessageLog();
  MessageLog(const MessageLog &) = delete;
  MessageLog &operator=(const MessageLog &) = delete;
  ~MessageLog();

  /// Null if the thread has none.
  static MessageLog *current();

  /// Each has its notes on further lines.
  std::vector<std::string> errors, warnings;

private:
  MessageLog *outer;
};

/// `--cache-dir`, or `cache_dir` for a `MessageLog`.
std::string spell(StringRef option);

/// Tells of an error that has no place in the IR, and fails.
LogicalResult fail(const Twine &message);

/// Text from the user's files, cut to `limit` and with control codes escaped.
std::string printable(StringRef text, size_t limit = 2000);

/// `1 input`, `2 inputs`.
std::string countOf(int64_t count, StringRef noun);

inline LogicalResult orFail(const runtime::Status &status) {
  return status ? success() : fail(status.error().message);
}

template <typename T>
FailureOr<T> orFail(runtime::Result<T> result) {
  if (!result)
    return fail(result.error().message);
  return std::move(*result);
}

template <typename T>
FailureOr<T> orFail(llvm::Expected<T> result) {
  if (!result)
    return fail(toString(result.takeError()));
  return std::move(*result);
}

/// Runs `work`, and exits with 1 and `message` if that crashes. Without
/// `installFatalErrorHandlers`, the process and its signals are the host's.
void failOnCrash(const Twine &message, function_ref<void()> work);

/// Makes lack of memory and LLVM's fatal errors exit with 1 and a message.
void installFatalErrorHandlers();

} // namespace mlir::luminal::session

#endif
