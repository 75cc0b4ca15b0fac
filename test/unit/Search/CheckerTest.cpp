// The checker against programs computed by hand in f32: right ones in several
// orders, which must pass on every input set, and wrong ones.

#include "Luminal/Search/Checker.h"

#include "Luminal/Dialect/Reference.h"
#include "Luminal/Search/TestInputs.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;
using testing::HasSubstr;
using testing::Optional;

namespace {

using Row = std::vector<float>;
using Sum = float (*)(const Row &);
using Program = std::function<Row(const Row &)>;

float forwards(const Row &terms) {
  float sum = 0;
  for (float term : terms)
    sum += term;
  return sum;
}

float backwards(const Row &terms) {
  return forwards(Row(terms.rbegin(), terms.rend()));
}

float inLanes(const Row &terms) {
  Row lanes(8);
  for (size_t i = 0; i < terms.size(); ++i)
    lanes[i % 8] += terms[i];
  return forwards(lanes);
}

Row map(Row row, const std::function<float(float)> &function) {
  for (float &x : row)
    x = function(x);
  return row;
}

/// Programs from one matrix `%x` to one `%y` of the same type, row by row.
class CheckerTest : public testing::Test {
protected:
  /// In `body`, `T` is the matrix's type, and `sum`, `max` and `all` stand for
  /// a reduction of each row, repeated along it, and for a constant.
  void define(int64_t rows, int64_t columns, StringRef body) {
    this->columns = columns;
    std::string matrix = llvm::formatv("tensor<{0}x{1}xf32>", rows, columns);
    std::string text = "func.func @main(%x: T) -> T {\n";
    for (StringRef line : llvm::split(body, ';')) {
      auto [name, value] = line.trim().split(" = ");
      auto [word, operand] = value.split(' ');
      if (word == "sum" || word == "max")
        text += llvm::formatv(
            "{0}.r = luminal.{1}_reduce {2} dims [1] : T -> tensor<{3}xf32>\n"
            "{0} = luminal.view {0}.r affine_map<(i, j) -> (i)>"
            " : tensor<{3}xf32> -> T\n",
            name, word, operand, rows);
      else if (word == "all")
        text += llvm::formatv("{0} = luminal.constant dense<{1}> : T\n", name,
                              operand);
      else
        text += llvm::formatv("{0} = luminal.{1} : T\n", name, value);
    }
    text = llvm::join(llvm::split(text + "return %y : T }", 'T'), matrix);
    context.loadDialect<LuminalDialect, func::FuncDialect>();
    module = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(module && succeeded(partition(*module)));
    region = *module->getOps<RegionOp>().begin();
  }

  Checker prepare(InputSet set = InputSet::Random) {
    inputs = *makeRandomInputs(region, 1, /*positive=*/false);
    if (set != InputSet::Random)
      inputs = *makeHostileInputs(region, inputs, set);
    Errors errors =
        set == InputSet::Random ? Errors::Independent : Errors::Correlated;
    Checker checker(
        region, llvm::cantFail(Evaluator::create(region, inputs, errors)), 1);
    EXPECT_TRUE(succeeded(checker.sample(60, 60)));
    return checker;
  }

  Tensor run(const Program &program) const {
    Tensor result = *Tensor::allocate(inputs[0].type());
    const float *x = inputs[0].as<float>().data();
    for (int64_t i = 0; i < result.numElements(); i += columns)
      llvm::copy(program(Row(x + i, x + i + columns)), &result.as<float>()[i]);
    return result;
  }

  void expectRight(const std::function<Row(const Row &, Sum)> &program) {
    for (int64_t set = 0; set < kInputSets; ++set) {
      Checker checker = prepare(static_cast<InputSet>(set));
      for (Sum sum : {forwards, backwards, inLanes}) {
        Tensor result = run([&](const Row &x) { return program(x, sum); });
        EXPECT_EQ(checker.check(result, 60), std::nullopt) << "set " << set;
      }
    }
  }

