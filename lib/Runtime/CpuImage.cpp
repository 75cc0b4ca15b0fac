#include "Luminal/Runtime/CpuImage.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/Tensor.h"

#include <bit>
#include <cstring>
#include <dlfcn.h>

namespace luminal::runtime {
namespace {

// LLVM calls these where a CPU has no instruction for a conversion, and the C
// library lacks them. A half travels in the low bits of a float's register.

float inRegister(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits}); }
template <typename From>
float toHalf(From value) {
  return inRegister(toF16Bits(value));
}
template <typename From>
float toBrainFloat(From value) {
  return inRegister(toBF16Bits(value));
}
template <typename To>
To fromHalf(float half) {
  return fromF16Bits(std::bit_cast<uint32_t>(half));
}

/// Null if this process has no such function. The runtime's own use of the math
/// library keeps that loaded.
void *findFunction(const std::string &name) {
  auto address = [](auto *function) {
    return reinterpret_cast<void *>(function);
  };
  const std::pair<std::string_view, void *> conversions[] = {
      {"__extendhfsf2", address(&fromHalf<float>)},
      {"__extendhfdf2", address(&fromHalf<double>)},
      {"__truncsfhf2", address(&toHalf<float>)},
      {"__truncdfhf2", address(&toHalf<double>)},
      {"__truncsfbf2", address(&toBrainFloat<float>)},
      {"__truncdfbf2", address(&toBrainFloat<double>)}};
  for (auto [known, function] : conversions)
    if (known == name)
      return function;
  return dlsym(RTLD_DEFAULT, name.c_str());
}

} // namespace

Result<std::shared_ptr<const void>> CpuImage::map() const {
  if (entry >= bytes.size())
    return Error{"a kernel starts outside its code"};
  std::string code = bytes;
  for (const auto &[offset, name] : imports) {
    void *function = findFunction(name);
    if (!function)
      return Error{"a kernel calls '" + name +
                   "', which this machine's C library lacks"};
    if (offset > code.size() || code.size() - offset < sizeof(function))
      return Error{"a kernel has an address outside its code"};
    std::memcpy(&code[offset], static_cast<const void *>(&function),
                sizeof(function));
  }
  Result<std::shared_ptr<const std::byte>> mapped = os::mapCode(code);
  if (!mapped)
    return mapped.error();
  return std::shared_ptr<const void>(*mapped, mapped->get() + entry);
}

} // namespace luminal::runtime
