#ifndef LUMINAL_LIB_RUNTIME_PLUGIN_PLUGINDRIVER_H
#define LUMINAL_LIB_RUNTIME_PLUGIN_PLUGINDRIVER_H

#include "Luminal/Runtime/Driver.h"
#include "Luminal/Runtime/Plugin.h"

namespace luminal::runtime {

Result<std::unique_ptr<Device>>
openPluginDevice(const LuminalDevicePlugin &plugin, int64_t threads);

} // namespace luminal::runtime

#endif
