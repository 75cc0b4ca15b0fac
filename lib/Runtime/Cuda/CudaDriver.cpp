#include "CudaDriver.h"

#include "../DriverSupport.h"
#include "Graphs.h"
#include "Luminal/Runtime/CudaMemory.h"

namespace luminal::runtime::cuda {
namespace {

class CudaBuffer : public Buffer {
public:
  CudaBuffer(TensorType type, std::shared_ptr<Connection> connection,
             Allocation allocation)
      : Buffer(std::move(type)), connection(std::move(connection)),
        allocation(std::move(allocation)) {}

  Result<Tensor> download() const override {
    Result<Tensor> tensor = Tensor::allocate(type());
    if (!tensor)
      return tensor;
    if (Status status = connection->read(*allocation, tensor->as<std::byte>());
        !status)
      return status.error();
    return tensor;
  }

  const std::shared_ptr<Connection> connection;
  const Allocation allocation;
};

class GraphProgram : public CudaProgram {
public:
  GraphProgram(const Plan &plan, const std::shared_ptr<Connection> &connection,
               Steps steps)
      : graphs(connection, std::move(steps)), connection(connection),
        inputTypes(plan.inputs), resultTypes(plan.results) {}

  Status run(const Buffers &inputs, const Buffers &results,
             std::span<double> seconds) override {
    Status status = checkTimes(seconds, graphs.launches());
    if (!status)
      return status;
    std::unique_lock<std::mutex> lock;
    status = take(inputs, results, lock);
    if (!status)
      return status;
    return seconds.empty() ? graphs.run(given)
                           : graphs.timeLaunches(given, seconds);
  }

  Result<double> timeColdRun(const Buffers &inputs,
                             const Buffers &results) override {
    std::unique_lock<std::mutex> lock;
    if (Status status = take(inputs, results, lock); !status)
      return status.error();
    return graphs.timeColdRun(given);
  }

  Status enqueue(Stream stream, std::span<const uint64_t> inputs,
                 std::span<const uint64_t> results) override {
    Status status = checkAddresses("input", inputs, inputTypes);
    if (status)
      status = checkAddresses("result", results, resultTypes);
    if (status)
      status = checkNotInherited();
    if (!status)
      return status;
    std::scoped_lock lock(mutex);
    given.assign(inputs.begin(), inputs.end());
    given.insert(given.end(), results.begin(), results.end());
    status = checkOverlaps();
    return status ? graphs.enqueue(stream, given) : status;
  }

  size_t arenaBytes() const override { return graphs.temporaryBytes(); }

  Status poisonArena() override {
    if (Status status = checkNotInherited(); !status)
      return status;
    std::scoped_lock lock(mutex);
    return graphs.poison();
  }

  Graphs graphs;

private:
  /// In the child of a fork, a thread that is gone may hold the mutex.
  Status checkNotInherited() const {
    return connection->api.isInherited() ? Error{kInherited} : Status();
  }

  /// Checks a call's buffers, takes the program's turn, and sets `given`.
  Status take(const Buffers &inputs, const Buffers &results,
              std::unique_lock<std::mutex> &lock) {
    auto findFault = [&](const Buffer *buffer) {
      const auto *own = dynamic_cast<const CudaBuffer *>(buffer);
      return own && own->connection == connection ? nullptr : kNotOnDevice;
    };
    Status status = checkBuffers("input", inputs, inputTypes, findFault);
    if (status)
      status = checkBuffers("result", results, resultTypes, findFault);
    if (status)
      status = checkNotInherited();
    if (!status)
      return status;
    lock = std::unique_lock(mutex);
    given.clear();
    for (const Buffers *buffers : {&inputs, &results})
      for (const std::shared_ptr<Buffer> &buffer : *buffers)
        given.push_back(*static_cast<const CudaBuffer &>(*buffer).allocation);
    return checkOverlaps();
  }

  static Status checkAddresses(const char *role,
                               std::span<const uint64_t> addresses,
                               std::span<const TensorType> types) {
    if (Status status = checkCount(role, addresses.size(), types.size());
        !status)
      return status;
    for (size_t i = 0; i < types.size(); ++i)
      if (types[i].bytes() != 0 &&
          (addresses[i] == 0 || addresses[i] % kOperandAlignment != 0))
        return Error{role + (" " + std::to_string(i)) +
                     (addresses[i] == 0
                          ? " is null"
                          : " does not start at a multiple of " +
                                std::to_string(kOperandAlignment) + " bytes")};
    return {};
  }

