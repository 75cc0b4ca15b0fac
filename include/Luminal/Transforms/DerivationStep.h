#ifndef LUMINAL_TRANSFORMS_DERIVATIONSTEP_H
#define LUMINAL_TRANSFORMS_DERIVATIONSTEP_H

#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::luminal {

/// The parts of one entry of a kernel's `derivation`.
struct DerivationStep {
  std::string rule, before, after;
  /// Definitions of the names that first appear here: `A = exp(B)`.
  std::vector<std::string> where;

  DictionaryAttr toAttribute(MLIRContext *context) const;
  /// What is missing or of another type stays empty.
  static DerivationStep fromAttribute(DictionaryAttr entry);
};

} // namespace mlir::luminal

#endif
