#include "CpuDriver.h"

#include "DriverSupport.h"
#include "Luminal/Runtime/OS.h"
#include "ThreadPool.h"

#include <algorithm>
#include <cstring>

namespace luminal::runtime {
namespace {

using Space = Operand::Space;

size_t aligned(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

class CpuBuffer : public Buffer {
public:
  explicit CpuBuffer(Tensor tensor)
      : Buffer(tensor.type()), tensor(std::move(tensor)) {}
  Result<Tensor> download() const override { return tensor; }
  std::byte *data() const { return tensor.data(); }

private:
  Tensor tensor;
};

std::byte *dataOf(const Buffer &buffer) {
  return static_cast<const CpuBuffer &>(buffer).data();
}

/// Launches with their memory, and with every address that is known at load.
class Sequence {
public:
  explicit Sequence(std::shared_ptr<ThreadPool> pool) : pool(std::move(pool)) {}
  Sequence(const Sequence &) = delete;
  Sequence &operator=(const Sequence &) = delete;
  ~Sequence() {
    std::unique_lock turn = pool->lock();
    pool->forgetJobs();
  }

  Status prepare(const Plan &plan, std::span<const Launch> launches,
                 size_t valueBytes, std::span<const Tensor> constants) {
    size_t count = 0;
    for (const Launch &launch : launches)
      count += launch.operands.size();
    addresses.resize(count);
    if (Status status = allocateArena(plan, launches, valueBytes); !status)
      return status;

    void **next = addresses.data();
    for (const Launch &launch : launches) {
      const Kernel &kernel = plan.kernels[launch.kernel];
      code.push_back(kernel.code);
      job.append(
          {reinterpret_cast<CpuFunction>(const_cast<void *>(kernel.code.get())),
           next, kernel.tasks, kernel.grain});
      for (const Operand &operand : launch.operands) {
        if (operand.space == Space::Arena)
          *next = arena.get() + operand.index + operand.offset;
        else if (operand.space == Space::Constant)
          *next = held.emplace_back(constants[operand.index]).data() +
                  operand.offset;
        else
          late.push_back({next, operand});
        ++next;
      }
    }
    return {};
  }

  void run(const Buffers &inputs, const Buffers &results,
           std::span<double> seconds) {
    std::unique_lock turn = pool->lock();
    for (const auto &[address, operand] : late) {
      const Buffers &buffers = operand.space == Space::Input ? inputs : results;
      // Not writing the same value keeps the line in the other threads' caches.
      if (void *data = dataOf(*buffers[operand.index]) + operand.offset;
          *address != data)
        *address = data;
    }
    pool->run(job, seconds);
  }

  void poison() {
    std::unique_lock turn = pool->lock();
    std::memset(arena.get(), 0xff, arenaBytes);
  }

  size_t size() const { return job.steps.size(); }
  size_t getArenaBytes() const { return arenaBytes; }

private:
  Status allocateArena(const Plan &plan, std::span<const Launch> launches,
                       size_t valueBytes) {
    size_t scratchBytes = 0;
    for (const Launch &launch : launches) {
      const Kernel &kernel = plan.kernels[launch.kernel];
      size_t &most =
          kernel.tasks > kernel.grain ? job.scratchStride : scratchBytes;
      most = std::max(most, aligned(kernel.scratchBytes));
    }
    scratchBytes =
        std::max<size_t>(scratchBytes, job.scratchStride * pool->size());
    arenaBytes = aligned(valueBytes) + scratchBytes;
    arena = os::allocateZeros(arenaBytes);
    if (!arena)
      return Error{"the arena of " + std::to_string(arenaBytes) +
                   " bytes does not fit in memory"};
    job.scratch = arena.get() + aligned(valueBytes);
    return {};
  }

  /// An operand whose address each call gives.
  struct LateOperand {
    void **address;
    Operand operand;
  };

  std::shared_ptr<ThreadPool> pool;
  Job job;
  std::vector<void *> addresses;
  std::vector<LateOperand> late;
  std::shared_ptr<std::byte> arena;
  size_t arenaBytes = 0;
  std::vector<std::shared_ptr<const void>> code;
  std::vector<Tensor> held;
};

class CpuProgram : public Program {
public:
  CpuProgram(const Plan &plan, std::shared_ptr<ThreadPool> pool)
      : inputTypes(plan.inputs), resultTypes(plan.results),
        sequence(std::move(pool)) {}

  Status prepare(const Plan &plan, std::span<const Tensor> constants) {
    return sequence.prepare(plan, plan.launches, plan.arenaBytes, constants);
  }

  Status run(const Buffers &inputs, const Buffers &results,
             std::span<double> seconds) override {
    auto findFault = [](const Buffer *buffer) {
      return dynamic_cast<const CpuBuffer *>(buffer) ? nullptr : kNotOnDevice;
    };
    if (Status status = checkBuffers("input", inputs, inputTypes, findFault);
        !status)
      return status;
    if (Status status = checkBuffers("result", results, resultTypes, findFault);
        !status)
      return status;
    if (Status status = checkOverlaps(inputs, results); !status)
      return status;
    if (Status status = checkTimes(seconds, sequence.size()); !status)
      return status;
    sequence.run(inputs, results, seconds);
    return {};
  }

  size_t arenaBytes() const override { return sequence.getArenaBytes(); }

  Status poisonArena() override {
    sequence.poison();
    return {};
  }

private:
  /// A model with its weights and caches has hundreds of each, so the results
  /// are sorted, in batches that need no allocation.
  Status checkOverlaps(const Buffers &inputs, const Buffers &results) const {
    struct Stretch {
      const std::byte *begin, *end;
      size_t result;
    };
    std::array<Stretch, 128> batch;
    for (size_t next = 0; next < results.size();) {
      size_t count = 0;
      for (; next < results.size() && count < batch.size(); ++next)
        if (size_t bytes = resultTypes[next].bytes())
          batch[count++] = {dataOf(*results[next]),
                            dataOf(*results[next]) + bytes, next};
      std::span written(batch.data(), count);
      std::ranges::sort(written, {}, &Stretch::begin);
      for (size_t i = 1; i < count; ++i)
        if (written[i].begin < written[i - 1].end)
          return overlapError(
              std::max(written[i].result, written[i - 1].result));
      for (auto others :
           {std::span(inputs), std::span(results).subspan(next)}) {
        for (const std::shared_ptr<Buffer> &other : others) {
          const std::byte *begin = dataOf(*other),
                          *end = begin + other->type().bytes();
          auto hit =
              std::ranges::upper_bound(written, begin, {}, &Stretch::end);
          if (begin < end && hit != written.end() && hit->begin < end)
            return overlapError(hit->result);
        }
      }
    }
    return {};
  }

  std::vector<TensorType> inputTypes, resultTypes;
  Sequence sequence;
};

class CpuDevice : public Device {
public:
  explicit CpuDevice(int64_t threads)
      : pool(ThreadPool::share(threads, os::usableCpus())) {}

  Result<std::shared_ptr<Buffer>> allocate(const TensorType &type) override {
    Result<Tensor> tensor = Tensor::allocate(type);
    if (!tensor)
      return tensor.error();
    return upload(*tensor);
  }

  Result<std::shared_ptr<Buffer>> upload(const Tensor &tensor) override {
    return std::make_shared<CpuBuffer>(tensor);
  }

  Result<std::unique_ptr<Program>>
  load(const Plan &plan, std::span<const Tensor> parameters) override {
    if (Status status = plan.verify(); !status)
      return status.error();
    ConstantTable<Tensor> constants(plan);
    auto store = [](const TensorType &type, const Tensor *value) {
      return value ? *value : Tensor::allocate(type);
    };
    auto run = [&](size_t i) {
      return runAtLoad(plan, plan.loadLaunches[i], constants.get());
    };
    if (Status status = constants.fill(parameters, store, run); !status)
      return status.error();
    if (Status status = giveOwners(constants.get()); !status)
      return status.error();
    auto program = std::make_unique<CpuProgram>(plan, pool);
    if (Status status = program->prepare(plan, constants.get()); !status)
      return status.error();
    return program;
  }

private:
  Status runAtLoad(const Plan &plan, const Launch &launch,
                   std::span<const Tensor> constants) {
    Sequence sequence(pool);
    Status status = sequence.prepare(plan, {&launch, 1}, 0, constants);
    if (status)
      sequence.run({}, {}, {});
    return status;
  }

  /// Copies those that are only borrowed.
  static Status giveOwners(std::span<Tensor> tensors) {
    for (Tensor &tensor : tensors) {
      if (tensor.hasOwner() || !tensor.data())
        continue;
      Result<Tensor> copy = tensor.clone();
      if (!copy)
        return copy.error();
      tensor = *copy;
    }
    return {};
  }

  std::shared_ptr<ThreadPool> pool;
};

} // namespace

std::unique_ptr<Device> createCpuDevice(int64_t threads) {
  return std::make_unique<CpuDevice>(threads);
}

} // namespace luminal::runtime
