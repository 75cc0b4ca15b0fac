#ifndef LUMINAL_LIB_RUNTIME_CUDA_CUDADRIVER_H
#define LUMINAL_LIB_RUNTIME_CUDA_CUDADRIVER_H

#include "Card.h"

namespace luminal::runtime::cuda {

/// The driver compiles kernels on at most `threads` threads.
Result<std::unique_ptr<Device>>
openDevice(const Result<Api> &api, std::string_view name, int64_t threads);

} // namespace luminal::runtime::cuda

#endif
