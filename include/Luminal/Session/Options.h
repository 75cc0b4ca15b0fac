// The runner's command line, and the same options as keywords.

#ifndef LUMINAL_SESSION_OPTIONS_H
#define LUMINAL_SESSION_OPTIONS_H

#include "mlir/Support/LLVM.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::luminal::session {

enum class Emit : uint8_t { MLIR, LLVM, Assembly, SPIRV, MSL, PTX, HSACO };

struct Options {
  std::string file, function, parameters, report, htmlReport;
  /// Either follows from the other if it is empty.
  std::string device, target;
  std::vector<std::string> inputs, outputs, expectedOutputs, disabledRules;
  std::vector<std::string> plugins, bounds;
  std::optional<double> tolerance;

  double budget = 10;
  std::string strategy = "tree";
  bool noPrior = false, tf32 = false;
  uint64_t seed = 0;
  int64_t threads = 0, checkCandidates = 0, memoryLimit = 0;
  /// No cache if empty.
  std::string cacheDir;
  bool noCache = false, cacheOnly = false;

  std::optional<Emit> emit;
  /// Where emitted code and `--print-target` go; standard output if empty.
  std::string outputPath;
  /// Where the program file goes, if anywhere.
  std::string save;

  bool benchmark = false, benchmarkOnRequest = false, explain = false;
  bool help = false, listRules = false, listDevices = false;
  bool printTarget = false;

  bool describesKernels() const { return explain || !htmlReport.empty(); }

  bool asksForRun() const {
    return !inputs.empty() || !outputs.empty() || !expectedOutputs.empty() ||
           benchmark || benchmarkOnRequest;
  }

  bool onlySaves() const { return !save.empty() && !asksForRun(); }

  bool usesReference() const { return device == "reference"; }
};

FailureOr<Options> parseOptions(ArrayRef<const char *> arguments);

/// An option as a library's caller gives it: `cache_dir`, `/tmp/cache`.
/// Without a value it keeps its default.
using Keyword = std::pair<std::string, std::optional<std::string>>;
/// Refuses the options that only a command line has a use for.
FailureOr<Options> parseKeywords(ArrayRef<Keyword> keywords);

void printHelp(raw_ostream &out);

} // namespace mlir::luminal::session

#endif
