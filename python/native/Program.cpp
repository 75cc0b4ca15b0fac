#include "Program.h"

#include "Elements.h"
#include "Luminal/Runtime/CudaMemory.h"
#include "Resident.h"
#include "Text.h"
#include "WithoutGil.h"

#include <algorithm>
#include <cstring>
#include <sstream>

#include <nanobind/stl/string.h>

namespace luminal::python {
namespace {

using namespace nb::literals;
using runtime::Buffers;
using runtime::Result;
using runtime::Status;
using runtime::Tensor;
using runtime::TensorType;

/// A tuple cannot change while the GIL is released.
nb::tuple toTuple(nb::handle tensors, const char *role) {
  if (!PyTuple_Check(tensors.ptr()) && !PyList_Check(tensors.ptr()))
    throw Failure(std::string("the ") + role +
                  " should be a list or a tuple, not a " +
                  nb::inst_name(tensors).c_str());
  return nb::tuple(tensors);
}

std::string nameAt(const std::vector<std::string> &names, size_t position) {
  return position < names.size() ? names[position] : "";
}

void copyOut(const runtime::Buffer &buffer, const Tensor &to) {
  if (to.bytes() != 0)
    std::memcpy(to.data(), orThrow(buffer.download()).data(), to.bytes());
}

/// With `shares`, the device works on the host's memory.
void runOnHostTensors(runtime::Device &device, runtime::Program &program,
                      bool shares, std::span<const Borrowed> inputs,
                      std::span<const Borrowed> results,
                      const std::vector<bool> &updated) {
  Buffers read, written;
  read.reserve(inputs.size());
  written.reserve(results.size());
  for (const Borrowed &input : inputs)
    read.push_back(input.buffer ? input.buffer
                                : orThrow(device.upload(input.tensor)));
  for (const Borrowed &result : results)
    written.push_back(
        result.buffer ? result.buffer
                      : orThrow(shares || updated[written.size()]
                                    ? device.upload(result.tensor)
                                    : device.allocate(result.tensor.type())));
  orThrow(program.run(read, written));
  for (size_t i = 0; !shares && i < results.size(); ++i)
    if (!results[i].buffer)
      copyOut(*written[i], results[i].tensor);
}

/// Waits for the stream only if it is told to, or if a tensor is on the host.
void runOnStream(runtime::Device &device, runtime::CudaProgram &program,
                 Stream stream, bool waits, std::span<const Borrowed> inputs,
                 std::span<const Borrowed> results,
                 const std::vector<bool> &updated) {
  Buffers staged;
  auto addressesOf = [&](std::span<const Borrowed> tensors, bool uploads) {
    std::vector<uint64_t> addresses;
    for (const Borrowed &borrowed : tensors) {
      if (!borrowed.card)
        staged.push_back(
            orThrow(uploads || updated[addresses.size()]
                        ? device.upload(borrowed.tensor)
                        : device.allocate(borrowed.tensor.type())));
      addresses.push_back(borrowed.card
                              ? borrowed.address()
                              : runtime::cudaAddressOf(*staged.back()));
    }
    return addresses;
  };
  std::vector<uint64_t> read = addressesOf(inputs, true);
  size_t next = staged.size();
  orThrow(program.enqueue(stream, read, addressesOf(results, false)));
  if (waits || !staged.empty())
    orThrow(runtime::waitForCudaStream(device, stream));
  for (const Borrowed &result : results)
    if (!result.card)
      copyOut(*staged[next++], result.tensor);
}

nb::list specsOf(std::span<const TensorType> types,
                 const std::vector<std::string> &names) {
  nb::list specs;
  for (size_t i = 0; i < types.size(); ++i) {
    std::string name = nameAt(names, i);
    specs.append(nb::make_tuple(
        shapeOf(types[i]), namesOf(types[i].element).numpy, toBytes(name)));
  }
  return specs;
}

} // namespace

Place::Place(std::string name, std::shared_ptr<runtime::Device> device)
    : name(std::move(name)), device(std::move(device)) {
  if (size_t colon = this->name.find(':');
      runtime::isCudaDeviceName(this->name))
    card = colon == std::string::npos ? 0
                                      : std::stoi(this->name.substr(colon + 1));
}

Status Place::check(const Borrowed &tensor) const {
  if (tensor.card && tensor.card != card)
    return runtime::Error{"lies on cuda:" + std::to_string(*tensor.card) +
                          ", and the program is for " + name};
  return {};
}

Tensor Place::keep(nb::handle object, const std::string &parameter) const {
  Stream stream = card ? currentStreamOf(object).value_or(nullptr) : nullptr;
  Result<Borrowed> borrowed = borrow(object, Use::Keep, stream);
  if (Status status = borrowed ? check(*borrowed) : borrowed.error(); !status)
    throw Failure("parameter '" + parameter + "' " + status.error().message);
  const Tensor &tensor = borrowed->tensor;
  if (borrowed->card) {
    WithoutGil released;
    return orThrow(runtime::readCudaMemory(*device, stream, borrowed->address(),
                                           tensor.type()));
  }
  if (tensor.hasOwner())
    return tensor;
  std::shared_ptr<PyObject> owner(borrowed->owner.release().ptr(),
                                  [](PyObject *held) {
                                    nb::gil_scoped_acquire acquire;
                                    Py_DECREF(held);
                                  });
  return Tensor::borrow(tensor.type(), tensor.data(), std::move(owner));
}

Program::Program(Place place, runtime::ProgramFile file,
                 std::vector<std::string> parameterNames, Loader loader,
                 State state)
    : place(std::move(place)), file(std::move(file)),
      parameterNames(std::move(parameterNames)),
      state(std::make_shared<State>(std::move(state))),
      loader(std::move(loader)) {
  for (const TensorType &type : this->file.plan.results)
    recyclers.push_back(std::make_shared<Recycler>(type));
  updated.resize(recyclers.size());
  if (auto found = this->file.metadata.find("updates");
      found != this->file.metadata.end()) {
    std::istringstream positions(found->second);
    for (size_t position = 0;
         positions >> position && position < updated.size();)
      updated[position] = true;
  }
}

Stream Program::chooseStream(const nb::tuple &inputs,
                             const nb::tuple &results) const {
  if (place.card)
    for (const nb::tuple *objects : {&inputs, &results})
      for (nb::handle object : *objects)
        if (std::optional<Stream> stream = nb::isinstance<Resident>(object)
                                               ? std::nullopt
                                               : currentStreamOf(object))
          return *stream;
  return nullptr;
}

Program::Operands Program::borrowAll(const nb::tuple &objects, Use use,
                                     Stream stream) const {
  if (!place.device)
    throw Failure("the program can only be saved here: " + place.absence);
  bool isInput = use == Use::Read;
  const std::vector<TensorType> &types =
      isInput ? file.plan.inputs : file.plan.results;
  const char *role = isInput ? "input" : "result";
  auto name = [&](size_t i) {
    std::string own = nameAt(isInput ? file.inputNames : file.resultNames, i);
    return role + (" " + std::to_string(i)) +
           (own.empty() ? " " : " ('" + own + "') ");
  };
  if (size_t given = objects.size(); given != types.size())
    throw Failure("the program has " + std::to_string(types.size()) + " " +
                  role + (types.size() == 1 ? "" : "s") +
                  ", and the call gives " + std::to_string(given) +
                  (given > types.size()
                       ? ""
                       : ": " + name(given) + "is missing, and should be " +
                             describe(types[given])));
  Operands operands;
  operands.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    Result<Borrowed> borrowed =
        nb::isinstance<Resident>(objects[i])
            ? nb::cast<const Resident &>(objects[i]).lend(place)
            : borrow(objects[i], use, stream);
    if (Status status = borrowed ? place.check(*borrowed) : borrowed.error();
        !status)
      throw Failure(name(i) + status.error().message);
    if (borrowed->tensor.type() != types[i])
      throw Failure(name(i) + "is " + describe(borrowed->tensor.type()) +
                    ", and should be " + describe(types[i]));
    operands.push_back(std::move(*borrowed));
  }
  return operands;
}

