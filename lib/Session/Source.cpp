#include "Luminal/Session/Source.h"

#include "Luminal/Conversion/LinalgToLuminal.h"
#include "Luminal/Pipelines/Import.h"
#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::luminal::session {

/// MLIR's parser recurses once for each open bracket.
static constexpr int kMaxNesting = 1000;
static constexpr size_t kLongestQuotedLine = 240;
/// Bytecode may need its resources aligned.
static constexpr llvm::Align kFileAlignment = llvm::Align::Constant<4096>();

/// The quote that closes the one at `start`. A string may be a whole weight.
static size_t endOfString(StringRef text, size_t start) {
  size_t end = text.find('"', start + 1);
  while (end != StringRef::npos &&
         (end - text.take_front(end).find_last_not_of('\\')) % 2 == 0)
    end = text.find('"', end + 1);
  return std::min(end, text.size());
}

/// The line where the brackets of `text` nest too deeply, if any.
static std::optional<unsigned> findDeepNesting(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      i = endOfString(text, i);
    } else if (text.substr(i).starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (text.substr(i).starts_with("->") ||
               text.substr(i).starts_with("<=") ||
               text.substr(i).starts_with(">=")) {
      ++i;
    } else if (c == ')' || c == ']' || c == '}' || c == '>') {
      depth = std::max(depth - 1, 0);
    } else if ((c == '(' || c == '[' || c == '{' || c == '<') &&
               ++depth > kMaxNesting) {
      return text.take_front(i).count('\n') + 1;
    }
  }
  return std::nullopt;
}

static StringRef lineOf(StringRef text, unsigned number) {
  for (; number > 1 && !text.empty(); --number)
    text = text.split('\n').second;
  return text.split('\n').first.rtrim();
}

static StringRef severityName(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Error:
    return "error";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Remark:
    return "remark";
  case DiagnosticSeverity::Note:
    return "note";
  }
  return "";
}

Source::Source(int64_t threads) : pool(llvm::hardware_concurrency(threads)) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // Frontends leave attributes of their own dialects behind.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  if (threads > 1)
    context.setThreadPool(pool);
  context.getDiagEngine().registerHandler(
      [this](Diagnostic &diagnostic) { tell(diagnostic); });
}

/// MLIR's own handler would quote a line of weights whole.
void Source::print(const Diagnostic &diagnostic, raw_ostream &out) const {
  Location loc = diagnostic.getLocation();
  auto place = loc->findInstanceOf<FileLineColLoc>();
  std::string prefix = MessageLog::current() ? "luminal" : "luminal-runner";
  if (place && place.getLine())
    prefix = llvm::formatv("{0}:{1}:{2}", place.getFilename().strref(),
                           place.getLine(), place.getColumn());
  else if (place)
    prefix = place.getFilename().str();
  else if (auto name = loc->findInstanceOf<NameLoc>())
    prefix = (fileName + ": " + name.getName().strref()).str();
  out << printable(prefix) << ": " << severityName(diagnostic.getSeverity())
      << ": " << printable(diagnostic.str()) << "\n";
  if (place && place.getLine() && place.getFilename() == fileName)
    if (StringRef line = lineOf(text, place.getLine()); !line.empty())
      out << printable(line, kLongestQuotedLine) << "\n";
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note, out);
}

void Source::tell(const Diagnostic &diagnostic) const {
  std::string message;
  llvm::raw_string_ostream out(message);
  print(diagnostic, out);
  MessageLog *log = MessageLog::current();
  if (!log) {
    llvm::errs() << message;
    return;
  }
  message.pop_back();
  bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
  (isError ? log->errors : log->warnings).push_back(message);
}

