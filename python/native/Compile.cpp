#include "Compile.h"

#include "CompilerThread.h"
#include "Dynamic.h"
#include "Interpreter.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Dynamic.h"
#include "Luminal/Session/Values.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Stages.h"
#include "Program.h"
#include "Session.h"
#include "Text.h"
#include "WithoutGil.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace luminal::python {
namespace {

using namespace session;
using namespace nb::literals;
using runtime::Tensor;

/// A compilation with all that it refers to. Only `open` takes Python objects.
class Job {
public:
  void open(const std::string &path, std::optional<std::string> text,
            const nb::list &keywords, const nb::dict &given,
            const Place *opened) {
    MessageLog log;
    options = toOptions(keywords);
    options.file = path;
    contents = std::move(text);
    {
      WithoutGil released;
      addPlugins(options);
      std::shared_lock reading = lockRegistries();
      choosePlace(opened);
      if (!options.parameters.empty())
        named = orThrow(runtime::readSafetensors(options.parameters));
    }
    for (auto [key, object] : given) {
      std::string name = nb::str(key).c_str();
      named.insert_or_assign(name, place.keep(object, name));
    }
  }

  void compile() {
    MessageLog log;
    std::shared_lock reading = lockRegistries();
    auto choose = [&](mlir::func::FuncOp function,
                      const mlir::luminal::Dimensions &dimensions)
        -> mlir::FailureOr<mlir::luminal::SizeRanges> {
      if (asks) {
        if (auto inputs = findInputs(function, named); succeeded(inputs))
          asked.emplace(function, dimensions, std::move(*inputs));
        return mlir::failure();
      }
      if (!ranges)
        return declaredRanges(function, dimensions);
      if (ranges->size() != dimensions.all.size())
        return fail("the function's dimensions have changed");
      return *ranges;
    };
    mlir::LogicalResult read = steps->read(contents, choose);
    if (asked)
      return;
    require(read);
    bounded = steps->source.getBounded();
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

  /// A function with a `?` is compiled for `ranges`, by default up to its
  /// bounds. If the caller `asks`, it is only described in `asked`.
  std::optional<mlir::luminal::SizeRanges> ranges;
  bool asks = false;
  std::optional<DynamicInputs> asked;
  std::optional<mlir::luminal::BoundedSignature> bounded;

private:
  /// A target that is named without a device need not be present.
  void choosePlace(const Place *opened) {
    if (!options.target.empty() && options.device.empty() &&
        !options.benchmark) {
      mlir::luminal::SearchOptions search =
          require(configureSearch(options, /*runs=*/false));
      if (llvm::Error error = checkRunsOn(search.target, search.device)) {
        place.name = search.target.name;
        place.absence = toString(std::move(error));
        require(orFail(requirementsOf(search.target)));
        steps = std::make_unique<Compilation>(options, std::move(search));
      }
    }
    if (!steps) {
      steps = std::make_unique<Compilation>(
          options, require(configureSearch(options, /*runs=*/true)));
      if (opened)
        steps->device = opened->device;
      else
        require(steps->openDevice());
      place = {options.usesReference() ? options.device : steps->search.device,
               steps->device};
    }
    steps->search.interrupt = &interrupt;
  }

  void bindArguments() {
    mlir::func::FuncOp function = steps->source.getFunction();
    require(checkTypes(function));
    arguments.resize(function.getNumArguments());
    if (!named.empty() || !options.parameters.empty())
      arguments = require(bindParameters(function, named,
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
      } else if (auto result =
                     mlir::luminal::updatingResult(function.getArgument(i))) {
        file.metadata["updates"] += std::to_string(*result) + " ";
      } else {
        file.inputNames.push_back(name);
        file.plan.inputs.push_back(mlir::luminal::toRuntimeType(type));
      }
    }
    for (mlir::Type type : function.getResultTypes())
      file.plan.results.push_back(mlir::luminal::toRuntimeType(type));
  }

  void generate() {
    using Purpose = mlir::luminal::Compiler::Purpose;
    require(steps->schedule());
    require(steps->generateCode(place.device ? Purpose::Run : Purpose::Save));
    for (runtime::Constant &constant : steps->executable.plan.constants)
      if (constant.source == runtime::Constant::Source::Value &&
          !constant.value.hasOwner())
        constant.value = orThrow(constant.value.clone());
    if (place.device) {
      require(steps->loadProgram(state.parameters));
      if (options.benchmark || options.describesKernels())
        measure();
    } else if (options.describesKernels()) {
      steps->explanation.emplace(
          steps->executable.launchedAtLoad, steps->executable.launched,
          llvm::ArrayRef<double>(), steps->search.target);
    }
    if (llvm::raw_string_ostream out(explanation);
        options.explain && steps->explanation)
      steps->explanation->print(out);
    file = require(steps->toProgramFile());
    require(steps->writeReport());
    state.program = std::move(steps->program);
  }

  /// On seeded random inputs, as the runner does when it is given none.
  void measure() {
    std::mt19937_64 random(options.seed);
    runtime::Buffers inputs;
    for (const runtime::TensorType &type : file.plan.inputs)
      inputs.push_back(
          orThrow(place.device->upload(orThrow(randomValue(type, random)))));
    require(steps->setSizesToBounds(inputs));
    runtime::Buffers results =
        orThrow(allocateAll(*place.device, file.plan.results));
    orThrow(steps->program->run(inputs, results));
    if (options.describesKernels())
      require(steps->explainMeasured(inputs, results));
    if (options.benchmark)
      steps->report.medianSeconds = median(
          require(timeRuns([&] { return steps->timeRun(inputs, results); })));
  }

  Options options;
  std::optional<std::string> contents;
  std::unique_ptr<Compilation> steps;
  Place place;
  /// Letting go of one takes the GIL.
  runtime::NamedTensors named;
  Arguments arguments;
  runtime::ProgramFile file;
  std::vector<std::string> parameterNames;
  Program::State state;
};

Program Job::toProgram(const std::shared_ptr<Job> &job) {
  job->named.clear();
  Program::Loader loader;
  if (job->options.usesReference()) {
    job->file.metadata["report"] = job->steps->report.toJson();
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
  } else if (job->place.device) {
    loader = [device = job->place.device](const runtime::Plan &plan,
                                          std::span<const Tensor> parameters) {
      return device->load(plan, parameters);
    };
  }
  return {job->place, std::move(job->file), std::move(job->parameterNames),
          std::move(loader), std::move(job->state)};
}

nb::tuple compile(const nb::bytes &path, const std::optional<nb::bytes> &text,
                  const nb::dict &parameters, const nb::list &keywords,
                  const Place *opened,
                  std::optional<mlir::luminal::SizeRanges> ranges, bool asks) {
  auto job = std::make_shared<Job>();
  job->ranges = std::move(ranges);
  job->asks = asks;
  job->open(toString(path),
            text ? std::optional(toString(*text)) : std::nullopt, keywords,
            parameters, opened);
  runOnCompilerThread([&] { job->compile(); }, job->interrupt);
  nb::list warnings;
  for (const std::string &warning : job->warnings)
    warnings.append(toBytes(warning));
  nb::object found = job->asked ? nb::cast(std::move(*job->asked))
                                : nb::cast(Job::toProgram(job));
  return nb::make_tuple(found, warnings, toBytes(job->explanation),
                        std::move(job->bounded));
}

} // namespace

void bindCompile(nb::module_ &module) {
  bindDynamic(module);
  module.def("compile", compile, "path"_a, "text"_a.none(), "parameters"_a,
             "options"_a, "device"_a.none() = nb::none(),
             "ranges"_a.none() = nb::none(), "asks"_a = false);
}

} // namespace luminal::python
