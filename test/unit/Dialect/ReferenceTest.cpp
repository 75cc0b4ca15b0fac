#include "Luminal/Dialect/Reference.h"

#include "Luminal/Dialect/Ops.h"

#include "mlir/Parser/Parser.h"

#include <cmath>
#include <gmock/gmock.h>
#include <sys/resource.h>

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

namespace {

class Reference : public testing::Test {
protected:
  /// The elements of all results, in one list.
  std::vector<double> run(StringRef source, ArrayRef<Tensor> arguments = {}) {
    context.loadDialect<LuminalDialect, func::FuncDialect>();
    ScopedDiagnosticHandler record(
        &context, [&](Diagnostic &diagnostic) { errors += diagnostic.str(); });
    std::vector<double> elements;
    auto module = parseSourceString<ModuleOp>(source, &context);
    if (!module) {
      ADD_FAILURE() << errors;
      return elements;
    }
    func::FuncOp function = *module->getOps<func::FuncOp>().begin();
    for (const Tensor &tensor :
         runReference(function, arguments).value_or(std::vector<Tensor>()))
      for (int64_t i = 0; i < tensor.numElements(); ++i)
        elements.push_back(tensor.getFloat(i));
    return elements;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::string errors;
};

Tensor floats(std::vector<int64_t> shape, ArrayRef<float> values) {
  Tensor tensor =
      *Tensor::allocate({runtime::ElementType::F32, std::move(shape)});
  llvm::copy(values, tensor.as<float>().begin());
  return tensor;
}

int64_t peakMegabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

TEST_F(Reference, MultipliesMatrices) {
  EXPECT_THAT(run(R"(func.func @f(%a: tensor<2x3xf32>) -> tensor<2x2xf32> {
    %0 = luminal.view %a affine_map<(i, j, k) -> (i, k)> : tensor<2x3xf32> -> tensor<2x2x3xf32>
    %1 = luminal.view %a affine_map<(i, j, k) -> (j, k)> : tensor<2x3xf32> -> tensor<2x2x3xf32>
    %2 = luminal.mul %0, %1 : tensor<2x2x3xf32>
    %3 = luminal.sum_reduce %2 dims [2] : tensor<2x2x3xf32> -> tensor<2x2xf32>
    return %3 : tensor<2x2xf32>
  })",
                  floats({2, 3}, {1, 2, 3, 4, 5, 6})),
              ElementsAre(14, 32, 32, 77));
}

TEST_F(Reference, DoesNotStoreBroadcastProducts) {
  int64_t before = peakMegabytes();
  EXPECT_THAT(run(R"(func.func @f(%a: tensor<2xf32>) -> tensor<f32> {
    %0 = luminal.view %a affine_map<(i, j) -> (j)> : tensor<2xf32> -> tensor<20000000x2xf32>
    %1 = luminal.mul %0, %0 : tensor<20000000x2xf32>
    %2 = luminal.call neg(%1) : tensor<20000000x2xf32>
    %3 = luminal.sum_reduce %2 dims [0, 1] : tensor<20000000x2xf32> -> tensor<f32>
    return %3 : tensor<f32>
  })",
                  floats({2}, {1, 2})),
              ElementsAre(-1e8));
  EXPECT_LT(peakMegabytes() - before, 100);
}

TEST_F(Reference, FreesDeadValues) {
  std::string source = R"(func.func @f() -> tensor<i32> {
    %v0 = luminal.iota affine_map<(i) -> (i)> : tensor<1000000xi32>
  )";
  for (int i = 0; i < 31; ++i)
    source += llvm::formatv(
        "%v{0} = luminal.call not(%v{1}) : tensor<1000000xi32>\n", i + 1, i);
  source += R"(
    %max = luminal.max_reduce %v31 dims [0] : tensor<1000000xi32> -> tensor<i32>
    return %max : tensor<i32>
  })";
  int64_t before = peakMegabytes();
  EXPECT_THAT(run(source), ElementsAre(-1));
  EXPECT_LT(peakMegabytes() - before, 100);
}

TEST_F(Reference, LongChainsTakeNoStack) {
  for (auto [length, step] :
       {std::pair(50000,
                  "view %v{0} affine_map<(i) -> (i)> : tensor<2xf32> ->"),
        std::pair(200, "call max(%v{0}, %v{0}) :")}) {
    std::string source =
        "func.func @f(%v0: tensor<2xf32>) -> tensor<2xf32> {\n";
    for (int i = 0; i < length; ++i)
      source += llvm::formatv("%v{0} = luminal.{1} tensor<2xf32>\n", i + 1,
                              llvm::formatv(step, i));
    source += llvm::formatv("return %v{0} : tensor<2xf32> }", length);
    EXPECT_THAT(run(source, floats({2}, {1, 2})), ElementsAre(1, 2));
  }
}

