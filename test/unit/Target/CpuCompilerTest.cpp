#include "Luminal/Target/CpuCompiler.h"

#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Runtime/Plans.h"
#include "mlir/Parser/Parser.h"

#include <mutex>

namespace mlir::luminal {
namespace {

using namespace runtime::testing;
using runtime::ElementType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct MemoryStore : ObjectStore {
  std::optional<std::string> load(StringRef key) override {
    std::scoped_lock lock(mutex);
    auto found = objects.find(key.str());
    return found == objects.end() ? std::nullopt : std::optional(found->second);
  }
  void store(StringRef key, StringRef contents) override {
    std::scoped_lock lock(mutex);
    objects[key.str()] = contents;
  }
  std::mutex mutex;
  std::map<std::string, std::string> objects;
};

/// `%name = op(%a[0], %b[0])`, with those sizes of `%a`, `%b` and the result.
std::string kernel(StringRef name, StringRef op, StringRef a, StringRef b,
                   std::array<int64_t, 3> sizes = {2, 2, 2}) {
  return llvm::formatv(
      R"(%{0} = luminal.kernel(%{2}, %{3}) axes(i = {6})
          : (tensor<{4}xf32>, tensor<{5}xf32>) -> tensor<{6}xf32> {{
      ^bb0(%a: tensor<{4}xf32>, %b: tensor<{5}xf32>):
        %0 = luminal.load %a[i mod {4}] : tensor<{4}xf32> -> !luminal.term<f32, i>
        %1 = luminal.load %b[i mod {5}] : tensor<{5}xf32> -> !luminal.term<f32, i>
        %2 = luminal.{1} %0, %1 : !luminal.term<f32, i>
        %3 = luminal.store %2 to [i] tile [i] : !luminal.term<f32, i> -> tensor<{6}xf32>
        luminal.yield %3 : tensor<{6}xf32>
      }
      )",
      name, op, a, b, sizes[0], sizes[1], sizes[2]);
}

class CpuCompilerTest : public ::testing::Test {
protected:
  CpuCompilerTest() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.getDiagEngine().registerHandler(
        [this](Diagnostic &diagnostic) { errors += diagnostic.str(); });
  }

  /// A region of `%w`, which is constant, and `%x`, that yields `%y`.
  RegionOp regionOf(const std::string &kernels) {
    modules.push_back(parseSourceString<ModuleOp>(
        "luminal.region @r axes() constants [0] {\n"
        "^bb0(%w: tensor<2xf32>, %x: tensor<2xf32>):\n" +
            kernels + "luminal.yield %y : tensor<2xf32> }",
        &context));
    if (!modules.back())
      llvm::report_fatal_error(Twine(errors));
    return *modules.back()->getOps<RegionOp>().begin();
  }

  /// (w + x) * x + w.
  RegionOp threeKernels() {
    return regionOf(kernel("s", "add", "w", "x") +
                    kernel("p", "mul", "s", "x") +
                    kernel("y", "add", "p", "w"));
  }

  /// Checks the answer, and gives the number of kernels that were built.
  int64_t compileAndRun(const Target &target, ObjectStore *store) {
    auto compiler = std::make_unique<CpuCompiler>(target, store);
    FailureOr<Executable> executable = compiler->compile(threeKernels());
    int64_t built = compiler->getKernelsBuilt();
    compiler.reset();
    if (failed(executable)) {
      ADD_FAILURE() << errors;
      return -1;
    }
    auto device = must(runtime::openDevice("cpu"));
    Loaded program(*device, executable->plan,
                   {tensorOf({ElementType::F32, {2}}, {10, 20})});
    EXPECT_THAT(valuesOf(program({tensorOf({ElementType::F32, {2}}, {1, 2})})),
                ElementsAre(21, 64));
    return built;
  }

