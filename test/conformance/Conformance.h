// The suite that every driver must pass. Each program that links it says which
// devices it runs on.

#ifndef LUMINAL_TEST_CONFORMANCE_CONFORMANCE_H
#define LUMINAL_TEST_CONFORMANCE_CONFORMANCE_H

#include "Luminal/Runtime/Driver.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace luminal::runtime::testing {

struct Subject {
  /// What must outlive the device.
  std::shared_ptr<void> support;
  /// The name of the device that it is, or that it is a disguise of.
  std::string name;
  std::unique_ptr<Device> device;
};

std::vector<std::string> listSubjects();
Subject openSubject(const std::string &name);

inline std::string nameTest(const ::testing::TestParamInfo<std::string> &info) {
  std::string name = info.param;
  std::ranges::replace(name, ':', '_');
  std::ranges::replace(name, '-', '_');
  return name;
}

} // namespace luminal::runtime::testing

#endif
