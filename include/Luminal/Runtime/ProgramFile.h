// A compiled program in one file: its plan, its kernels and its weights. See
// docs/deployment.md. Each error names the file.

#ifndef LUMINAL_RUNTIME_PROGRAMFILE_H
#define LUMINAL_RUNTIME_PROGRAMFILE_H

#include "Luminal/Runtime/Driver.h"
#include "Luminal/Runtime/Requirements.h"

#include <map>

namespace luminal::runtime {

/// The newest format, which is the one that is written. All earlier ones load.
constexpr uint32_t kProgramFileVersion = 1;

struct ProgramFile {
  /// From `requirementsOf` in Luminal/Target/Placement.h.
  Requirements requirements;
  /// Once read, it has no parameters, and its weights lie in the mapped file.
  Plan plan;
  /// A name for each of the plan's inputs and results. Any may be empty, and
  /// when saving so may the lists.
  std::vector<std::string> inputNames, resultNames;
  /// Whatever a frontend wants to keep, as any bytes. The key `report` is for
  /// the compiler's report.
  std::map<std::string, std::string, std::less<>> metadata;
};

/// Replaces `path` whole or not at all. `parameters` are as for `Device::load`,
/// and become weights of the file.
///
/// Given a `device` that runs the plan, the file holds what the `loadLaunches`
/// compute in place of what they read, so that loading copies nothing. They
/// run one at a time, so no second copy of the weights is in memory. Without a
/// device they run at each load.
Status saveProgram(const std::string &path, const ProgramFile &file,
                   std::span<const Tensor> parameters = {},
                   Device *device = nullptr);

/// Whether `path` is a regular file that starts as a program file does.
bool isProgramFile(const std::string &path);

struct LoadOptions {
  /// If empty, the first device of the kind that the file was compiled for.
  std::string device;
  /// As for `openDevice`.
  int64_t threads = 0;
  /// Skips the checksums of the weights, which take one pass over the file.
  bool trustsWeights = false;
};

/// Reads a file and makes its kernels ready for `options.device`, which must be
/// able to run them. It opens no device.
Result<ProgramFile> readProgram(const std::string &path,
                                const LoadOptions &options = {});

struct LoadedProgram {
  /// It can be saved again.
  ProgramFile file;
  std::string deviceName;
  std::shared_ptr<Device> device;
  std::unique_ptr<Program> program;
};

/// `readProgram`, `openDevice` and `Device::load`.
Result<LoadedProgram> loadProgram(const std::string &path,
                                  const LoadOptions &options = {});

} // namespace luminal::runtime

#endif
