// The device plugins of this process.

#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Runtime/Vulkan.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <mutex>

namespace luminal::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<DevicePlugin> plugins;

  static Registry &get() {
    static Registry registry;
    return registry;
  }
};

bool isWellFormed(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
             std::string_view::npos;
}

bool isBuiltIn(std::string_view name) {
  return name == "cpu" || name == "rocm" || name == "reference" ||
         isCudaDeviceName(name) || isVulkanDeviceName(name);
}

/// What is wrong with the entry point by itself.
std::string findFault(const LuminalDevicePlugin &entry) {
  if (entry.version != LUMINAL_DEVICE_PLUGIN_VERSION)
    return "it was built for version " + std::to_string(entry.version) +
           " of the device interface, and this is version " +
           std::to_string(LUMINAL_DEVICE_PLUGIN_VERSION);
  if (!entry.name || !isWellFormed(entry.name))
    return "a device's name has only lower-case letters, digits and hyphens, "
           "up to 64";
  if (!entry.description || std::strpbrk(entry.description, "\r\n"))
    return "its device needs a description of one line";
  const std::pair<bool, const char *> functions[] = {
      {entry.open, "open"},         {entry.close, "close"},
      {entry.allocate, "allocate"}, {entry.release, "release"},
      {entry.write, "write"},       {entry.read, "read"},
      {entry.compile, "compile"},   {entry.discard, "discard"},
      {entry.launch, "launch"}};
  for (auto [isDefined, name] : functions)
    if (!isDefined)
      return "its device lacks the function '" + std::string(name) + "'";
  return "";
}

} // namespace

Status loadDevicePlugin(const std::string &path) {
  auto refuse = [&](const std::string &reason) {
    return Error{"cannot load the plugin '" + path + "': " + reason};
  };
  // The system would look for a bare name in its own folders.
  std::error_code error;
  std::string file = std::filesystem::canonical(path, error);
  if (error)
    return refuse(error.message());
  if (!std::filesystem::is_regular_file(file, error))
    return refuse("it is not a file");
  void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return refuse(dlerror());
  const auto *entry = static_cast<const LuminalDevicePlugin *>(
      dlsym(library, "luminalDevicePlugin"));
  if (!entry)
    return refuse("it does not define luminalDevicePlugin");
  if (std::string fault = findFault(*entry); !fault.empty())
    return refuse(fault);

  auto &[mutex, plugins] = Registry::get();
  std::scoped_lock lock(mutex);
  std::string name = entry->name;
  auto namesake =
      std::ranges::find(plugins, name, [](const DevicePlugin &other) {
        return other.entry->name;
      });
  if (namesake != plugins.end() && namesake->entry == entry)
    return {};
  if (namesake != plugins.end() || isBuiltIn(name))
    return refuse("there is already a device '" + name + "'");
  plugins.push_back({file, entry});
  return {};
}

std::vector<DevicePlugin> listDevicePlugins() {
  auto &[mutex, plugins] = Registry::get();
  std::scoped_lock lock(mutex);
  return plugins;
}

const LuminalDevicePlugin *findDevicePlugin(std::string_view name) {
  for (const DevicePlugin &plugin : listDevicePlugins())
    if (plugin.entry->name == name)
      return plugin.entry;
  return nullptr;
}

} // namespace luminal::runtime
