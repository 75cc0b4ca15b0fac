// The caller's tensors, through DLPack. All of this needs the GIL.

#ifndef LUMINAL_PYTHON_BORROWED_H
#define LUMINAL_PYTHON_BORROWED_H

#include "Luminal/Runtime/Cuda.h"

#include <nanobind/nanobind.h>

namespace luminal::python {

namespace nb = nanobind;

using Stream = CUstream_st *;

/// Dense elements that belong to a Python object.
struct Borrowed {
  /// If `card` is set, its address is not the host's.
  runtime::Tensor tensor;
  std::optional<int32_t> card;
  /// Keeps the elements alive.
  nb::object owner;
  /// If they are on the program's device already.
  std::shared_ptr<runtime::Buffer> buffer = nullptr;

  uint64_t address() const { return reinterpret_cast<uint64_t>(tensor.data()); }
};

enum class Use : uint8_t {
  /// During one call. Strided elements on the host are copied.
  Read,
  /// During one call, and always in place.
  Write,
  /// As `Read`, but for as long as the result lives.
  Keep
};

/// A tensor on a card is ready for work on `stream`. An error's message
/// continues a sentence about the tensor.
runtime::Result<Borrowed> borrow(nb::handle object, Use use, Stream stream);

/// The stream that the library of `object` now works on, if `object` lies on a
/// card and its library tells.
std::optional<Stream> currentStreamOf(nb::handle object);

/// Reads an address, or an object with `__cuda_stream__` or `cuda_stream`.
Stream toStream(nb::handle stream);

} // namespace luminal::python

#endif
