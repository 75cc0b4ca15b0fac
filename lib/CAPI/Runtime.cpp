#include "Handles.h"

#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"

#include <algorithm>

using namespace luminal::capi;
using namespace luminal::runtime;
using std::to_string;

LuminalProgram::LuminalProgram(LoadedProgram program)
    : loaded(std::move(program)) {
  auto describe = [&](const std::vector<TensorType> &types,
                      std::vector<std::string> &names) {
    names.resize(types.size());
    std::vector<LuminalTensorInfo> infos;
    infos.reserve(types.size());
    for (const TensorType &type : types)
      infos.push_back({names[infos.size()].c_str(),
                       typeNames.emplace_back(type.toString()).c_str(),
                       static_cast<LuminalElement>(type.element),
                       type.shape.size(), type.shape.data(), type.bytes()});
    return infos;
  };
  inputs = describe(loaded.file.plan.inputs, loaded.file.inputNames);
  results = describe(loaded.file.plan.results, loaded.file.resultNames);
}

LuminalError *luminal::capi::wrap(const Status &status) {
  return status ? nullptr : new LuminalError{status.error().message};
}

LuminalError *luminal::capi::outOfMemory() {
  static LuminalError error{"out of memory"};
  return &error;
}

Status luminal::capi::checkGiven(
    std::initializer_list<std::pair<const char *, const void *>> given) {
  for (auto [name, pointer] : given)
    if (!pointer)
      return Error{"the argument '" + std::string(name) + "' is null"};
  return {};
}

namespace {

/// Checks the inputs or the results of a call.
template <typename Given>
Status checkTensors(const std::string &role, const Given *given, size_t count,
                    std::span<const LuminalTensorInfo> wanted) {
  if (count != wanted.size() || (count && !given))
    return Error{"the call has " + to_string(given ? count : 0) + " " + role +
                 "s, and should have " + to_string(wanted.size())};
  for (size_t i = 0; i < count; ++i) {
    const LuminalTensorInfo &info = wanted[i];
    auto refuse = [&](const std::string &fault) {
      std::string message = role + " " + to_string(i);
      if (*info.name)
        message.append(" ('").append(info.name).append("')");
      return Error{message.append(" ").append(fault)};
    };
    size_t width = byteWidth(static_cast<ElementType>(info.element));
    if (given[i].bytes != info.bytes)
      return refuse("has " + to_string(given[i].bytes) +
                    " bytes, and should have the " + to_string(info.bytes) +
                    " of " + info.type);
    if (info.bytes && !given[i].data)
      return refuse("is null");
    if (info.bytes && reinterpret_cast<uintptr_t>(given[i].data) % width)
      return refuse("does not start at a multiple of " + to_string(width) +
                    " bytes");
  }
  return {};
}

Status checkCall(const LuminalProgram *program, const LuminalInput *inputs,
                 size_t numInputs, const LuminalResult *results,
                 size_t numResults) {
  Status status = checkGiven({{"program", program}});
  if (status && !program->loaded.program)
    return Error{"no device here runs code for '" +
                 program->loaded.file.requirements.target +
                 "', so the program can only be saved"};
  if (status)
    status = checkTensors("input", inputs, numInputs, program->inputs);
  if (status)
    status = checkTensors("result", results, numResults, program->results);
  return status;
}

template <typename Given>
std::vector<Tensor> borrowAll(const Given *given,
                              std::span<const TensorType> types) {
  std::vector<Tensor> tensors;
  for (const TensorType &type : types)
    tensors.push_back(Tensor::borrow(type, given[tensors.size()].data));
  return tensors;
}

Status run(const LoadedProgram &loaded, std::span<const Tensor> inputs,
           std::span<const Tensor> results) {
  if (loaded.file.requirements.driver != Requirements::Driver::Cpu) {
    Result<std::vector<Tensor>> made =
        call(*loaded.device, *loaded.program, loaded.file.plan, inputs);
    if (!made)
      return made.error();
    for (size_t i = 0; i < results.size(); ++i)
      std::ranges::copy((*made)[i].as<std::byte>(), results[i].data());
    return {};
  }
  Result<Buffers> given = uploadAll(*loaded.device, inputs);
  Result<Buffers> written = uploadAll(*loaded.device, results);
  if (!given || !written)
    return given ? written.error() : given.error();
  return loaded.program->run(*given, *written);
}

template <typename Given>
std::vector<uint64_t> addressesOf(const Given *given, size_t count) {
  std::vector<uint64_t> addresses(count);
  for (size_t i = 0; i < count; ++i)
    addresses[i] = reinterpret_cast<uintptr_t>(given[i].data);
  return addresses;
}

} // namespace