  MLIRContext context;
  std::vector<OwningOpRef<ModuleOp>> modules;
  std::string errors;
  Target host = llvm::cantFail(Target::lookup("cpu"));
};

TEST_F(CpuCompilerTest, BuildsEachDistinctKernelOnce) {
  CpuCompiler compiler(host);
  FailureOr<Executable> executable = compiler.compile(threeKernels());
  ASSERT_TRUE(succeeded(executable)) << errors;
  EXPECT_EQ(executable->launched.size(), 3U);
  EXPECT_THAT(executable->parameters, ElementsAre(0));
  EXPECT_THAT(executable->inputs, ElementsAre(1));
  EXPECT_EQ(compiler.getKernelsBuilt(), 2);
  ASSERT_TRUE(succeeded(compiler.compile(
      regionOf(kernel("p", "mul", "x", "x") + kernel("y", "mod", "p", "w")))));
  EXPECT_EQ(compiler.getKernelsBuilt(), 3);
}

TEST_F(CpuCompilerTest, StoredCodeServesOnlyTheSameTarget) {
  MemoryStore store;
  EXPECT_EQ(compileAndRun(host, &store), 2);
  EXPECT_EQ(compileAndRun(host, &store), 0);
  Target other = host;
  other.vectorRegisters /= 2;
  EXPECT_EQ(compileAndRun(other, &store), 2);
}

TEST_F(CpuCompilerTest, DamagedOrMisplacedCodeIsAMiss) {
  MemoryStore store;
  compileAndRun(host, &store);
  std::string &first = store.objects.begin()->second;
  std::string &second = store.objects.rbegin()->second;
  std::swap(first, second);
  EXPECT_EQ(compileAndRun(host, &store), 2);
  first[first.size() / 2] ^= 1;
  EXPECT_EQ(compileAndRun(host, &store), 1);
  first.pop_back();
  second.clear();
  EXPECT_EQ(compileAndRun(host, &store), 2);
  EXPECT_EQ(compileAndRun(host, &store), 0);
}

TEST_F(CpuCompilerTest, RefusesCodeThatCannotRunHere) {
  bool isX86 = StringRef(host.triple).starts_with("x86");
  Target foreign =
      llvm::cantFail(Target::lookup(isX86 ? "cpu:aarch64" : "cpu:x86-64"));
  EXPECT_TRUE(failed(CpuCompiler(foreign).compile(threeKernels())));
  EXPECT_THAT(errors, HasSubstr("this machine cannot run code for 'cpu:"));
  // No processor has both of these.
  Target both = host;
  both.features += ",+xop,+avx512f";
  if (isX86)
    EXPECT_THAT(toString(checkRunsOnHost(both)), HasSubstr("it lacks "));
}

/// Kernels of random sizes, each of which reads two recent tensors.
std::string randomKernels(std::mt19937 &random, int count) {
  std::vector<std::pair<std::string, int64_t>> values = {{"w", 2}, {"x", 2}};
  auto recent = [&] {
    return values.rbegin()[random() % std::min<size_t>(values.size(), 12)];
  };
  std::string text;
  for (int i = count; i > 0; --i) {
    auto a = recent(), b = recent();
    std::string name = i == 1 ? "y" : "v" + std::to_string(i);
    int64_t size = i == 1 ? 2 : std::uniform_int_distribution(2, 500)(random);
    text += kernel(name, "add", a.first, b.first, {a.second, b.second, size});
    values.emplace_back(name, size);
  }
  return text;
}

TEST_F(CpuCompilerTest, PlansNeverOverwriteALiveBuffer) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    std::mt19937 random(seed);
    FailureOr<BufferPlan> plan =
        planBuffers(regionOf(randomKernels(random, 300)));
    ASSERT_TRUE(succeeded(plan)) << errors;
    // At most 13 buffers of 2048 bytes are live at once.
    EXPECT_LE(plan->arenaBytes, 13 * 2048);
    std::vector<unsigned> writers(plan->arenaBytes);
    auto bytesOf = [&](unsigned operand) {
      const PlannedBuffer &buffer = plan->buffers[operand];
      if (buffer.kind != PlannedBuffer::Kind::Arena)
        return std::span<unsigned>();
      EXPECT_LE(buffer.place + buffer.bytes, plan->arenaBytes);
      return std::span(writers).subspan(buffer.place, buffer.bytes);
    };
    for (const PlannedLaunch &launch : plan->launches) {
      std::ranges::fill(bytesOf(launch.operands.back()),
                        launch.operands.back());
      for (unsigned operand : launch.operands)
        ASSERT_EQ(std::ranges::count(bytesOf(operand), operand),
                  std::ssize(bytesOf(operand)));
    }
  }
}

} // namespace
} // namespace mlir::luminal