  std::optional<std::string> judge(InputSet set, const Program &program) {
    Checker checker = prepare(set);
    return checker.check(run(program), 60);
  }

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  RegionOp region;
  int64_t columns = 0;
  std::vector<Tensor> inputs;
};

constexpr StringLiteral kSoftmax =
    "%m = max %x; %d = call sub(%x, %m); %e = call exp(%d); %s = sum %e;"
    "%y = call div(%e, %s)";

Row softmax(const Row &x, Sum sum, float pivot) {
  Row e = map(x, [&](float v) { return std::exp(v - pivot); });
  return map(e, [scale = 1 / sum(e)](float v) { return v * scale; });
}

Row stableSoftmax(const Row &x, Sum sum = forwards) {
  return softmax(x, sum, *llvm::max_element(x));
}

TEST_F(CheckerTest, AcceptsSumsInAnyOrder) {
  define(70, 333, kSoftmax);
  expectRight(stableSoftmax);
  EXPECT_EQ(prepare().getInformativeShare(), 1);
}

TEST_F(CheckerTest, ReadsTheSourceProgramOfAnEGraph) {
  define(70, 333, kSoftmax);
  saturate(region, RuleSet());
  ASSERT_TRUE(region.getEGraph());
  expectRight(stableSoftmax);
}

TEST_F(CheckerTest, FindsOneWrongElementThatIsNoSample) {
  define(70, 333, kSoftmax);
  Checker checker = prepare();
  Tensor result = run([](const Row &x) { return stableSoftmax(x); });
  ASSERT_EQ(checker.check(result, 60), std::nullopt);
  result.as<float>()[41 * 333 + 100] *= 1.002F;
  EXPECT_THAT(checker.check(result, 60), Optional(HasSubstr("at [41, 100]")));
}

TEST_F(CheckerTest, BlamesTheEarlierCandidateIfThatOneIsWrong) {
  define(70, 333, kSoftmax);
  Checker checker = prepare();
  Tensor right = run([](const Row &x) { return stableSoftmax(x); });
  Tensor wrong = *right.clone();
  wrong.as<float>()[41 * 333 + 100] = 0;
  ASSERT_EQ(checker.check(wrong, 60), std::nullopt);
  EXPECT_EQ(checker.check(right, 60), std::nullopt);
  EXPECT_THAT(checker.check(wrong, 60), Optional(HasSubstr("at [41, 100]")));
}

TEST_F(CheckerTest, FindsNaNAndUnwrittenElementsAnywhere) {
  define(70, 333, kSoftmax);
  Checker checker = prepare();
  Tensor result = run([](const Row &x) { return stableSoftmax(x); });
  float *element = &result.as<float>()[41 * 333 + 100];
  *element = NAN;
  EXPECT_THAT(checker.check(result, 60),
              Optional(HasSubstr("[41, 100] is nan")));
  poison(Tensor::borrow({runtime::ElementType::F32, {}}, element));
  EXPECT_THAT(checker.check(result, 60), Optional(HasSubstr("never written")));
}

TEST_F(CheckerTest, FindsAMissingLastTerm) {
  define(5, 4099, "%y = sum %x");
  EXPECT_TRUE(judge(InputSet::Random, [](const Row &x) {
    return Row(x.size(), forwards(Row(x.begin(), x.end() - 1)));
  }));
}

TEST_F(CheckerTest, HostileInputsFindAnUnshiftedExponential) {
  define(9, 333, kSoftmax);
  auto unshifted = [](const Row &x) { return softmax(x, forwards, 0); };
  EXPECT_FALSE(judge(InputSet::Random, unshifted));
  for (InputSet set : {InputSet::Scaled, InputSet::Rising, InputSet::Falling,
                       InputSet::Spike, InputSet::Offset})
    EXPECT_TRUE(judge(set, unshifted));
}

TEST_F(CheckerTest, HostileInputsFindAVarianceThatCancels) {
  define(9, 256,
         "%s = sum %x; %c = all 0.00390625; %m = mul %s, %c;"
         "%d = call sub(%x, %m); %q = mul %d, %d; %y = sum %q");
  expectRight([](const Row &x, Sum sum) {
    float mean = sum(x) / 256;
    return Row(256,
               sum(map(x, [&](float v) { return (v - mean) * (v - mean); })));
  });
  auto cancelling = [](const Row &x) {
    float squares = inLanes(map(x, [](float v) { return v * v; }));
    return Row(256, squares - inLanes(x) * inLanes(x) / 256);
  };
  EXPECT_FALSE(judge(InputSet::Random, cancelling));
  EXPECT_TRUE(judge(InputSet::Offset, cancelling));
}

TEST_F(CheckerTest, AJumpWithinTheErrorIsUndecided) {
  define(2000, 64,
         "%s = sum %x; %c = all 512.0; %p = mul %s, %c;"
         "%q = add %p, %x; %y = call floor(%q)");
  auto program = [](const Row &x, Sum sum) {
    return map(x, [p = sum(x) * 512](float v) { return std::floor(p + v); });
  };
  expectRight(program);
  prepare();
  Tensor a = run([&](const Row &x) { return program(x, forwards); });
  Tensor b = run([&](const Row &x) { return program(x, backwards); });
  EXPECT_FALSE(std::ranges::equal(a.as<float>(), b.as<float>()));
  EXPECT_TRUE(judge(InputSet::Random, [&](const Row &x) {
    return map(program(x, forwards), [](float v) { return v + 1; });
  }));
}

TEST_F(CheckerTest, AcceptsIllConditionedFunctionsOfASum) {
  define(300, 97,
         "%s = sum %x; %p = mul %s, %x; %t = call tan(%p);"
         "%l = call log(%t); %w = call pow(%p, %s); %r = mod %l, %x;"
         "%e = call exp(%p); %n = sin %e; %d = call div(%r, %n);"
         "%y = call max(%d, %w)");
  expectRight([](const Row &x, Sum sum) {
    return map(x, [s = sum(x)](float v) {
      float p = s * v, w = std::pow(p, s);
      float d = std::fmod(std::log(std::tan(p)), v) / std::sin(std::exp(p));
      return std::isnan(d) || d > w ? d : w;
    });
  });
}

TEST_F(CheckerTest, AcceptsALongSumWhetherOrNotItStalls) {
  define(1, 1 << 20, "%q = mul %x, %x; %y = sum %q");
  expectRight([](const Row &x, Sum sum) {
    return Row(x.size(), sum(map(x, [](float v) { return v * v; })));
  });
}

TEST(Evaluator, DecidesPaddingGathersAndIntegersAsTheInterpreterDoes) {
  MLIRContext context;
  context.loadDialect<LuminalDialect, func::FuncDialect>();
  OwningOpRef<ModuleOp> original = parseSourceString<ModuleOp>(R"(
    func.func @main(%x: tensor<300xi32>, %at: tensor<20x7xi32>) -> tensor<20xi32> {
      %big = luminal.constant dense<123456789> : tensor<300xi32>
      %wrapped = luminal.mul %x, %big : tensor<300xi32>
      %padded = luminal.view %wrapped affine_map<(i) -> (i - 9)> fill(5 : i32)
          : tensor<300xi32> -> tensor<320xi32>
      %some = luminal.gather %padded[%at]
          : (tensor<320xi32>, tensor<20x7xi32>) -> tensor<20x7xi32>
      %sums = luminal.sum_reduce %some dims [1] : tensor<20x7xi32> -> tensor<20xi32>
      return %sums : tensor<20xi32>
    })",
                                                               &context);
  ASSERT_TRUE(original);
  OwningOpRef<ModuleOp> module = original->clone();
  ASSERT_TRUE(succeeded(partition(*module)));
  RegionOp region = *module->getOps<RegionOp>().begin();
  auto launch =
      *module->lookupSymbol<func::FuncOp>("main").getOps<LaunchOp>().begin();

