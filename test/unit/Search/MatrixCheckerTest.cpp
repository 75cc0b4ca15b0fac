// The checker against products computed as a matrix unit does, and against
// attention on 16-bit floats: right kernels must pass, and wrong ones not.

#include "Luminal/Search/Checker.h"
#include "Luminal/Search/TestInputs.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;

namespace {

using Row = std::vector<double>;

double cutToBits(double x, int bits) {
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::trunc(std::ldexp(fraction, bits)), exponent - bits);
}

double roundToBits(double x, int bits) {
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)),
                    exponent - bits);
}

/// As on an H100: the terms of a step are cut 25 bits below the largest, and
/// their sum towards zero.
double matrixUnit(double sum, const Row &terms, size_t depth = 16) {
  for (size_t first = 0; first < terms.size(); first += depth) {
    Row step(ArrayRef(terms).drop_front(first).take_front(depth).vec());
    step.push_back(sum);
    double largest = 0x1p-200;
    for (double term : step)
      largest = std::max(largest, std::abs(term));
    double unit = std::ldexp(1, std::ilogb(largest) - 25);
    sum = 0;
    for (double term : step)
      sum += std::trunc(term / unit) * unit;
    sum = cutToBits(sum, 24);
  }
  return sum;
}

class MatrixCheckerTest : public testing::Test {
protected:
  using Element = std::function<double(int64_t row, int64_t column)>;

  MatrixCheckerTest() { context.loadDialect<LuminalDialect>(); }

  void define(const std::string &text, const Target &target) {
    module = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(module);
    region = *module->getOps<RegionOp>().begin();
    dropRoundings(region, RuleSet(), target);
    products = productsOf(target);
  }

  double at(unsigned input, int64_t row, int64_t column) const {
    return inputs[input].getFloat(row * inputs[input].shape()[1] + column);
  }

  /// The products of two rows, whose factors keep `bits`.
  Row termsOf(int64_t left, int64_t right, int bits = 24) const {
    Row terms(inputs[0].shape()[1]);
    for (int64_t k = 0; k < std::ssize(terms); ++k)
      terms[k] =
          cutToBits(at(0, left, k), bits) * cutToBits(at(1, right, k), bits);
    return terms;
  }

  bool passes(const Element &element, InputSet set = InputSet::Random,
              bool positive = false) {
    inputs = *makeRandomInputs(region, 1, positive);
    if (set != InputSet::Random)
      inputs = *makeHostileInputs(region, inputs, set);
    Errors errors =
        set == InputSet::Random ? Errors::Independent : Errors::Correlated;
    Checker checker(
        region,
        llvm::cantFail(Evaluator::create(region, inputs, errors, products)), 1);
    EXPECT_TRUE(succeeded(checker.sample(60, 60)));
    Tensor result =
        *Tensor::allocate(toRuntimeType(region.getYielded()[0].getType()));
    int64_t columns = result.shape()[1];
    for (int64_t i = 0; i < result.numElements(); ++i)
      result.setFloat(i, element(i / columns, i % columns));
    return !checker.check(result, 60);
  }

  void expectRight(const Element &element) {
    EXPECT_TRUE(passes(element, InputSet::Random, /*positive=*/true));
    for (int64_t set = 0; set < kInputSets; ++set)
      EXPECT_TRUE(passes(element, static_cast<InputSet>(set))) << "set " << set;
  }

  /// What a one-pass kernel may get wrong.
  struct Faults {
    int64_t skippedKeys = 0;
    double scale = 1;
    bool repairs = true;
  };
  double attend(int64_t query, int64_t column, int bits, Faults faults) const;

  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  RegionOp region;
  Products products = Products::Rounded;
  std::vector<Tensor> inputs;
};

Target fragments(bool tf32 = false) {
  Target target;
  target.gpu =
      Gpu{.fragmentDepth = 16, .bf16Fragments = true, .tf32Fragments = tf32};
  return target;
}

/// Rows of `factor` times rows of it, into f32.
std::string matmul(StringRef factor, int64_t depth) {
  return llvm::formatv(R"(
    !in = tensor<4x{1}x{0}>
    !all = !luminal.term<f32, i, j, k>
    luminal.region @matmul axes(i = 4, j = 4, k = {1}) constants [] {{
    ^bb0(%A: !in, %B: !in):
      %a = luminal.load %A[i, k] : !in -> !luminal.term<{0}, i, k>
      %b = luminal.load %B[j, k] : !in -> !luminal.term<{0}, j, k>
      %x = luminal.cast %a : !luminal.term<{0}, i, k> -> !luminal.term<f32, i, k>
      %y = luminal.cast %b : !luminal.term<{0}, j, k> -> !luminal.term<f32, j, k>
      %p = luminal.mul %x, %y : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>) -> !all
      %c = luminal.sum_reduce %p over [k] : !all -> !luminal.term<f32, i, j>
      %C = luminal.store %c to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
      luminal.yield %C : tensor<4x4xf32>
    })",
                       factor, depth);
}

