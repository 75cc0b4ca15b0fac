#include "Modules.h"

#include "../DriverSupport.h"

#include <bit>
#include <cstring>

namespace luminal::runtime::cuda {

/// Drivers before CUDA 12.1 take no more.
constexpr size_t kParameterBytes = 4096;
constexpr size_t kLogBytes = 4096;

constexpr const char *kCopier = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry copy_bytes(.param .u64 from, .param .u64 to, .param .u64 count) {
  .reg .pred %p<1>;
  .reg .b16 %rs<1>;
  .reg .b32 %r<4>;
  .reg .b64 %rd<7>;
  ld.param.u64 %rd0, [from];
  ld.param.u64 %rd1, [to];
  ld.param.u64 %rd2, [count];
  cvta.to.global.u64 %rd0, %rd0;
  cvta.to.global.u64 %rd1, %rd1;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mov.u32 %r3, %nctaid.x;
  mad.lo.s32 %r0, %r0, %r1, %r2;
  cvt.u64.u32 %rd3, %r0;
  mul.wide.u32 %rd4, %r3, %r1;
next:
  setp.ge.u64 %p0, %rd3, %rd2;
  @%p0 bra done;
  add.s64 %rd5, %rd0, %rd3;
  add.s64 %rd6, %rd1, %rd3;
  ld.global.u8 %rs0, [%rd5];
  st.global.u8 [%rd6], %rs0;
  add.s64 %rd3, %rd3, %rd4;
  bra next;
done:
  ret;
}
)";

Result<SharedEntry> ModuleCache::getCopier() {
  static const auto code = std::make_shared<CudaKernel>(
      CudaKernel{.ptx = kCopier, .threads = kCopierThreads});
  Plan plan{.kernels = {{"copy_bytes", code}},
            .launches = {{0, {{.bytes = 1}}}}};
  Result<std::vector<SharedEntry>> entries = get(plan, plan.launches);
  if (!entries)
    return entries.error();
  return entries->front();
}

/// The driver checks the alignments and the ranges of the numbers.
static const char *findMapFault(const TensorMap &map, const Launch &launch) {
  if (map.operand >= launch.operands.size() || map.sizes.empty() ||
      map.strides.size() + 1 != map.sizes.size() ||
      map.box.size() != map.sizes.size() ||
      !std::has_single_bit(map.elementBytes) || map.elementBytes > 8 ||
      (map.swizzleBytes != 0 && map.swizzleBytes != 32 &&
       map.swizzleBytes != 64 && map.swizzleBytes != 128))
    return "has a malformed tensor map";
  return map.offset < launch.operands[map.operand].bytes
             ? nullptr
             : "has a tensor map outside its operand";
}

std::string ModuleCache::findFault(const CudaKernel &code,
                                   const Launch &launch) const {
  if (code.threads == 0)
    return "has no threads";
  size_t bytes = launch.operands.size() * sizeof(Address);
  for (const TensorMap &map : code.maps) {
    if (const char *fault = findMapFault(map, launch))
      return fault;
    bytes = roundUp(bytes, alignof(EncodedMap)) + sizeof(EncodedMap);
  }
  const CudaDescription &device = connection->description;
  auto limit = [](const char *what, uint64_t needed, uint64_t most) {
    return Limit{what, needed, most};
  };
  return findBroken(
      {limit("threads in a block", code.threads, device.groupThreads),
       limit("bytes of shared memory", code.sharedBytes,
             device.groupSharedBytes),
       limit("blocks along x", code.groups[0], device.gridGroups[0]),
       limit("blocks along y", code.groups[1], device.gridGroups[1]),
       limit("blocks along z", code.groups[2], device.gridGroups[2]),
       limit("bytes of parameters", bytes, kParameterBytes)});
}

std::string ModuleCache::keyOf(const CudaKernel &code) const {
  return std::to_string(code.threads) + " " + std::to_string(code.sharedBytes) +
         " " + code.ptx;
}

Result<SharedEntry> ModuleCache::compile(const Kernel &kernel,
                                         size_t operands) const {
  const Api &api = connection->api;
  const CudaKernel &code = codeOf(kernel);
  std::string action = "compile the kernel '" + kernel.name + "'";
  auto entry = std::make_shared<EntryPoint>();

  std::string log(kLogBytes, '\0');
  std::array options = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  std::array<void *, 2> values = {log.data(), std::bit_cast<void *>(kLogBytes)};
  Status status = connection->create(
      action, entry->module, api.cuModuleUnload, api.cuModuleLoadDataEx,
      code.ptx.c_str(), options.size(), options.data(), values.data());
  if (!status) {
    log.resize(std::strlen(log.c_str()));
    log.erase(log.find_last_not_of(" \n") + 1);
    return Error{status.error().message + (log.empty() ? "" : "\n" + log)};
  }

  int threads = 0;
  status = connection->call(action, api.cuModuleGetFunction, &entry->function,
                            entry->module.get(), kernel.name.c_str());
  if (status)
    status = connection->call(action, api.cuFuncSetAttribute, entry->function,
                              FunctionAttribute::DynamicSharedBytes,
                              static_cast<int>(code.sharedBytes));
  if (status)
    status = connection->call(action, api.cuFuncGetAttribute, &threads,
                              FunctionAttribute::Threads, entry->function);
  if (!status)
    return status.error();
  if (code.threads > static_cast<uint32_t>(threads))
    return Error{"the kernel '" + kernel.name + "' needs " +
                 std::to_string(code.threads) +
                 " threads in a block, and as compiled it allows " +
                 std::to_string(threads)};
  return entry;
}

} // namespace luminal::runtime::cuda

bool luminal::runtime::isRefusedPtx(const Error &error) {
  return error.message.find("': CUDA_ERROR_INVALID_PTX") != std::string::npos;
}
