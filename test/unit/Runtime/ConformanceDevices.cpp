// The unit tests run the conformance suite on each device that is present.

#include "../../conformance/Conformance.h"
#include "Runtime/MockVulkan.h"
#include "Runtime/Support.h"

namespace luminal::runtime::testing {

/// The Vulkan device, disguised so that all goes through staging and copies.
constexpr std::string_view kDiscrete = "discrete";

std::vector<std::string> listSubjects() {
  std::vector<std::string> names = {std::string(kDiscrete)};
  for (const DeviceInfo &device : listDevices())
    names.push_back(device.name);
  return names;
}

Subject openSubject(const std::string &name) {
  if (name != kDiscrete)
    return {nullptr, name, must(openDevice(name))};
  auto mock = std::make_shared<MockVulkan>();
  mock->becomeDiscrete();
  return {mock, "vulkan", must(mock->open())};
}

} // namespace luminal::runtime::testing
