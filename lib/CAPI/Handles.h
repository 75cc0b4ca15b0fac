// What lies behind the handles of luminal-c/Runtime.h.

#ifndef LUMINAL_LIB_CAPI_HANDLES_H
#define LUMINAL_LIB_CAPI_HANDLES_H

#include "Luminal/Runtime/ProgramFile.h"
#include "luminal-c/Runtime.h"

#include <deque>

struct LuminalError {
  std::string message;
};

struct LuminalProgram {
  /// Without a device it can only be saved.
  explicit LuminalProgram(::luminal::runtime::LoadedProgram loaded);
  LuminalProgram(const LuminalProgram &) = delete;
  LuminalProgram &operator=(const LuminalProgram &) = delete;

  ::luminal::runtime::LoadedProgram loaded;
  std::vector<LuminalTensorInfo> inputs, results;
  std::deque<std::string> typeNames;
};

namespace luminal::capi {

LuminalError *wrap(const runtime::Status &status);
/// It takes no memory.
LuminalError *outOfMemory();

/// The outcome of `work`, since no exception may reach C.
template <typename Work>
LuminalError *guard(Work work) {
  try {
    try {
      return wrap(work());
    } catch (const std::exception &exception) {
      return wrap(runtime::Error{exception.what()});
    }
  } catch (const std::bad_alloc &) {
    return outOfMemory();
  }
}

/// Fails with the name of the first argument that is null.
runtime::Status
checkGiven(std::initializer_list<std::pair<const char *, const void *>> given);

} // namespace luminal::capi

#endif
