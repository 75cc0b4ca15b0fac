#include "Api.h"

#include "Luminal/Runtime/OS.h"

#include <dlfcn.h>

namespace luminal::runtime::cuda {

std::string versionName(int version) {
  return std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10);
}

Result<Api> Api::open(const char *library) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return Error{std::string("no NVIDIA driver is installed (") + dlerror() +
                 ")"};
  Api api{.forks = os::forkCount()};
  const char *missing = nullptr;
#define LUMINAL_LOOK_UP(name, ...)                                             \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(handle, #name));       \
  missing = api.name ? missing : #name;
  LUMINAL_CUDA_FUNCTIONS(LUMINAL_LOOK_UP)

  // An old driver also lacks functions, and its age is the better reason.
  Code code = api.cuDriverGetVersion ? api.cuDriverGetVersion(&api.version)
                                     : Code::Success;
  if (code == Code::Success && api.cuDriverGetVersion &&
      api.version < kOldestDriver)
    return Error{"the NVIDIA driver supports CUDA " + versionName(api.version) +
                 ", and " + versionName(kOldestDriver) + " is needed"};
  if (missing)
    return Error{std::string(library) + " lacks the function " + missing};
  if (code == Code::Success)
    code = api.cuInit(0);
  if (code != Code::Success)
    return api.toError(code, "start the NVIDIA driver");
  return api;
}

Result<Api> Api::ofSystem() {
  // Never destroyed, so that static destructors may still use the driver.
  static const auto *known = new Result<Api>(open("libcuda.so.1"));
  if (*known && (*known)->isInherited())
    return Error{kInherited};
  return *known;
}

bool Api::isInherited() const { return forks != os::forkCount(); }

Error Api::toError(Code code, std::string_view action) const {
  std::string message = "cannot " + std::string(action) + ": ";
  switch (code) {
  case Code::OutOfMemory:
    return {message + "the device is out of memory"};
  case Code::StubLibrary:
    return {message + "the library is the toolkit's stub, and no driver"};
  case Code::NoDevice:
    return {message + "it sees no GPU"};
  case Code::UnsupportedPtxVersion:
    return {message + "its PTX is newer than the driver, which supports CUDA " +
            versionName(version)};
  default:
    break;
  }
  const char *known = nullptr;
  std::string name =
      cuGetErrorName(code, &known) == Code::Success && known
          ? known
          : "CUDA error " + std::to_string(static_cast<uint32_t>(code));
  if (code == Code::IllegalAddress || code == Code::LaunchTimeout ||
      (code >= Code::FirstHardwareFault && code <= Code::LastHardwareFault))
    return {message + "a kernel failed with " + name +
            ", after which this process cannot use the device"};
  return {message + name};
}

} // namespace luminal::runtime::cuda
