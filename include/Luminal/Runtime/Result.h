// Errors as values.

#ifndef LUMINAL_RUNTIME_RESULT_H
#define LUMINAL_RUNTIME_RESULT_H

#include <optional>
#include <string>
#include <utility>

namespace luminal::runtime {

struct Error {
  std::string message;
};

/// Success, or an error. It is true on success.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : failure(std::move(error)), failed(true) {}
  explicit operator bool() const { return !failed; }
  const Error &error() const { return failure; }

private:
  Error failure;
  bool failed = false;
};

/// A value, or an error. It is true if it holds a value.
template <typename T>
class [[nodiscard]] Result {
public:
  template <typename U = T>
    requires std::is_convertible_v<U &&, T>
  Result(U &&value) : value(std::forward<U>(value)) {}
  Result(Error error) : failure(std::move(error)) {}

  explicit operator bool() const { return value.has_value(); }
  // NOLINTBEGIN(bugprone-unchecked-optional-access): the caller checks.
  T &operator*() { return *value; }
  const T &operator*() const { return *value; }
  T *operator->() { return &*value; }
  const T *operator->() const { return &*value; }
  // NOLINTEND(bugprone-unchecked-optional-access)
  const Error &error() const { return failure; }

private:
  std::optional<T> value;
  Error failure;
};

} // namespace luminal::runtime

/// Lets the compiler's layers write `runtime::Tensor`.
namespace mlir::luminal {
namespace runtime = ::luminal::runtime;
} // namespace mlir::luminal

#endif
