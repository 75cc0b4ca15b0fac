// Plans written by hand, on the simulated CUDA device. Compiled programs are in
// test/python/test_deployment.py.

#include "Luminal/Runtime/ProgramFile.h"

#include "Luminal/Runtime/CpuImage.h"
#include "Luminal/Runtime/Plugin.h"
#include "Runtime/AddReversed.h"
#include "Runtime/ProgramFile/Format.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"

#include <cstring>

namespace luminal::runtime::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Source = Constant::Source;
using Space = Operand::Space;

class ProgramFileTest : public FolderTest {
protected:
  ProgramFileTest() {
    file.requirements = {Requirements::Driver::Cuda, "cuda:sm_75", "sm_75"};
    file.plan = withConstants(addReversedOnCuda(), filled(10));
  }

  Status save(Device *device = nullptr) {
    return saveProgram(path("saved"), file, {{filled(100)}}, device);
  }

  LoadedProgram reload(Device *device) {
    EXPECT_EQ(errorOf(save(device)), "");
    return must(loadProgram(path("saved")));
  }

  static std::vector<double> run(const LoadedProgram &loaded) {
    return valuesOf(must(call(*loaded.device, *loaded.program, loaded.file.plan,
                              {{filled(1)}}))[0]);
  }

  std::string refusalOf(const std::string &contents) {
    return errorOf(readProgram(write("changed", contents)));
  }

  ProgramFile file;
  std::unique_ptr<Device> cuda = must(openDevice("cuda"));
};

TEST_F(ProgramFileTest, KeepsNamesAndMetadata) {
  file.inputNames = {"x\n\"y"};
  file.metadata = {{"tree", std::string("\0\xff", 2)}, {"", ""}};
  LoadedProgram loaded = reload(nullptr);
  EXPECT_EQ(loaded.file.inputNames, file.inputNames);
  EXPECT_THAT(loaded.file.resultNames, ElementsAre(""));
  EXPECT_EQ(loaded.file.metadata, file.metadata);
  EXPECT_EQ(loaded.deviceName, "cuda");
  ASSERT_TRUE(saveProgram(path("again"), loaded.file));
  EXPECT_EQ(contentsOf(path("again")), contentsOf(path("saved")));
}

TEST_F(ProgramFileTest, WithoutADeviceLoadLaunchesStay) {
  LoadedProgram loaded = reload(nullptr);
  EXPECT_EQ(loaded.file.plan.loadLaunches.size(), 1U);
  EXPECT_THAT(run(loaded), Each(111));
}

TEST_F(ProgramFileTest, WithADeviceItHoldsOnlyWhatRunsRead) {
  // (value + parameter) + value, and that twice.
  auto constant = [](size_t index) { return at(Space::Constant, index); };
  file.plan.constants.resize(5, {Source::Computed, vectorType()});
  file.plan.loadLaunches.push_back(
      {0, {constant(2), constant(0), constant(3)}});
  file.plan.loadLaunches.push_back(
      {0, {constant(3), constant(3), constant(4)}});
  file.plan.launches[0].operands[1] = constant(4);
  LoadedProgram loaded = reload(cuda.get());
  EXPECT_TRUE(loaded.file.plan.loadLaunches.empty());
  ASSERT_EQ(loaded.file.plan.constants.size(), 1U);
  auto address =
      reinterpret_cast<uintptr_t>(loaded.file.plan.constants[0].value.data());
  EXPECT_EQ(address % kAlignment, 0U);
  EXPECT_THAT(run(loaded), Each(241));
}

TEST_F(ProgramFileTest, AConstantThatIsWrittenTwiceIsLeftToTheLoad) {
  file.plan.loadLaunches.push_back(file.plan.loadLaunches[0]);
  file.plan.loadLaunches[1].operands[1].index = 0;
  EXPECT_THAT(run(reload(cuda.get())), Each(21));
}

TEST_F(ProgramFileTest, ALoadedFileCanBeReplaced) {
  LoadedProgram first = reload(nullptr);
  file.plan.constants[0].value = filled(20);
  EXPECT_THAT(run(reload(nullptr)), Each(121));
  EXPECT_THAT(valuesOf(first.file.plan.constants[0].value), Each(10));
}

