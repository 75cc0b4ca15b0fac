// Holds the runtime's own declarations of CUDA's driver API to NVIDIA's header.

#include "Runtime/Cuda/Api.h"

#include <gmock/gmock.h>

#if __has_include(<cuda.h>)
// Without this, the header hides the older forms that the library exports.
#define __CUDA_API_VERSION_INTERNAL // NOLINT(bugprone-reserved-identifier)
#include <cuda.h>
#endif

namespace luminal::runtime::cuda {
namespace {

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000

/// Our name for each of NVIDIA's types.
template <typename T>
struct Ours {
  using Type = T;
};
template <typename T>
struct Ours<T *> {
  using Type = Ours<T>::Type *;
};
template <typename T>
struct Ours<const T> {
  using Type = const Ours<T>::Type;
};
template <typename Result, typename... Arguments>
struct Ours<Result(Arguments...)> {
  using Type = Ours<Result>::Type(typename Ours<Arguments>::Type...);
};
#define LUMINAL_SAME_AS(theirs, ours)                                          \
  template <>                                                                  \
  struct Ours<theirs> {                                                        \
    static_assert(sizeof(theirs) == sizeof(ours) &&                            \
                  alignof(theirs) <= alignof(ours));                           \
    using Type = ours;                                                         \
  }
LUMINAL_SAME_AS(CUresult, Code);
LUMINAL_SAME_AS(CUdevice_attribute, DeviceAttribute);
LUMINAL_SAME_AS(CUfunction_attribute, FunctionAttribute);
LUMINAL_SAME_AS(CUjit_option, JitOption);
LUMINAL_SAME_AS(CUstreamCaptureStatus, Capture);
LUMINAL_SAME_AS(CUDA_KERNEL_NODE_PARAMS_v2, KernelNode);
LUMINAL_SAME_AS(CUtensorMap, EncodedMap);
LUMINAL_SAME_AS(CUtensorMapDataType, MapElement);
LUMINAL_SAME_AS(CUtensorMapInterleave, MapInterleave);
LUMINAL_SAME_AS(CUtensorMapSwizzle, MapSwizzle);
LUMINAL_SAME_AS(CUtensorMapL2promotion, MapPromotion);
LUMINAL_SAME_AS(CUtensorMapFloatOOBfill, MapFill);

TEST(CudaApi, FunctionsHaveTheHeadersTypes) {
#define LUMINAL_COMPARE(name, ...)                                             \
  EXPECT_TRUE(                                                                 \
      (std::is_same_v<Ours<decltype(&::name)>::Type, decltype(Api::name)>))    \
      << #name;
  LUMINAL_CUDA_FUNCTIONS(LUMINAL_COMPARE)
}

TEST(CudaApi, AKernelNodeHasTheHeadersLayout) {
  using Theirs = CUDA_KERNEL_NODE_PARAMS_v2;
  EXPECT_EQ(offsetof(KernelNode, function), offsetof(Theirs, func));
  EXPECT_EQ(offsetof(KernelNode, grid), offsetof(Theirs, gridDimX));
  EXPECT_EQ(offsetof(KernelNode, block), offsetof(Theirs, blockDimX));
  EXPECT_EQ(offsetof(KernelNode, sharedBytes),
            offsetof(Theirs, sharedMemBytes));
  EXPECT_EQ(offsetof(KernelNode, parameters), offsetof(Theirs, kernelParams));
  EXPECT_EQ(offsetof(KernelNode, extra), offsetof(Theirs, extra));
  EXPECT_EQ(offsetof(KernelNode, kernel), offsetof(Theirs, kern));
  EXPECT_EQ(offsetof(KernelNode, context), offsetof(Theirs, ctx));
}

TEST(CudaApi, ConstantsHaveTheHeadersValues) {
  auto same = [](auto ours, auto theirs) {
    EXPECT_EQ(static_cast<uint32_t>(ours), static_cast<uint32_t>(theirs));
  };
  same(Code::Success, CUDA_SUCCESS);
  same(Code::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  same(Code::StubLibrary, CUDA_ERROR_STUB_LIBRARY);
  same(Code::NoDevice, CUDA_ERROR_NO_DEVICE);
  same(Code::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  same(Code::IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
  same(Code::LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT);
  same(Code::FirstHardwareFault, CUDA_ERROR_HARDWARE_STACK_ERROR);
  same(Code::LastHardwareFault, CUDA_ERROR_LAUNCH_FAILED);

  using enum DeviceAttribute;
  same(GroupThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  same(GridX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  same(GridY, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
  same(GridZ, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
  same(Kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  same(Cores, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  same(MemoryKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  same(MemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  same(L2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  same(CoreThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  same(Major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  same(Minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  same(CoreSharedBytes,
       CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  same(CoreRegisters, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  same(GroupSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  same(CoreGroups, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  same(ReservedSharedBytes,
       CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);

  same(FunctionAttribute::Threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  same(FunctionAttribute::DynamicSharedBytes,
       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  same(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  same(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  same(Capture::None, CU_STREAM_CAPTURE_STATUS_NONE);
  same(Capture::Active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  same(Capture::Invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  same(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
  same(kUntimedEvent, CU_EVENT_DISABLE_TIMING);
  same(kSetCaptureDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES);

  same(MapElement::U8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  same(MapElement::U16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  same(MapElement::U32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  same(MapElement::U64, CU_TENSOR_MAP_DATA_TYPE_UINT64);
  same(MapInterleave::None, CU_TENSOR_MAP_INTERLEAVE_NONE);
  same(MapSwizzle::None, CU_TENSOR_MAP_SWIZZLE_NONE);
  same(MapSwizzle::Bytes32, CU_TENSOR_MAP_SWIZZLE_32B);
  same(MapSwizzle::Bytes64, CU_TENSOR_MAP_SWIZZLE_64B);
  same(MapSwizzle::Bytes128, CU_TENSOR_MAP_SWIZZLE_128B);
  same(MapPromotion::Bytes128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  same(MapFill::Zero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

#else

TEST(CudaApi, MatchesTheHeader) {
  GTEST_SKIP() << "there is no cuda.h of CUDA 12 or later";
}

#endif

} // namespace
} // namespace luminal::runtime::cuda
