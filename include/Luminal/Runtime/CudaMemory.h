// For hosts that share a card's memory and streams with other libraries. Each
// device and buffer here must be a CUDA device's.

#ifndef LUMINAL_RUNTIME_CUDAMEMORY_H
#define LUMINAL_RUNTIME_CUDAMEMORY_H

#include "Luminal/Runtime/Cuda.h"

namespace luminal::runtime {

/// 0 if the buffer has no bytes.
uint64_t cudaAddressOf(const Buffer &buffer);

/// Returns when the work on `stream` is done.
Status waitForCudaStream(Device &device, CUstream_st *stream);

/// A copy of what lies at `address` once the work on `stream` is done.
Result<Tensor> readCudaMemory(Device &device, CUstream_st *stream,
                              uint64_t address, const TensorType &type);

} // namespace luminal::runtime

#endif