  Status checkOverlaps() const {
    size_t inputs = inputTypes.size();
    auto bytesOf = [&](size_t i) {
      return (i < inputs ? inputTypes[i] : resultTypes[i - inputs]).bytes();
    };
    for (size_t result = inputs; result < given.size(); ++result) {
      Address begin = given[result], end = begin + bytesOf(result);
      for (size_t i = 0; i < result; ++i)
        if (std::max(begin, given[i]) < std::min(end, given[i] + bytesOf(i)))
          return overlapError(result - inputs);
    }
    return {};
  }

  std::shared_ptr<Connection> connection;
  std::vector<TensorType> inputTypes, resultTypes;
  std::mutex mutex;
  std::vector<Address> given;
};

class CudaDevice : public Device {
public:
  CudaDevice(const std::shared_ptr<Connection> &connection, int64_t threads)
      : connection(connection), modules(connection, threads) {}

  Result<std::shared_ptr<Buffer>> allocate(const TensorType &type) override {
    return makeBuffer(type, nullptr);
  }

  Result<std::shared_ptr<Buffer>> upload(const Tensor &tensor) override {
    return makeBuffer(tensor.type(), &tensor);
  }

  Result<std::unique_ptr<Program>>
  load(const Plan &plan, std::span<const Tensor> parameters) override {
    if (connection->api.isInherited())
      return Error{kInherited};
    Status status = plan.verify();
    if (status)
      status = modules.checkLimits(plan);
    if (!status)
      return status.error();
    Result<std::vector<SharedEntry>> atLoad =
        modules.get(plan, plan.loadLaunches);
    if (!atLoad)
      return atLoad.error();

    ConstantTable<Allocation> constants(plan);
    status = constants.fill(
        parameters,
        [&](const TensorType &type, const Tensor *value) {
          return connection->store(type, value);
        },
        [&](size_t i) {
          return runOnce(plan, plan.loadLaunches[i], constants.get());
        });
    if (!status)
      return status.error();
    Result<Steps> steps =
        Steps::build(*connection, modules, plan, plan.launches, plan.arenaBytes,
                     constants.get());
    if (!steps)
      return steps.error();
    auto program =
        std::make_unique<GraphProgram>(plan, connection, std::move(*steps));
    if (status = program->graphs.prepare(); !status)
      return status.error();
    return program;
  }

  void compileAhead(const Plan &plan) override {
    if (!connection->api.isInherited())
      modules.compileAhead(plan);
  }

  const Connection &getConnection() const { return *connection; }

private:
  Status runOnce(const Plan &plan, const Launch &launch,
                 std::span<const Allocation> constants) {
    Result<Steps> steps =
        Steps::build(*connection, modules, plan, {&launch, 1}, 0, constants);
    if (!steps)
      return steps.error();
    Graphs graphs(connection, std::move(*steps));
    Status status = graphs.prepare();
    return status ? graphs.run({}) : status;
  }

  Result<std::shared_ptr<Buffer>> makeBuffer(const TensorType &type,
                                             const Tensor *value) {
    Result<Allocation> allocation = connection->store(type, value);
    if (!allocation)
      return allocation.error();
    return std::make_shared<CudaBuffer>(type, connection, *allocation);
  }

  std::shared_ptr<Connection> connection;
  ModuleCache modules;
};

} // namespace

Result<std::unique_ptr<Device>>
openDevice(const Result<Api> &api, std::string_view name, int64_t threads) {
  Result<Card> card = Card::choose(api, name);
  if (!card)
    return card.error();
  Result<std::shared_ptr<Connection>> connection = Connection::open(*card);
  if (!connection)
    return connection.error();
  return std::make_unique<CudaDevice>(*connection, threads);
}

} // namespace luminal::runtime::cuda

namespace luminal::runtime {

uint64_t cudaAddressOf(const Buffer &buffer) {
  return *static_cast<const cuda::CudaBuffer &>(buffer).allocation;
}

Status waitForCudaStream(Device &device, CUstream_st *stream) {
  const auto &connection =
      static_cast<cuda::CudaDevice &>(device).getConnection();
  return connection.call("wait for the stream",
                         connection.api.cuStreamSynchronize, stream);
}

Result<Tensor> readCudaMemory(Device &device, CUstream_st *stream,
                              uint64_t address, const TensorType &type) {
  Result<Tensor> tensor = Tensor::allocate(type);
  Status status = tensor ? waitForCudaStream(device, stream) : tensor.error();
  if (status)
    status = static_cast<cuda::CudaDevice &>(device).getConnection().read(
        address, tensor->as<std::byte>());
  return status ? tensor : status.error();
}

} // namespace luminal::runtime
