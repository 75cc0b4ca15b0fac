#include "Borrowed.h"

#include "Elements.h"
#include "Errors.h"

#include <cstring>

namespace luminal::python {
namespace {

using dlpack::DeviceType;
using runtime::Error;
using runtime::Result;
using runtime::Tensor;
using namespace nb::literals;

/// What a type of tensor offers.
struct Library {
  /// Held, so that no other type gets its address.
  nb::handle type;
  const dlpack::ExchangeApi *api = nullptr;
  /// PyTorch can negate a view lazily, which DLPack does not show.
  bool negatesLazily = false;
  /// NumPy's arrays need not be asked where they lie.
  bool isOnHost = false;
};

Library inspect(nb::handle type) {
  Library library{type, nullptr, nb::hasattr(type, "is_neg"),
                  type.is(nb::module_::import_("numpy").attr("ndarray"))};
  nb::object capsule =
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::ExchangeApi::kCapsule))
    library.api = static_cast<const dlpack::ExchangeApi *>(
        PyCapsule_GetPointer(capsule.ptr(), dlpack::ExchangeApi::kCapsule));
  while (library.api && library.api->version.major != dlpack::Version().major)
    library.api = library.api->older;
  return library;
}

Library libraryOf(nb::handle object) {
  constexpr size_t kMostRemembered = 32;
  static std::vector<Library> known;
  for (const Library &library : known)
    if (library.type.is(object.type()))
      return library;
  Library library = inspect(object.type());
  if (known.size() < kMostRemembered) {
    library.type.inc_ref();
    known.push_back(library);
  }
  return library;
}

bool isOnCard(DeviceType type) {
  return type == DeviceType::Cuda || type == DeviceType::CudaManaged;
}

struct View {
  dlpack::Tensor tensor;
  uint64_t flags = 0;
  nb::object owner;
};

View viewThrough(const dlpack::ExchangeApi &api, nb::handle object, Use use) {
  if (api.view && use != Use::Keep) {
    View view{.owner = nb::borrow(object)};
    if (api.view(object.ptr(), &view.tensor) != 0)
      throw nb::python_error();
    return view;
  }
  dlpack::Managed *managed = nullptr;
  if (api.share(object.ptr(), &managed) != 0)
    throw nb::python_error();
  nb::capsule owner(managed, [](void *pointer) noexcept {
    if (auto *owned = static_cast<dlpack::Managed *>(pointer); owned->deleter)
      owned->deleter(owned);
  });
  return {managed->tensor, managed->flags, owner};
}

template <typename Managed>
const Managed *contentsOf(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), Managed::kCapsule))
    return nullptr;
  return static_cast<const Managed *>(
      PyCapsule_GetPointer(capsule.ptr(), Managed::kCapsule));
}

/// The capsule stays unconsumed, so that it frees the tensor itself.
View viewThroughCapsule(nb::handle object, bool isOnHost, Stream stream) {
  nb::object streamNumber = nb::none();
  if (!isOnHost && isOnCard(static_cast<DeviceType>(nb::cast<int32_t>(
                       nb::int_(object.attr("__dlpack_device__")()[0])))))
    streamNumber = nb::int_(stream ? reinterpret_cast<uintptr_t>(stream)
                                   : dlpack::kDefaultStream);
  nb::object capsule, method = object.attr("__dlpack__");
  try {
    capsule = method("stream"_a = streamNumber,
                     "max_version"_a = nb::make_tuple(1, 0));
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
    capsule = method("stream"_a = streamNumber);
  }
  if (const auto *legacy = contentsOf<dlpack::LegacyManaged>(capsule))
    return {legacy->tensor, 0, capsule};
  const auto *managed = contentsOf<dlpack::Managed>(capsule);
  if (!managed || managed->version.major != dlpack::Version().major)
    throw Failure("its __dlpack__ gives no tensor of DLPack 1");
  return {managed->tensor, managed->flags, capsule};
}

/// NumPy exports neither scalars, `bfloat16`, another byte order nor strides
/// that are no whole elements.
View viewOfNumpy(nb::handle object, Use use) {
  nb::module_ numpy = nb::module_::import_("numpy");
  nb::object array = numpy.attr("asarray")(object), type = array.attr("dtype");
  bool isBF16 = type.attr("type").attr("__name__").equal(nb::str("bfloat16"));
  if (isBF16)
    array = array.attr("view")("uint16");
  if (use != Use::Write)
    array = numpy.attr("asarray")(
        array, array.attr("dtype").attr("newbyteorder")("="), "C");
  View view = viewThroughCapsule(array, /*isOnHost=*/true, nullptr);
  if (isBF16)
    view.tensor.type.kind = dlpack::Kind::BFloat;
  return view;
}

bool isNumpy(nb::handle object, const char *kind) {
  return nb::isinstance(object, nb::module_::import_("numpy").attr(kind));
}

View viewOf(nb::handle given, Use use, Stream stream) {
  Library library = libraryOf(given);
  nb::object object = nb::borrow(given);
  if (library.negatesLazily) {
    if (object.attr("is_neg")().is(Py_True)) {
      if (use == Use::Write)
        throw Failure("it is a negated view");
      object = object.attr("resolve_neg")();
    }
    // An assignment to `data` would free the elements of the tensor itself.
    if (use == Use::Keep || !library.api)
      object = object.attr("detach")();
  }
  if (library.api)
    return viewThrough(*library.api, object, use);
  if (!library.isOnHost && !nb::hasattr(object, "__dlpack__")) {
    if (use != Use::Write && isNumpy(object, "generic"))
      return viewOfNumpy(object, use);
    throw Failure("it is a " + std::string(nb::inst_name(object).c_str()) +
                  ", and not a NumPy array or a DLPack tensor");
  }
  try {
    return viewThroughCapsule(object, library.isOnHost, stream);
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_BufferError) || !isNumpy(object, "ndarray"))
      throw;
  }
  return viewOfNumpy(object, use);
}

