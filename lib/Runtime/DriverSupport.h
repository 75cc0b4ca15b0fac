// What each driver does in the same way when it loads and runs a plan.

#ifndef LUMINAL_LIB_RUNTIME_DRIVERSUPPORT_H
#define LUMINAL_LIB_RUNTIME_DRIVERSUPPORT_H

#include "Luminal/Runtime/Driver.h"

namespace luminal::runtime {

inline size_t roundUp(size_t value, size_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// N if `name` is `DRIVER:N`, and 0 if it is `DRIVER`.
std::optional<size_t> parseDeviceNumber(std::string_view name,
                                        std::string_view driver);

/// The value or the parameter of a constant that is not `Computed`.
Result<Tensor> givenValue(const Constant &constant,
                          std::span<const Tensor> parameters);

/// The constants of a plan while it loads. Each exists only from its first use
/// to its last, so that weights are not held both plain and packed.
template <typename Held>
class ConstantTable {
public:
  explicit ConstantTable(const Plan &plan)
      : plan(plan), held(plan.constants.size()), present(plan.constants.size()),
        usesLeft(plan.constants.size()) {
    for (const auto *launches : {&plan.loadLaunches, &plan.launches})
      for (const Launch &launch : *launches)
        for (const Operand &operand : launch.operands)
          if (operand.space == Operand::Space::Constant)
            ++usesLeft[operand.index];
  }

  /// Leaves present the constants that the `launches` read. `store` takes a
  /// type and its value, which is null for zeros. `run` takes a position among
  /// the `loadLaunches`.
  template <typename Store, typename Run>
  Status fill(std::span<const Tensor> parameters, Store store, Run run) {
    auto create = [&](const Constant &constant) -> Result<Held> {
      if (constant.source == Constant::Source::Computed)
        return store(constant.type, nullptr);
      Result<Tensor> value = givenValue(constant, parameters);
      if (!value)
        return value.error();
      return store(constant.type, &*value);
    };
    Status status;
    for (size_t i = 0; status && i < plan.loadLaunches.size(); ++i) {
      status = acquire(plan.loadLaunches[i], create);
      if (status)
        status = run(i);
      release(plan.loadLaunches[i]);
    }
    for (size_t i = 0; status && i < plan.launches.size(); ++i)
      status = acquire(plan.launches[i], create);
    return status;
  }

  std::span<Held> get() { return held; }

private:
  /// Makes the launch's constants present. `create` takes a `Constant`.
  template <typename Create>
  Status acquire(const Launch &launch, Create create) {
    for (const Operand &operand : launch.operands) {
      if (operand.space != Operand::Space::Constant || present[operand.index])
        continue;
      Result<Held> made = create(plan.constants[operand.index]);
      if (!made)
        return made.error();
      held[operand.index] = std::move(*made);
      present[operand.index] = true;
    }
    return {};
  }

  void release(const Launch &loadLaunch) {
    for (const Operand &operand : loadLaunch.operands)
      if (--usesLeft[operand.index] == 0)
        held[operand.index] = {};
  }

  const Plan &plan;
  std::vector<Held> held;
  std::vector<bool> present;
  std::vector<size_t> usesLeft;
};

inline Status checkCount(const char *role, size_t given, size_t wanted) {
  if (given != wanted)
    return Error{"the call has " + std::to_string(given) + " " + role +
                 "s, and should have " + std::to_string(wanted)};
  return {};
}

/// Checks the inputs or the results of a call. `findFault` takes a `Buffer *`,
/// and says why the program cannot use it, or gives null.
template <typename FindFault>
Status checkBuffers(const char *role, const Buffers &buffers,
                    std::span<const TensorType> types, FindFault findFault) {
  if (Status status = checkCount(role, buffers.size(), types.size()); !status)
    return status;
  for (size_t i = 0; i < types.size(); ++i) {
    auto name = [&] { return role + (" " + std::to_string(i)); };
    if (const char *fault = findFault(buffers[i].get()))
      return Error{name() + " " + fault};
    if (buffers[i]->type() != types[i])
      return Error{name() + " is " + buffers[i]->type().toString() +
                   ", and should be " + types[i].toString()};
  }
  return {};
}

constexpr const char *kNotOnDevice = "is not on this device";

inline Error overlapError(size_t result) {
  return {"result " + std::to_string(result) +
          " overlaps another buffer of the call"};
}

inline Status checkTimes(std::span<const double> seconds, size_t launches) {
  if (!seconds.empty() && seconds.size() != launches)
    return Error{"there must be one time for each launch"};
  return {};
}

} // namespace luminal::runtime

#endif
