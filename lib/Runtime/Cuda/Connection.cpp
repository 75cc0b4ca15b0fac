#include "Connection.h"

namespace luminal::runtime::cuda {

/// The L2 cache does not replace strictly the oldest line, so a flush writes
/// this many times its size.
constexpr size_t kFlushFactor = 2;

Result<std::shared_ptr<Connection>> Connection::open(const Card &card) {
  std::string action = "open '" + card.description.name + "'";
  Context context = nullptr;
  if (Code code = card.api.cuDevicePrimaryCtxRetain(&context, card.handle);
      code != Code::Success)
    return card.api.toError(code, action);
  auto connection = std::make_shared<Connection>(card, context);
  if (Status status = connection->call(action, card.api.cuStreamCreate,
                                       &connection->stream, kNonBlockingStream);
      !status)
    return status.error();
  return connection;
}

Connection::~Connection() {
  if (api.isInherited())
    return;
  if (flushed)
    (void)call("", api.cuMemFree_v2, flushed);
  if (stream)
    (void)call("", api.cuStreamDestroy_v2, stream);
  api.cuDevicePrimaryCtxRelease_v2(handle);
}

Result<Allocation> Connection::allocate(size_t bytes,
                                        std::string_view what) const {
  if (bytes == 0)
    return std::make_shared<Address>(0);
  Address address = 0;
  if (Status status = call("allocate " + std::string(what) + " of " +
                               std::to_string(bytes) + " bytes",
                           api.cuMemAlloc_v2, &address, bytes);
      !status)
    return status.error();
  return Allocation(new Address(address),
                    [self = shared_from_this()](const Address *owned) {
                      (void)self->call("", self->api.cuMemFree_v2, *owned);
                      delete owned;
                    });
}

Result<Allocation> Connection::store(const TensorType &type,
                                     const Tensor *value) const {
  if (!type.isValid())
    return Error{"a tensor of " + type.toString() +
                 " does not fit in the device's memory"};
  Result<Allocation> allocation = allocate(type.bytes(), "a tensor");
  if (!allocation || type.bytes() == 0)
    return allocation;
  constexpr std::string_view kAction = "copy a tensor to the device";
  Status status = value ? call(kAction, api.cuMemcpyHtoDAsync_v2, **allocation,
                               value->data(), type.bytes(), stream)
                        : fill(**allocation, type.bytes(), 0);
  if (status && value)
    status = finish(kAction);
  if (!status)
    return status.error();
  return allocation;
}

Status Connection::fill(Address address, size_t bytes, uint8_t value) const {
  constexpr std::string_view kAction = "fill device memory";
  Status status = bytes == 0 ? Status()
                             : call(kAction, api.cuMemsetD8Async, address,
                                    value, bytes, stream);
  return status ? finish(kAction) : status;
}

Status Connection::read(Address address, std::span<std::byte> to) const {
  constexpr std::string_view kAction = "copy a tensor from the device";
  Status status = to.empty() ? Status()
                             : call(kAction, api.cuMemcpyDtoHAsync_v2,
                                    to.data(), address, to.size(), stream);
  return status ? finish(kAction) : status;
}

Status Connection::finish(std::string_view action) const {
  return call(action, api.cuStreamSynchronize, stream);
}

Status Connection::flushCache() {
  size_t bytes = kFlushFactor * description.l2Bytes;
  std::scoped_lock lock(flushMutex);
  return call("flush the L2 cache", [&] {
    Code code = flushed ? Code::Success : api.cuMemAlloc_v2(&flushed, bytes);
    return code == Code::Success
               ? api.cuMemsetD8Async(flushed, 0, bytes, stream)
               : code;
  });
}

} // namespace luminal::runtime::cuda
