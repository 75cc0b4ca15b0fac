// Compiles a tensor program and runs it. See docs/runner.md.

#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Errors.h"
#include "Runner.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/thread.h"

using namespace mlir;
using namespace mlir::luminal::session;

int main(int argc, char **argv) {
  installFatalErrorHandlers();
  FailureOr<Options> options =
      parseOptions(ArrayRef<const char *>(argv + 1, argv + argc));
  if (failed(options))
    return 1;
  LogicalResult outcome = failure();
  llvm::thread(std::optional(kStackBytes), [&] {
    outcome = execute(*options);
  }).join();
  llvm::outs().flush();
  if (llvm::outs().has_error()) {
    outcome = fail("cannot write to standard output: " +
                   llvm::outs().error().message());
    llvm::outs().clear_error();
  }
  return failed(outcome) ? 1 : 0;
}
