#include "Compile.h"

#include "Interpreter.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Values.h"
#include "Luminal/Transforms/Stages.h"
#include "Program.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/thread.h"

#include <cfenv>
#include <future>
#include <shared_mutex>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace luminal::python {
namespace {

using namespace mlir::luminal::session;
using namespace nb::literals;
using mlir::FailureOr;
using mlir::LogicalResult;
using runtime::Tensor;

/// Throws what the thread's log says of a failure.
void require(LogicalResult outcome) {
  if (failed(outcome))
    throw Failure(llvm::join(MessageLog::current()->errors, "\n"));
}

template <typename T>
T require(FailureOr<T> value) {
  require(LogicalResult(value));
  return std::move(*value);
}

/// Any bytes, where Python's own conversion would refuse a path that is no
/// UTF-8.
std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}
nb::bytes toBytes(const std::string &text) {
  return nb::bytes(text.data(), text.size());
}

/// Guards the rules and the devices, to which a plugin adds.
std::shared_mutex registries;

void addPlugins(const Options &options) {
  if (options.plugins.empty())
    return;
  std::unique_lock writing(registries);
  // A plugin takes its symbols from the compiler, which Python loads privately.
  llvm::sys::DynamicLibrary::getPermanentLibrary(
      runtime::os::currentBinaryPath().c_str());
  require(loadPlugins(options));
}

/// A compilation with all that it refers to. Only `open` takes Python objects.
class Job {
public:
  void open(const std::string &path, std::optional<std::string> text,
            llvm::ArrayRef<Keyword> keywords, const nb::dict &given) {
    contents = std::move(text);
    {
      nb::gil_scoped_release release;
      MessageLog log;
      options = require(parseKeywords(keywords));
      options.file = path;
      addPlugins(options);
      std::shared_lock reading(registries);
      steps = std::make_unique<Compilation>(
          options, require(configureSearch(options, /*runs=*/true)));
      steps->search.interrupt = &interrupt;
      require(steps->openDevice());
      if (!options.parameters.empty())
        named = orThrow(runtime::readSafetensors(options.parameters));
    }
    place = {options.usesReference() ? options.device : steps->search.device,
             steps->device};
    for (auto [key, object] : given) {
      std::string name = nb::str(key).c_str();
      named.insert_or_assign(name, place.keep(object, name));
    }
  }

  void compile() {
    MessageLog log;
    std::shared_lock reading(registries);
    require(steps->read(contents));
    bindArguments();
    steps->report.compileSeconds = steps->watch.seconds();
    if (!options.usesReference())
      generate();
    warnings = std::move(log.warnings);
  }

  /// The IR lives on only if the program interprets it.
  static Program toProgram(const std::shared_ptr<Job> &job);

  std::vector<std::string> warnings;
  std::string explanation;
  std::atomic<bool> interrupt = false;

private:
  void bindArguments() {
    mlir::func::FuncOp function = steps->source.getFunction();
    require(checkTypes(function));
    arguments.resize(function.getNumArguments());
    if (!named.empty() || !options.parameters.empty())
      arguments = require(bindParameters(function, std::exchange(named, {}),
                                         options.parameters.empty()
                                             ? "`parameters`"
                                             : "'" + options.parameters + "'"));
    for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
      llvm::SmallVector<llvm::StringRef> names =
          mlir::luminal::session::namesOf(function, i);
      std::string name = names.empty() ? "" : names.front().str();
      if (const std::optional<Tensor> &value = arguments[i]) {
        parameterNames.push_back(name);
        state.parameters.push_back(*value);
      } else if (function.getArgAttr(i, mlir::luminal::kParameterAttr)) {
        throw Failure("`parameters` has no tensor for " +
                      describeArgument(function, i));
      } else {
        file.inputNames.push_back(name);
        file.plan.inputs.push_back(mlir::luminal::toRuntimeType(type));
      }
    }
    for (mlir::Type type : function.getResultTypes())
      file.plan.results.push_back(mlir::luminal::toRuntimeType(type));
  }

  void generate() {
    require(steps->schedule());
    require(steps->generateCode());
    for (runtime::Constant &constant : steps->executable.plan.constants)
      if (constant.source == runtime::Constant::Source::Value &&
          !constant.value.hasOwner())
        constant.value = orThrow(constant.value.clone());
    require(steps->loadProgram(state.parameters));
    if (options.benchmark || options.describesKernels())
      measure();
    require(steps->writeReport());
    state.program = std::move(steps->program);
    file.plan = std::move(steps->executable.plan);
  }

  /// On seeded random inputs, as the runner does when it is given none.
  void measure() {
    std::mt19937_64 random(options.seed);
    runtime::Buffers inputs;
    for (const runtime::TensorType &type : file.plan.inputs)
      inputs.push_back(
          orThrow(place.device->upload(orThrow(randomValue(type, random)))));
    runtime::Buffers results =
        orThrow(allocateAll(*place.device, file.plan.results));
    orThrow(steps->program->run(inputs, results));
    if (options.describesKernels())
      require(steps->explainMeasured(inputs, results));
    if (llvm::raw_string_ostream out(explanation);
        options.explain && steps->explanation)
      steps->explanation->print(out);
    if (options.benchmark)
      steps->report.medianSeconds = median(
          require(timeRuns([&] { return steps->timeRun(inputs, results); })));
  }

  Options options;
  std::optional<std::string> contents;
  std::unique_ptr<Compilation> steps;
  Place place;
  runtime::NamedTensors named;
  Arguments arguments;
  runtime::ProgramFile file;
  std::vector<std::string> parameterNames;
  Program::State state;
};

