#ifndef LUMINAL_LIB_DIALECT_AXISSYNTAX_H
#define LUMINAL_LIB_DIALECT_AXISSYNTAX_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::luminal {

/// Index expressions with axes by name: `[i, j * 2 + s0]`.
void printSubscripts(OpAsmPrinter &printer, Operation *, AffineMapAttr map);
ParseResult parseSubscripts(OpAsmParser &parser, AffineMapAttr &map);

} // namespace mlir::luminal

#endif
