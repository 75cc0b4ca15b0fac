#include "Array.h"

#include "Elements.h"
#include "Errors.h"
#include "WithoutGil.h"

#include <nanobind/ndarray.h>

namespace luminal::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using runtime::Tensor;

dlpack::Device deviceOf(const Array &array) {
  return {array.buffer ? dlpack::DeviceType::Cuda : dlpack::DeviceType::Cpu,
          array.card};
}

nb::tuple toTuple(dlpack::Device device) {
  return nb::make_tuple(static_cast<int32_t>(device.type), device.number);
}

Tensor onHost(const Array &array) {
  if (!array.buffer)
    return array.tensor;
  WithoutGil released;
  return orThrow(array.buffer->download());
}

/// Its deleter needs no GIL.
template <typename Managed>
nb::object toCapsule(const Array &array, bool isCopy) {
  struct Export {
    Managed managed;
    Tensor tensor;
    std::vector<int64_t> shape, strides;
  };
  const std::vector<int64_t> &shape = array.tensor.shape();
  auto owned = std::make_unique<Export>();
  *owned = {{}, array.tensor, shape, std::vector<int64_t>(shape.size(), 1)};
  for (size_t d = shape.size(); d > 1; --d)
    owned->strides[d - 2] = owned->strides[d - 1] * shape[d - 1];
  Managed &managed = owned->managed;
  managed.tensor = {array.tensor.data(),
                    deviceOf(array),
                    static_cast<int32_t>(shape.size()),
                    namesOf(array.tensor.element()).dlpack,
                    owned->shape.data(),
                    owned->strides.data()};
  managed.deleter = [](Managed *self) {
    delete static_cast<Export *>(self->context);
  };
  if constexpr (std::is_same_v<Managed, dlpack::Managed>)
    managed.flags = isCopy ? dlpack::kIsCopy : 0;
  PyObject *capsule =
      PyCapsule_New(&managed, Managed::kCapsule, [](PyObject *self) {
        if (!PyCapsule_IsValid(self, Managed::kCapsule))
          return;
        auto *unused = static_cast<Managed *>(
            PyCapsule_GetPointer(self, Managed::kCapsule));
        unused->deleter(unused);
      });
  if (!capsule)
    throw nb::python_error();
  managed.context = owned.release();
  return nb::steal(capsule);
}

nb::object exportArray(Array array, nb::handle /*stream*/,
                       nb::handle maxVersion, nb::handle device,
                       nb::handle copy) {
  bool moves = !device.is_none() && !device.equal(toTuple(deviceOf(array)));
  bool copies = moves || copy.is(Py_True);
  if (moves && (copy.is(Py_False) || !device.equal(toTuple({}))))
    throw nb::buffer_error(
        "a result can change its device only as a copy to the host");
  if (copies && !moves && array.buffer)
    throw nb::buffer_error("a result cannot be copied on its card");
  if (copies)
    array = {moves ? onHost(array) : orThrow(array.tensor.clone())};
  if (maxVersion.is_none() || nb::cast<int>(maxVersion[0]) < 1)
    return toCapsule<dlpack::LegacyManaged>(array, copies);
  return toCapsule<dlpack::Managed>(array, copies);
}

} // namespace

nb::tuple shapeOf(const runtime::TensorType &type) {
  nb::list extents;
  for (int64_t extent : type.shape)
    extents.append(extent);
  return nb::tuple(extents);
}

nb::object Array::toNumpy() const {
  auto held = std::make_unique<Tensor>(onHost(*this));
  const Tensor &host = *held;
  nb::capsule owner(held.release(), [](void *pointer) noexcept {
    delete static_cast<Tensor *>(pointer);
  });
  bool isBF16 = host.element() == runtime::ElementType::BF16;
  dlpack::DataType type =
      namesOf(isBF16 ? runtime::ElementType::UI16 : host.element()).dlpack;
  std::vector<size_t> shape(host.shape().begin(), host.shape().end());
  nb::object array =
      nb::ndarray<nb::numpy>(host.data(), shape.size(), shape.data(), owner,
                             nullptr,
                             {static_cast<uint8_t>(type.kind), type.bits, 1})
          .cast(nb::rv_policy::reference);
  if (!isBF16)
    return array;
  return array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

void bindArray(nb::module_ &module) {
  nb::class_<Array>(module, "Array",
                    "A result, for any library's `from_dlpack`.")
      .def_prop_ro(
          "shape",
          [](const Array &self) { return shapeOf(self.tensor.type()); })
      .def_prop_ro("dtype",
                   [](const Array &self) {
                     return namesOf(self.tensor.element()).numpy;
                   })
      .def("numpy", &Array::toNumpy)
      .def("__dlpack__", exportArray, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
           "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const Array &self) { return toTuple(deviceOf(self)); })
      .def("__repr__", [](const Array &self) {
        std::string place =
            self.buffer ? "cuda:" + std::to_string(self.card) : "the host";
        return nb::str(("<luminal.Array " + describe(self.tensor.type()) +
                        " on " + place + ">")
                           .c_str());
      });
}

} // namespace luminal::python