LogicalResult Source::parse(const std::string &path,
                            std::optional<StringRef> given) {
  auto read = given ? llvm::MemoryBuffer::getMemBuffer(*given, path)
                    : llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!read)
    return fail("cannot read '" + path + "': " + read.getError().message());
  file = std::move(*read);
  bool binary = isBytecode(*file);
  if (binary && !llvm::isAddrAligned(kFileAlignment, file->getBufferStart())) {
    auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
        file->getBufferSize(), file->getBufferIdentifier(), kFileAlignment);
    if (!copy)
      return fail("'" + path + "' does not fit in memory");
    llvm::copy(file->getBuffer(), copy->getBufferStart());
    file = std::move(copy);
  }
  fileName = file->getBufferIdentifier();
  StringRef contents = file->getBuffer();
  contents.consume_front("\xef\xbb\xbf");
  text = binary ? "" : contents;
  if (text.take_front(1024).contains('\0'))
    return fail("'" + path + "' is neither MLIR text in UTF-8 nor bytecode");
  if (std::optional<unsigned> line = findDeepNesting(text))
    return emitError(FileLineColLoc::get(&context, fileName, *line, 1))
           << "brackets nest deeper than the limit of " << kMaxNesting;

  auto buffers = std::make_shared<llvm::SourceMgr>();
  buffers->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(contents, fileName), llvm::SMLoc());
  // MLIR's reader trusts its input more than it should.
  failOnCrash("'" + path + "' is damaged, and MLIR cannot read it", [&] {
    module = parseSourceFile<ModuleOp>(buffers, ParserConfig(&context));
  });
  if (!module && binary)
    return fail("cannot read '" + path + "' as bytecode");
  return success(static_cast<bool>(module));
}

LogicalResult Source::chooseFunction(StringRef name) {
  SmallVector<StringRef> names;
  for (auto function : module->getOps<func::FuncOp>())
    if (function.isPublic())
      names.push_back(function.getName());
  bool isDefault = name.empty();
  name.consume_front("@");
  if (isDefault)
    name = names.size() == 1 ? names.front() : "main";
  functionName = name;
  func::FuncOp chosen = getFunction();
  if (!chosen && names.empty() && isDefault)
    return fail("'" + fileName + "' has no public function");
  if (!chosen)
    return fail("'" + fileName + "' has no function '" + name + "': give " +
                spell("--function") + " one of " + llvm::join(names, ", "));
  if (chosen.isDeclaration())
    return chosen.emitError("this function has no body");
  // The import drops the private functions that are not called.
  for (auto function : module->getOps<func::FuncOp>())
    function.setPrivate();
  chosen.setPublic();
  return success();
}

LogicalResult Source::bound(const Options &options, ChooseRanges choose) {
  if (!hasDynamicArguments(getFunction()) && options.bounds.empty())
    return success();
  if (failed(lowerTosa(*module)))
    return failure();
  func::FuncOp function = getFunction();
  FailureOr<Dimensions> dimensions = findDimensions(function, options.bounds);
  if (failed(dimensions))
    return failure();
  FailureOr<SizeRanges> ranges = choose(function, *dimensions);
  if (failed(ranges))
    return failure();
  bounded = boundFunction(function, *dimensions, *ranges);
  return success(bounded.has_value());
}

LogicalResult Source::load(const Options &options,
                           std::optional<StringRef> contents,
                           ChooseRanges choose) {
  if (failed(parse(options.file, contents)) ||
      failed(chooseFunction(options.function)) ||
      failed(bound(options, choose)))
    return failure();
  auto passes = PassManager::on<ModuleOp>(&context);
  buildImportPipeline(passes);
  return passes.run(*module);
}

bool Source::prepareForPartition() {
  func::FuncOp function = getFunction();
  DenseSet<StringAttr> launched;
  for (LaunchOp launch : function.getOps<LaunchOp>())
    launched.insert(launch.getCalleeAttr().getAttr());
  for (RegionOp region : llvm::make_early_inc_range(module->getOps<RegionOp>()))
    if (!launched.contains(region.getSymNameAttr()))
      region.erase();
  return launched.empty() ||
         !llvm::all_of(function.getOps(),
                       llvm::IsaPred<LaunchOp, ConstantOp, func::ReturnOp>);
}

} // namespace mlir::luminal::session
