#include "Saved.h"

#include "Finish.h"
#include "Luminal/Runtime/ProgramFile.h"
#include "Luminal/Session/Compilation.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Files.h"
#include "Signature.h"

namespace mlir::luminal::session {

bool isSavedProgram(const std::string &path) {
  return path != "-" && (StringRef(path).ends_with(".luminal") ||
                         runtime::isProgramFile(path));
}

static LogicalResult checkOptions(const Options &o) {
  const std::pair<bool, StringRef> unusable[] = {
      {!o.function.empty(), "--function"},
      {!o.parameters.empty(), "--parameters"},
      {!o.bounds.empty(), "--bound"},
      {!o.target.empty(), "--target"},
      {o.memoryLimit != 0, "--memory-limit"},
      {o.tf32, "--tf32"},
      {!o.disabledRules.empty(), "--disable-rule"},
      {o.checkCandidates != 0, "--check-candidates"},
      {o.emit.has_value(), "--emit or -o"},
      {o.explain, "--explain"},
      {!o.htmlReport.empty(), "--html-report"},
      {o.usesReference(), "--device=reference"}};
  for (auto [isGiven, name] : unusable)
    if (isGiven)
      return fail("'" + o.file + "' is a compiled program, and " + name +
                  " needs its source");
  return success(succeeded(checkDestination(o.report)) &&
                 succeeded(checkDestination(o.save)));
}

static Interface interfaceOf(const runtime::ProgramFile &file,
                             const std::string &path) {
  Interface interface{"'" + path + "'", file.plan.inputs, file.plan.results};
  for (auto [i, name] : llvm::enumerate(file.inputNames))
    interface.argumentNames.push_back(
        "argument " + std::to_string(i) +
        (name.empty() ? "" : " ('" + name + "')") + " of " + interface.name);
  return interface;
}

/// What the report of the file's compilation says of the program itself.
static SearchStatistics recallSearch(const runtime::ProgramFile &file) {
  SearchStatistics search;
  auto text = file.metadata.find("report");
  // The parser recurses once for each open bracket.
  auto isShallow = [](StringRef text) {
    int depth = 0;
    return llvm::all_of(text, [&](char c) {
      depth =
          std::max(0, depth + (c == '[' || c == '{') - (c == ']' || c == '}'));
      return depth < 64;
    });
  };
  if (text == file.metadata.end() || !isShallow(text->second))
    return search;
  std::optional<llvm::json::Value> report =
      llvm::expectedToOptional(llvm::json::parse(text->second));
  const llvm::json::Object *keys = report ? report->getAsObject() : nullptr;
  if (!keys)
    return search;
  search.regions = keys->getInteger("regions").value_or(0);
  search.distinctRegions.resize(
      std::clamp<int64_t>(keys->getInteger("distinct_regions").value_or(0), 0,
                          std::ssize(file.plan.launches)));
  if (const llvm::json::Array *rules = keys->getArray("rules_used"))
    for (const llvm::json::Value &rule : *rules)
      search.rulesUsed.emplace(rule.getAsString().value_or(""));
  return search;
}

LogicalResult runSaved(const Options &options) {
  if (failed(checkOptions(options)))
    return failure();
  Stopwatch loading;
  FailureOr<runtime::LoadedProgram> loaded = orFail(
      runtime::loadProgram(options.file, {options.device, options.threads}));
  if (failed(loaded))
    return failure();
  const runtime::Plan &plan = loaded->file.plan;
  runtime::Device &device = *loaded->device;
  runtime::Program &program = *loaded->program;
  Report report{.kernels = std::ssize(plan.launches),
                .arenaBytes = static_cast<int64_t>(program.arenaBytes()),
                .compileSeconds = loading.seconds()};
  auto writeReport = [&] {
    if (options.report.empty())
      return success();
    report.search = recallSearch(loaded->file);
    return writeText(options.report, report.toJson());
  };

  Signature signature(options);
  signature.declare(interfaceOf(loaded->file, options.file));
  if ((!options.onlySaves() && failed(signature.readValues())) ||
      (!options.save.empty() &&
       failed(orFail(saveProgram(options.save, loaded->file, {}, &device)))))
    return failure();
  if (options.onlySaves())
    return writeReport();
  if (loaded->file.metadata.contains("updates"))
    return fail("'" + options.file +
                "' updates state, which only Python and C callers can give it");

  FailureOr<runtime::Buffers> inputs =
      orFail(uploadAll(device, signature.takeArguments()));
  FailureOr<runtime::Buffers> outputs =
      orFail(allocateAll(device, plan.results));
  if (failed(inputs) || failed(outputs) ||
      failed(orFail(program.run(*inputs, *outputs))))
    return failure();
  FailureOr<std::vector<runtime::Tensor>> results =
      orFail(downloadAll(*outputs));
  if (failed(results) || failed(signature.writeResults(*results)))
    return failure();
  return finishRun(options, succeeded(signature.compareResults(*results)),
                   report, writeReport,
                   [&] { return timeProgram(program, *inputs, *outputs); });
}

} // namespace mlir::luminal::session
