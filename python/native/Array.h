// A program's result, which other libraries take through DLPack.

#ifndef LUMINAL_PYTHON_ARRAY_H
#define LUMINAL_PYTHON_ARRAY_H

#include "Luminal/Runtime/Driver.h"

#include <nanobind/nanobind.h>

namespace luminal::python {

/// No work on it is pending, so that any stream may use it.
struct Array {
  /// It has an owner. If `buffer` is set, its address is on that `card`.
  runtime::Tensor tensor;
  std::shared_ptr<runtime::Buffer> buffer;
  int32_t card = 0;

  /// Shares the elements if they are on the host.
  nanobind::object toNumpy() const;
};

nanobind::tuple shapeOf(const runtime::TensorType &type);

void bindArray(nanobind::module_ &module);

} // namespace luminal::python

#endif
