// The stages between the twelve ops and kernels, as functions.

#ifndef LUMINAL_TRANSFORMS_STAGES_H
#define LUMINAL_TRANSFORMS_STAGES_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/EGraph/Saturation.h"
#include "Luminal/Transforms/Rules.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::luminal {

struct Target;

/// Marks a function argument that never changes between runs.
constexpr StringLiteral kParameterAttr = "luminal.parameter";
/// On a function's result: the position of the argument whose memory it takes.
constexpr StringLiteral kUpdatesAttr = "luminal.updates";
/// On a function's result: for each dimension, the position of the argument
/// whose size says how much of it is needed, or -1.
constexpr StringLiteral kLiveAttr = "luminal.live";
/// On a function: the search may compute a value again in place of keeping it.
constexpr StringLiteral kRecomputesAttr = "luminal.recomputes";

/// Copies the ops of a value before a distant use, if that frees memory and
/// takes at most `effort` operations for each element. Says whether it did.
FailureOr<bool> recompute(ModuleOp module, int64_t effort);

/// The limits on a region's ops and reductions are given in percent of the
/// usual.
constexpr int64_t kUsualRegionSize = 100;

/// Moves the work of each function into regions named `@region0`, ..., one per
/// distinct structure. A function keeps only constants, slices and launches,
/// and each of its results is a launch result of its own, or an empty constant.
/// If it `arranges`, intermediates need not be row-major.
LogicalResult partition(ModuleOp module, int64_t size = kUsualRegionSize,
                        bool arranges = false);
/// The same, arranged where that suits the target and `reorder` permits it.
LogicalResult partitionFor(ModuleOp module, const RuleSet &rules,
                           const Target &target,
                           int64_t size = kUsualRegionSize);

/// Applies only `excess-precision`, if `saturate` would. The terms then have
/// the same values and only the roundings that a candidate may make.
void dropRoundings(RegionOp region, const RuleSet &rules, const Target &target);

/// Turns the region's terms into an e-graph and applies the rules to it. A
/// scheduled or saturated region stays as it is.
void saturate(RegionOp region, const RuleSet &rules,
              SaturationLimits limits = {});
/// The same, with the rules that only some targets want. Any target can run
/// what is extracted from the graph.
void saturate(RegionOp region, const RuleSet &rules, const Target &target,
              SaturationLimits limits = {});

} // namespace mlir::luminal

#endif
