// Memory for one result of a program.

#ifndef LUMINAL_PYTHON_RECYCLER_H
#define LUMINAL_PYTHON_RECYCLER_H

#include "Errors.h"
#include "Luminal/Runtime/Tensor.h"

#include <array>
#include <atomic>

namespace luminal::python {

/// Keeps a few of the tensors that the caller has dropped, since the page
/// faults of a new one can cost more than a run. It has no lock, which a `fork`
/// could leave held.
class Recycler : public std::enable_shared_from_this<Recycler> {
public:
  explicit Recycler(runtime::TensorType type) : type(std::move(type)) {}
  Recycler(const Recycler &) = delete;
  Recycler &operator=(const Recycler &) = delete;
  ~Recycler() {
    for (std::atomic<runtime::Tensor *> &spare : spares)
      delete spare.load();
  }

  /// Its elements are arbitrary.
  runtime::Tensor take() {
    runtime::Tensor *block = nullptr;
    for (size_t i = 0; !block && i < spares.size(); ++i)
      block = spares[i].exchange(nullptr);
    if (!block)
      block = new runtime::Tensor(orThrow(runtime::Tensor::allocate(type)));
    std::shared_ptr<runtime::Tensor> owner(
        block, [home = weak_from_this()](runtime::Tensor *dropped) {
          if (std::shared_ptr<Recycler> self = home.lock())
            for (size_t i = 0; dropped && i < self->spares.size(); ++i)
              dropped = self->spares[i].exchange(dropped);
          delete dropped;
        });
    return runtime::Tensor::borrow(type, block->data(), std::move(owner));
  }

private:
  runtime::TensorType type;
  std::array<std::atomic<runtime::Tensor *>, 2> spares = {};
};

} // namespace luminal::python

#endif