void Program::execute(const Operands &inputs, const Operands &results,
                      Stream stream, bool waits) const {
  std::shared_ptr<const State> held = state;
  WithoutGil released;
  if (place.card)
    runOnStream(*place.device,
                static_cast<runtime::CudaProgram &>(*held->program), stream,
                waits, inputs, results, updated);
  else
    runOnHostTensors(*place.device, *held->program, place.sharesMemory(),
                     inputs, results, updated);
}

void Program::run(nb::handle inputs, nb::handle results,
                  nb::handle stream) const {
  nb::tuple read = toTuple(inputs, "inputs"),
            written = toTuple(results, "results");
  if (!stream.is_none() && !place.card)
    throw Failure("a stream is given, and the program is for " + place.name);
  Stream chosen =
      stream.is_none() ? chooseStream(read, written) : toStream(stream);
  Operands operands = borrowAll(read, Use::Read, chosen);
  execute(operands, borrowAll(written, Use::Write, chosen), chosen,
          /*waits=*/false);
}

std::vector<Array> Program::call(nb::handle inputs) const {
  if (std::ranges::count(updated, true))
    throw Failure("the program updates state, so call `run` and give the state "
                  "among its results");
  nb::tuple objects = toTuple(inputs, "inputs");
  Stream stream = chooseStream(objects, nb::tuple());
  Operands read = borrowAll(objects, Use::Read, stream), written;
  bool onCard = std::ranges::any_of(
      read, [](const Borrowed &input) { return input.card.has_value(); });
  std::vector<Array> results;
  for (size_t i = 0; i < recyclers.size(); ++i) {
    if (!onCard) {
      results.push_back({recyclers[i]->take()});
    } else {
      const TensorType &type = file.plan.results[i];
      auto buffer = orThrow(place.device->allocate(type));
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      auto *address = reinterpret_cast<void *>(runtime::cudaAddressOf(*buffer));
      results.push_back({Tensor::borrow(type, address, buffer), buffer,
                         place.card.value_or(0)});
    }
    written.push_back(
        {results.back().tensor, onCard ? place.card : std::nullopt});
  }
  execute(read, written, stream, /*waits=*/true);
  return results;
}

