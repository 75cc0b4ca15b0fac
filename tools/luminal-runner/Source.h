// The program: read, imported, and cut down to one function.

#ifndef LUMINAL_RUNNER_SOURCE_H
#define LUMINAL_RUNNER_SOURCE_H

#include "Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ThreadPool.h"

namespace mlir::luminal::runner {

/// Owns a context, and prints its diagnostics.
class Source {
public:
  explicit Source(int64_t threads);

  /// Reads the file and imports the chosen function, at whatever stage it is.
  LogicalResult load(const Options &options);
  /// Drops the regions that the function does not launch, and says whether it
  /// still has to be cut into regions.
  bool prepareForPartition();

  ModuleOp getModule() { return *module; }
  func::FuncOp getFunction() {
    return module->lookupSymbol<func::FuncOp>(functionName);
  }

private:
  LogicalResult parse(const std::string &path);
  LogicalResult chooseFunction(StringRef name);
  void print(const Diagnostic &diagnostic) const;

  /// Resources in bytecode point into it.
  std::unique_ptr<llvm::MemoryBuffer> file;
  /// The file's name, and its contents if they are text.
  StringRef fileName, text;
  llvm::DefaultThreadPool pool;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  std::string functionName;
};

} // namespace mlir::luminal::runner

#endif
