// Random programs on 16-bit floats, saturated for a target with fragments. What
// is extracted runs on the CPU, and must agree with the program as written and
// pass the checker.

#include "RandomProgram.h"

#include "Luminal/Dialect/Reference.h"
#include "Luminal/Search/Checker.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Extractor.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::luminal;
namespace rt = ::luminal::runtime;

namespace {

class NarrowPrograms : public testing::Test {
protected:
  NarrowPrograms() {
    DialectRegistry registry;
    registerCpuTargetDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<LuminalDialect, func::FuncDialect>();
    withFragments.gpu = Gpu{.fragmentDepth = 16, .bf16Fragments = true};
  }

  std::vector<rt::Tensor> run(ModuleOp module, ArrayRef<rt::Tensor> inputs) {
    auto main = module.lookupSymbol<func::FuncOp>("main");
    FailureOr<Executable> executable = Compiler(cpu).compile(main);
    if (failed(executable))
      return {};
    auto loaded = device->load(executable->plan);
    return *rt::call(*device, **loaded, executable->plan, inputs);
  }

  /// The checker's verdict, if the function only launches one region.
  std::optional<std::string> judge(ModuleOp reference,
                                   ArrayRef<rt::Tensor> inputs,
                                   ArrayRef<rt::Tensor> results) {
    Block &body = reference.lookupSymbol<func::FuncOp>("main").front();
    auto launch = dyn_cast<LaunchOp>(body.front());
    if (!launch || body.getOperations().size() != 2)
      return std::nullopt;
    std::vector<rt::Tensor> arguments, outputs(results.size());
    for (Value input : launch.getInputs())
      arguments.push_back(inputs[cast<BlockArgument>(input).getArgNumber()]);
    for (auto [value, tensor] : llvm::zip(body.back().getOperands(), results))
      outputs[cast<OpResult>(value).getResultNumber()] = tensor;
    RegionOp region = *reference.getOps<RegionOp>().begin();
    Checker checker(region,
                    llvm::cantFail(Evaluator::create(region, arguments,
                                                     Errors::Independent)),
                    1);
    EXPECT_TRUE(succeeded(checker.sample(60, 60)));
    ++judged;
    return checker.check(outputs, 60);
  }

  void check(uint64_t seed, int draws, ArrayRef<std::string> disabled = {}) {
    Builder b(&context);
    Type element = seed / 2 % 2 ? b.getF16Type() : b.getBF16Type();
    RandomProgram program = randomNarrowProgram(element, seed);
    ModuleOp module = *program.module;
    ASSERT_TRUE(succeeded(verify(module)));
    auto wanted =
        runReference(module.lookupSymbol<func::FuncOp>("main"), program.inputs);
    ASSERT_TRUE(succeeded(wanted) && succeeded(partition(module)));
    SCOPED_TRACE(llvm::formatv("seed {0}\n{1}", seed, module).str());

    RuleSet rules = llvm::cantFail(RuleSet::without(disabled));
    OwningOpRef<ModuleOp> reference = module.clone();
    for (RegionOp region : reference->getOps<RegionOp>())
      dropRoundings(region, rules, withFragments);
    for (RegionOp region : module.getOps<RegionOp>())
      saturate(region, rules, withFragments);
    ASSERT_TRUE(succeeded(verify(*reference)) && succeeded(verify(module)));

    std::mt19937_64 engine(seed);
    // Values stay within a few units, so this is a few roundings.
    double tolerance = element.isF16() ? 0x1p-8 : 0x1p-5;
    for (int draw = 0; draw < draws && !HasFailure(); ++draw) {
      OwningOpRef<ModuleOp> scheduled = module.clone();
      for (auto [from, to] :
           llvm::zip(module.getOps<RegionOp>(), scheduled->getOps<RegionOp>()))
        adoptSchedule(to, *Extractor(from, cpu, rules).random(engine).region);
      std::vector<rt::Tensor> results = run(*scheduled, program.inputs);
      ASSERT_EQ(results.size(), wanted->size());
      for (auto [got, want] : llvm::zip(results, *wanted))
        for (int64_t i = 0; i < want.numElements(); ++i)
          ASSERT_NEAR(got.getFloat(i), want.getFloat(i), tolerance) << i;
      EXPECT_EQ(judge(*reference, program.inputs, results), std::nullopt);
      scheduled->walk([&](KernelOp kernel) {
        if (ArrayAttr names = kernel.getRulesAttr())
          for (StringRef name : names.getAsValueRange<StringAttr>()) {
            EXPECT_TRUE(rules.has(name)) << name.str() << " is disabled";
            used.insert(name.str());
          }
      });
    }
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Target cpu = llvm::cantFail(Target::lookup("cpu")), withFragments;
  std::unique_ptr<rt::Device> device = std::move(*rt::openDevice("cpu"));
  std::set<std::string> used;
  int judged = 0;
};

using FullNarrowPrograms = NarrowPrograms;

constexpr std::array kPrecisionRules{"excess-precision", "use-reciprocal",
                                     "fold-scales"};

TEST_F(NarrowPrograms, EveryExtractionAgrees) {
  for (uint64_t seed = 0; seed < 16 && !HasFailure(); ++seed)
    check(seed, 2);
  for (const char *rule : kPrecisionRules)
    EXPECT_TRUE(used.contains(rule)) << rule;

  EXPECT_GE(judged, 6);
}

TEST_F(NarrowPrograms, StayRightWithoutEachRule) {
  for (uint64_t seed = 100; seed < 109 && !HasFailure(); ++seed)
    check(seed, 1, {kPrecisionRules[seed % kPrecisionRules.size()]});
}

TEST_F(FullNarrowPrograms, EveryExtractionAgrees) {
  for (uint64_t seed = 200; seed < 400 && !HasFailure(); ++seed)
    check(seed, 2);
  for (const char *rule : {"hoist-factor", "rebase-running", "rebase-chunk"})
    EXPECT_TRUE(used.contains(rule)) << rule;
}

} // namespace
