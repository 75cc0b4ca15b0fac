// Where many tensors lie, at a cost that suits each call of a model.

#ifndef LUMINAL_PYTHON_ADDRESSES_H
#define LUMINAL_PYTHON_ADDRESSES_H

#include <nanobind/nanobind.h>

namespace luminal::python {

/// The address of each tensor's first element, as 64 bits. `exchange` is a
/// capsule with the DLPack exchange API of the tensors' library.
nanobind::bytes addressesOf(nanobind::handle exchange,
                            const nanobind::tuple &tensors);

} // namespace luminal::python

#endif
