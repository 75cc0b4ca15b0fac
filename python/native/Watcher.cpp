#include "Watcher.h"

#include <cstring>

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace luminal::python {

namespace nb = nanobind;

namespace {

/// As in luminal/torch/fields.py, which finds them.
using Fields = std::array<uintptr_t, 6>;
/// A tensor's position among the operands, and the bytes of one element.
using Place = std::pair<size_t, size_t>;

template <typename T>
T read(const void *object, uintptr_t offset) {
  T value;
  std::memcpy(static_cast<void *>(&value),
              static_cast<const std::byte *>(object) + offset, sizeof(T));
  return value;
}

struct Watcher {
  nb::object type;
  Fields fields;
  std::vector<Place> places;

  nb::object find(const nb::list &operands) const {
    auto [toTensor, toStorage, toOffset, toData, toDeleter, flag] = fields;
    auto *wanted = reinterpret_cast<PyTypeObject *>(type.ptr());
    std::vector<uint64_t> addresses;
    addresses.reserve(places.size());
    for (auto [position, width] : places) {
      if (position >= operands.size())
        return nb::none();
      PyObject *object = PyList_GET_ITEM(operands.ptr(), position);
      if (!PyObject_TypeCheck(object, wanted))
        return nb::none();
      const auto *tensor = read<const void *>(object, toTensor);
      const auto *storage = read<const void *>(tensor, toStorage);
      if (!storage || read<uintptr_t>(storage, toDeleter) != flag)
        return nb::none();
      addresses.push_back(read<uintptr_t>(storage, toData) +
                          read<uint64_t>(tensor, toOffset) * width);
    }
    return nb::bytes(addresses.data(), addresses.size() * sizeof(uint64_t));
  }
};

} // namespace

void bindWatcher(nb::module_ &module) {
  nb::class_<Watcher>(module, "Watcher")
      .def(nb::init<nb::type_object, Fields, std::vector<Place>>())
      .def("find", &Watcher::find);
}

} // namespace luminal::python
