// Random extractions reach every rule for fragments, and each gives the right
// answer on the PTX simulator.

#include "Luminal/Target/Compiler.h"
#include "Luminal/Transforms/Extractor.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::permit;
namespace rt = ::luminal::runtime;

namespace {

/// Sums over `k` in `%s`, from `%A` of `{1} x {3}` and `%B` of `{2} x {3}`.
constexpr const char *kScores = R"(
  luminal.region @r axes(i = {1}, j = {2}, k = {3}, l = {3}) constants [] {{
  ^bb0(%A: tensor<{1}x{3}x{0}>, %B: tensor<{2}x{3}x{0}>):
    %a0 = luminal.load %A[i, k] : tensor<{1}x{3}x{0}> -> !luminal.term<{0}, i, k>
    %b0 = luminal.load %B[j, k] : tensor<{2}x{3}x{0}> -> !luminal.term<{0}, j, k>
    %a = luminal.cast %a0 : !luminal.term<{0}, i, k> -> !luminal.term<f32, i, k>
    %b = luminal.cast %b0 : !luminal.term<{0}, j, k> -> !luminal.term<f32, j, k>
    %p = luminal.mul %a, %b : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>)
        -> !luminal.term<f32, i, j, k>
    %s = luminal.sum_reduce %p over [k]
        : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, j>)";

constexpr const char *kProduct = R"(
    %c = luminal.cast %s : !luminal.term<f32, i, j> -> !luminal.term<{0}, i, j>
    %out = luminal.store %c to [i, j] : !luminal.term<{0}, i, j> -> {4})";

/// The rows of `%B` are the values too.
constexpr const char *kAttention = R"(
    %m = luminal.max_reduce %s over [j]
        : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
    %d = luminal.call sub(%s, %m) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>)
        -> !luminal.term<f32, i, j>
    %e = luminal.call exp(%d) : !luminal.term<f32, i, j>
    %t = luminal.sum_reduce %e over [j]
        : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
    %w0 = luminal.call div(%e, %t) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>)
        -> !luminal.term<f32, i, j>
    %w1 = luminal.cast %w0 : !luminal.term<f32, i, j> -> !luminal.term<{0}, i, j>
    %w = luminal.cast %w1 : !luminal.term<{0}, i, j> -> !luminal.term<f32, i, j>
    %v0 = luminal.load %B[j, l] : tensor<{2}x{3}x{0}> -> !luminal.term<{0}, j, l>
    %v = luminal.cast %v0 : !luminal.term<{0}, j, l> -> !luminal.term<f32, j, l>
    %q = luminal.mul %w, %v : (!luminal.term<f32, i, j>, !luminal.term<f32, j, l>)
        -> !luminal.term<f32, i, j, l>
    %o = luminal.sum_reduce %q over [j]
        : !luminal.term<f32, i, j, l> -> !luminal.term<f32, i, l>
    %c = luminal.cast %o : !luminal.term<f32, i, l> -> !luminal.term<{0}, i, l>
    %out = luminal.store %c to [i, l] : !luminal.term<{0}, i, l> -> {4})";

constexpr const char *kMain = R"(
    luminal.yield %out : {4}
  }
  func.func @main(%A: tensor<{1}x{3}x{0}>, %B: tensor<{2}x{3}x{0}>) -> {4} {{
    %0 = luminal.launch @r(%A, %B)
        : (tensor<{1}x{3}x{0}>, tensor<{2}x{3}x{0}>) -> {4}
    return %0 : {4}
  })";

struct Problem {
  const char *rest;
  rt::ElementType element;
  int64_t rows, columns, depth;

  std::string text() const {
    StringRef name = rt::toString(element);
    std::string result = llvm::formatv(
        "tensor<{0}x{1}x{2}>", rows, rest == kProduct ? columns : depth, name);
    std::string format = std::string(kScores) + rest + kMain;
    return llvm::formatv(format.c_str(), name, rows, columns, depth, result);
  }

  std::vector<double> solve(const rt::Tensor &a, const rt::Tensor &b) const {
    std::vector<double> scores(rows * columns), attended(rows * depth),
        totals(rows);
    for (int64_t point = 0; point < rows * columns; ++point) {
      int64_t i = point / columns, j = point % columns;
      for (int64_t k = 0; k < depth; ++k)
        scores[point] += a.getFloat(i * depth + k) * b.getFloat(j * depth + k);
      totals[i] += std::exp(scores[point]);
      for (int64_t l = 0; l < depth; ++l)
        attended[i * depth + l] +=
            std::exp(scores[point]) * b.getFloat(j * depth + l);
    }
    for (auto [point, sum] : llvm::enumerate(attended))
      sum /= totals[point / depth];
    return rest == kProduct ? scores : attended;
  }
};

class FragmentSchedules : public testing::Test {
protected:
  explicit FragmentSchedules(uint64_t seed = 0) : engine(seed) {
    context.loadDialect<LuminalDialect, func::FuncDialect>();
  }

  void SetUp() override {
    auto opened = rt::openDevice("cuda");
    ASSERT_TRUE(opened) << opened.error().message;
    device = std::move(*opened);
  }

