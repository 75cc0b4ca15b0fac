// The GPUs that the driver sees.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_CARD_H
#define LUMINAL_LIB_RUNTIME_CUDA_CARD_H

#include "Api.h"
#include "Luminal/Runtime/Cuda.h"

namespace luminal::runtime::cuda {

struct Card {
  /// The card of a name such as `cuda:1`, or why there is none.
  static Result<Card> choose(const Result<Api> &api, std::string_view name);

  Api api;
  int handle = 0;
  CudaDescription description;
};

std::vector<DeviceInfo> listDevices(const Result<Api> &api);

} // namespace luminal::runtime::cuda

#endif
