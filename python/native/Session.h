// The runner's library, with exceptions. The calling thread needs a
// `MessageLog`.

#ifndef LUMINAL_PYTHON_SESSION_H
#define LUMINAL_PYTHON_SESSION_H

#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Options.h"

#include <shared_mutex>

#include <nanobind/nanobind.h>

namespace luminal::python {

namespace session = mlir::luminal::session;

/// Throws what the log says of a failure.
void require(mlir::LogicalResult outcome);

template <typename T>
T require(mlir::FailureOr<T> value) {
  require(mlir::LogicalResult(value));
  return std::move(*value);
}

/// Reads pairs of a name and `bytes` or `None`. It needs the GIL.
session::Options toOptions(const nanobind::list &keywords);

/// Loads the plugins that `options` name. This and the next may wait for a
/// search in another thread, so they must not have the GIL.
void addPlugins(const session::Options &options);

/// Keeps plugins from changing the rules and the devices.
[[nodiscard]] std::shared_lock<std::shared_mutex> lockRegistries();

} // namespace luminal::python

#endif
