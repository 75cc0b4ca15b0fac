// NumPy and safetensors files. Each error names its file.

#ifndef LUMINAL_RUNTIME_TENSORFILES_H
#define LUMINAL_RUNTIME_TENSORFILES_H

#include "Luminal/Runtime/Tensor.h"

#include <map>

namespace luminal::runtime {

/// Reads formats 1 to 3, in either order of dimensions and of bytes. `bf16` is
/// the two-byte void type, as `ml_dtypes` saves it.
Result<Tensor> readNpy(const std::string &path);
Status writeNpy(const std::string &path, const Tensor &tensor);

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// The tensors of a safetensors file, or of all shards of its JSON index. They
/// are read-only views of the mapped file wherever their alignment allows.
Result<NamedTensors> readSafetensors(const std::string &path);
Status writeSafetensors(const std::string &path, const NamedTensors &tensors);

} // namespace luminal::runtime

#endif
