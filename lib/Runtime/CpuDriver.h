#ifndef LUMINAL_LIB_RUNTIME_CPUDRIVER_H
#define LUMINAL_LIB_RUNTIME_CPUDRIVER_H

#include "Luminal/Runtime/Driver.h"

namespace luminal::runtime {

std::unique_ptr<Device> createCpuDevice(int64_t threads);

} // namespace luminal::runtime

#endif
