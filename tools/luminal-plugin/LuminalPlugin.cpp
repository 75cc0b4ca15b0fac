// Luminal's dialect, passes and pipelines for the stock mlir-opt.

#include "Luminal/Pipelines/Registration.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

using namespace mlir;

/// Either way of loading the plugin brings the passes, and a pipeline may be
/// registered only once.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, luminal::registerPasses);
}

extern "C" LLVM_ATTRIBUTE_WEAK DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Luminal", LLVM_VERSION_STRING,
          [](DialectRegistry *registry) {
            luminal::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Luminal", LLVM_VERSION_STRING,
          registerPassesOnce};
}
