// The extensions that LLVM may use in a kernel without being asked to, and
// whether this machine has them.

#include "Luminal/Runtime/Requirements.h"
#include "Platform.h"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace luminal::runtime {
namespace {

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };
/// The bits of XCR0 that say that the system saves an extension's registers.
constexpr uint32_t kAvx = 0x6, kAvx512 = 0xe6, kApx = 1 << 19;
constexpr uint32_t kExtended = 0x80000001;

struct X86Feature {
  std::string_view name;
  /// Where CPUID reports it.
  uint32_t leaf, subleaf;
  Register word;
  uint32_t bit;
  uint32_t state = 0;
};

constexpr X86Feature kX86Features[] = {
    {"sse3", 1, 0, Ecx, 0},
    {"pclmul", 1, 0, Ecx, 1},
    {"ssse3", 1, 0, Ecx, 9},
    {"fma", 1, 0, Ecx, 12, kAvx},
    {"sse4.1", 1, 0, Ecx, 19},
    {"sse4.2", 1, 0, Ecx, 20},
    {"movbe", 1, 0, Ecx, 22},
    {"popcnt", 1, 0, Ecx, 23},
    {"avx", 1, 0, Ecx, 28, kAvx},
    {"f16c", 1, 0, Ecx, 29, kAvx},
    {"bmi", 7, 0, Ebx, 3},
    {"avx2", 7, 0, Ebx, 5, kAvx},
    {"bmi2", 7, 0, Ebx, 8},
    {"avx512f", 7, 0, Ebx, 16, kAvx512},
    {"avx512dq", 7, 0, Ebx, 17, kAvx512},
    {"avx512ifma", 7, 0, Ebx, 21, kAvx512},
    {"avx512cd", 7, 0, Ebx, 28, kAvx512},
    {"avx512bw", 7, 0, Ebx, 30, kAvx512},
    {"avx512vl", 7, 0, Ebx, 31, kAvx512},
    {"avx512vbmi", 7, 0, Ecx, 1, kAvx512},
    {"avx512vbmi2", 7, 0, Ecx, 6, kAvx512},
    {"gfni", 7, 0, Ecx, 8},
    {"vpclmulqdq", 7, 0, Ecx, 10, kAvx},
    {"avx512vnni", 7, 0, Ecx, 11, kAvx512},
    {"avx512bitalg", 7, 0, Ecx, 12, kAvx512},
    {"avx512vpopcntdq", 7, 0, Ecx, 14, kAvx512},
    {"avx512fp16", 7, 0, Edx, 23, kAvx512},
    {"avxvnni", 7, 1, Eax, 4, kAvx},
    {"avx512bf16", 7, 1, Eax, 5, kAvx512},
    {"avxifma", 7, 1, Eax, 23, kAvx},
    {"avxvnniint8", 7, 1, Edx, 4, kAvx},
    {"avxneconvert", 7, 1, Edx, 5, kAvx},
    {"avxvnniint16", 7, 1, Edx, 10, kAvx},
    {"avx10.1", 7, 1, Edx, 19, kAvx512},
    // Here the lowest byte is a version, which must be 2 or more.
    {"avx10.2", 0x24, 0, Ebx, 1, kAvx512},
    {"ccmp", 7, 1, Edx, 21, kApx},
    {"cf", 7, 1, Edx, 21, kApx},
    {"egpr", 7, 1, Edx, 21, kApx},
    {"ndd", 7, 1, Edx, 21, kApx},
    {"nf", 7, 1, Edx, 21, kApx},
    {"ppx", 7, 1, Edx, 21, kApx},
    {"push2pop2", 7, 1, Edx, 21, kApx},
    {"zu", 7, 1, Edx, 21, kApx},
    {"lzcnt", kExtended, 0, Ecx, 5},
    {"sse4a", kExtended, 0, Ecx, 6},
    {"xop", kExtended, 0, Ecx, 11, kAvx},
    {"fma4", kExtended, 0, Ecx, 16, kAvx},
    {"tbm", kExtended, 0, Ecx, 21}};

