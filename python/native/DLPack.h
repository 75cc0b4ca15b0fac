// The binary layout of DLPack 1, as far as this module uses it.

#ifndef LUMINAL_PYTHON_DLPACK_H
#define LUMINAL_PYTHON_DLPACK_H

#include <cstdint>

namespace luminal::python::dlpack {

struct Version {
  uint32_t major = 1, minor = 0;
};

// NOLINTNEXTLINE(performance-enum-size): the layout is fixed.
enum class DeviceType : int32_t {
  Cpu = 1,
  Cuda = 2,
  CudaHost = 3,
  CudaManaged = 13
};

struct Device {
  DeviceType type = DeviceType::Cpu;
  int32_t number = 0;
};

enum class Kind : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Bool = 6
};

struct DataType {
  Kind kind = Kind::Float;
  uint8_t bits = 0;
  uint16_t lanes = 1;

  bool operator==(const DataType &) const = default;
};

struct Tensor {
  void *data = nullptr;
  Device device;
  int32_t rank = 0;
  DataType type;
  int64_t *shape = nullptr;
  /// In elements. Null means dense and row-major.
  int64_t *strides = nullptr;
  uint64_t byteOffset = 0;
};

/// In a capsule of either kind. Whoever takes it out renames the capsule, and
/// must call `deleter`.
struct Managed {
  static constexpr const char *kCapsule = "dltensor_versioned";
  Version version;
  void *context = nullptr;
  void (*deleter)(Managed *) = nullptr;
  uint64_t flags = 0;
  Tensor tensor;
};
struct LegacyManaged {
  static constexpr const char *kCapsule = "dltensor";
  Tensor tensor;
  void *context = nullptr;
  void (*deleter)(LegacyManaged *) = nullptr;
};

constexpr uint64_t kReadOnly = 1, kIsCopy = 2;

/// What `__dlpack__` calls CUDA's default stream.
constexpr uintptr_t kDefaultStream = 1;

/// A type's `__dlpack_c_exchange_api__`. No function synchronises a stream.
/// Each gives 0, or else has set a Python exception.
struct ExchangeApi {
  static constexpr const char *kCapsule = "dlpack_exchange_api";
  Version version;
  const ExchangeApi *older;
  void *allocate;
  int (*share)(void *object, Managed **out);
  int (*adopt)(Managed *tensor, void **object);
  /// May be null. The result is valid only until Python code runs.
  int (*view)(void *object, Tensor *out);
  int (*currentStream)(DeviceType type, int32_t number, void **out);
};

} // namespace luminal::python::dlpack

#endif