Program Job::toProgram(const std::shared_ptr<Job> &job) {
  job->file.metadata["report"] = job->steps->report.toJson();
  Program::Loader loader;
  if (job->options.usesReference()) {
    loader = [job](const runtime::Plan &, std::span<const Tensor> parameters)
        -> runtime::Result<std::unique_ptr<runtime::Program>> {
      Arguments arguments = job->arguments;
      auto next = parameters.begin();
      for (std::optional<Tensor> &argument : arguments)
        if (argument)
          argument = *next++;
      return std::make_unique<Interpreter>(job->steps->source.getFunction(),
                                           std::move(arguments));
    };
    job->state.program = orThrow(loader({}, job->state.parameters));
  } else {
    loader = [device = job->place.device](const runtime::Plan &plan,
                                          std::span<const Tensor> parameters) {
      return device->load(plan, parameters);
    };
  }
  return {job->place, std::move(job->file), std::move(job->parameterNames),
          std::move(loader), std::move(job->state)};
}

/// Python's signal handlers run meanwhile. If one raises, the search ends.
void compileOnOwnThread(Job &job) {
  constexpr std::chrono::milliseconds kSignalInterval(50);
  std::packaged_task<void()> task([&] {
    std::fesetenv(FE_DFL_ENV);
    job.compile();
  });
  std::future<void> outcome = task.get_future();
  {
    nb::gil_scoped_release release;
    llvm::thread thread(std::optional(kStackBytes), [&] { task(); });
    while (!job.interrupt &&
           outcome.wait_for(kSignalInterval) == std::future_status::timeout) {
      nb::gil_scoped_acquire acquire;
      job.interrupt = PyErr_CheckSignals() != 0;
    }
    thread.join();
  }
  if (job.interrupt)
    throw nb::python_error();
  outcome.get();
}

nb::tuple
compile(const nb::bytes &path, const std::optional<nb::bytes> &text,
        const nb::dict &parameters,
        const std::vector<std::pair<std::string, std::optional<nb::bytes>>>
            &options) {
  std::vector<Keyword> keywords;
  keywords.reserve(options.size());
  for (const auto &[name, value] : options)
    keywords.emplace_back(name, value ? std::optional(toString(*value))
                                      : std::nullopt);
  auto job = std::make_shared<Job>();
  job->open(toString(path),
            text ? std::optional(toString(*text)) : std::nullopt, keywords,
            parameters);
  compileOnOwnThread(*job);
  nb::list warnings;
  for (const std::string &warning : job->warnings)
    warnings.append(toBytes(warning));
  return nb::make_tuple(Job::toProgram(job), warnings,
                        toBytes(job->explanation));
}

} // namespace

void bindCompile(nb::module_ &module) {
  module.def("compile", compile, "path"_a, "text"_a.none(), "parameters"_a,
             "options"_a);
}

} // namespace luminal::python
