#include "Luminal/Dialect/Target.h"

#include "Luminal/Runtime/OS.h"
#include "mlir/Support/LLVM.h"

#include <gmock/gmock.h>

namespace mlir::luminal {
namespace {

using ::testing::HasSubstr;

Target lookup(StringRef name, int64_t threads = 0) {
  return llvm::cantFail(Target::lookup(name, threads));
}

std::string errorOf(llvm::Expected<Target> target) {
  return toString(target.takeError());
}

TEST(Target, NamedProcessorsHaveTheirVectors) {
  const std::tuple<StringRef, int64_t, int64_t> cases[] = {
      {"cpu:x86-64", 4, 16},     {"cpu:x86-64-v3", 8, 16},
      {"cpu:x86-64-v4", 16, 32}, {"cpu:znver3", 8, 16},
      {"cpu:aarch64", 4, 32},    {"cpu:neoverse-n1", 4, 32}};
  for (auto [name, lanes, registers] : cases) {
    Target target = lookup(name);
    EXPECT_EQ(target.lanes(), lanes) << name.str();
    EXPECT_EQ(target.vectorRegisters, registers) << name.str();
    EXPECT_EQ(target.cores, 8) << name.str();
  }
}

TEST(Target, TheHostHasTheUsableCpusUnlessTold) {
  EXPECT_EQ(lookup("cpu").cores, runtime::os::usableCpus());
  EXPECT_EQ(lookup("cpu", 5).cores, 5);
  EXPECT_EQ(lookup("cpu").toJson(), lookup("cpu").toJson());
}

TEST(Target, ReadsWhatItWrote) {
  for (StringRef name :
       {"cpu", "cpu:x86-64-v4", "cpu:aarch64", "vulkan", "vulkan:portable",
        "vulkan:h100", "metal", "cuda:sm_75", "cuda:sm_80+tf32", "cuda:sm_86",
        "cuda:sm_89", "cuda:sm_90", "cuda:sm_90a", "rocm:gfx942",
        "rocm:gfx1100"}) {
    std::string text = lookup(name).toJson();
    EXPECT_EQ(llvm::cantFail(Target::fromJson(text)).toJson(), text);
  }
}

TEST(Target, ThreadsLeaveAGpuAsItIs) {
  EXPECT_EQ(lookup("vulkan:h100", 2).toJson(), lookup("vulkan:h100").toJson());
}

TEST(Target, BadNames) {
  EXPECT_THAT(errorOf(Target::lookup("vulkan:abacus")),
              HasSubstr("unknown GPU 'vulkan:abacus'"));
  EXPECT_THAT(
      errorOf(Target::lookup("cuda:sm_70")),
      HasSubstr("target 'cuda:sm_70' is not available: use cuda:sm_75"));
  EXPECT_THAT(errorOf(Target::lookup("rocm")), HasSubstr("use rocm:gfx942"));
  for (StringRef name : {"cuda:sm_75+tf32", "cpu+tf32", "vulkan:h100+tf32"})
    EXPECT_THAT(errorOf(Target::lookup(name)), HasSubstr("has no TF32"));
  EXPECT_THAT(errorOf(Target::lookup("cpu:i386")),
              HasSubstr("unknown processor 'i386'"));
  EXPECT_THAT(errorOf(Target::lookup("cpu:")), HasSubstr("unknown processor"));
  EXPECT_THAT(errorOf(Target::lookup("@absent.json")),
              HasSubstr("cannot read 'absent.json'"));
  EXPECT_THAT(errorOf(Target::lookup("cpu", -1)), HasSubstr("from 1 to 4096"));
}

/// Each edit replaces a text by another, and names the error that follows.
void expectErrors(StringRef name, ArrayRef<std::array<std::string, 3>> edits) {
  for (const auto &[from, to, message] : edits) {
    std::string text = lookup(name).toJson();
    ASSERT_THAT(text, HasSubstr(from));
    text.replace(text.find(from), from.size(), to);
    EXPECT_THAT(errorOf(Target::fromJson(text)), HasSubstr(message));
  }
}

TEST(Target, BadGpuDescriptions) {
  const std::array<std::string, 3> edits[] = {
      {"\"subgroup_size\": 32", "\"subgroup_size\": 24", "powers of two"},
      {"\"subgroup_size\": 32", "\"subgroup_size\": 2", "from 4 to 128"},
      {"\"group_threads\": 1024", "\"group_threads\": 16", "rising order"},
      {"49152", "491520", "more 'group_shared_bytes'"},
      {"\"sector_bytes\": 32", "\"sector_bytes\": 256", "more 'sector_bytes'"},
      {"\"vector_bytes\": 16", "\"vector_bytes\": 32", "of 16 for a GPU"},
      {"\"has_f64\": true", "\"has_f64\": 1", "wrong type for 'has_f64'"},
      {"\"m\": 16", "\"m\": 12", "needs 'matrices' whose sizes"},
      {"\"matrices\": [", "\"matrices\": [1, ", "from 0 to 16 shapes"},
      {"\"gpu\": {", "\"gpu\": 1, \"x\": {", "wrong type for 'gpu'"},
      {"\"banks\"", "\"x\": 1, \"banks\"", "unknown key 'x'"},
      {"4294967295", "4294967296", "'buffer_bytes' from 1024 to 4294967295"},
      {"\"banks\"", "\"async_copies\": true, \"banks\"", "which SPIR-V lacks"}};
  expectErrors("vulkan:h100", edits);
}

TEST(Target, DescriptionsStayWithinTheirProcessor) {
  const std::array<std::string, 3> edits[] = {
      {"nvptx64", "nvptx", "needs the 'triple' nvptx64-nvidia-cuda or"},
      {"\"sm_90a", "\"gfx942", "names a 'processor'"},
      {"\"sm_90a", "\"sm_90",
       "'group_matrix_products_per_cycle' that sm_90 lacks"},
      {"\"sm_90a", "\"sm_75", "'fragment_depth' that sm_75 lacks"},
      {"\"subgroup_size\": 32", "\"subgroup_size\": 64", "of 32 for sm_90a"},
      {"\"buffers\": 256", "\"buffers\": 600", "at most 256 'buffers'"},
      {"\"bulk_copies\": true", "\"bulk_copies\": 1", "wrong type"}};
  expectErrors("cuda:sm_90a", edits);
}

TEST(Target, Tf32IsOnlyOnRequest) {
  EXPECT_FALSE(lookup("cuda:sm_90a").gpu.value().tf32Fragments);
  EXPECT_TRUE(lookup("cuda:sm_90a+tf32").gpu.value().tf32Fragments);
}

TEST(Target, SpirvDescriptionsLeaveOutWhatOnlyOthersHave) {
  EXPECT_THAT(
      lookup("vulkan:h100").toJson(),
      testing::Not(testing::AnyOf(HasSubstr("triple"), HasSubstr("fragment"))));
}

TEST(Target, BadDescriptions) {
  const std::array<std::string, 3> edits[] = {
      {"\"version\": 1", "\"version\": 2", "has version 2"},
      {"\"cores\": 8", "\"cores\": 0", "needs 'cores' from 1 to 4096"},
      {"\"cores\": 8", "\"cores\": 1.5", "wrong type for 'cores'"},
      {"\"cores\": 8", "\"coers\": 8", "lacks 'cores'"},
      {"\"cores\": 8", "\"cores\": 8, \"x\": 1", "unknown key 'x'"},
      {"\"vector_bytes\": 32", "\"vector_bytes\": 48", "powers of two"},
      {"\"bytes\": 32768", "\"bytes\": 1", "needs 'bytes' from 1024"},
      {"\"caches\": [", "\"caches\": [1, ", "needs 'caches'"},
      {"x86_64-unknown", "riscv64-unknown", "needs a 'triple'"},
      {"\"x86-64-v3", "\"apple-m1", "names a 'processor'"},
      {"+avx,", "avx,", "needs 'features'"},
      {"{", "", "is not JSON"},
      {"{", std::string(10'000, '['), "is too large"}};
  expectErrors("cpu:x86-64-v3", edits);
  EXPECT_THAT(errorOf(Target::fromJson("[]")), HasSubstr("not a JSON object"));
}

} // namespace
} // namespace mlir::luminal
