// The driver's entry points for the device, its context, modules and tensor
// maps. Names, numbers and layouts are those of cuda.h.

#include "Bulk.h"
#include "Device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

using namespace ptx;

static Result onDevice(int ordinal, const std::function<void(Device &)> &body) {
  return guard([&](Device &device) {
    device.expectStarted();
    if (ordinal)
      throw Error{InvalidDevice};
    body(device);
  });
}

static int getDriverVersion() {
  const char *version = std::getenv("LUMINAL_SIMULATED_DRIVER");
  return version && *version ? std::strtol(version, nullptr, 10) : 13000;
}

static void checkHeader(const Source &source, const Card &card) {
  int driver = getDriverVersion();
  // CUDA 12.4 brought PTX 8.4, and so on.
  if (int(source.version) > (driver / 1000 - 4) * 10 + driver % 1000 / 10)
    throw Error{UnsupportedPtxVersion, "the .version is newer than the driver"};
  if (source.target > card.capability ||
      (source.isArchSpecific && source.target != card.capability))
    throw Error{InvalidPtx,
                std::string("the .target does not run on a ") + card.name};
  unsigned first = source.isArchSpecific ? 80
                   : source.target >= 89 ? 78
                   : source.target >= 86 ? 71
                   : source.target >= 80 ? 70
                   : source.target >= 75 ? 63
                                         : 0;
  if (source.version < first)
    throw Error{InvalidPtx, "the .version is older than the .target"};
}

static Module *load(Context &context, const char *text) {
  const Card &card = Device::get().card;
  expect(text, "the module is null");
  auto module = std::make_shared<Module>(Module{text});
  module->source = parse(module->text);
  checkHeader(module->source, card);
  for (Variable &variable : module->source.variables) {
    if (variable.space != Space::Global)
      continue;
    variable.initial.resize(std::max<uint64_t>(variable.bytes, 1));
    uint64_t address = context.heap.allocate(variable.initial.size());
    context.heap.write(address, variable.initial.data(),
                       variable.initial.size());
    module->globals[variable.name] = address;
  }
  std::vector<std::shared_ptr<Function>> functions;
  for (const Entry &entry : module->source.entries) {
    Kernel kernel = decode(module->source, entry, module->globals);
    if (kernel.staticSharedBytes > card.getBlockSharedBytes() ||
        kernel.localBytes > 512 << 10 ||
        kernel.parameterBytes > (module->source.version >= 81 ? 32764 : 4352))
      throw Error{InvalidPtx, "kernel " + std::string(entry.name) +
                                  " has too many bytes of shared or local "
                                  "memory, or of parameters"};
    unsigned limit = 49152 - std::min(kernel.staticSharedBytes, 49152U);
    functions.push_back(
        std::make_shared<Function>(Function{std::move(kernel), limit}));
  }
  for (const auto &function : functions)
    module->functions[function->kernel.entry->name] =
        context.functions.add(function);
  return context.modules.add(module);
}

// NOLINTBEGIN(readability-identifier-naming)

