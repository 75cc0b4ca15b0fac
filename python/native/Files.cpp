#include "Files.h"

#include "Luminal/Session/Compilation.h"
#include "Program.h"
#include "Session.h"
#include "Text.h"
#include "WithoutGil.h"

namespace luminal::python {

using namespace nb::literals;

static void save(const Program &program, const nb::bytes &path,
                 const nb::dict &metadata) {
  if (program.place.name == "reference")
    throw Failure(
        "a program for the device 'reference' has no kernels to save");
  runtime::ProgramFile file = program.file;
  for (auto [key, value] : metadata)
    file.metadata[toString(nb::cast<nb::bytes>(key))] =
        toString(nb::cast<nb::bytes>(value));
  std::string destination = toString(path);
  std::shared_ptr<const Program::State> state = program.state;
  WithoutGil released;
  orThrow(saveProgram(destination, file, state->parameters,
                      program.place.device.get()));
}

static Program load(const nb::bytes &path, const nb::list &keywords,
                    bool trustsWeights, const Place *opened) {
  session::MessageLog log;
  session::Options options = toOptions(keywords);
  options.file = toString(path);
  WithoutGil released;
  addPlugins(options);
  std::shared_lock reading = lockRegistries();
  runtime::LoadOptions wanted{options.device, options.threads, trustsWeights};
  if (opened) {
    runtime::ProgramFile file = orThrow(readProgram(options.file, wanted));
    auto program = orThrow(opened->device->load(file.plan));
    return {
        *opened, std::move(file), {}, nullptr, {.program = std::move(program)}};
  }
  runtime::LoadedProgram loaded = orThrow(loadProgram(options.file, wanted));
  return {{loaded.deviceName, std::move(loaded.device)},
          std::move(loaded.file),
          {},
          nullptr,
          {.program = std::move(loaded.program)}};
}

/// The cache's folder, and what decides a program besides its source.
static nb::tuple describeCache(const nb::list &keywords) {
  session::MessageLog log;
  session::Options options = toOptions(keywords);
  std::string identity = mlir::luminal::buildId().str();
  {
    WithoutGil released;
    std::shared_lock reading = lockRegistries();
    identity +=
        require(configureSearch(options, /*runs=*/true)).target.toJson();
  }
  return nb::make_tuple(toBytes(options.cacheDir), toBytes(identity));
}

void bindFiles(nb::module_ &module) {
  module.def("describe_cache", describeCache, "options"_a);
  module.def("save", save, "program"_a, "path"_a, "metadata"_a);
  module.def("load", load, "path"_a, "options"_a, "trust_weights"_a,
             "device"_a.none() = nb::none());
  module.def("is_program_file", [](const nb::bytes &path) {
    return runtime::isProgramFile(toString(path));
  });
}

} // namespace luminal::python
