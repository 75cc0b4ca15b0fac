// An open device, and the tensors that stay on it between runs.

#ifndef LUMINAL_PYTHON_RESIDENT_H
#define LUMINAL_PYTHON_RESIDENT_H

#include "Program.h"

namespace luminal::python {

struct Resident {
  /// As an operand of a program at `where`.
  runtime::Result<Borrowed> lend(const Place &where) const;

  Place place;
  std::shared_ptr<runtime::Buffer> buffer;
  /// Its type, and on the CPU or a card its address.
  runtime::Tensor tensor;
};

void bindResident(nb::module_ &module);

} // namespace luminal::python

#endif
