#include "Luminal/Session/Errors.h"

#include "Luminal/Runtime/OS.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <new>

namespace mlir::luminal::session {

static thread_local MessageLog *currentLog = nullptr;
static bool ownsProcess = false;

MessageLog::MessageLog() : outer(std::exchange(currentLog, this)) {}
MessageLog::~MessageLog() { currentLog = outer; }
MessageLog *MessageLog::current() { return currentLog; }

std::string spell(StringRef option) {
  if (!currentLog)
    return option.str();
  std::string keyword = option.ltrim('-').str();
  llvm::replace(keyword, '-', '_');
  return keyword;
}

LogicalResult fail(const Twine &message) {
  std::string text = printable(message.str());
  if (currentLog)
    currentLog->errors.push_back(text);
  else
    llvm::errs() << "luminal-runner: error: " << text << "\n";
  return failure();
}

std::string printable(StringRef text, size_t limit) {
  std::string result;
  llvm::raw_string_ostream out(result);
  for (unsigned char c : text.take_front(limit)) {
    if ((c < ' ' && c != '\n' && c != '\t') || c == 0x7f)
      out << "\\x" << llvm::format_hex_no_prefix(c, 2);
    else
      out << c;
  }
  return text.size() > limit ? result + "..." : result;
}

std::string countOf(int64_t count, StringRef noun) {
  return (Twine(count) + " " + noun + (count == 1 ? "" : "s")).str();
}

[[noreturn]] static void exitWith(const char *kind, const char *reason) {
  llvm::errs() << "luminal-runner: " << kind << ": " << reason << "\n";
  std::_Exit(1);
}

void failOnCrash(const Twine &message, function_ref<void()> work) {
  if (!ownsProcess) {
    work();
    return;
  }
  // The heap may be broken by then, so the handler must not allocate.
  static std::string text;
  text = printable(message.str());
  auto handleCrashes = [](void (*handler)(int)) {
    for (int number : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP})
      std::signal(number, handler);
  };
  handleCrashes([](int) { exitWith("error", text.c_str()); });
  work();
  handleCrashes(SIG_DFL);
}

void installFatalErrorHandlers() {
  ownsProcess = true;
  runtime::os::reportWriteFailuresAsErrors();
  std::set_new_handler([] { exitWith("error", "out of memory"); });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitWith("error", "out of memory"); });
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    exitWith("internal error", reason);
  });
}

} // namespace mlir::luminal::session
