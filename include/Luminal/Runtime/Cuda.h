// The facts of a CUDA device, and what its programs can do beyond any other's.

#ifndef LUMINAL_RUNTIME_CUDA_H
#define LUMINAL_RUNTIME_CUDA_H

#include "Luminal/Runtime/Driver.h"

/// What `CUstream` and `cudaStream_t` point to.
struct CUstream_st;

namespace luminal::runtime {

/// As the driver states them.
struct CudaDescription {
  std::string name;
  /// The compute capability.
  int32_t major = 0, minor = 0;
  /// The CUDA version that the driver supports: 12040 is 12.4.
  int32_t driverVersion = 0;

  /// Multiprocessors, and what the blocks on each share.
  int32_t cores = 0;
  int32_t coreThreads = 0, coreGroups = 0, coreRegisters = 0,
          coreSharedBytes = 0;
  /// The limits of a block. It has this much shared memory by opting in, and
  /// the driver takes `reservedSharedBytes` more of the core's for it.
  int32_t groupThreads = 0, groupSharedBytes = 0, reservedSharedBytes = 0;
  std::array<int32_t, 3> gridGroups = {};

  int32_t l2Bytes = 0;
  uint64_t memoryBytes = 0;
  /// The peak clocks. Memory moves `memoryBusBits` twice in each of its cycles.
  int32_t kilohertz = 0, memoryKilohertz = 0, memoryBusBits = 0;
};

/// Whether `name` has the form `cuda` or `cuda:N`.
bool isCudaDeviceName(std::string_view name);

/// The device that `openDevice` opens by this name, or why there is none.
/// Devices have the numbers that the driver gives them.
Result<CudaDescription> describeCudaDevice(std::string_view name);

/// Whether an error of `Device::load` says that the driver refused a kernel's
/// PTX, rather than that the plan asks too much of the device.
bool isRefusedPtx(const Error &error);

/// What `Device::load` gives on a CUDA device. It lives in the device's primary
/// context, as PyTorch and the CUDA runtime do. A `run` that times its
/// launches flushes the L2 cache first.
class CudaProgram : public Program {
public:
  /// Puts one run on `stream` and returns without waiting for it. If the stream
  /// is being captured, the run's kernels join the captured graph.
  ///
  /// The addresses are of device memory that holds the plan's inputs and
  /// results. Each is a multiple of 16, and they may differ from call to call.
  /// Runs share the arena, so each waits on the device for the one before. The
  /// replays of a captured graph are the caller's to order, and the program
  /// must outlive them.
  virtual Status enqueue(CUstream_st *stream, std::span<const uint64_t> inputs,
                         std::span<const uint64_t> results) = 0;

  /// Flushes the L2 cache, runs once, and gives the seconds between two events
  /// around the whole graph.
  virtual Result<double> timeColdRun(const Buffers &inputs,
                                     const Buffers &results) = 0;
};

} // namespace luminal::runtime

#endif
