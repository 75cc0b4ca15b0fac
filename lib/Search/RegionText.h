// Regions as text that depends on their structure alone.

#ifndef LUMINAL_SEARCH_REGIONTEXT_H
#define LUMINAL_SEARCH_REGIONTEXT_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::luminal {

/// `region` without its name and locations, whatever the command line asks of
/// the printer.
std::string printRegion(RegionOp region);

/// The same for the reference that candidates are checked against. It leaves
/// out the roundings that they all leave out, whose bounds would hide real
/// errors.
std::string printReference(RegionOp region, const RuleSet &rules,
                           const Target &target);

/// Reads and verifies what `printRegion` wrote. Failures are diagnostics.
OwningOpRef<RegionOp> parseRegion(StringRef text, MLIRContext *context);

/// Equal for scheduled regions that differ only in notes on their origin.
std::string fingerprint(RegionOp scheduled);

/// SHA-256, in hexadecimal.
std::string hashText(StringRef text);

/// Whether two regions take and give the same tensors.
bool haveSameSignature(RegionOp a, RegionOp b);

/// The rules that the kernels of a scheduled region needed.
std::set<std::string> rulesOf(RegionOp scheduled);

} // namespace mlir::luminal

#endif
