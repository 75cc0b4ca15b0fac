// From scheduled IR to launch plans with code, for any device.

#ifndef LUMINAL_TARGET_COMPILER_H
#define LUMINAL_TARGET_COMPILER_H

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Driver.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// A hash of the compiler's sources and of LLVM's version, in hexadecimal. All
/// tools of one build share it.
StringRef buildId();

/// Keeps machine code between processes. Several threads may call it at once.
class ObjectStore {
public:
  virtual ~ObjectStore() = default;
  /// `key` is a hexadecimal hash of the kernel, the target and the build. The
  /// compiler treats damaged contents as a miss.
  virtual std::optional<std::string> load(StringRef key) = 0;
  virtual void store(StringRef key, StringRef contents) = 0;
};

/// What `runtime::Device::load` takes, and where it came from.
struct Executable {
  /// It keeps its code alive, but borrows constants from the IR's context.
  runtime::Plan plan;
  /// The kernel behind each of the plan's `launches` and `loadLaunches`.
  std::vector<KernelOp> launched, launchedAtLoad;
  /// The positions of the arguments that are the plan's inputs, and of those
  /// that are its parameters.
  std::vector<unsigned> inputs, parameters;
  /// An argument that is no input: each run finds it in a result's buffer.
  struct State {
    unsigned argument, result;
  };
  std::vector<State> states;
};

/// Compiles each structurally distinct kernel once in its lifetime, on the
/// threads of the IR's context. Failures are diagnostics.
class Compiler {
public:
  enum class Purpose : uint8_t { Run, Save };
  /// Gives machine code for a CPU, and SPIR-V or PTX for a GPU. `store` may be
  /// null, and must outlive the compiler. A CPU whose code this machine cannot
  /// run is an error, unless the plans are only to be saved.
  explicit Compiler(const Target &target, ObjectStore *store = nullptr,
                    Purpose purpose = Purpose::Run);
  ~Compiler();

  /// A function of constants and launches of scheduled regions. The arguments
  /// marked `luminal.parameter` become parameters.
  FailureOr<Executable> compile(func::FuncOp function);
  /// One scheduled region, which need not be in a module. Its `constants`
  /// become parameters.
  FailureOr<Executable> compile(RegionOp region);

  /// How many kernels went through code generation so far.
  int64_t getKernelsBuilt() const;

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace mlir::luminal

#endif
