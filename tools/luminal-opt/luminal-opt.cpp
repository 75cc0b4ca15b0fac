// mlir-opt's driver with Luminal's dialect, passes and pipelines.

#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  mlir::luminal::registerDialects(registry);
  mlir::luminal::registerPasses();

  llvm::cl::list<std::string> plugins(
      "load-plugin", llvm::cl::desc("Add the rules or the device of a library"),
      llvm::cl::value_desc("library"));
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Luminal optimizer driver\n", registry);
  for (const std::string &path : plugins) {
    if (llvm::Error error = mlir::luminal::loadRulePlugin(path)) {
      llvm::errs() << "luminal-opt: error: " << toString(std::move(error))
                   << "\n";
      return 1;
    }
  }
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, input, output, registry));
}