uint32_t luminalGetAbiVersion() { return LUMINAL_RUNTIME_ABI_VERSION; }

uint32_t luminalGetFileVersion() { return kProgramFileVersion; }

const char *luminalErrorGetMessage(const LuminalError *error) {
  return error ? error->message.c_str() : "";
}

void luminalErrorDestroy(LuminalError *error) {
  if (error != outOfMemory())
    delete error;
}

LuminalError *luminalLoadDevicePlugin(const char *path) {
  return guard([&] {
    Status status = checkGiven({{"path", path}});
    return status ? loadDevicePlugin(path) : status;
  });
}

LuminalError *luminalProgramLoad(const char *path,
                                 const LuminalLoadOptions *options,
                                 LuminalProgram **program) {
  return guard([&]() -> Status {
    if (program)
      *program = nullptr;
    if (Status status = checkGiven(
            {{"path", path}, {"program", static_cast<void *>(program)}});
        !status)
      return status;
    auto [device, threads, trustsWeights] =
        options ? *options : LuminalLoadOptions{};
    if (threads < 0)
      return Error{"the number of threads cannot be negative"};
    Result<LoadedProgram> loaded =
        loadProgram(path, {device ? device : "", threads, trustsWeights});
    if (!loaded)
      return loaded.error();
    *program = new LuminalProgram(std::move(*loaded));
    return {};
  });
}

LuminalError *luminalProgramSave(LuminalProgram *program, const char *path) {
  return guard([&] {
    Status status = checkGiven({{"program", program}, {"path", path}});
    return status ? saveProgram(path, program->loaded.file, {},
                                program->loaded.device.get())
                  : status;
  });
}

void luminalProgramDestroy(LuminalProgram *program) { delete program; }

size_t luminalProgramGetNumInputs(const LuminalProgram *program) {
  return program ? program->inputs.size() : 0;
}

size_t luminalProgramGetNumResults(const LuminalProgram *program) {
  return program ? program->results.size() : 0;
}

const LuminalTensorInfo *luminalProgramGetInput(const LuminalProgram *program,
                                                size_t position) {
  return position < luminalProgramGetNumInputs(program)
             ? &program->inputs[position]
             : nullptr;
}

const LuminalTensorInfo *luminalProgramGetResult(const LuminalProgram *program,
                                                 size_t position) {
  return position < luminalProgramGetNumResults(program)
             ? &program->results[position]
             : nullptr;
}

const char *luminalProgramGetDevice(const LuminalProgram *program) {
  return program && program->loaded.program ? program->loaded.deviceName.c_str()
                                            : nullptr;
}

const char *luminalProgramGetMetadata(const LuminalProgram *program,
                                      const char *key, size_t *size) {
  const std::string *value = nullptr;
  if (program && key) {
    const auto &metadata = program->loaded.file.metadata;
    if (auto found = metadata.find(key); found != metadata.end())
      value = &found->second;
  }
  if (size)
    *size = value ? value->size() : 0;
  return value ? value->c_str() : nullptr;
}

LuminalError *luminalProgramRun(LuminalProgram *program,
                                const LuminalInput *inputs, size_t numInputs,
                                const LuminalResult *results,
                                size_t numResults) {
  return guard([&] {
    Status status = checkCall(program, inputs, numInputs, results, numResults);
    if (!status)
      return status;
    const Plan &plan = program->loaded.file.plan;
    return run(program->loaded, borrowAll(inputs, plan.inputs),
               borrowAll(results, plan.results));
  });
}

LuminalError *luminalProgramEnqueue(LuminalProgram *program, void *stream,
                                    const LuminalInput *inputs,
                                    size_t numInputs,
                                    const LuminalResult *results,
                                    size_t numResults) {
  return guard([&]() -> Status {
    Status status = checkCall(program, inputs, numInputs, results, numResults);
    if (!status)
      return status;
    auto *cuda = dynamic_cast<CudaProgram *>(program->loaded.program.get());
    if (!cuda)
      return Error{"device '" + program->loaded.deviceName +
                   "' has no streams: use luminalProgramRun"};
    return cuda->enqueue(static_cast<CUstream_st *>(stream),
                         addressesOf(inputs, numInputs),
                         addressesOf(results, numResults));
  });
}
