#include "Luminal/Session/Compilation.h"

#include "HtmlReport.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Runtime/Vulkan.h"
#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Files.h"
#include "Luminal/Session/GpuFiles.h"
#include "Luminal/Target/ArenaBytes.h"
#include "Luminal/Target/MetalCode.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/IR/Verifier.h"

namespace mlir::luminal::session {

int64_t usableThreads(const Options &options) {
  int64_t cpus = runtime::os::usableCpus();
  return options.threads ? std::min(options.threads, cpus) : cpus;
}

static FailureOr<Placement> choosePlacement(const Options &options, bool runs) {
  std::string device = options.usesReference() ? "" : options.device;
  if (!device.empty() && device != "cpu" &&
      !runtime::isVulkanDeviceName(device) &&
      !runtime::isCudaDeviceName(device) && !runtime::findDevicePlugin(device))
    return fail("device '" + device + "' is not available: see " +
                spell("--list-devices"));
  FailureOr<Placement> placement = orFail(Placement::choose(
      options.target, device, runs ? usableThreads(options) : options.threads));
  if (failed(placement))
    return failure();
  Target &target = placement->target;
  if (options.tf32)
    if (llvm::Error error = allowTf32(target))
      return fail(toString(std::move(error)));
  if (options.emit == Emit::MSL && target.gpu && !canEmitSimdgroupMatrices())
    target.gpu->matrices.clear();
  if (runs)
    if (llvm::Error error = checkRunsOn(target, placement->device))
      return fail(toString(std::move(error)) +
                  (MessageLog::current() ? ""
                   : options.save.empty()
                       ? "; --emit compiles without running"
                       : "; without inputs, --save compiles without running"));
  if (options.emit && failed(checkFormat(*options.emit, target)))
    return failure();
  return placement;
}

LogicalResult loadPlugins(const Options &options) {
  LogicalResult outcome = success();
  for (const std::string &path : options.plugins) {
    failOnCrash("the plugin '" + path + "' crashed while it was loaded", [&] {
      // Each call of a library names its plugins anew.
      if (llvm::Error error =
              MessageLog::current() ? loadPlugin(path) : loadRulePlugin(path))
        outcome = fail(toString(std::move(error)));
    });
  }
  return outcome;
}

FailureOr<SearchOptions> configureSearch(const Options &options, bool runs) {
  FailureOr<Placement> placement = choosePlacement(options, runs);
  FailureOr<RuleSet> rules = orFail(RuleSet::without(options.disabledRules));
  FailureOr<StrategyKind> strategy = orFail(parseStrategy(options.strategy));
  if (failed(placement) || failed(rules) || failed(strategy) ||
      failed(checkDestination(options.outputPath)) ||
      failed(checkDestination(options.save)) ||
      failed(checkDestination(options.report)) ||
      failed(checkDestination(options.htmlReport)))
    return failure();
  return SearchOptions{.target = placement->target,
                       .device = placement->device,
                       .rules = *rules,
                       .budget = options.budget,
                       .seed = options.seed,
                       .cacheDir = options.cacheDir,
                       .cacheOnly = options.cacheOnly,
                       .strategy = *strategy,
                       .usesPrior = !options.noPrior,
                       .memoryLimit = options.memoryLimit};
}

static std::vector<KernelOp> kernelsOf(ArrayRef<PlannedLaunch> launches) {
  std::vector<KernelOp> kernels;
  for (const PlannedLaunch &launch : launches)
    kernels.push_back(launch.kernel);
  return kernels;
}

LogicalResult Compilation::openDevice() {
  auto opened =
      orFail(runtime::openDevice(search.device, usableThreads(options)));
  if (failed(opened))
    return failure();
  device = std::move(*opened);
  return success();
}

LogicalResult Compilation::openDeviceIfItSuits() {
  if (failed(orFail(requirementsOf(search.target))))
    return failure();
  return llvm::errorToBool(checkRunsOn(search.target, search.device))
             ? success()
             : openDevice();
}

LogicalResult Compilation::read(std::optional<StringRef> contents,
                                ChooseRanges choose) {
  if (failed(source.load(options, contents, choose)))
    return failure();
  title = "@" + source.getFunction().getName().str() + " of " +
          (options.file == "-" ? "standard input" : options.file);
  return success();
}

LogicalResult Compilation::schedule() {
  Stopwatch scheduling;
  search.partitions = source.prepareForPartition();
  if (options.checkCandidates) {
    if (std::exchange(search.partitions, false) &&
        failed(partitionFor(source.getModule(), search.rules, search.target)))
      return failure();
    FailureOr<int64_t> checked =
        checkCandidates(source.getModule(), options.checkCandidates, search);
    if (failed(checked))
      return failure();
    llvm::errs() << "checked " << countOf(*checked, "candidate")
                 << " against the reference\n";
  }
  FailureOr<SearchStatistics> statistics =
      scheduleModule(source.getModule(), search);
  if (failed(statistics) || failed(verify(source.getModule())))
    return failure();
  report.search = *statistics;
  report.compileSeconds += scheduling.seconds();
  return success();
}

LogicalResult Compilation::describePlan() {
  if (options.report.empty() && !options.describesKernels())
    return success();
  SymbolTableCollection symbols;
  FailureOr<BufferPlan> plan = planBuffers(source.getFunction(), symbols);
  if (failed(plan))
    return failure();
  std::vector<KernelOp> launched = kernelsOf(plan->launches);
  FailureOr<int64_t> bytes =
      countArenaBytes(source.getFunction(), search.target);
  if (failed(bytes))
    return failure();
  report.kernels = std::ssize(launched);
  report.arenaBytes = *bytes;
  if (options.describesKernels())
    explanation =
        Explanation(kernelsOf(plan->loadLaunches), launched, {}, search.target);
  if (options.explain)
    explanation->print(options.outputPath.empty() ? llvm::errs()
                                                  : llvm::outs());
  return success();
}

LogicalResult Compilation::generateCode(Compiler::Purpose purpose) {
  Stopwatch generating;
  std::unique_ptr<ObjectStore> store = openObjectStore(options.cacheDir);
  FailureOr<Executable> compiled = Compiler(search.target, store.get(), purpose)
                                       .compile(source.getFunction());
  if (failed(compiled))
    return failure();
  executable = std::move(*compiled);
  report.kernels = std::ssize(executable.launched);
  report.compileSeconds += generating.seconds();
  return success();
}

LogicalResult Compilation::loadProgram(ArrayRef<runtime::Tensor> parameters) {
  Stopwatch loading;
  auto loaded = orFail(device->load(executable.plan, parameters));
  if (failed(loaded))
    return failure();
  program = std::move(*loaded);
  report.arenaBytes = static_cast<int64_t>(program->arenaBytes());
  report.compileSeconds += loading.seconds();
  return success();
}

/// The arena, and the scratch memory of as many threads as the target has.
static int64_t estimateArenaBytes(const runtime::Plan &plan, int64_t cores) {
  size_t scratch = 0;
  for (const runtime::Launch &launch : plan.launches) {
    const runtime::Kernel &kernel = plan.kernels[launch.kernel];
    size_t each = llvm::alignTo(kernel.scratchBytes, runtime::kAlignment);
    scratch =
        std::max(scratch, kernel.tasks > kernel.grain ? cores * each : each);
  }
  return static_cast<int64_t>(plan.arenaBytes + scratch);
}

FailureOr<runtime::ProgramFile> Compilation::toProgramFile() {
  FailureOr<runtime::Requirements> wanted =
      orFail(requirementsOf(search.target));
  if (failed(wanted))
    return failure();
  runtime::ProgramFile file{std::move(*wanted), executable.plan};
  func::FuncOp function = source.getFunction();
  for (unsigned position : executable.inputs) {
    SmallVector<StringRef> names = namesOf(function, position);
    file.inputNames.emplace_back(names.empty() ? "" : names.front());
  }
  for (unsigned i = 0; i < function.getNumResults(); ++i) {
    auto name = function.getResultAttrOfType<StringAttr>(i, "luminal.name");
    file.resultNames.emplace_back(name ? name.strref() : "");
  }
  if (!program)
    report.arenaBytes = estimateArenaBytes(file.plan, search.target.cores);
  file.metadata["report"] = report.toJson();
  for (auto [argument, result] : executable.states)
    file.metadata["updates"] += std::to_string(result) + " ";
  return file;
}

LogicalResult Compilation::setSizesToBounds(runtime::Buffers &inputs) const {
  std::map<size_t, int64_t> bounds;
  for (auto [launched, launch] :
       llvm::zip(executable.launched, executable.plan.launches)) {
    for (const Axis &axis : KernelOp(launched).getAxes().getAxes()) {
      const runtime::Operand &size = launch.operands[axis.sizeArgument];
      if (axis.dynamic && size.space == runtime::Operand::Space::Input &&
          size.bytes == inputs[size.index]->type().bytes())
        bounds[size.index] = std::max(bounds[size.index], axis.extent);
    }
  }
  for (auto [position, bound] : bounds) {
    FailureOr<runtime::Tensor> size =
        orFail(runtime::Tensor::allocate(inputs[position]->type()));
    if (failed(size))
      return failure();
    size->setInteger(0, bound);
    auto buffer = orFail(device->upload(*size));
    if (failed(buffer))
      return failure();
    inputs[position] = std::move(*buffer);
  }
  return success();
}

LogicalResult Compilation::explainMeasured(const runtime::Buffers &inputs,
                                           const runtime::Buffers &results) {
  std::vector<double> seconds(executable.launched.size());
  std::vector<std::vector<double>> samples(seconds.size());
  auto run = [&] {
    LogicalResult outcome = orFail(program->run(inputs, results, seconds));
    for (auto [list, time] : llvm::zip(samples, seconds))
      list.push_back(time);
    return outcome;
  };
  if (failed(timeRuns([&] { return timeOnHost(run); }, /*mostRuns=*/200)))
    return failure();
  llvm::transform(samples, seconds.begin(), median);
  explanation.emplace(executable.launchedAtLoad, executable.launched, seconds,
                      search.target);
  return success();
}

FailureOr<double> timeProgram(runtime::Program &program,
                              const runtime::Buffers &inputs,
                              const runtime::Buffers &results) {
  if (auto *cuda = dynamic_cast<runtime::CudaProgram *>(&program))
    return orFail(cuda->timeColdRun(inputs, results));
  return timeOnHost([&] { return orFail(program.run(inputs, results)); });
}

FailureOr<double> Compilation::timeRun(const runtime::Buffers &inputs,
                                       const runtime::Buffers &results) const {
  return timeProgram(*program, inputs, results);
}

LogicalResult Compilation::writeReport() const {
  if (!options.htmlReport.empty() &&
      failed(
          writeText(options.htmlReport, toHtml(title, report, *explanation))))
    return failure();
  return options.report.empty() ? success()
                                : writeText(options.report, report.toJson());
}

} // namespace mlir::luminal::session
