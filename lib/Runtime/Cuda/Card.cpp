#include "Card.h"

#include "../DriverSupport.h"

namespace luminal::runtime::cuda {

static Code describe(Card &card) {
  using enum DeviceAttribute;
  const Api &api = card.api;
  CudaDescription &facts = card.description;
  std::array<char, 256> name = {};
  size_t bytes = 0;
  Code code = api.cuDeviceGetName(name.data(), name.size() - 1, card.handle);
  if (code == Code::Success)
    code = api.cuDeviceTotalMem_v2(&bytes, card.handle);
  facts.name = name.data();
  facts.memoryBytes = bytes;
  facts.driverVersion = api.version;
  for (auto [attribute, field] :
       std::initializer_list<std::pair<DeviceAttribute, int32_t *>>{
           {Major, &facts.major},
           {Minor, &facts.minor},
           {Cores, &facts.cores},
           {CoreThreads, &facts.coreThreads},
           {CoreGroups, &facts.coreGroups},
           {CoreRegisters, &facts.coreRegisters},
           {CoreSharedBytes, &facts.coreSharedBytes},
           {GroupThreads, &facts.groupThreads},
           {GroupSharedBytes, &facts.groupSharedBytes},
           {ReservedSharedBytes, &facts.reservedSharedBytes},
           {GridX, &facts.gridGroups[0]},
           {GridY, &facts.gridGroups[1]},
           {GridZ, &facts.gridGroups[2]},
           {L2Bytes, &facts.l2Bytes},
           {Kilohertz, &facts.kilohertz},
           {MemoryKilohertz, &facts.memoryKilohertz},
           {MemoryBusBits, &facts.memoryBusBits}})
    if (code == Code::Success)
      code = api.cuDeviceGetAttribute(field, attribute, card.handle);
  return code;
}

Result<Card> Card::choose(const Result<Api> &api, std::string_view name) {
  std::string message = "device '" + std::string(name) + "' is not available";
  std::optional<size_t> index = parseDeviceNumber(name, "cuda");
  if (!index)
    return Error{message};
  message += ": ";
  if (!api)
    return Error{message + api.error().message};
  int count = 0;
  Code code = api->cuDeviceGetCount(&count);
  if (code == Code::Success && *index >= static_cast<size_t>(count))
    return Error{message + (count == 0
                                ? "the NVIDIA driver sees no GPU"
                                : "the last CUDA device has the number " +
                                      std::to_string(count - 1))};
  Card card{*api};
  if (code == Code::Success)
    code = api->cuDeviceGet(&card.handle, static_cast<int>(*index));
  if (code == Code::Success)
    code = describe(card);
  if (code != Code::Success)
    return Error{message + api->toError(code, "query it").message};
  return card;
}

std::vector<DeviceInfo> listDevices(const Result<Api> &api) {
  std::vector<DeviceInfo> devices;
  for (size_t index = 0;; ++index) {
    std::string name = index == 0 ? "cuda" : "cuda:" + std::to_string(index);
    Result<Card> card = Card::choose(api, name);
    if (!card)
      return devices;
    const CudaDescription &facts = card->description;
    devices.push_back({name, facts.name + ", sm_" +
                                 std::to_string(facts.major) +
                                 std::to_string(facts.minor) + ", " +
                                 std::to_string(facts.cores) + " SMs, CUDA " +
                                 versionName(facts.driverVersion)});
  }
}

} // namespace luminal::runtime::cuda

namespace luminal::runtime {

bool isCudaDeviceName(std::string_view name) {
  return parseDeviceNumber(name, "cuda").has_value();
}

Result<CudaDescription> describeCudaDevice(std::string_view name) {
  Result<cuda::Card> card = cuda::Card::choose(cuda::Api::ofSystem(), name);
  if (!card)
    return card.error();
  return card->description;
}

} // namespace luminal::runtime
