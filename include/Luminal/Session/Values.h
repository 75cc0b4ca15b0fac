// Tensors on the command line and on the screen.

#ifndef LUMINAL_SESSION_VALUES_H
#define LUMINAL_SESSION_VALUES_H

#include "Luminal/Runtime/Tensor.h"
#include "mlir/Support/LLVM.h"

#include <random>

namespace mlir::luminal::session {

/// Reads `2x2xf32=1 2 3 4`, `2x2xf32=@raw.bin` or `@x.npy`, which must be of
/// any type that is `wanted`. An error's message continues a sentence about the
/// value.
runtime::Result<runtime::Tensor>
parseValue(StringRef text,
           const std::optional<runtime::TensorType> &wanted = std::nullopt);

/// `2x2xf32=[1 2][3 4]`, which `parseValue` reads back exactly.
void printValue(raw_ostream &out, const runtime::Tensor &tensor);

/// Floats between -1 and 1, or integers from 0 to 7.
runtime::Result<runtime::Tensor> randomValue(const runtime::TensorType &type,
                                             std::mt19937_64 &random);

/// Describes the worst element of `got` if any is too far from `expected`,
/// which has the same type. `tolerance` defaults by that type.
std::optional<std::string> findMismatch(const runtime::Tensor &got,
                                        const runtime::Tensor &expected,
                                        std::optional<double> tolerance);

} // namespace mlir::luminal::session

#endif
