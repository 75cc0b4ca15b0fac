// What a CPU target's code needs, and whether this machine has it.

#include "llvm/TargetParser/Host.h"
#include "Backend.h"
#include "Luminal/Target/CpuCompiler.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"

using namespace mlir;

/// The processor's name implies features that the target's list need not
/// repeat.
static llvm::Expected<std::vector<StringRef>>
listFeatures(const mlir::luminal::Target &target) {
  mlir::luminal::initializeBackend();
  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *generator =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!generator)
    return llvm::createStringError(Twine(error));
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget(
      generator->createMCSubtargetInfo(triple, target.processor,
                                       target.features));
  std::vector<StringRef> features;
  for (const llvm::SubtargetFeatureKV &feature :
       subtarget->getEnabledProcessorFeatures())
    features.emplace_back(feature.Key);
  return features;
}

llvm::Error mlir::luminal::checkRunsOnHost(const Target &target) {
  auto refuse = [&](const Twine &reason) {
    return llvm::createStringError("this machine cannot run code for '" +
                                   target.name + "': " + reason);
  };
  llvm::Triple triple(target.triple), host(llvm::sys::getProcessTriple());
  if (triple.getArch() != host.getArch() ||
      triple.getObjectFormat() != host.getObjectFormat())
    return refuse("it is " + host.str() + ", not " + triple.str());

  llvm::Expected<std::vector<StringRef>> features = listFeatures(target);
  if (!features)
    return refuse(toString(features.takeError()));
  llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  SmallVector<StringRef> missing;
  for (StringRef feature : *features)
    if (auto found = present.find(feature);
        found != present.end() && !found->second)
      missing.push_back(feature);
  if (!missing.empty())
    return refuse("it lacks " + llvm::join(missing, ", "));
  return llvm::Error::success();
}

llvm::Expected<mlir::luminal::runtime::Requirements>
mlir::luminal::requirementsOfCpu(const Target &target) {
  llvm::Expected<std::vector<StringRef>> features = listFeatures(target);
  if (!features)
    return features.takeError();
  llvm::Triple triple(target.triple);
  runtime::Requirements wanted{
      .target = target.name,
      .processor = std::string(triple.isX86() ? "x86_64" : "aarch64") +
                   (triple.isOSLinux() ? "-linux" : "-macos")};
  // An old system does not report all that its own AArch64 processor has.
  bool isOwnArm = !triple.isX86() && target.name == "cpu" &&
                  wanted.processor == runtime::hostProcessor() &&
                  target.processor == llvm::sys::getHostCPUName();
  for (StringRef feature : *features)
    if (runtime::isKernelFeature(wanted.processor, feature) &&
        (!isOwnArm || runtime::hostHasFeature(feature) == true))
      wanted.features.push_back(feature.str());
  return wanted;
}
