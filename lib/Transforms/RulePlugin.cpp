#include "Luminal/Transforms/RulePlugin.h"

#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SHA256.h"

#include <mutex>

using namespace mlir;
using namespace mlir::luminal;

static std::string &fingerprints() {
  static std::string lines;
  return lines;
}

StringRef mlir::luminal::fingerprintRulePlugins() { return fingerprints(); }

static llvm::Error load(StringRef path, bool skipsKnown) {
  static DenseSet<const RulePlugin *> known;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  auto fail = [&](const Twine &reason) {
    return llvm::createStringError("cannot load the plugin '" + path +
                                   "': " + reason);
  };
  // The system would look for a bare name in its own folders.
  SmallString<256> file;
  if (std::error_code error = llvm::sys::fs::real_path(path, file))
    return fail(error.message());
  if (!llvm::sys::fs::is_regular_file(file))
    return fail("it is not a file");
  auto contents = llvm::MemoryBuffer::getFile(file);
  if (!contents)
    return fail(contents.getError().message());

  std::string problem;
  auto library =
      llvm::sys::DynamicLibrary::getPermanentLibrary(file.c_str(), &problem);
  if (!library.isValid())
    return fail(problem);
  const auto *plugin = static_cast<const RulePlugin *>(
      library.getAddressOfSymbol("luminalRulePlugin"));
  if (library.getAddressOfSymbol("luminalDevicePlugin")) {
    // The worker and the C runtime load devices, and lack what rules need.
    if (plugin)
      return fail("a library may define rules or a device, but not both");
    if (auto status = ::luminal::runtime::loadDevicePlugin(path.str()); !status)
      return llvm::createStringError(Twine(status.error().message));
    return llvm::Error::success();
  }
  if (!plugin)
    return fail("it does not define luminalRulePlugin or luminalDevicePlugin");
  if (skipsKnown && known.contains(plugin))
    return llvm::Error::success();
  if (plugin->version != kRulePluginVersion)
    return fail("it was built for version " + Twine(plugin->version) +
                " of the plugin interface, and this is version " +
                Twine(kRulePluginVersion));

  RewriteRules rules;
  if (plugin->populate)
    plugin->populate(rules);
  if (rules.empty())
    return fail("it has no rules");
  for (std::unique_ptr<RewriteRule> &rule : rules)
    if (llvm::Error error = addRewriteRule(std::move(rule)))
      return fail(toString(std::move(error)));
  fingerprints() +=
      "\nplugin " + llvm::toHex(llvm::SHA256::hash(
                        llvm::arrayRefFromStringRef((*contents)->getBuffer())));
  known.insert(plugin);
  return llvm::Error::success();
}

llvm::Error mlir::luminal::loadPlugin(StringRef path) {
  return load(path, /*skipsKnown=*/true);
}

llvm::Error mlir::luminal::loadRulePlugin(StringRef path) {
  return load(path, /*skipsKnown=*/false);
}