  /// Multiples of a quarter, whose products and sums are exact.
  rt::Tensor draw(rt::ElementType element, int64_t rows, int64_t columns) {
    rt::Tensor tensor = *rt::Tensor::allocate({element, {rows, columns}});
    for (int64_t i = 0; i < tensor.numElements(); ++i)
      tensor.setFloat(i, static_cast<double>(engine() % 5) / 4 - 0.5);
    return tensor;
  }

  /// Runs each of `draws` extractions that has a rule of `wanted` which fewer
  /// than `each` have had so far.
  void cover(const Problem &problem, StringRef targetName,
             ArrayRef<RuleInfo> wanted, int each) {
    constexpr int kDrawsEach = 200;
    OwningOpRef<ModuleOp> module =
        parseSourceString<ModuleOp>(problem.text(), &context);
    ASSERT_TRUE(module);
    std::array inputs{draw(problem.element, problem.rows, problem.depth),
                      draw(problem.element, problem.columns, problem.depth)};
    std::vector<double> answer = problem.solve(inputs[0], inputs[1]);
    Target target = llvm::cantFail(Target::lookup(targetName));
    // So few that a persistent workgroup takes several tiles.
    target.cores = 2;
    RegionOp region = *module->getOps<RegionOp>().begin();
    saturate(region, {}, target);
    Extractor extractor(region, target, {});

    std::map<StringRef, int> left;
    for (RuleInfo rule : wanted)
      left[rule.name] = each;
    for (int i = 0; i < kDrawsEach * each && !left.empty() && !HasFailure();
         ++i) {
      Candidate candidate = extractor.random(engine);
      std::set<StringRef> rules;
      for (KernelOp kernel : candidate.region->getOps<KernelOp>())
        if (ArrayAttr names = kernel.getRulesAttr())
          for (StringRef name : names.getAsValueRange<StringAttr>())
            if (left.contains(name))
              rules.insert(name);
      if (rules.empty())
        continue;
      for (StringRef name : rules)
        if (--left[name] == 0)
          left.erase(name);
      OwningOpRef<ModuleOp> scheduled = module->clone();
      adoptSchedule(*scheduled->getOps<RegionOp>().begin(), *candidate.region);
      // Attention's weights are rounded before or after they are divided.
      run(*scheduled, target, inputs, answer,
          problem.rest == kProduct ? 0 : 0x1p-8);
    }
    for (auto [name, count] : left)
      EXPECT_EQ(count, 0) << "too few draws have " << name.str();
  }

  void run(ModuleOp module, const Target &target, ArrayRef<rt::Tensor> inputs,
           ArrayRef<double> want, double tolerance) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    SCOPED_TRACE(text);
    ASSERT_TRUE(succeeded(verify(module)));
    FailureOr<Executable> executable =
        Compiler(target).compile(module.lookupSymbol<func::FuncOp>("main"));
    ASSERT_TRUE(succeeded(executable));
    auto loaded = device->load(executable->plan);
    ASSERT_TRUE(loaded) << loaded.error().message;
    ASSERT_TRUE((*loaded)->poisonArena());
    auto results = rt::call(*device, **loaded, executable->plan, inputs);
    ASSERT_TRUE(results) << results.error().message;
    for (int64_t i = 0; i < std::ssize(want); ++i)
      ASSERT_NEAR(results->front().getFloat(i), want[i], tolerance)
          << "at " << i;
  }

  void coverAll(int each) {
    using enum rt::ElementType;
    cover({kProduct, BF16, 136, 72, 160}, "cuda:sm_80",
          {kMatrix, kSwizzle, kPad, kPipeline, kPrefetch, kPersist, kRestage},
          each);
    cover({kProduct, F16, 136, 72, 160}, "cuda:sm_90a",
          {kGroupMatrix, kBulk, kPersist, kRestage}, each);
    cover({kProduct, BF16, 67, 35, 45}, "cuda:sm_90a",
          {kGroupMatrix, kAlign, kBulk}, each);
    cover({kProduct, F16, 67, 40, 48}, "cuda:sm_75", {kMatrix, kSwizzle}, each);
    cover({kProduct, F32, 67, 40, 48}, "cuda:sm_80+tf32", {kMatrix, kPipeline},
          each);
    cover({kAttention, F16, 37, 150, 24}, "cuda:sm_80",
          {kMatrix, kPipeline, kStack}, each);
    cover({kAttention, BF16, 72, 272, 32}, "cuda:sm_90a",
          {kGroupMatrix, kBulk, kStack}, each);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::unique_ptr<rt::Device> device;
  std::mt19937_64 engine;
};

class FullFragmentSchedules : public FragmentSchedules {
protected:
  FullFragmentSchedules() : FragmentSchedules(/*seed=*/1) {}
};

TEST_F(FragmentSchedules, DrawsReachEveryRuleAndAgree) { coverAll(1); }

TEST_F(FullFragmentSchedules, ManyDrawsAgree) { coverAll(6); }

} // namespace