TEST_F(Reference, RoundsOnlyAtCastsAndResults) {
  EXPECT_THAT(run(R"(func.func @f() -> (tensor<f16>, tensor<f16>, tensor<f16>) {
    %large = luminal.constant dense<2048.0> : tensor<f16>
    %one = luminal.constant dense<1.0> : tensor<f16>
    %sum = luminal.add %large, %one : tensor<f16>
    %cast = luminal.cast %sum : tensor<f16> -> tensor<f16>
    %kept = luminal.call sub(%sum, %large) : tensor<f16>
    %lost = luminal.call sub(%cast, %large) : tensor<f16>
    return %sum, %kept, %lost : tensor<f16>, tensor<f16>, tensor<f16>
  })"),
              ElementsAre(2048, 1, 0));
}

TEST_F(Reference, IntegersAreExact) {
  EXPECT_THAT(run(R"(func.func @f() -> (tensor<i64>, tensor<3xi8>) {
    %0 = luminal.constant dense<[4611686018427387905, -4611686018427387904]> : tensor<2xi64>
    %1 = luminal.sum_reduce %0 dims [0] : tensor<2xi64> -> tensor<i64>
    %2 = luminal.iota affine_map<(i) -> (i * 100)> : tensor<3xi8>
    return %1, %2 : tensor<i64>, tensor<3xi8>
  })"),
              ElementsAre(1, 0, 100, -56));
}

TEST_F(Reference, ViewsFloorAndFill) {
  EXPECT_THAT(run(R"(func.func @f(%a: tensor<2xf32>) -> tensor<7xf32> {
    %0 = luminal.view %a affine_map<(i) -> ((i - 2) floordiv 2)> valid affine_set<(i) : (i mod 2 == 0)>
        fill(-9.0 : f32) : tensor<2xf32> -> tensor<7xf32>
    return %0 : tensor<7xf32>
  })",
                  floats({2}, {1, 2})),
              ElementsAre(-9, -9, 1, -9, 2, -9, -9));
}

TEST_F(Reference, GathersClampAndScattersDrop) {
  EXPECT_THAT(
      run(R"(func.func @f(%a: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<2xf32>) {
    %i = luminal.constant dense<[-1, 1, 1, 5]> : tensor<4xi64>
    %u = luminal.cast %i : tensor<4xi64> -> tensor<4xui64>
    %0 = luminal.gather %a[%i] : (tensor<2xf32>, tensor<4xi64>) -> tensor<4xf32>
    %1 = luminal.gather %a[%u] : (tensor<2xf32>, tensor<4xui64>) -> tensor<4xf32>
    %2 = luminal.scatter %0[%i] : (tensor<4xf32>, tensor<4xi64>) -> tensor<2xf32>
    return %0, %1, %2 : tensor<4xf32>, tensor<4xf32>, tensor<2xf32>
  })",
          floats({2}, {1, 2})),
      ElementsAre(1, 2, 2, 2, 2, 2, 2, 2, 0, 4));
}

TEST_F(Reference, MaximaOfNanAndOfNothing) {
  EXPECT_THAT(
      run(R"(func.func @f(%a: tensor<3xf32>, %b: tensor<0xf32>) -> (tensor<f32>, tensor<f32>) {
    %0 = luminal.max_reduce %a dims [0] : tensor<3xf32> -> tensor<f32>
    %1 = luminal.max_reduce %b dims [0] : tensor<0xf32> -> tensor<f32>
    return %0, %1 : tensor<f32>, tensor<f32>
  })",
          {floats({3}, {1, NAN, 3}), floats({0}, {})}),
      ElementsAre(IsNan(), -INFINITY));
}

TEST_F(Reference, ReadsEveryKindOfConstant) {
  EXPECT_THAT(
      run(R"(func.func @f() -> (tensor<3xi1>, tensor<2xbf16>, tensor<2xf32>) {
    %0 = luminal.constant dense<[true, false, true]> : tensor<3xi1>
    %1 = luminal.constant dense<0.5> : tensor<2xbf16>
    %2 = luminal.constant dense_resource<w> : tensor<2xf32>
    return %0, %1, %2 : tensor<3xi1>, tensor<2xbf16>, tensor<2xf32>
  }
  {-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-})"),
      ElementsAre(1, 0, 1, 0.5, 0.5, 1, 2));
}

TEST_F(Reference, NamesWhatIsWrong) {
  StringRef identity = "func.func @f(%a: tensor<2xf32>) -> tensor<2xf32> { "
                       "return %a : tensor<2xf32> }";
  run(identity);
  EXPECT_THAT(errors, HasSubstr("expected 1 arguments, not 0"));
  run(identity, floats({1}, {0}));
  EXPECT_THAT(errors,
              HasSubstr("argument 0 is 1xf32 and should be 'tensor<2xf32>'"));
  run("func.func private @f()");
  EXPECT_THAT(errors, HasSubstr("needs a body of one block"));
  run("func.func @f() { %0 = luminal.constant 1.0 : f32\n return }");
  EXPECT_THAT(errors, HasSubstr("is not a luminal op on tensors"));
  run(R"(func.func @f() -> tensor<2xf32> {
    %0 = luminal.constant dense_resource<__elided__> : tensor<2xf32>
    return %0 : tensor<2xf32>
  })");
  EXPECT_THAT(errors, HasSubstr("resource"));
}

} // namespace
