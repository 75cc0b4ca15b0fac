#ifndef LUMINAL_CONVERSION_LINALGTOLUMINAL_H
#define LUMINAL_CONVERSION_LINALGTOLUMINAL_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::luminal {

/// Adds the dialects that frontends write, so that their modules parse.
void registerFrontendDialects(DialectRegistry &registry);

} // namespace mlir::luminal

#endif
