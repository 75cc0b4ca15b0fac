// Which back end generates a target's code.

#ifndef LUMINAL_DIALECT_TARGETKIND_H
#define LUMINAL_DIALECT_TARGETKIND_H

#include "Luminal/Dialect/Target.h"

namespace mlir::luminal {

enum class TargetKind : uint8_t { Cpu, Spirv, Cuda, Rocm, Plugin };

/// The triple of a plugin's device, whose name is its target's `processor`.
constexpr llvm::StringLiteral kPluginTriple = "plugin";

/// It follows from the triple. Rules and the cost model have no use for it.
TargetKind kindOf(const Target &target);

/// The compute capability that a CUDA target's code needs, as in 86 for sm_86.
int64_t computeCapability(const Target &target);

/// Whether a card of that compute capability runs a CUDA target's code.
bool suitsCapability(const Target &target, int64_t capability);

/// The oldest PTX that has all that a CUDA target's code uses, as in 70
/// for 7.0.
int64_t ptxVersion(const Target &target);

/// A target's name may end in this, which has the effect of `allowTf32`.
constexpr llvm::StringLiteral kTf32Suffix = "+tf32";

/// Lets the matrix units round `f32` factors to TF32. Fails if they cannot.
llvm::Error allowTf32(Target &target);

} // namespace mlir::luminal

#endif