  std::vector<Tensor> random = *makeRandomInputs(region, 1, false);
  for (const std::vector<Tensor> &inputs :
       {random, *makeHostileInputs(region, random, InputSet::Scaled)}) {
    std::vector<Tensor> arguments(2);
    for (auto [operand, input] : llvm::zip(launch.getInputs(), inputs))
      arguments[cast<BlockArgument>(operand).getArgNumber()] = input;
    std::vector<Tensor> expected =
        *runReference(original->lookupSymbol<func::FuncOp>("main"), arguments);
    Evaluator evaluator =
        llvm::cantFail(Evaluator::create(region, inputs, Errors::Independent));
    for (int64_t i = 0; i < 20; ++i) {
      Estimate estimate =
          evaluator.evaluate(0, i, 60).value_or(Estimate::undecided());
      EXPECT_EQ(estimate.error, 0);
      EXPECT_EQ(estimate.value.integer(), expected[0].getInteger(i));
    }
  }
}

TEST_F(CheckerTest, GivesUpOnTime) {
  define(1, 1 << 20, "%q = sin %x; %y = sum %q");
  inputs = *makeRandomInputs(region, 1, false);
  Evaluator evaluator =
      llvm::cantFail(Evaluator::create(region, inputs, Errors::Independent));
  EXPECT_FALSE(evaluator.evaluate(0, 0, 0));
  // Nothing of the broken-off attempt is remembered.
  Estimate sum = evaluator.evaluate(0, 0, 60).value_or(Estimate::undecided());
  double expected = 0;
  for (float x : inputs[0].as<float>())
    expected += std::sin(double{x});
  EXPECT_NEAR(sum.real(), expected, 1e-6);
}

} // namespace