ENTRY_POINT cuGetErrorName(int result, const char **name) {
  static const std::map<int, const char *> names = {
      {Success, "CUDA_SUCCESS"},
      {InvalidValue, "CUDA_ERROR_INVALID_VALUE"},
      {OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
      {NotInitialized, "CUDA_ERROR_NOT_INITIALIZED"},
      {NoDevice, "CUDA_ERROR_NO_DEVICE"},
      {InvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
      {InvalidImage, "CUDA_ERROR_INVALID_IMAGE"},
      {InvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
      {InvalidPtx, "CUDA_ERROR_INVALID_PTX"},
      {UnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
      {InvalidHandle, "CUDA_ERROR_INVALID_HANDLE"},
      {IllegalState, "CUDA_ERROR_ILLEGAL_STATE"},
      {NotFound, "CUDA_ERROR_NOT_FOUND"},
      {NotReady, "CUDA_ERROR_NOT_READY"},
      {IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {LaunchOutOfResources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
      {LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT"},
      {IllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION"},
      {MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS"},
      {LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"},
      {NotSupported, "CUDA_ERROR_NOT_SUPPORTED"},
      {CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"},
      {CaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"},
      {CaptureIsolation, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION"}};
  auto found = names.find(result);
  *name = found == names.end() ? nullptr : found->second;
  return *name ? Success : InvalidValue;
}

/// For a kernel's fault, the simulator's report of it.
ENTRY_POINT cuGetErrorString(int result, const char **text) {
  Result known = cuGetErrorName(result, text);
  guard([&](Device &device) {
    if (device.context && device.context->fault &&
        device.context->fault->result == result)
      *text = device.context->fault->message.c_str();
  });
  return known;
}

ENTRY_POINT cuInit(unsigned flags) {
  return guard([&](Device &device) {
    expect(!flags, "cuInit takes no flags");
    if (!device.retains)
      device.reset();
    device.process = getpid();
  });
}

ENTRY_POINT cuDriverGetVersion(int *version) {
  *version = getDriverVersion();
  return Success;
}

ENTRY_POINT cuDeviceGetCount(int *count) {
  return onDevice(0, [&](Device &) { *count = 1; });
}

ENTRY_POINT cuDeviceGet(int *handle, int ordinal) {
  return onDevice(ordinal, [&](Device &) { *handle = 0; });
}

ENTRY_POINT cuDeviceGetName(char *name, int size, int ordinal) {
  return onDevice(ordinal, [&](Device &device) {
    std::snprintf(name, size, "%s", device.card.name);
  });
}

ENTRY_POINT cuDeviceTotalMem_v2(size_t *bytes, int ordinal) {
  return onDevice(ordinal, [&](Device &device) { *bytes = device.card.bytes; });
}

ENTRY_POINT cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
  return onDevice(ordinal, [&](Device &device) {
    const Card &card = device.card;
    std::map<int, int> values = {{1, 1024},
                                 {2, 1024},
                                 {3, 1024},
                                 {4, 64}, // threads of a block
                                 {5, INT32_MAX},
                                 {6, 65535},
                                 {7, 65535}, // blocks of a grid
                                 {8, 49152}, // shared bytes, unasked
                                 {9, 65536}, // constant bytes
                                 {10, 32},   // lanes
                                 {12, 65536},
                                 {82, 65536}, // registers
                                 {13, card.kilohertz},
                                 {16, card.cores},
                                 {36, card.memoryKilohertz},
                                 {37, card.busBits},
                                 {38, card.l2Bytes},
                                 {39, card.coreThreads},
                                 {75, card.capability / 10},
                                 {76, card.capability % 10},
                                 {81, card.coreSharedBytes},
                                 {97, card.getBlockSharedBytes()},
                                 {106, card.coreBlocks},
                                 {111, card.reservedSharedBytes}};
    expect(values.contains(attribute),
           "the simulator does not know this attribute");
    *value = values[attribute];
  });
}

ENTRY_POINT cuDevicePrimaryCtxRetain(void **context, int ordinal) {
  return onDevice(ordinal, [&](Device &device) {
    ++device.retains;
    *context = &device;
  });
}

ENTRY_POINT cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return onDevice(ordinal, [](Device &device) {
    if (!device.retains)
      throw Error{InvalidContext,
                  "the context is released more often than retained"};
    // A fault lasts as long as the process, unless the context is reset.
    if (!--device.retains) {
      std::optional<Error> fault = device.context->fault;
      device.context = std::make_unique<Context>();
      device.context->fault = fault;
    }
  });
}

ENTRY_POINT cuDevicePrimaryCtxReset_v2(int ordinal) {
  return onDevice(ordinal, [](Device &device) { device.reset(); });
}

ENTRY_POINT cuCtxPushCurrent_v2(void *context) {
  return onDevice(0, [&](Device &device) {
    if (context != &device)
      throw Error{InvalidContext, "this is not the primary context"};
    getContextStack().push_back(context);
  });
}

ENTRY_POINT cuCtxPopCurrent_v2(void **context) {
  return onDevice(0, [&](Device &device) {
    if (getContextStack().empty())
      throw Error{InvalidContext};
    getContextStack().pop_back();
    if (context)
      *context = &device;
  });
}

ENTRY_POINT cuCtxSetCurrent(void *context) {
  Result popped =
      getContextStack().empty() ? Success : cuCtxPopCurrent_v2(nullptr);
  return context ? cuCtxPushCurrent_v2(context) : popped;
}

ENTRY_POINT cuCtxGetCurrent(void **context) {
  return onDevice(0, [&](Device &device) {
    *context = getContextStack().empty() ? nullptr : &device;
  });
}

ENTRY_POINT cuModuleLoadDataEx(Module **module, const void *image,
                               unsigned count, int *options, void **values) {
  constexpr int errorLog = 5, errorLogSize = 6;
  return inContext([&](Context &context) {
    try {
      *module = load(context, static_cast<const char *>(image));
    } catch (const Error &error) {
      unsigned log = std::find(options, options + count, errorLog) - options;
      unsigned size =
          std::find(options, options + count, errorLogSize) - options;
      if (log == count || size == count)
        throw;
      std::snprintf(static_cast<char *>(values[log]),
                    uint32_t(uintptr_t(values[size])), "%s",
                    error.message.c_str());
      throw Error{error.result};
    }
  });
}

ENTRY_POINT cuModuleLoadData(Module **module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

ENTRY_POINT cuModuleUnload(Module *handle) {
  return inContext([&](Context &context) {
    std::shared_ptr<Module> module = context.modules.get(handle);
    context.synchronise();
    for (auto [name, function] : module->functions)
      context.functions.remove(function);
    for (auto [name, address] : module->globals)
      context.heap.free(address);
    context.modules.remove(handle);
  });
}

ENTRY_POINT cuModuleGetFunction(Function **function, Module *module,
                                const char *name) {
  return inContext([&](Context &context) {
    if (!context.modules.get(module)->functions.contains(name))
      throw Error{NotFound};
    *function = module->functions[name];
  });
}

ENTRY_POINT cuFuncGetAttribute(int *value, int attribute, Function *function) {
  return inContext([&](Context &context) {
    const Kernel &kernel = context.functions.get(function)->kernel;
    std::map<int, int> values = {
        {0, getMaxThreads(*kernel.entry)},
        {1, kernel.staticSharedBytes},
        {3, kernel.localBytes},
        {4, std::min(getRegisterLimit(*kernel.entry),
                     65536 / getMaxThreads(*kernel.entry))},
        {8, function->dynamicSharedLimit}};
    expect(values.contains(attribute),
           "the simulator does not know this attribute");
    *value = values[attribute];
  });
}

ENTRY_POINT cuFuncSetAttribute(Function *function, int attribute, int value) {
  return inContext([&](Context &context) {
    const Kernel &kernel = context.functions.get(function)->kernel;
    expect(attribute == 8, "the simulator does not know this attribute");
    expect(value >= 0 && value + kernel.staticSharedBytes <=
                             Device::get().card.getBlockSharedBytes(),
           "the card has less shared memory");
    function->dynamicSharedLimit = value;
  });
}

ENTRY_POINT cuTensorMapEncodeTiled(void *encoded, unsigned type, uint32_t rank,
                                   void *address, const uint64_t *extents,
                                   const uint64_t *strides, const uint32_t *box,
                                   const uint32_t *steps, unsigned interleave,
                                   unsigned swizzle, unsigned promotion,
                                   unsigned fill) {
  return inContext([&](Context &) {
    // u8, u16, u32, s32, u64, s64, f16, f32, f64, bf16 and f32 without
    // subnormals.
    constexpr std::array<uint64_t, 11> sizes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4};
    if (Device::get().card.capability < 90 || type >= sizes.size() ||
        interleave || swizzle > 3)
      throw Error{NotSupported,
                  "the card or the simulator does not know this tensor map"};
    expect(uintptr_t(encoded) % 64 == 0 && uintptr_t(address) % 16 == 0,
           "a tensor map or its tensor is misaligned");
    expect(rank >= 1 && rank <= 5, "a tensor map's rank is not 1 to 5");
    expect(promotion <= 3 && fill <= (type >= 6),
           "a tensor map's promotion or fill is invalid");
    TensorMap map{.address = uintptr_t(address),
                  .strides = {sizes[type]},
                  .box = {1, 1, 1, 1, 1},
                  .steps = {1, 1, 1, 1, 1},
                  .rank = uint8_t(rank),
                  .swizzleBytes = uint8_t(swizzle ? 16 << swizzle : 0),
                  .fillsWithNan = fill != 0};
    for (unsigned i = 0; i < rank; ++i) {
      expect(extents[i] - 1 <= UINT32_MAX,
             "a tensor map's extent is not 1 to 2^32");
      expect(box[i] - 1 < 256 && steps[i] - 1 < 8,
             "a box's side is not 1 to 256, or its step not 1 to 8");
      expect(!i || (strides[i - 1] % 16 == 0 && !(strides[i - 1] >> 40)),
             "a tensor map's stride is not a multiple of 16 below 2^40");
      map.lastIndices[i] = extents[i] - 1;
      map.box[i] = box[i];
      map.steps[i] = steps[i];
      map.strides[i] = i ? strides[i - 1] : sizes[type];
    }
    expect(box[0] * sizes[type] % 16 == 0 &&
               (!swizzle || box[0] * sizes[type] <= map.swizzleBytes),
           "a box's row is not a multiple of 16 bytes, or is wider than its "
           "swizzle");
    std::memset(encoded, 0, 128);
    std::memcpy(encoded, &map, sizeof(map));
  });
}

// NOLINTEND(readability-identifier-naming)
