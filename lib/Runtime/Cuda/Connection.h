// An open device: its primary context, a stream, and memory.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_CONNECTION_H
#define LUMINAL_LIB_RUNTIME_CUDA_CONNECTION_H

#include "Card.h"

#include <mutex>

namespace luminal::runtime::cuda {

/// An object of the driver, which keeps its context alive.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;
/// Device memory. Where there are no bytes, the address is 0.
using Allocation = std::shared_ptr<const Address>;

/// Several threads may use it at once. It leaves each thread's current context
/// as it found it.
class Connection : public std::enable_shared_from_this<Connection> {
public:
  static Result<std::shared_ptr<Connection>> open(const Card &card);
  Connection(const Card &card, Context context)
      : api(card.api), description(card.description), handle(card.handle),
        context(context) {}
  Connection(const Connection &) = delete;
  Connection &operator=(const Connection &) = delete;
  ~Connection();

  /// Calls a function that gives a `Code`, with the context current.
  template <typename Function, typename... Arguments>
  Status call(std::string_view action, Function function,
              Arguments... arguments) const {
    if (api.isInherited())
      return Error{kInherited};
    Code code = api.cuCtxPushCurrent_v2(context);
    if (code == Code::Success) {
      code = function(arguments...);
      Context popped = nullptr;
      api.cuCtxPopCurrent_v2(&popped);
    }
    return code == Code::Success ? Status() : api.toError(code, action);
  }

  /// Sets `object` to what `function` makes of the arguments.
  template <typename Handle, typename Function, typename... Arguments>
  Status create(std::string_view action, Owned<Handle> &object,
                Code (*destroy)(Handle), Function function,
                Arguments... arguments) const {
    Handle made = nullptr;
    Status status = call(action, function, &made, arguments...);
    if (status)
      object = {made, [self = shared_from_this(), destroy](Handle owned) {
                  (void)self->call("", destroy, owned);
                }};
    return status;
  }

  /// `what` names the memory in an error.
  Result<Allocation> allocate(size_t bytes, std::string_view what) const;
  /// A tensor with the elements of `value`, or with zeros.
  Result<Allocation> store(const TensorType &type, const Tensor *value) const;

  // These work on `stream`, and return when it is done.
  Status fill(Address address, size_t bytes, uint8_t value) const;
  Status read(Address address, std::span<std::byte> to) const;
  Status finish(std::string_view action) const;

  /// Puts on `stream` what pushes all other data out of the L2 cache.
  Status flushCache();

  const Api api;
  const CudaDescription description;
  /// It does not wait for the default stream, nor that for it.
  Stream stream = nullptr;

private:
  int handle;
  Context context;
  std::mutex flushMutex;
  Address flushed = 0;
};

} // namespace luminal::runtime::cuda

#endif
