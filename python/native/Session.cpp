#include "Session.h"

#include "Errors.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "Text.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"

#include <mutex>

namespace luminal::python {

namespace nb = nanobind;

static std::shared_mutex registries;

void require(mlir::LogicalResult outcome) {
  if (failed(outcome))
    throw Failure(llvm::join(session::MessageLog::current()->errors, "\n"));
}

session::Options toOptions(const nb::list &keywords) {
  std::vector<session::Keyword> words;
  for (nb::handle pair : keywords) {
    session::Keyword &word =
        words.emplace_back(nb::str(pair[0]).c_str(), std::nullopt);
    if (nb::object value = pair[1]; !value.is_none())
      word.second = toString(nb::cast<nb::bytes>(value));
  }
  return require(session::parseKeywords(words));
}

void addPlugins(const session::Options &options) {
  if (options.plugins.empty())
    return;
  std::unique_lock writing(registries);
  // A plugin takes its symbols from the compiler, which Python loads privately.
  llvm::sys::DynamicLibrary::getPermanentLibrary(
      runtime::os::currentBinaryPath().c_str());
  for (const std::string &path : options.plugins)
    if (llvm::Error error = mlir::luminal::loadPlugin(path))
      throw Failure(llvm::toString(std::move(error)));
}

std::shared_lock<std::shared_mutex> lockRegistries() {
  return std::shared_lock(registries);
}

} // namespace luminal::python
