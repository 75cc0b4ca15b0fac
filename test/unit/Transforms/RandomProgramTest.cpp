// Every program that can be extracted from a random program's e-graph gives the
// reference's answer.

#include "RandomProgram.h"

#include "Luminal/Dialect/Reference.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Extractor.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::luminal;
namespace rt = ::luminal::runtime;

namespace {

std::string textOf(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

testing::AssertionResult agree(const rt::Tensor &got, const rt::Tensor &want,
                               double tolerance) {
  for (int64_t i = 0; i < want.numElements(); ++i)
    if (rt::isFloat(want.element())
            ? !(std::abs(got.getFloat(i) - want.getFloat(i)) <= tolerance)
            : got.getInteger(i) != want.getInteger(i))
      return testing::AssertionFailure()
             << "element " << i << " is " << got.getFloat(i) << ", not "
             << want.getFloat(i);
  return testing::AssertionSuccess();
}

bool isForGpus(StringRef rule) {
  using namespace permit;
  return llvm::is_contained<StringRef>(
      {kThreads.name, kReduceThreads.name, kPad.name, kMatrix.name,
       "excess-precision", "use-reciprocal", "fold-scales", kGroupMatrix.name,
       kSwizzle.name, kPipeline.name, kBulk.name, kPrefetch.name, kPersist.name,
       kRestage.name, kAlign.name, kStack.name},
      rule);
}

class RandomPrograms : public testing::Test {
protected:
  /// `name` is a device, or a target that the device `cuda` runs.
  explicit RandomPrograms(std::string name = "cpu")
      : targetName(std::move(name)),
        deviceName(targetName.starts_with("cuda") ? "cuda" : targetName) {
    DialectRegistry registry;
    registerCpuTargetDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<LuminalDialect, func::FuncDialect>();
  }

  void SetUp() override {
    auto opened = rt::openDevice(deviceName);
    ASSERT_TRUE(opened) << opened.error().message;
    device = std::move(*opened);
  }

  /// On a CPU every vector width and core count runs, whatever this machine
  /// has.
  Target chooseTarget(uint64_t seed) const {
    Target target = llvm::cantFail(Target::lookup(targetName));
    target.cores = std::array{2, 3, 1, 8}[seed / 6 % 4];
    if (!target.gpu)
      target.vectorBytes = std::array{32, 16, 64}[seed / 2 % 3];
    else if (seed / 2 % 2)
      // These costs of a real GPU lead to its schedules.
      target.gpu->laneAccessCycles = 0;
    return target;
  }

  /// Values stay within a few units, so this is a few roundings.
  double tolerance() const {
    return !narrow ? 5e-6 : narrow.isF16() ? 0x1p-8 : 0x1p-5;
  }

  /// Checks the cost model's pick, if `withPick`, and `draws` random
  /// extractions.
  void check(uint64_t seed, bool withPick, int draws,
             ArrayRef<std::string> disabled = {}) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomProgram program = narrow ? randomNarrowProgram(narrow, seed)
                                   : randomProgram(context, seed);
    if (hasSizes)
      limitBySize(program, seed);
    ModuleOp module = *program.module;
    ASSERT_TRUE(succeeded(verify(module)));
    auto wanted =
        runReference(module.lookupSymbol<func::FuncOp>("main"), program.inputs);
    ASSERT_TRUE(succeeded(wanted));

    RuleSet rules = llvm::cantFail(RuleSet::without(disabled));
    ASSERT_TRUE(succeeded(partition(module)));
    ASSERT_TRUE(succeeded(verify(module))) << textOf(module);
    Target target = chooseTarget(seed);
    for (RegionOp region : module.getOps<RegionOp>())
      saturate(region, rules, target);
    ASSERT_TRUE(succeeded(verify(module))) << textOf(module);

    std::mt19937_64 engine(seed);
    for (int i = withPick ? -1 : 0; i < draws && !HasFailure(); ++i) {
      OwningOpRef<ModuleOp> scheduled = module.clone();
      for (auto [from, to] : llvm::zip(module.getOps<RegionOp>(),
                                       scheduled->getOps<RegionOp>())) {
        Extractor extractor(from, target, rules);
        Candidate candidate =
            i < 0 ? extractor.pick() : extractor.random(engine);
        adoptSchedule(to, *candidate.region);
      }
      run(*scheduled, target, program.inputs, *wanted);
      scheduled->walk([&](KernelOp kernel) {
        dynamicKernels += llvm::any_of(kernel.getAxes().getAxes(),
                                       std::mem_fn(&Axis::dynamic));
        if (ArrayAttr names = kernel.getRulesAttr())
          for (StringRef name : names.getAsValueRange<StringAttr>()) {
            EXPECT_TRUE(rules.has(name)) << name.str() << " is disabled";
            used.insert(name.str());
          }
      });
    }
  }

  void run(ModuleOp module, const Target &target, ArrayRef<rt::Tensor> inputs,
           ArrayRef<rt::Tensor> wanted) {
    ASSERT_TRUE(succeeded(verify(module))) << textOf(module);
    FailureOr<Executable> executable =
        Compiler(target).compile(module.lookupSymbol<func::FuncOp>("main"));
    ASSERT_TRUE(succeeded(executable)) << textOf(module);
    auto loaded = device->load(executable->plan);
    ASSERT_TRUE(loaded) << loaded.error().message;
    ASSERT_TRUE((*loaded)->poisonArena());
    rt::Buffers read, written = *allocateAll(*device, executable->plan.results);
    for (unsigned position : executable->inputs)
      read.push_back(*device->upload(inputs[position]));
    for (auto [argument, result] : executable->states)
      written[result] = *device->upload(*inputs[argument].clone());
    ASSERT_TRUE((*loaded)->run(read, written));
    auto results = downloadAll(written);
    ASSERT_TRUE(results);
    for (auto [got, want] : llvm::zip_equal(*results, wanted))
      ASSERT_TRUE(agree(got, want, tolerance())) << textOf(module);
  }

  void checkSeeds(uint64_t first, uint64_t count, int draws) {
    for (uint64_t seed = first; seed < first + count && !HasFailure(); ++seed)
      check(seed, /*withPick=*/true, draws);
  }

  void checkSizes(uint64_t first, uint64_t count) {
    hasSizes = true;
    checkSeeds(first, count, 2);
    checkSeeds(kFirstDependentSeed + first, count / 2, 2);
    EXPECT_GT(dynamicKernels, 0);
    EXPECT_TRUE(used.contains(permit::kUpdate.name.str()));
  }

  void checkWithoutEachRule(uint64_t programsEach) {
    uint64_t seed = 1000;
    std::vector<std::string> all;
    for (RuleInfo rule : listRules()) {
      SCOPED_TRACE("without " + rule.name.str());
      all.push_back(rule.name.str());
      for (uint64_t i = 0; i < programsEach && !HasFailure(); ++i)
        check(seed++ + (i % 3 == 2 ? kFirstDependentSeed : 0),
              /*withPick=*/true, 1, all.back());
    }
    for (uint64_t i = 0; i < programsEach && !HasFailure(); ++i)
      check(seed++, /*withPick=*/true, 1, all);
  }

  /// If set, the floats of each program have this type.
  Type narrow;
  bool hasSizes = false;
  int dynamicKernels = 0;
  std::string targetName, deviceName;
  std::unique_ptr<rt::Device> device;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::set<std::string> used;
};

using FullRandomPrograms = RandomPrograms;

class RandomGpuPrograms : public RandomPrograms,
                          public testing::WithParamInterface<std::string> {
protected:
  RandomGpuPrograms() : RandomPrograms(GetParam()) {}
};

using FullRandomGpuPrograms = RandomGpuPrograms;

std::vector<std::string> listGpus() {
  std::vector<std::string> names;
  for (const rt::DeviceInfo &device : rt::listDevices())
    if (device.name.starts_with("vulkan"))
      names.push_back(device.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Present, RandomGpuPrograms,
                         testing::ValuesIn(listGpus()));
INSTANTIATE_TEST_SUITE_P(Present, FullRandomGpuPrograms,
                         testing::ValuesIn(listGpus()));

TEST_P(RandomGpuPrograms, EveryExtractionAgrees) {
  checkSeeds(0, 12, 2);
  checkSeeds(kFirstDependentSeed, 6, 2);
  for (RuleInfo rule : {permit::kThreads, permit::kReduceThreads, permit::kPad})
    EXPECT_TRUE(used.contains(rule.name.str())) << rule.name.str();
}

TEST_P(FullRandomGpuPrograms, EveryExtractionAgrees) { checkSeeds(12, 200, 3); }

TEST_P(FullRandomGpuPrograms, EveryFormOfDependentSumsAgrees) {
  checkSeeds(kFirstDependentSeed + 6, 80, 3);
}

TEST_P(FullRandomGpuPrograms, SizesAndUpdatesAgree) { checkSizes(100, 40); }

TEST_P(FullRandomGpuPrograms, StayRightWithoutEachRule) {
  checkWithoutEachRule(3);
}

class RandomCudaPrograms : public RandomGpuPrograms {
protected:
  void checkEachKind(uint64_t first, uint64_t count) {
    checkSeeds(first, 2 * count, 2);
    checkSeeds(kFirstDependentSeed + first, count, 2);
    narrow = BFloat16Type::get(&context);
    checkSeeds(first, count, 2);
    narrow = Float16Type::get(&context);
    checkSeeds(first + count, count, 2);
  }
};

using FullRandomCudaPrograms = RandomCudaPrograms;

INSTANTIATE_TEST_SUITE_P(Simulated, RandomCudaPrograms,
                         testing::Values("cuda:sm_80", "cuda:sm_90a"));
INSTANTIATE_TEST_SUITE_P(Simulated, FullRandomCudaPrograms,
                         testing::Values("cuda:sm_75", "cuda:sm_80",
                                         "cuda:sm_90a"));

TEST_P(RandomCudaPrograms, EveryExtractionAgrees) {
  checkEachKind(0, 3);
  for (RuleInfo rule : {permit::kThreads, permit::kReduceThreads})
    EXPECT_TRUE(used.contains(rule.name.str())) << rule.name.str();
}

TEST_P(FullRandomCudaPrograms, EveryExtractionAgrees) { checkEachKind(100, 8); }

TEST_P(FullRandomCudaPrograms, SizesAndUpdatesAgree) { checkSizes(200, 16); }

TEST_F(RandomPrograms, EveryExtractionAgreesAndEveryRuleIsTried) {
  checkSeeds(0, 60, 2);
  checkSeeds(kFirstDependentSeed, 30, 3);
  checkSeeds(kFirstWideSeed, 3, 2);
  checkSizes(0, 12);
  for (RuleInfo rule : listRules())
    EXPECT_NE(used.contains(rule.name.str()), isForGpus(rule.name))
        << rule.name.str();
}

TEST_F(RandomPrograms, ScansDoNotResizeStoredChunks) {
  checkSeeds(kFirstDependentSeed + 188, 1, 4);
}

TEST_F(RandomPrograms, StayRightWithoutEachRule) { checkWithoutEachRule(3); }

TEST_F(RandomPrograms, SaturatedGraphsReadBackAsPrinted) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    RandomProgram program =
        randomProgram(context, seed + (seed % 4 ? 0 : kFirstDependentSeed));
    ASSERT_TRUE(succeeded(partition(*program.module)));
    for (RegionOp region : program.module->getOps<RegionOp>())
      saturate(region, {});
    std::string text = textOf(*program.module);
    auto read = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(read) << text;
    EXPECT_EQ(textOf(*read), text);
  }
}

TEST_F(FullRandomPrograms, EveryExtractionAgrees) { checkSeeds(2000, 600, 3); }

TEST_F(FullRandomPrograms, EveryFormOfDependentSumsAgrees) {
  checkSeeds(kFirstDependentSeed + 100, 150, 4);
}

TEST_F(FullRandomPrograms, SizesAndUpdatesAgree) { checkSizes(100, 100); }

TEST_F(FullRandomPrograms, StayRightWithoutEachRule) {
  checkWithoutEachRule(20);
}

} // namespace
