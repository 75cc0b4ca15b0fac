#include "Resident.h"

#include "Elements.h"
#include "Luminal/Runtime/CudaMemory.h"
#include "Luminal/Session/Compilation.h"
#include "Session.h"
#include "WithoutGil.h"

#include <nanobind/stl/string.h>

namespace luminal::python {

using namespace nb::literals;
using runtime::Tensor;

runtime::Result<Borrowed> Resident::lend(const Place &where) const {
  if (where.device != place.device)
    return runtime::Error{"lies on a `Device` that the program was not "
                          "compiled for"};
  return Borrowed{tensor, place.card, {}, buffer};
}

static Place open(const nb::list &keywords) {
  session::MessageLog log;
  session::Options options = toOptions(keywords);
  WithoutGil released;
  addPlugins(options);
  std::shared_lock reading = lockRegistries();
  session::Compilation steps(options,
                             require(configureSearch(options, /*runs=*/true)));
  require(steps.openDevice());
  return {options.usesReference() ? options.device : steps.search.device,
          steps.device};
}

static Resident keep(const Place &place, nb::handle object) {
  Tensor given = place.keep(object, "tensor");
  bool needsCopy = place.sharesMemory() && !borrow(object, Use::Write, nullptr);
  std::shared_ptr<runtime::Buffer> buffer;
  {
    WithoutGil released;
    if (needsCopy)
      given = orThrow(given.clone());
    buffer = orThrow(place.device->upload(given));
  }
  if (place.sharesMemory())
    return {place, buffer, given};
  uint64_t address = place.card ? runtime::cudaAddressOf(*buffer) : 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto *data = reinterpret_cast<void *>(address);
  return {place, buffer, Tensor::borrow(given.type(), data)};
}

static nb::object download(const Resident &self) {
  Tensor copy;
  {
    WithoutGil released;
    if (self.place.card)
      orThrow(runtime::waitForCudaStream(*self.place.device, nullptr));
    copy = orThrow(self.buffer->download());
    if (self.place.sharesMemory())
      copy = orThrow(copy.clone());
  }
  return Array{copy}.toNumpy();
}

void bindResident(nb::module_ &module) {
  nb::class_<Resident>(module, "Resident")
      .def_prop_ro(
          "shape",
          [](const Resident &self) { return shapeOf(self.tensor.type()); })
      .def_prop_ro("dtype",
                   [](const Resident &self) {
                     return namesOf(self.tensor.element()).numpy;
                   })
      .def("numpy", download);
  nb::class_<Place>(module, "Place")
      .def_ro("name", &Place::name)
      .def("keep", keep, "tensor"_a.none());
  module.def("open_device", open, "options"_a);
}

} // namespace luminal::python
