// A loaded program, and its calls on the caller's tensors.

#ifndef LUMINAL_PYTHON_PROGRAM_H
#define LUMINAL_PYTHON_PROGRAM_H

#include "Array.h"
#include "Borrowed.h"
#include "Luminal/Runtime/ProgramFile.h"
#include "Recycler.h"

#include <functional>

namespace luminal::python {

/// A device and its name.
struct Place {
  Place() = default;
  Place(std::string name, std::shared_ptr<runtime::Device> device);

  /// The elements of `object` on the host, with an owner.
  runtime::Tensor keep(nb::handle object, const std::string &parameter) const;
  /// Fails unless a program here can use the tensor.
  runtime::Status check(const Borrowed &tensor) const;

  /// Whether the device works on the host's memory.
  bool sharesMemory() const { return name == "cpu" || name == "reference"; }

  std::string name;
  /// Null for a program that can only be saved, and `absence` then says why.
  std::shared_ptr<runtime::Device> device;
  std::string absence;
  /// Its number, if it is a CUDA device.
  std::optional<int32_t> card;
};

/// Its methods take the GIL as held, and release it while they work.
class Program {
public:
  /// Replaced whole, so that a run in another thread keeps its own.
  struct State {
    std::vector<runtime::Tensor> parameters;
    std::unique_ptr<runtime::Program> program;
  };
  /// Null if there is nothing to load, or nowhere.
  using Loader =
      std::function<runtime::Result<std::unique_ptr<runtime::Program>>(
          const runtime::Plan &plan,
          std::span<const runtime::Tensor> parameters)>;

  Program(Place place, runtime::ProgramFile file,
          std::vector<std::string> parameterNames, Loader loader, State state);

  void run(nb::handle inputs, nb::handle results, nb::handle stream) const;
  /// The results lie on the card if an input does.
  std::vector<Array> call(nb::handle inputs) const;
  void setParameters(const nb::dict &parameters);

  Place place;
  runtime::ProgramFile file;
  std::vector<std::string> parameterNames;
  std::shared_ptr<const State> state;
  /// Whether each result is state, which a run reads before it writes it.
  std::vector<bool> updated;

private:
  using Operands = std::vector<Borrowed>;
  Stream chooseStream(const nb::tuple &inputs, const nb::tuple &results) const;
  Operands borrowAll(const nb::tuple &objects, Use use, Stream stream) const;
  void execute(const Operands &inputs, const Operands &results, Stream stream,
               bool waits) const;

  Loader loader;
  std::vector<std::shared_ptr<Recycler>> recyclers;
};

void bindProgram(nb::module_ &module);

} // namespace luminal::python

#endif
