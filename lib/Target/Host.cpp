// Whether this machine can run a target's code.

#include "llvm/TargetParser/Host.h"
#include "Backend.h"
#include "Luminal/Target/CpuCompiler.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"

using namespace mlir;

llvm::Error mlir::luminal::checkRunsOnHost(const Target &target) {
  auto refuse = [&](const Twine &reason) {
    return llvm::createStringError("this machine cannot run code for '" +
                                   target.name + "': " + reason);
  };
  llvm::Triple triple(target.triple), host(llvm::sys::getProcessTriple());
  if (triple.getArch() != host.getArch() ||
      triple.getObjectFormat() != host.getObjectFormat())
    return refuse("it is " + host.str() + ", not " + triple.str());

  initializeBackend();
  std::string error;
  const llvm::Target *generator =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!generator)
    return refuse(error);
  // The processor's name implies features that the list need not repeat.
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget(
      generator->createMCSubtargetInfo(triple, target.processor,
                                       target.features));
  llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  SmallVector<StringRef> missing;
  for (const llvm::SubtargetFeatureKV &feature :
       subtarget->getEnabledProcessorFeatures())
    if (auto found = present.find(feature.Key);
        found != present.end() && !found->second)
      missing.push_back(feature.Key);
  if (!missing.empty())
    return refuse("it lacks " + llvm::join(missing, ", "));
  return llvm::Error::success();
}