void Program::setParameters(const nb::dict &parameters) {
  std::map<std::string_view, Tensor> given;
  std::map<std::string_view, size_t> positions;
  for (size_t i = 0; i < parameterNames.size(); ++i)
    positions.emplace(parameterNames[i], i);
  for (auto [key, object] : parameters) {
    std::string name = nb::str(key).c_str();
    auto found = positions.find(name);
    if (found == positions.end())
      throw Failure("the program has no parameter '" + name + "'");
    Tensor tensor = place.keep(object, name);
    if (TensorType wanted = state->parameters[found->second].type();
        tensor.type() != wanted)
      throw Failure("parameter '" + name + "' is " + describe(tensor.type()) +
                    ", and should be " + describe(wanted));
    given.emplace(found->first, std::move(tensor));
  }
  // Another thread may set other parameters meanwhile.
  for (bool isDone = given.empty(); !isDone;) {
    std::shared_ptr<const State> old = state;
    auto fresh = std::make_shared<State>();
    for (size_t i = 0; i < parameterNames.size(); ++i) {
      auto found = given.find(parameterNames[i]);
      fresh->parameters.push_back(found == given.end() ? old->parameters[i]
                                                       : found->second);
    }
    if (loader) {
      WithoutGil released;
      fresh->program = orThrow(loader(file.plan, fresh->parameters));
    }
    isDone = state == old;
    if (isDone)
      state = std::move(fresh);
  }
}

void bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def_prop_ro("device",
                   [](const Program &self) { return self.place.name; })
      .def_prop_ro("inputs",
                   [](const Program &self) {
                     return specsOf(self.file.plan.inputs,
                                    self.file.inputNames);
                   })
      .def_prop_ro("results",
                   [](const Program &self) {
                     return specsOf(self.file.plan.results,
                                    self.file.resultNames);
                   })
      .def_prop_ro("parameters",
                   [](const Program &self) {
                     std::vector<TensorType> types;
                     for (const Tensor &tensor : self.state->parameters)
                       types.push_back(tensor.type());
                     return specsOf(types, self.parameterNames);
                   })
      .def_prop_ro("metadata",
                   [](const Program &self) {
                     nb::dict metadata;
                     for (const auto &[key, value] : self.file.metadata)
                       metadata[toBytes(key)] = toBytes(value);
                     return metadata;
                   })
      .def("run", &Program::run, "inputs"_a.none(), "results"_a.none(),
           "stream"_a.none())
      .def(
          "call",
          [](const Program &self, nb::handle inputs, bool asNumpy) {
            nb::list results;
            for (Array &array : self.call(inputs))
              results.append(asNumpy ? array.toNumpy()
                                     : nb::cast(std::move(array)));
            return nb::tuple(results);
          },
          "inputs"_a, "as_numpy"_a)
      .def("copy", [](const Program &self) { return self; })
      .def("set_parameters", &Program::setParameters, "parameters"_a);
}

} // namespace luminal::python
