// The runner's steps, in order.

#include "Runner.h"

#include "Finish.h"
#include "Luminal/Dialect/Reference.h"
#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Files.h"
#include "Luminal/Session/GpuFiles.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Transforms/Passes.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "Saved.h"
#include "Signature.h"
#include "llvm/Support/FileSystem.h"

namespace mlir::luminal::session {
namespace {

using runtime::Tensor;

template <typename T>
std::vector<T> select(ArrayRef<T> all, ArrayRef<unsigned> positions) {
  std::vector<T> chosen;
  for (unsigned position : positions)
    chosen.push_back(all[position]);
  return chosen;
}

/// One invocation on one program.
class Invocation : Compilation {
public:
  Invocation(const Options &options, SearchOptions search)
      : Compilation(options, std::move(search)), signature(options) {}

  LogicalResult execute() {
    Padding padding;
    auto measure = [&](func::FuncOp function, const Dimensions &dimensions) {
      return padding.measure(options, function, dimensions);
    };
    if (failed(findDevice()) || failed(read(std::nullopt, measure)) ||
        failed(signature.bindParameters(source.getFunction())))
      return failure();
    report.compileSeconds = watch.seconds();
    if (options.emit)
      return success(succeeded(schedule()) && succeeded(emit()));
    // Random data must not become a file's weights.
    if (!options.save.empty() && options.inputs.empty() &&
        failed(
            collectParameters(source.getFunction(), signature.getArguments())))
      return failure();
    if (options.onlySaves())
      return success(succeeded(schedule()) && succeeded(describePlan()) &&
                     succeeded(generateCode(Compiler::Purpose::Save)) &&
                     succeeded(save(select<Tensor>(signature.takeArguments(),
                                                   executable.parameters))) &&
                     succeeded(writeReport()));
    if (onlyChecksCandidates())
      return success(succeeded(schedule()) && succeeded(describePlan()) &&
                     succeeded(writeReport()));
    const std::optional<BoundedSignature> &bounded = source.getBounded();
    if ((bounded &&
         failed(signature.bindSizes(*bounded, std::move(padding)))) ||
        failed(signature.readValues()))
      return failure();
    return options.usesReference() ? interpret() : runOnDevice();
  }

private:
  LogicalResult findDevice() {
    if (options.usesReference() || options.emit)
      return success();
    return options.onlySaves() ? openDeviceIfItSuits() : openDevice();
  }

  bool onlyChecksCandidates() const {
    return options.checkCandidates && signature.needsInputs() &&
           !options.asksForRun() && !options.describesKernels();
  }

  LogicalResult save(ArrayRef<Tensor> parameters) {
    FailureOr<runtime::ProgramFile> file = toProgramFile();
    if (failed(file))
      return failure();
    return orFail(saveProgram(options.save, *file, parameters, device.get()));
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
    if (failed(results) || failed(signature.cut(*results)) ||
        failed(signature.writeResults(*results)))
      return failure();
    return finish(*results, [&] {
      return timeOnHost(
          [&]() -> LogicalResult { return runReference(function, arguments); });
    });
  }

  /// Compiles and loads the program, and gives it its buffers.
  LogicalResult load() {
    std::vector<Tensor> arguments = signature.takeArguments();
    if (failed(generateCode()))
      return failure();
    std::vector<Tensor> parameters =
        select<Tensor>(arguments, executable.parameters);
    if (failed(loadProgram(parameters)) ||
        (!options.save.empty() && failed(save(parameters))))
      return failure();
    executable.plan.constants.clear();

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
    for (auto [argument, result] : executable.states) {
      // The argument may be a read-only mapping of the user's file.
      FailureOr<Tensor> copy = orFail(arguments[argument].clone());
      if (failed(copy))
        return failure();
      auto state = orFail(device->upload(*copy));
      if (failed(state))
        return failure();
      outputs[result] = std::move(*state);
    }
    return options.inputs.empty() && !source.getBounded()
               ? setSizesToBounds(inputs)
               : success();
  }

  LogicalResult runOnDevice() {
    if (failed(schedule()) || failed(load()) ||
        failed(orFail(program->run(inputs, outputs))))
      return failure();
    FailureOr<std::vector<Tensor>> results = orFail(downloadAll(outputs));
    if (failed(results) || failed(signature.cut(*results)) ||
        failed(signature.writeResults(*results)) ||
        (options.describesKernels() &&
         failed(explainMeasured(inputs, outputs))))
      return failure();
    if (options.explain)
      explanation->print(llvm::outs());
    return finish(*results, [&] { return timeRun(inputs, outputs); });
  }

  LogicalResult finish(ArrayRef<Tensor> results, Run run) {
    return finishRun(
        options, succeeded(signature.compareResults(results)), report,
        [&] { return writeReport(); }, run);
  }

  Signature signature;
  runtime::Buffers inputs, outputs;
};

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
  if (!options.printTarget && isSavedProgram(options.file))
    return runSaved(options);
  bool runs = !options.emit && !options.printTarget && !options.onlySaves();
  FailureOr<SearchOptions> search = configureSearch(options, runs);
  if (failed(search))
    return failure();
  if (options.printTarget)
    return writeText(options.outputPath, search->target.toJson());
  if (options.file.empty())
    return fail("no program is given: see --help");
  return Invocation(options, std::move(*search)).execute();
}

} // namespace mlir::luminal::session
