// mlir-opt's driver with Luminal's dialect, passes and pipelines.

#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

/// A pass is a flag only if it is registered before the flags are read. The
/// driver reports a library that cannot be loaded.
static void registerPluginPasses(llvm::ArrayRef<char *> words) {
  for (auto [i, text] : llvm::enumerate(words)) {
    auto [flag, path] = llvm::StringRef(text).split('=');
    if (flag.ltrim('-') != "load-pass-plugin")
      continue;
    if (path.empty() && i + 1 < words.size())
      path = words[i + 1];
    if (auto plugin =
            llvm::expectedToOptional(mlir::PassPlugin::load(path.str())))
      plugin->registerPassRegistryCallbacks();
  }
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  mlir::luminal::registerDialects(registry);
  mlir::luminal::registerPasses();
  registerPluginPasses({argv, argv + argc});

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