bool isDense(const dlpack::Tensor &tensor) {
  int64_t step = 1;
  for (int32_t d = tensor.rank; tensor.strides && d--; step *= tensor.shape[d])
    if (tensor.shape[d] != 1 && tensor.strides[d] != step)
      return false;
  return true;
}

/// Copies the elements from dimension `d` inward, and advances `to`.
template <size_t Width>
void gather(const dlpack::Tensor &tensor, int32_t d, const std::byte *from,
            std::byte *&to) {
  int64_t count = tensor.shape[d];
  int64_t step = tensor.strides[d] * static_cast<int64_t>(Width);
  if (d + 1 < tensor.rank) {
    for (int64_t i = 0; i < count; ++i)
      gather<Width>(tensor, d + 1, from + i * step, to);
    return;
  }
  std::byte *row = std::exchange(to, to + count * Width);
  if (tensor.strides[d] == 1)
    std::memcpy(row, from, count * Width);
  else
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(row + i * Width, from + i * step, Width);
}

Result<Borrowed> denseCopy(const dlpack::Tensor &tensor, const Tensor &source) {
  Result<Tensor> copy = Tensor::allocate(source.type());
  if (!copy)
    return Error{"cannot be copied: " + copy.error().message};
  std::byte *to = copy->data();
  size_t width = byteWidth(source.element());
  if (isDense(tensor))
    std::memcpy(to, source.data(), source.bytes());
  else
    (width == 1   ? gather<1>
     : width == 2 ? gather<2>
     : width == 4 ? gather<4>
                  : gather<8>)(tensor, 0, source.data(), to);
  return Borrowed{std::move(*copy)};
}

Result<Borrowed> interpret(View view, Use use) {
  const dlpack::Tensor &tensor = view.tensor;
  std::optional<runtime::ElementType> element = elementOf(tensor.type);
  if (!element)
    return Error{"has elements that no program takes (DLPack type code " +
                 std::to_string(static_cast<int>(tensor.type.kind)) + " of " +
                 std::to_string(tensor.type.bits) + " bits)"};
  DeviceType place = tensor.device.type;
  if (!isOnCard(place) && place != DeviceType::Cpu &&
      place != DeviceType::CudaHost)
    return Error{"lies neither on the host nor on a CUDA device"};
  runtime::TensorType type{*element,
                           {tensor.shape, tensor.shape + tensor.rank}};
  if (!type.isValid())
    return Error{"is beyond the limit of 2^62 bytes"};
  Borrowed borrowed{
      Tensor::borrow(std::move(type),
                     static_cast<std::byte *>(tensor.data) + tensor.byteOffset),
      isOnCard(place) ? std::optional(tensor.device.number) : std::nullopt,
      std::move(view.owner)};
  if (borrowed.tensor.numElements() == 0)
    return borrowed;
  if (!tensor.data)
    return Error{"has no memory for its elements"};
  if (use == Use::Write && view.flags & (dlpack::kReadOnly | dlpack::kIsCopy))
    return Error{"is read-only"};
  if (isDense(tensor) && borrowed.address() % byteWidth(*element) == 0)
    return borrowed;
  if (use == Use::Write || borrowed.card)
    return Error{isDense(tensor) ? "is not aligned to its elements"
                                 : "is not contiguous"};
  return denseCopy(tensor, borrowed.tensor);
}

} // namespace

Result<Borrowed> borrow(nb::handle object, Use use, Stream stream) {
  try {
    return interpret(viewOf(object, use, stream), use);
  } catch (const Failure &failure) {
    return Error{std::string("cannot be used: ") + failure.what()};
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    std::string reason = nb::str(error.value()).c_str();
    return Error{"cannot be used: " + reason.substr(0, reason.find('\n'))};
  }
}

std::optional<Stream> currentStreamOf(nb::handle object) {
  const dlpack::ExchangeApi *api = libraryOf(object).api;
  if (!api)
    return std::nullopt;
  dlpack::Device device;
  try {
    device = viewThrough(*api, object, Use::Read).tensor.device;
  } catch (nb::python_error &) {
    // `borrow` says which tensor it is.
    return std::nullopt;
  }
  if (!isOnCard(device.type))
    return std::nullopt;
  void *stream = nullptr;
  if (api->currentStream(device.type, device.number, &stream) != 0)
    throw nb::python_error();
  return static_cast<Stream>(stream);
}

Stream toStream(nb::handle stream) {
  nb::object address = nb::borrow(stream);
  if (!nb::isinstance<nb::int_>(stream))
    address = nb::hasattr(stream, "__cuda_stream__")
                  ? nb::object(stream.attr("__cuda_stream__")()[1])
                  : nb::getattr(stream, "cuda_stream", nb::none());
  uintptr_t number = 0;
  if (!nb::try_cast(address, number))
    throw Failure("the stream should be a CUDA stream or its address, not " +
                  std::string(nb::repr(stream).c_str()));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Stream>(number);
}

} // namespace luminal::python
