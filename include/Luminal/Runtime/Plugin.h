// Devices that libraries add, through luminal-c/Device.h.

#ifndef LUMINAL_RUNTIME_PLUGIN_H
#define LUMINAL_RUNTIME_PLUGIN_H

#include "Luminal/Runtime/Tensor.h"
#include "luminal-c/Device.h"

namespace luminal::runtime {

static_assert(static_cast<int>(ElementType::I1) == LuminalI1 &&
              static_cast<int>(ElementType::UI64) == LuminalUI64);

/// A kernel for any plugin's device, which compiles it at load.
struct PluginKernel {
  std::vector<LuminalInstruction> instructions;

  /// Checks that loops nest, that each instruction uses only values that exist
  /// at its place, and that it names only operands below `operands`.
  Status verify(size_t operands) const;
};

struct DevicePlugin {
  /// Absolute, so that another process can load it too.
  std::string path;
  const LuminalDevicePlugin *entry = nullptr;
};

/// Makes the library's device known to `listDevices` and `openDevice` for the
/// rest of the process. Loading a library again does nothing.
Status loadDevicePlugin(const std::string &path);

std::vector<DevicePlugin> listDevicePlugins();
/// Null if no plugin has a device of that name.
const LuminalDevicePlugin *findDevicePlugin(std::string_view name);

} // namespace luminal::runtime

#endif