TEST_F(MatrixCheckerTest, AcceptsTruncatedSumsOnlyFromAMatrixUnit) {
  auto truncated = [&](int64_t i, int64_t j) {
    return matrixUnit(0, termsOf(i, j));
  };
  define(matmul("f16", 1 << 15), fragments());
  expectRight(truncated);
  define(matmul("f16", 1 << 15), Target());
  EXPECT_FALSE(passes(truncated, InputSet::Random, /*positive=*/true));
}

TEST_F(MatrixCheckerTest, FindsAMissingTermOfATruncatedSum) {
  define(matmul("bf16", 4099), fragments());
  EXPECT_FALSE(passes([&](int64_t i, int64_t j) {
    Row terms = termsOf(i, j);
    terms.pop_back();
    return matrixUnit(0, terms);
  }));
}

TEST_F(MatrixCheckerTest, AcceptsTf32OnlyOnRequest) {
  auto withBits = [&](int bits) {
    return [=, this](int64_t i, int64_t j) {
      return matrixUnit(0, termsOf(i, j, bits), 8);
    };
  };
  define(matmul("f32", 512), fragments(/*tf32=*/true));
  expectRight(withBits(11));
  EXPECT_FALSE(passes(withBits(8)));
  define(matmul("f32", 512), fragments());
  EXPECT_FALSE(passes(withBits(11)));
}

constexpr int64_t kKeys = 1024, kBlock = 64;

/// As PyTorch writes it, with a rounding after each op.
std::string attention(StringRef element) {
  return llvm::formatv(R"(
    !s = !luminal.term<{0}, i, j>
    !r = !luminal.term<{0}, i>
    luminal.region @attention axes(i = 4, j = {1}, k = 16, l = 8) constants [] {{
    ^bb0(%Q: tensor<4x16x{0}>, %K: tensor<{1}x16x{0}>, %V: tensor<{1}x8x{0}>):
      %0 = luminal.load %Q[i, k] : tensor<4x16x{0}> -> !luminal.term<{0}, i, k>
      %1 = luminal.load %K[j, k] : tensor<{1}x16x{0}> -> !luminal.term<{0}, j, k>
      %v = luminal.load %V[j, l] : tensor<{1}x8x{0}> -> !luminal.term<{0}, j, l>
      %2 = luminal.mul %0, %1 : (!luminal.term<{0}, i, k>, !luminal.term<{0}, j, k>) -> !luminal.term<{0}, i, j, k>
      %3 = luminal.sum_reduce %2 over [k] : !luminal.term<{0}, i, j, k> -> !s
      %c = luminal.constant 0.75 : {0}
      %s = luminal.call div(%3, %c) : (!s, !luminal.term<{0}>) -> !s
      %top = luminal.max_reduce %s over [j] : !s -> !r
      %4 = luminal.call sub(%s, %top) : (!s, !r) -> !s
      %e = luminal.call exp(%4) : !s
      %total = luminal.sum_reduce %e over [j] : !s -> !r
      %p = luminal.call div(%e, %total) : (!s, !r) -> !s
      %5 = luminal.mul %p, %v : (!s, !luminal.term<{0}, j, l>) -> !luminal.term<{0}, i, j, l>
      %o = luminal.sum_reduce %5 over [j] : !luminal.term<{0}, i, j, l> -> !luminal.term<{0}, i, l>
      %O = luminal.store %o to [i, l] : !luminal.term<{0}, i, l> -> tensor<4x8x{0}>
      luminal.yield %O : tensor<4x8x{0}>
    })",
                       element, kKeys);
}

/// One pass over blocks of keys, with weights of `bits`.
double MatrixCheckerTest::attend(int64_t query, int64_t column, int bits,
                                 Faults faults) const {
  double top = -INFINITY, total = 0, sum = 0;
  for (int64_t first = faults.skippedKeys; first < kKeys; first += kBlock) {
    Row scores, terms;
    for (int64_t key = first; key < first + kBlock; ++key)
      scores.push_back(matrixUnit(0, termsOf(query, key)) / 0.75 *
                       faults.scale);
    double earlier =
        std::exchange(top, std::max(top, *llvm::max_element(scores)));
    total *= std::exp(earlier - top);
    sum *= faults.repairs ? std::exp(earlier - top) : 1;
    for (int64_t i = 0; i < kBlock; ++i) {
      double weight = std::exp(scores[i] - top);
      total += weight;
      terms.push_back(roundToBits(weight, bits) * at(2, first + i, column));
    }
    sum = matrixUnit(sum, terms);
  }
  return sum / total;
}

TEST_F(MatrixCheckerTest, TellsOnePassAttentionFromItsFaults) {
  for (auto [element, bits] : {std::pair("bf16", 8), std::pair("f16", 11)}) {
    SCOPED_TRACE(element);
    define(attention(element), fragments());
    auto with = [&, bits = bits](Faults faults) {
      return [=, this](int64_t i, int64_t l) {
        return attend(i, l, bits, faults);
      };
    };
    expectRight(with({}));
    EXPECT_FALSE(passes(with({.skippedKeys = kBlock})));
    EXPECT_FALSE(passes(with({.scale = 1.1})));
    EXPECT_FALSE(passes(with({.repairs = false})));
  }
}

} // namespace
