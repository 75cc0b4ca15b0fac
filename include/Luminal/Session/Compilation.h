// The steps from a source to a loaded program, which the runner and Python
// share.

#ifndef LUMINAL_SESSION_COMPILATION_H
#define LUMINAL_SESSION_COMPILATION_H

#include "Luminal/Runtime/ProgramFile.h"
#include "Luminal/Session/Benchmark.h"
#include "Luminal/Session/Explain.h"
#include "Luminal/Session/Report.h"
#include "Luminal/Session/Source.h"

namespace mlir::luminal::session {

/// MLIR recurses over expressions and attributes, however long they are, so a
/// compilation needs a thread with this much stack.
constexpr unsigned kStackBytes = 256 << 20;

int64_t usableThreads(const Options &options);

LogicalResult loadPlugins(const Options &options);

/// Checks what the options name. Code that `runs` here is scheduled for the
/// threads that it will get.
FailureOr<SearchOptions> configureSearch(const Options &options, bool runs);

/// The seconds of one run, as `--benchmark` counts them.
FailureOr<double> timeProgram(runtime::Program &program,
                              const runtime::Buffers &inputs,
                              const runtime::Buffers &results);

/// One program. Its steps come in this order, and each may be left out if no
/// later one needs it. A failure has told its reason.
struct Compilation {
  Compilation(const Options &options, SearchOptions search)
      : options(options), search(std::move(search)),
        source(usableThreads(options)) {}

  LogicalResult openDevice();
  /// For a program that is to be saved: `device` stays null unless it can run
  /// the target's code. Fails if no driver anywhere can.
  LogicalResult openDeviceIfItSuits();
  /// See `Source::load`.
  LogicalResult read(std::optional<StringRef> contents = std::nullopt,
                     ChooseRanges choose = declaredRanges);
  LogicalResult schedule();
  /// Fills in the report, and explains, for a program that will not run.
  LogicalResult describePlan();
  /// Sets `executable`.
  LogicalResult
  generateCode(Compiler::Purpose purpose = Compiler::Purpose::Run);
  /// Sets `program`.
  LogicalResult loadProgram(ArrayRef<runtime::Tensor> parameters);
  /// `executable` with its names and the report, for `runtime::saveProgram`.
  FailureOr<runtime::ProgramFile> toProgramFile();
  /// Among random `inputs`, a size of dynamic axes should be their bound.
  LogicalResult setSizesToBounds(runtime::Buffers &inputs) const;
  /// Sets `explanation`.
  LogicalResult explainMeasured(const runtime::Buffers &inputs,
                                const runtime::Buffers &results);
  /// See `timeProgram`.
  FailureOr<double> timeRun(const runtime::Buffers &inputs,
                            const runtime::Buffers &results) const;
  /// Writes `--report` and `--html-report`.
  LogicalResult writeReport() const;

  Stopwatch watch;
  const Options &options;
  SearchOptions search;
  Source source;
  Report report;
  std::string title;
  std::optional<Explanation> explanation;
  std::shared_ptr<runtime::Device> device;
  Executable executable;
  std::unique_ptr<runtime::Program> program;
};

} // namespace mlir::luminal::session

#endif
