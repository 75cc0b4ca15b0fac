// Failures as exceptions.

#ifndef LUMINAL_PYTHON_ERRORS_H
#define LUMINAL_PYTHON_ERRORS_H

#include "Luminal/Runtime/Result.h"

#include <stdexcept>

namespace luminal::python {

/// Becomes `luminal.Error`. It can be thrown without the GIL.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void orThrow(const runtime::Status &status) {
  if (!status)
    throw Failure(status.error().message);
}

template <typename T>
T orThrow(runtime::Result<T> result) {
  if (!result)
    throw Failure(result.error().message);
  return std::move(*result);
}

} // namespace luminal::python

#endif
