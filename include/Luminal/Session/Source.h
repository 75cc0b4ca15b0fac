// The program: read, imported, and cut down to one function.

#ifndef LUMINAL_SESSION_SOURCE_H
#define LUMINAL_SESSION_SOURCE_H

#include "Luminal/Conversion/BoundDimensions.h"
#include "Luminal/Session/Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ThreadPool.h"

namespace mlir::luminal::session {

/// Gives the ranges for which a function with `?` dimensions is compiled.
using ChooseRanges =
    function_ref<FailureOr<SizeRanges>(func::FuncOp, const Dimensions &)>;

/// Owns a context, and tells of its diagnostics.
class Source {
public:
  explicit Source(int64_t threads);

  /// Reads the file and imports the chosen function, at whatever stage it is.
  /// Any `contents` stand in for the file's, and must outlive the source.
  LogicalResult load(const Options &options,
                     std::optional<StringRef> contents = std::nullopt,
                     ChooseRanges choose = declaredRanges);
  /// Drops the regions that the function does not launch, and says whether it
  /// still has to be cut into regions.
  bool prepareForPartition();

  ModuleOp getModule() { return *module; }
  func::FuncOp getFunction() {
    return module->lookupSymbol<func::FuncOp>(functionName);
  }
  /// Empty unless the function had a `?`.
  const std::optional<BoundedSignature> &getBounded() const { return bounded; }

private:
  LogicalResult parse(const std::string &path, std::optional<StringRef> given);
  LogicalResult chooseFunction(StringRef name);
  LogicalResult bound(const Options &options, ChooseRanges choose);
  void print(const Diagnostic &diagnostic, raw_ostream &out) const;
  void tell(const Diagnostic &diagnostic) const;

  /// Resources in bytecode point into it.
  std::unique_ptr<llvm::MemoryBuffer> file;
  /// The file's name, and its contents if they are text.
  StringRef fileName, text;
  llvm::DefaultThreadPool pool;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  std::string functionName;
  std::optional<BoundedSignature> bounded;
};

} // namespace mlir::luminal::session

#endif
