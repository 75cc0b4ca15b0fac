// The runner's steps, in order.

#include "Runner.h"

#include "Benchmark.h"
#include "Errors.h"
#include "GpuFiles.h"
#include "HtmlReport.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Dialect/Reference.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/Vulkan.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Target/MetalCode.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Passes.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "Luminal/Transforms/Stages.h"
#include "Report.h"
#include "Signature.h"
#include "Source.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/FileSystem.h"

namespace mlir::luminal::runner {
namespace {

using runtime::Tensor;

/// To standard output if `path` is empty or `-`.
LogicalResult writeText(const std::string &path, StringRef text) {
  bool prints = path.empty() || path == "-";
  if (prints)
    llvm::outs() << text;
  llvm::outs().flush();
  return prints ? success()
                : orFail(runtime::os::writeFileAtomically(path, text));
}

int64_t usableThreads(const Options &options) {
  int64_t cpus = runtime::os::usableCpus();
  return options.threads ? std::min(options.threads, cpus) : cpus;
}

/// Code that runs here is scheduled for the threads that it will get.
FailureOr<Placement> choosePlacement(const Options &options) {
  bool runs = !options.emit && !options.printTarget;
  std::string device = options.usesReference() ? "" : options.device;
  if (!device.empty() && device != "cpu" &&
      !runtime::isVulkanDeviceName(device) &&
      !runtime::isCudaDeviceName(device))
    return fail("device '" + device + "' is not available: see --list-devices");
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
                  "; --emit compiles without running");
  if (options.emit && failed(checkFormat(*options.emit, target)))
    return failure();
  return placement;
}

template <typename T>
std::vector<T> select(ArrayRef<T> all, ArrayRef<unsigned> positions) {
  std::vector<T> chosen;
  for (unsigned position : positions)
    chosen.push_back(all[position]);
  return chosen;
}

std::vector<KernelOp> kernelsOf(ArrayRef<PlannedLaunch> launches) {
  std::vector<KernelOp> kernels;
  for (const PlannedLaunch &launch : launches)
    kernels.push_back(launch.kernel);
  return kernels;
}

/// The memory that a CPU's threads need for themselves. Fails if a kernel does
/// not suit the target.
FailureOr<int64_t> countScratchBytes(ArrayRef<KernelOp> kernels,
                                     const Target &target) {
  int64_t bytes = 0;
  if (target.gpu && !kernels.empty())
    loadGpuKernelDialects(*KernelOp(kernels.front()).getContext());

  for (KernelOp kernel : SetVector<KernelOp>(llvm::from_range, kernels)) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
    if (target.gpu) {
      if (failed(appendGpuKernel(*module, kernel, "kernel", target)))
        return failure();
      continue;
    }
    FailureOr<CpuKernel> lowered =
        appendCpuKernel(*module, kernel, "kernel", target);
    if (failed(lowered))
      return failure();
    int64_t users = lowered->tasks > lowered->grain ? target.cores : 1;
    int64_t each =
        llvm::alignToPowerOf2(lowered->scratchBytes, runtime::kAlignment);
    bytes = std::max(bytes, users * each);
  }
  return bytes;
}

/// One invocation on one program.
class Session {
public:
  Session(const Options &options, SearchOptions search)
      : options(options), search(std::move(search)),
        source(usableThreads(options)), signature(options) {}

  LogicalResult execute() {
    if (!options.usesReference() && !options.emit) {
      auto opened =
          orFail(runtime::openDevice(search.device, usableThreads(options)));
      if (failed(opened))
        return failure();
      device = std::move(*opened);
    }
    if (failed(source.load(options)) ||
        failed(signature.bindParameters(source.getFunction())))
      return failure();
    title = "@" + source.getFunction().getName().str() + " of " +
            (options.file == "-" ? "standard input" : options.file);
    report.compileSeconds = watch.seconds();
    if (options.emit)
      return success(succeeded(schedule()) && succeeded(emit()));
    if (onlyChecksCandidates())
      return success(succeeded(schedule()) && succeeded(describePlan()) &&
                     succeeded(writeReport()));
    if (failed(signature.readValues(source.getFunction())))
      return failure();
    return options.usesReference() ? interpret() : runOnDevice();
  }

private:
  bool onlyChecksCandidates() const {
    return options.checkCandidates && signature.needsInputs() &&
           options.inputs.empty() && options.outputs.empty() &&
           options.expectedOutputs.empty() && !options.benchmark &&
           !options.benchmarkOnRequest && !options.describesKernels();
  }

