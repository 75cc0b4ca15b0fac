// Descriptions of GPUs.

#ifndef LUMINAL_LIB_DIALECT_GPUTARGETS_H
#define LUMINAL_LIB_DIALECT_GPUTARGETS_H

#include "Luminal/Dialect/Target.h"

namespace mlir::luminal {

constexpr int64_t kLeastSubgroupSize = 4;
constexpr int64_t kMostBufferBytes = int64_t{1} << 40;
/// These and a kernel's tensor maps fit its 4 KiB of parameters.
constexpr int64_t kMostAddresses = 256;
constexpr llvm::StringLiteral kCudaTriple = "nvptx64-nvidia-cuda",
                              kRocmTriple = "amdgcn-amd-amdhsa";

/// For a name that begins with `vulkan` or `metal`. Either word alone is the
/// device that is present, or else a typical one.
llvm::Expected<Target> describeGpu(llvm::StringRef name);

/// For a name that begins with `cuda` or `rocm`.
llvm::Expected<Target> describeLlvmGpu(llvm::StringRef name);
/// The card that is present as `cuda` or `cuda:N`.
llvm::Expected<Target> describeCudaCard(llvm::StringRef device);
/// One for each processor, from the oldest on.
std::vector<Target> listCudaTargets();
std::vector<Target> listRocmTargets();

/// What a GPU's description asks for that its code generator cannot do.
std::string findBackEndFault(const Target &target);

} // namespace mlir::luminal

#endif
