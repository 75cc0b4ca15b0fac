#include "Addresses.h"

#include "DLPack.h"
#include "Errors.h"

#include <vector>

namespace luminal::python {

namespace nb = nanobind;

nb::bytes addressesOf(nb::handle exchange, const nb::tuple &tensors) {
  const auto *api = static_cast<const dlpack::ExchangeApi *>(
      PyCapsule_GetPointer(exchange.ptr(), dlpack::ExchangeApi::kCapsule));
  if (!api)
    throw nb::python_error();
  while (api && api->version.major != dlpack::Version().major)
    api = api->older;
  if (!api || !api->view)
    throw Failure("the library has no views of DLPack 1");
  std::vector<uint64_t> addresses;
  addresses.reserve(tensors.size());
  for (nb::handle object : tensors) {
    dlpack::Tensor tensor;
    if (api->view(object.ptr(), &tensor) != 0)
      throw nb::python_error();
    addresses.push_back(reinterpret_cast<uint64_t>(tensor.data) +
                        tensor.byteOffset);
  }
  return nb::bytes(addresses.data(), addresses.size() * sizeof(uint64_t));
}

} // namespace luminal::python
