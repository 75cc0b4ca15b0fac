// luminal-conformance: the suite on the devices of some plugins.

#include "Conformance.h"
#include "Luminal/Runtime/Plugin.h"
#include "Runtime/Support.h"

#include <iostream>

using namespace luminal::runtime;

std::vector<std::string> luminal::runtime::testing::listSubjects() {
  std::vector<std::string> names;
  for (const DevicePlugin &plugin : listDevicePlugins())
    names.emplace_back(plugin.entry->name);
  return names;
}

luminal::runtime::testing::Subject
luminal::runtime::testing::openSubject(const std::string &name) {
  return {nullptr, name, must(openDevice(name))};
}

int main(int argc, char **argv) {
  // GoogleTest lists the devices as it starts, so they are loaded first.
  for (std::string argument : std::span(argv + 1, argv + argc)) {
    if (argument.starts_with("-"))
      continue;
    Status status = loadDevicePlugin(argument);
    for (const DevicePlugin &plugin : listDevicePlugins())
      if (auto device = openDevice(plugin.entry->name); status && !device)
        status = device.error();
    if (!status) {
      std::cerr << "luminal-conformance: error: " << status.error().message
                << "\n";
      return 1;
    }
  }
  if (listDevicePlugins().empty()) {
    std::cerr << "usage: luminal-conformance PLUGIN... [--gtest_filter=...]\n";
    return 1;
  }
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