TEST_F(ProgramFileTest, AFailedSaveLeavesTheOldFile) {
  write("saved", "old");
  EXPECT_THAT(errorOf(saveProgram(path("saved"), file)),
              HasSubstr("saved': parameter 0 is missing"));
  // This fails only once the file's start is written.
  file.plan.kernels[0].code = std::make_shared<CudaKernel>(CudaKernel{"junk"});
  EXPECT_THAT(errorOf(save(cuda.get())), HasSubstr("cannot save '"));
  EXPECT_EQ(contentsOf(path("saved")), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(ProgramFileTest, EveryTruncationIsRefused) {
  ASSERT_TRUE(save(cuda.get()));
  std::string whole = contentsOf(path("saved"));
  for (size_t size = 1; size < whole.size(); size += size < 64 ? 1 : 61)
    ASSERT_THAT(refusalOf(whole.substr(0, size)), HasSubstr("it is truncated"));
  EXPECT_THAT(refusalOf(whole + "x"), HasSubstr("it is damaged"));
}

TEST_F(ProgramFileTest, EveryChangedByteIsRefusedOrUnused) {
  ASSERT_TRUE(save(cuda.get()));
  std::string whole = contentsOf(path("saved"));
  size_t weight = whole.size() - sizeof(uint64_t) - kBytes;
  format::Header header;
  std::memcpy(&header, whole.data(), sizeof(header));
  for (size_t i = 0; i < whole.size(); i += i < 64 ? 1 : 7) {
    std::string changed = whole;
    changed[i] ^= 4;
    bool isPadding = i >= sizeof(header) + header.indexBytes && i < weight;
    ASSERT_EQ(refusalOf(changed).empty(), isPadding) << "byte " << i;
  }
  whole[weight] ^= 4;
  EXPECT_THAT(refusalOf(whole), HasSubstr("does not match its checksum"));
  EXPECT_TRUE(readProgram(path("changed"), {.trustsWeights = true}));
}

TEST_F(ProgramFileTest, AnIndexThatClaimsTooMuchIsRefused) {
  ASSERT_TRUE(save());
  std::string whole = contentsOf(path("saved"));
  format::Header header;
  std::memcpy(&header, whole.data(), sizeof(header));
  // Each number in turn becomes huge, under a checksum that agrees.
  size_t refused = 0;
  for (size_t i = 0; i < header.indexBytes; ++i) {
    std::string changed = whole;
    changed[sizeof(header) + i] = 0x7f;
    header.indexChecksum =
        format::checksum(changed.substr(sizeof(header), header.indexBytes));
    std::memcpy(changed.data(), &header, sizeof(header));
    Result<ProgramFile> read = readProgram(write("changed", changed));
    refused += !read;
    ASSERT_TRUE(!read || read->plan.verify()) << "byte " << i;
  }
  EXPECT_GT(refused, header.indexBytes / 4);
}

TEST_F(ProgramFileTest, AFeatureOfANewerReleaseIsMissing) {
  file = {.requirements = {.target = "cpu:new",
                           .processor = std::string(hostProcessor()),
                           .features = {"avx99"}}};
  ASSERT_TRUE(save());
  EXPECT_THAT(errorOf(readProgram(path("saved"))),
              HasSubstr("cannot run code for 'cpu:new': it lacks avx99"));
}

TEST(ProgramFileChecksum, IsXxh64) {
  std::string text;
  for (int i = 0; i < 200; text += static_cast<char>(37 * i++))
    ASSERT_EQ(format::checksum(text), llvm::xxHash64(llvm::StringRef(text)));
}

TEST(HostFeatures, AreThoseThatLlvmFinds) {
  int compared = 0;
  for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures()) {
    if (std::optional<bool> own = hostHasFeature(name)) {
      EXPECT_EQ(*own, isPresent) << name.str();
      ++compared;
    }
  }
  EXPECT_GE(compared, hostProcessor().starts_with("x86") ? 40 : 0);
}

TEST(CpuImageTest, WhatCannotBeMappedIsRefused) {
  std::string bytes(16, '\0');
  EXPECT_THAT(errorOf(CpuImage{bytes, 16}.map()), HasSubstr("starts outside"));
  EXPECT_THAT(errorOf(CpuImage{bytes, 0, {{9, "memset"}}}.map()),
              HasSubstr("an address outside"));
  EXPECT_THAT(
      errorOf(CpuImage{bytes, 0, {{8, "absent"}}}.map()),
      HasSubstr("calls 'absent', which this machine's C library lacks"));
}

TEST(PluginKernelTest, IllFormedInstructionsAreRefused) {
  auto faultOf = [](std::vector<LuminalInstruction> rest) {
    rest.insert(rest.begin(), {LuminalOpConstant, LuminalI64});
    return errorOf(PluginKernel{rest}.verify(/*operands=*/1));
  };
  LuminalInstruction loop = {LuminalOpLoop, LuminalI64},
                     end = {LuminalOpEnd, LuminalI64, 1};
  EXPECT_EQ(faultOf({loop, end}), "");
  EXPECT_EQ(faultOf({loop}), "a loop has no end");
  EXPECT_THAT(faultOf({loop, loop, end}), HasSubstr("not the innermost"));
  EXPECT_THAT(faultOf({loop, end, {LuminalOpCast, LuminalF32, 1}}),
              HasSubstr("instruction 3 uses a value that does not exist"));
  EXPECT_THAT(faultOf({{LuminalOpOperand, LuminalF32, 0, 0, 0, {1}}}),
              HasSubstr("an operand that the launch lacks"));
  EXPECT_THAT(faultOf({{LuminalOpQuotient, LuminalI64}}),
              HasSubstr("a positive number"));
}

} // namespace
} // namespace luminal::runtime::testing