  LogicalResult schedule() {
    Stopwatch scheduling;
    search.partitions = source.prepareForPartition();
    if (options.checkCandidates) {
      if (std::exchange(search.partitions, false) &&
          failed(partition(source.getModule())))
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

  /// Fills in the report, and explains, for a program that will not run.
  LogicalResult describePlan() {
    if (options.report.empty() && !options.describesKernels())
      return success();
    SymbolTableCollection symbols;
    FailureOr<BufferPlan> plan = planBuffers(source.getFunction(), symbols);
    if (failed(plan))
      return failure();
    std::vector<KernelOp> launched = kernelsOf(plan->launches);
    FailureOr<int64_t> scratchBytes =
        countScratchBytes(launched, search.target);
    if (failed(scratchBytes))
      return failure();
    report.kernels = std::ssize(launched);
    report.arenaBytes = plan->arenaBytes + *scratchBytes;
    if (options.describesKernels())
      explanation = Explanation(kernelsOf(plan->loadLaunches), launched, {},
                                search.target);
    if (options.explain)
      explanation->print(options.outputPath.empty() ? llvm::errs()
                                                    : llvm::outs());
    return success();
  }

  /// Gives the code. If that goes to a file, the plan and the constants go
  /// beside it.
  FailureOr<std::string> generateGpuCode() {
    FailureOr<GpuFiles> files =
        generateGpuFiles(source.getFunction(), search.target, *options.emit);
    if (failed(files))
      return failure();
    const std::string &path = options.outputPath;
    bool isFile = !path.empty() && (!llvm::sys::fs::exists(path) ||
                                    llvm::sys::fs::is_regular_file(path));
    if (isFile && (failed(writeText(path + ".json", files->plan)) ||
                   (!files->constants.empty() &&
                    failed(writeText(path + ".bin", files->constants)))))
      return failure();
    return std::move(files->code);
  }

  FailureOr<std::string> generateText() {
    if (search.target.gpu && options.emit != Emit::MLIR)
      return generateGpuCode();
    ModuleOp module = source.getModule();
    if (options.emit != Emit::MLIR)
      return emitCpuCode(module, search.target,
                         options.emit == Emit::LLVM ? CodeFormat::LLVM
                                                    : CodeFormat::Assembly);
    auto passes = PassManager::on<ModuleOp>(module.getContext());
    passes.addPass(createPlanBuffersPass());
    if (failed(passes.run(module)))
      return failure();
    std::string text;
    llvm::raw_string_ostream out(text);
    module.print(out);
    return text;
  }

  LogicalResult emit() {
    if (failed(describePlan()))
      return failure();
    FailureOr<std::string> text = generateText();
    report.compileSeconds = watch.seconds();
    return success(succeeded(text) &&
                   succeeded(writeText(options.outputPath, *text)) &&
                   succeeded(writeReport()));
  }

  LogicalResult interpret() {
    std::vector<Tensor> arguments = signature.takeArguments();
    func::FuncOp function = source.getFunction();
    FailureOr<std::vector<Tensor>> results = runReference(function, arguments);
    if (failed(results) || failed(signature.writeResults(*results)))
      return failure();
    return finish(*results, [&] {
      return timeOnHost(
          [&]() -> LogicalResult { return runReference(function, arguments); });
    });
  }

  /// Compiles and loads the program, and gives it its buffers.
  LogicalResult load() {
    Stopwatch loading;
    std::unique_ptr<ObjectStore> store = openObjectStore(options.cacheDir);
    FailureOr<Executable> compiled =
        Compiler(search.target, store.get()).compile(source.getFunction());
    if (failed(compiled))
      return failure();
    executable = std::move(*compiled);
    std::vector<Tensor> arguments = signature.takeArguments();
    auto loaded = orFail(device->load(
        executable.plan, select<Tensor>(arguments, executable.parameters)));
    if (failed(loaded))
      return failure();
    program = std::move(*loaded);
    executable.plan.constants.clear();
    report.kernels = std::ssize(executable.launched);
    report.arenaBytes = static_cast<int64_t>(program->arenaBytes());
    report.compileSeconds += loading.seconds();

    FailureOr<runtime::Buffers> uploaded = orFail(
        uploadAll(*device, select<Tensor>(arguments, executable.inputs)));
    if (failed(uploaded))
      return failure();
    FailureOr<runtime::Buffers> allocated =
        orFail(allocateAll(*device, executable.plan.results));
    if (failed(allocated))
      return failure();
    inputs = std::move(*uploaded);
    outputs = std::move(*allocated);
    return success();
  }

  LogicalResult runOnDevice() {
    auto run = [&] { return orFail(program->run(inputs, outputs)); };
    if (failed(schedule()) || failed(load()) || failed(run()))
      return failure();
    FailureOr<std::vector<Tensor>> results = orFail(downloadAll(outputs));
    if (failed(results) || failed(signature.writeResults(*results)) ||
        (options.describesKernels() && failed(explainMeasured())))
      return failure();
    auto *cuda = dynamic_cast<runtime::CudaProgram *>(program.get());
    return finish(*results, [&] {
      return cuda ? orFail(cuda->timeColdRun(inputs, outputs))
                  : timeOnHost(run);
    });
  }

  LogicalResult explainMeasured() {
    std::vector<double> seconds(executable.launched.size());
    std::vector<std::vector<double>> samples(seconds.size());
    auto run = [&] {
      LogicalResult outcome = orFail(program->run(inputs, outputs, seconds));
      for (auto [list, time] : llvm::zip(samples, seconds))
        list.push_back(time);
      return outcome;
    };
    if (failed(timeRuns([&] { return timeOnHost(run); }, /*mostRuns=*/200)))
      return failure();
    llvm::transform(samples, seconds.begin(), median);
    explanation.emplace(executable.launchedAtLoad, executable.launched, seconds,
                        search.target);
    if (options.explain)
      explanation->print(llvm::outs());
    return success();
  }

  /// What follows the first run, on any device.
  LogicalResult finish(ArrayRef<Tensor> results, Run run) {
    bool isRight = succeeded(signature.compareResults(results));
    if (isRight && options.benchmark) {
      report.medianSeconds = benchmark(run);
      if (!report.medianSeconds)
        return failure();
    }
    if (failed(writeReport()) || !isRight)
      return failure();
    return options.benchmarkOnRequest ? benchmarkOnRequest(run) : success();
  }

  LogicalResult writeReport() const {
    if (!options.htmlReport.empty() &&
        failed(
            writeText(options.htmlReport, toHtml(title, report, *explanation))))
      return failure();
    return options.report.empty() ? success()
                                  : writeText(options.report, report.toJson());
  }

  Stopwatch watch;
  const Options &options;
  SearchOptions search;
  Source source;
  Signature signature;
  Report report;
  std::string title;
  std::optional<Explanation> explanation;
  std::unique_ptr<runtime::Device> device;
  Executable executable;
  std::unique_ptr<runtime::Program> program;
  runtime::Buffers inputs, outputs;
};

LogicalResult loadPlugins(const Options &options) {
  LogicalResult outcome = success();
  for (const std::string &path : options.plugins) {
    failOnCrash("the plugin '" + path + "' crashed while it was loaded", [&] {
      if (llvm::Error error = loadRulePlugin(path))
        outcome = fail(toString(std::move(error)));
    });
  }
  return outcome;
}

void printLists(const Options &options) {
  auto print = [](StringRef name, StringRef text) {
    llvm::outs() << llvm::formatv("{0,-19} {1}\n", name, text);
  };
  if (options.listRules)
    for (const RuleInfo &rule : listRules())
      print(rule.name, rule.statement);
  if (options.listDevices) {
    for (const runtime::DeviceInfo &device : runtime::listDevices())
      print(device.name, device.description);
    print("reference", "the interpreter, which computes in f64");
  }
}

} // namespace

LogicalResult execute(const Options &options) {
  if (options.help) {
    printHelp(llvm::outs());
    return success();
  }
  if (failed(loadPlugins(options)))
    return failure();
  if (options.listRules || options.listDevices) {
    printLists(options);
    return success();
  }
  FailureOr<Placement> placement = choosePlacement(options);
  FailureOr<RuleSet> rules = orFail(RuleSet::without(options.disabledRules));
  FailureOr<StrategyKind> strategy = orFail(parseStrategy(options.strategy));
  if (failed(placement) || failed(rules) || failed(strategy) ||
      failed(checkDestination(options.outputPath)) ||
      failed(checkDestination(options.report)) ||
      failed(checkDestination(options.htmlReport)))
    return failure();
  if (options.printTarget)
    return writeText(options.outputPath, placement->target.toJson());
  if (options.file.empty())
    return fail("no program is given: see --help");
  return Session(options, {.target = placement->target,
                           .device = placement->device,
                           .rules = *rules,
                           .budget = options.budget,
                           .seed = options.seed,
                           .cacheDir = options.cacheDir,
                           .cacheOnly = options.cacheOnly,
                           .strategy = *strategy,
                           .usesPrior = !options.noPrior})
      .execute();
}

} // namespace mlir::luminal::runner
