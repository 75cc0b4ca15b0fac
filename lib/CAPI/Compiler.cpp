#include "luminal-c/Compiler.h"

#include "Handles.h"
#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Errors.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"
#include "llvm/Support/thread.h"

#include <cfenv>
#include <mutex>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::session;
namespace capi = ::luminal::capi;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Luminal, luminal, LuminalDialect)

void luminalRegisterDialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

void luminalRegisterPasses() {
  static std::once_flag once;
  std::call_once(once, registerPasses);
}

static FailureOr<Options> readOptions(ArrayRef<LuminalOption> given) {
  std::vector<Keyword> keywords;
  for (auto [name, value] : given) {
    if (!name || !value)
      return fail("an option needs a name and a value");
    keywords.emplace_back(name, value);
  }
  FailureOr<Options> options = parseKeywords(keywords);
  if (succeeded(options) && (options->benchmark || options->usesReference() ||
                             options->describesKernels()))
    return fail("benchmark, explain, html_report and the device 'reference' "
                "are not available from C");
  return options;
}

/// Makes the plan independent of the IR and of the parameters' list.
static LogicalResult ownConstants(runtime::Plan &plan,
                                  ArrayRef<runtime::Tensor> parameters) {
  using Source = runtime::Constant::Source;
  for (runtime::Constant &constant : plan.constants) {
    if (constant.source == Source::Parameter)
      constant = {Source::Value, constant.type, parameters[constant.parameter]};
    if (constant.source != Source::Value || constant.value.hasOwner())
      continue;
    FailureOr<runtime::Tensor> copy = orFail(constant.value.clone());
    if (failed(copy))
      return failure();
    constant.value = *copy;
  }
  return success();
}

static FailureOr<runtime::LoadedProgram>
compile(const std::string &source, const std::string &name,
        ArrayRef<LuminalOption> given) {
  FailureOr<Options> options = readOptions(given);
  if (failed(options) || failed(loadPlugins(*options)))
    return failure();
  options->file = name;
  FailureOr<SearchOptions> search = configureSearch(*options, /*runs=*/false);
  if (failed(search))
    return failure();
  Compilation steps(*options, std::move(*search));
  if (failed(steps.openDeviceIfItSuits()) || failed(steps.read(source)))
    return failure();
  func::FuncOp function = steps.source.getFunction();
  FailureOr<Arguments> arguments =
      bindParameterFile(function, options->parameters);
  if (failed(arguments))
    return failure();
  FailureOr<std::vector<runtime::Tensor>> parameters =
      collectParameters(function, *arguments);
  steps.report.compileSeconds = steps.watch.seconds();
  if (failed(parameters) || failed(steps.schedule()) ||
      failed(steps.generateCode(Compiler::Purpose::Save)) ||
      failed(ownConstants(steps.executable.plan, *parameters)) ||
      (steps.device && failed(steps.loadProgram({}))))
    return failure();
  FailureOr<runtime::ProgramFile> file = steps.toProgramFile();
  if (failed(file) || failed(steps.writeReport()))
    return failure();
  return runtime::LoadedProgram{std::move(*file), steps.search.device,
                                std::move(steps.device),
                                std::move(steps.program)};
}

/// Compiles on a thread with enough stack, and in the default floating-point
/// mode.
static LuminalError *compileAside(function_ref<std::string()> makeSource,
                                  StringRef name, intptr_t numOptions,
                                  const LuminalOption *options,
                                  LuminalProgram **program) {
  auto work = [&]() -> runtime::Status {
    if (!program)
      return runtime::Error{"the argument 'program' is null"};
    *program = nullptr;
    if (numOptions < 0 || (numOptions && !options))
      return runtime::Error{"the list of options is not valid"};
    std::fesetenv(FE_DFL_ENV);
    MessageLog log;
    FailureOr<runtime::LoadedProgram> loaded =
        compile(makeSource(), name.empty() ? "<source>" : name.str(),
                ArrayRef(options, numOptions));
    if (failed(loaded))
      return runtime::Error{llvm::join(log.errors, "\n")};
    if (!log.warnings.empty())
      loaded->file.metadata["warnings"] = llvm::join(log.warnings, "\n");
    *program = new LuminalProgram(std::move(*loaded));
    return {};
  };
  LuminalError *error = nullptr;
  llvm::thread(std::optional(kStackBytes), [&] {
    error = capi::guard(work);
  }).join();
  return error;
}

LuminalError *luminalCompileSource(MlirStringRef source, MlirStringRef name,
                                   intptr_t numOptions,
                                   const LuminalOption *options,
                                   LuminalProgram **program) {
  // The copy ends in the zero that MLIR's parser needs.
  return compileAside([&] { return unwrap(source).str(); }, unwrap(name),
                      numOptions, options, program);
}

LuminalError *luminalCompileModule(MlirModule module, intptr_t numOptions,
                                   const LuminalOption *options,
                                   LuminalProgram **program) {
  if (!module.ptr) {
    if (program)
      *program = nullptr;
    return capi::guard([] { return capi::checkGiven({{"module", nullptr}}); });
  }
  // The generic form can be read without the dialects of the module's context.
  auto print = [&] {
    std::string text;
    llvm::raw_string_ostream out(text);
    unwrap(module)->print(
        out, OpPrintingFlags().printGenericOpForm().enableDebugInfo());
    return text;
  };
  return compileAside(print, "<module>", numOptions, options, program);
}
