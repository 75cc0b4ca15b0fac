// The part of CUDA's driver API that is in use. It is declared here and looked
// up at run time, so that neither building nor running needs a toolkit.
// test/unit/Runtime/CudaApiTest.cpp holds it to NVIDIA's cuda.h.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_API_H
#define LUMINAL_LIB_RUNTIME_CUDA_API_H

#include "Luminal/Runtime/Result.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUkern_st;
struct CUmod_st;
struct CUstream_st;

namespace luminal::runtime::cuda {

/// CUDA 12.0, the first with tensor maps and with PTX 8.0.
constexpr int kOldestDriver = 12000;

using Address = unsigned long long;
using Context = CUctx_st *;
using Event = CUevent_st *;
using Function = CUfunc_st *;
using Graph = CUgraph_st *;
using GraphExec = CUgraphExec_st *;
using Node = CUgraphNode_st *;
using Module = CUmod_st *;
using Stream = CUstream_st *;

enum class Code : uint32_t {
  Success = 0,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  UnsupportedPtxVersion = 222,
  // The faults of kernels. Each is sticky: every later call gives it too.
  IllegalAddress = 700,
  LaunchTimeout = 702,
  FirstHardwareFault = 714,
  LastHardwareFault = 719
};

enum class DeviceAttribute : uint32_t {
  GroupThreads = 1,
  GridX = 5,
  GridY = 6,
  GridZ = 7,
  Kilohertz = 13,
  Cores = 16,
  MemoryKilohertz = 36,
  MemoryBusBits = 37,
  L2Bytes = 38,
  CoreThreads = 39,
  Major = 75,
  Minor = 76,
  CoreSharedBytes = 81,
  CoreRegisters = 82,
  GroupSharedBytes = 97,
  CoreGroups = 106,
  ReservedSharedBytes = 111
};

enum class FunctionAttribute : uint32_t { Threads = 0, DynamicSharedBytes = 8 };
enum class JitOption : uint32_t { ErrorLog = 5, ErrorLogBytes = 6 };
enum class Capture : uint32_t { None, Active, Invalidated };

constexpr unsigned kNonBlockingStream = 1, kUntimedEvent = 2,
                   kSetCaptureDependencies = 1;

struct KernelNode {
  Function function = nullptr;
  std::array<unsigned, 3> grid = {1, 1, 1}, block = {1, 1, 1};
  unsigned sharedBytes = 0;
  void **parameters = nullptr, **extra = nullptr;
  CUkern_st *kernel = nullptr;
  Context context = nullptr;
};

struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> opaque;
};
/// A copy needs only the width of its elements.
enum class MapElement : uint32_t { U8 = 0, U16 = 1, U32 = 2, U64 = 4 };
enum class MapInterleave : uint32_t { None };
enum class MapSwizzle : uint32_t { None, Bytes32, Bytes64, Bytes128 };
enum class MapPromotion : uint32_t { Bytes128 = 2 };
enum class MapFill : uint32_t { Zero };

// Each has the name that the library exports, and returns a `Code`.
// clang-format off
#define LUMINAL_CUDA_FUNCTIONS(X)                                              \
  X(cuCtxPopCurrent_v2, Context *)                                             \
  X(cuCtxPushCurrent_v2, Context)                                              \
  X(cuDeviceGet, int *, int)                                                   \
  X(cuDeviceGetAttribute, int *, DeviceAttribute, int)                         \
  X(cuDeviceGetCount, int *)                                                   \
  X(cuDeviceGetName, char *, int, int)                                         \
  X(cuDevicePrimaryCtxRelease_v2, int)                                         \
  X(cuDevicePrimaryCtxRetain, Context *, int)                                  \
  X(cuDeviceTotalMem_v2, size_t *, int)                                        \
  X(cuDriverGetVersion, int *)                                                 \
  X(cuEventCreate, Event *, unsigned)                                          \
  X(cuEventDestroy_v2, Event)                                                  \
  X(cuEventElapsedTime, float *, Event, Event)                                 \
  X(cuEventRecord, Event, Stream)                                              \
  X(cuEventSynchronize, Event)                                                 \
  X(cuFuncGetAttribute, int *, FunctionAttribute, Function)                    \
  X(cuFuncSetAttribute, Function, FunctionAttribute, int)                      \
  X(cuGetErrorName, Code, const char **)                                       \
  X(cuGraphAddEventRecordNode, Node *, Graph, const Node *, size_t, Event)     \
  X(cuGraphAddKernelNode_v2, Node *, Graph, const Node *, size_t,              \
    const KernelNode *)                                                        \
  X(cuGraphCreate, Graph *, unsigned)                                          \
  X(cuGraphDestroy, Graph)                                                     \
  X(cuGraphExecDestroy, GraphExec)                                             \
  X(cuGraphExecKernelNodeSetParams_v2, GraphExec, Node, const KernelNode *)    \
  X(cuGraphInstantiateWithFlags, GraphExec *, Graph, unsigned long long)       \
  X(cuGraphLaunch, GraphExec, Stream)                                          \
  X(cuInit, unsigned)                                                          \
  X(cuMemAlloc_v2, Address *, size_t)                                          \
  X(cuMemFree_v2, Address)                                                     \
  X(cuMemcpyDtoHAsync_v2, void *, Address, size_t, Stream)                     \
  X(cuMemcpyHtoDAsync_v2, Address, const void *, size_t, Stream)               \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Stream)                   \
  X(cuModuleGetFunction, Function *, Module, const char *)                     \
  X(cuModuleLoadDataEx, Module *, const void *, unsigned, JitOption *, void **)\
  X(cuModuleUnload, Module)                                                    \
  X(cuStreamCreate, Stream *, unsigned)                                        \
  X(cuStreamDestroy_v2, Stream)                                                \
  X(cuStreamGetCaptureInfo_v2, Stream, Capture *, uint64_t *, Graph *,         \
    const Node **, size_t *)                                                   \
  X(cuStreamSynchronize, Stream)                                               \
  X(cuStreamUpdateCaptureDependencies, Stream, Node *, size_t, unsigned)       \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                \
  X(cuTensorMapEncodeTiled, EncodedMap *, MapElement, uint32_t, void *,        \
    const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *,    \
    MapInterleave, MapSwizzle, MapPromotion, MapFill)
// clang-format on

struct Api {
  /// Opens and starts a driver, which then stays open.
  static Result<Api> open(const char *library);
  /// That of `libcuda.so.1`. It fails in the child of a process that had
  /// started the driver, since CUDA cannot go on there.
  static Result<Api> ofSystem();

  /// `cannot ACTION: REASON`.
  Error toError(Code code, std::string_view action) const;
  /// Whether this process is a fork of the one that started the driver.
  bool isInherited() const;

#define LUMINAL_DECLARE(name, ...) Code (*name)(__VA_ARGS__) = nullptr;
  // NOLINTNEXTLINE(readability-identifier-naming): the names are NVIDIA's.
  LUMINAL_CUDA_FUNCTIONS(LUMINAL_DECLARE)
#undef LUMINAL_DECLARE

  int version = 0;
  uint32_t forks = 0;
};

constexpr const char *kInherited =
    "CUDA was started before this process was forked, and cannot be used after "
    "that; fork before the first use, or start a new program";

/// `12.4` for 12040.
std::string versionName(int version);

} // namespace luminal::runtime::cuda

#endif