struct ArmFeature {
  std::string_view name;
  os::platform::ArmExtension extension;
};

constexpr ArmFeature kArmFeatures[] = {
    {"fullfp16", {1, 10, "FEAT_FP16"}},    {"rdm", {1, 12, "FEAT_RDM"}},
    {"complxnum", {1, 14, "FEAT_FCMA"}},   {"sha3", {1, 17, "FEAT_SHA3"}},
    {"dotprod", {1, 20, "FEAT_DotProd"}},  {"sve", {1, 22, "FEAT_SVE"}},
    {"fp16fml", {1, 23, "FEAT_FHM"}},      {"cmpbr", {1, 33, "FEAT_CMPBR"}},
    {"fprcvt", {1, 34, "FEAT_FPRCVT"}},    {"sve2", {2, 1, "FEAT_SVE2"}},
    {"fptoint", {2, 8, "FEAT_FRINTTS"}},   {"i8mm", {2, 13, "FEAT_I8MM"}},
    {"bf16", {2, 14, "FEAT_BF16"}},        {"cssc", {2, 34, "FEAT_CSSC"}},
    {"sve2p1", {2, 36, "FEAT_SVE2p1"}},    {"mops", {2, 43, "FEAT_MOPS"}},
    {"faminmax", {2, 50, "FEAT_FAMINMAX"}}};

template <typename Feature, size_t Size>
const Feature *find(const Feature (&features)[Size], std::string_view name) {
  const Feature *found = std::ranges::find(features, name, &Feature::name);
  return found == features + Size ? nullptr : found;
}

#ifdef __x86_64__
/// Zero for a leaf that the processor does not have.
uint32_t readCpuid(uint32_t leaf, uint32_t subleaf, Register word) {
  std::array<unsigned, 4> words = {};
  __get_cpuid_count(leaf, subleaf, &words[Eax], &words[Ebx], &words[Ecx],
                    &words[Edx]);
  return words[word];
}

uint32_t readSavedState() {
  constexpr uint32_t kHasXgetbv = 1 << 27;
  if (!(readCpuid(1, 0, Ecx) & kHasXgetbv))
    return 0;
  uint32_t low = 0, high = 0;
  __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#ifdef __APPLE__
  // macOS starts to save the registers of AVX-512 at their first use.
  low |= (low & kAvx) == kAvx ? kAvx512 : 0;
#endif
  return low;
}

bool isPresent(const X86Feature &feature) {
  static const uint32_t saved = readSavedState();
  uint32_t word = readCpuid(feature.leaf, feature.subleaf, feature.word);
  return (saved & feature.state) == feature.state &&
         (feature.leaf == 0x24 ? (word & 0xff) >= 2 : word >> feature.bit & 1);
}
#endif

} // namespace

std::string_view hostProcessor() {
#if defined(__x86_64__) && defined(__APPLE__)
  return "x86_64-macos";
#elif defined(__x86_64__)
  return "x86_64-linux";
#elif defined(__aarch64__) && defined(__APPLE__)
  return "aarch64-macos";
#elif defined(__aarch64__)
  return "aarch64-linux";
#else
  return "another processor";
#endif
}

std::optional<bool> hostHasFeature(std::string_view feature) {
#if defined(__x86_64__)
  if (const X86Feature *known = find(kX86Features, feature))
    return isPresent(*known);
#elif defined(__aarch64__)
  if (const ArmFeature *known = find(kArmFeatures, feature))
    return os::platform::hasArmExtension(known->extension);
#endif
  return std::nullopt;
}

bool isKernelFeature(std::string_view processor, std::string_view feature) {
  return processor.starts_with("x86_64") ? !!find(kX86Features, feature)
                                         : !!find(kArmFeatures, feature);
}

} // namespace luminal::runtime
