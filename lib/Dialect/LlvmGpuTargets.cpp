// What the GPUs whose code LLVM generates have in common.

#include "GpuTargets.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::luminal;
using llvm::StringRef;

TargetKind mlir::luminal::kindOf(const Target &target) {
  if (!target.gpu)
    return target.triple == kPluginTriple ? TargetKind::Plugin
                                          : TargetKind::Cpu;
  if (target.triple == kCudaTriple)
    return TargetKind::Cuda;
  return target.triple == kRocmTriple ? TargetKind::Rocm : TargetKind::Spirv;
}

llvm::Expected<Target> mlir::luminal::describeLlvmGpu(StringRef name) {
  if (::luminal::runtime::isCudaDeviceName(name)) {
    llvm::Expected<Target> card = describeCudaCard(name);
    if (card)
      return card;
    return llvm::createStringError(
        toString(card.takeError()) +
        "; a target such as cuda:sm_80 needs no card");
  }
  std::vector<Target> known =
      name.starts_with("cuda") ? listCudaTargets() : listRocmTargets();
  std::vector<std::string> names;
  for (const Target &target : known) {
    if (target.name == name)
      return target;
    names.push_back(target.name);
  }
  return llvm::createStringError(
      "target '" + name + "' is not available: use " + llvm::join(names, ", "));
}

/// The key of something in `gpu` that the code generator of `chip` lacks.
static StringRef findExcess(const Gpu &gpu, const Gpu &chip) {
  auto differs = [](int64_t wanted, int64_t own) {
    return wanted && wanted != own;
  };
  const std::pair<bool, StringRef> excesses[] = {
      {differs(gpu.fragmentDepth, chip.fragmentDepth), "fragment_depth"},
      {gpu.bf16Fragments && !chip.bf16Fragments, "bf16_fragments"},
      {gpu.tf32Fragments && !chip.bf16Fragments, "tf32_fragments"},
      {gpu.groupMatrixProductsPerCycle > 0 &&
           chip.groupMatrixProductsPerCycle == 0,
       "group_matrix_products_per_cycle"},
      {gpu.asyncCopies && !chip.asyncCopies, "async_copies"},
      {gpu.bulkCopies && !chip.bulkCopies, "bulk_copies"}};
  for (auto [isExcess, key] : excesses)
    if (isExcess)
      return key;
  return "";
}

std::string mlir::luminal::findBackEndFault(const Target &target) {
  const Gpu &gpu = *target.gpu;
  if (target.triple.empty() && target.processor.empty()) {
    StringRef key =
        gpu.exactArithmetic ? "exact_arithmetic" : findExcess(gpu, Gpu());
    if (!key.empty())
      return ("has '" + key + "', which SPIR-V lacks").str();
    // An index into a binding has 32 bits.
    return gpu.bufferBytes > UINT32_MAX
               ? "needs 'buffer_bytes' from 1024 to 4294967295"
               : "";
  }
  if (kindOf(target) == TargetKind::Spirv)
    return ("needs the 'triple' " + kCudaTriple + " or " + kRocmTriple +
            " for a GPU, or neither that nor a 'processor'")
        .str();
  std::vector<Target> known = kindOf(target) == TargetKind::Cuda
                                  ? listCudaTargets()
                                  : listRocmTargets();
  auto chip = llvm::find_if(known, [&](const Target &other) {
    return other.processor == target.processor;
  });
  if (chip == known.end())
    return "names a 'processor' that Luminal does not have for its triple";
  if (gpu.subgroupSize != chip->gpu->subgroupSize)
    return "needs 'subgroup_size' of " +
           std::to_string(chip->gpu->subgroupSize) + " for " + target.processor;
  if (!gpu.exactArithmetic || !gpu.matrices.empty() ||
      gpu.buffers > kMostAddresses)
    return "needs 'exact_arithmetic', no 'matrices' and at most " +
           std::to_string(kMostAddresses) + " 'buffers' for " +
           target.processor;
  // A card of a later generation may have more than its processor's own.
  if (kindOf(target) == TargetKind::Rocm &&
      gpu.groupSharedBytes > chip->gpu->groupSharedBytes)
    return "has more 'group_shared_bytes' than " + target.processor;
  if (StringRef key = findExcess(gpu, *chip->gpu); !key.empty())
    return ("has a '" + key + "' that " + target.processor + " lacks").str();
  return "";
}
