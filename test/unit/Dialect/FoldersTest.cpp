// Random programs of integers give the same results before and after folding.

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Reference.h"
#include "Luminal/Dialect/Scalar.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <gtest/gtest.h>
#include <random>

using namespace mlir;
using namespace mlir::luminal;

namespace {

class ProgramMaker {
public:
  ProgramMaker(MLIRContext &context, unsigned seed)
      : b(&context), loc(b.getUnknownLoc()), random(seed) {}

  OwningOpRef<func::FuncOp> make() {
    auto input = RankedTensorType::get(shape(), element());
    auto function =
        func::FuncOp::create(loc, "f", b.getFunctionType(input, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    SmallVector<Value> values = {pick(2) ? function.getArgument(0)
                                         : leaf(input)};
    for (int i = 0; i < 6; ++i)
      values.push_back(step(values.back()));
    func::ReturnOp::create(b, loc, values);
    function.setType(b.getFunctionType(input, ValueRange(values).getTypes()));
    return function;
  }

private:
  int pick(int count) { return static_cast<int>(random() % count); }
  Type element() {
    unsigned width = 8U << pick(4);
    return pick(3) ? b.getIntegerType(width) : b.getIntegerType(width, false);
  }
  SmallVector<int64_t> shape() {
    SmallVector<int64_t> extents(pick(4));
    for (int64_t &extent : extents)
      extent = 1 + pick(8);
    return extents;
  }

  AffineExpr index(int64_t rank) {
    AffineExpr expr = b.getAffineConstantExpr(pick(2) ? 0 : pick(7) - 3);
    for (int terms = rank ? 1 + pick(2) : 0; terms > 0; --terms)
      expr = expr + b.getAffineDimExpr(pick(static_cast<int>(rank))) *
                        (pick(2) ? 1 : pick(9) - 3);
    return pick(3)   ? expr
           : pick(2) ? expr.floorDiv(2 + pick(3))
                     : expr % (2 + pick(3));
  }

  TypedAttr number(Type type) {
    ScalarType scalar(type);
    return scalar.toAttribute(scalar.wrap(pick(4) ? pick(6) - 1 : pick(300)));
  }

  Value leaf(RankedTensorType type) {
    if (pick(2))
      return IotaOp::create(
          b, loc, type,
          AffineMap::get(type.getRank(), 0, index(type.getRank())));
    SmallVector<Attribute> numbers(pick(4) ? 1 : type.getNumElements());
    for (Attribute &value : numbers)
      value = number(type.getElementType());
    return ConstantOp::create(b, loc, DenseElementsAttr::get(type, numbers));
  }

  Value view(Value x, RankedTensorType type) {
    auto result = type.clone(shape());
    int64_t rank = result.getRank();
    bool total = pick(2);
    SmallVector<AffineExpr> subscripts;
    for (int64_t extent : type.getShape())
      subscripts.push_back(total ? index(rank) % extent : index(rank));
    IntegerSetAttr valid;
    if (pick(5) == 0)
      valid = IntegerSetAttr::get(
          IntegerSet::get(rank, 0, index(rank), pick(3) == 0));
    return ViewOp::create(
        b, loc, result, x, AffineMap::get(rank, 0, subscripts, b.getContext()),
        valid, pick(2) ? number(type.getElementType()) : TypedAttr());
  }

  Value gather(Value x, RankedTensorType type) {
    auto result = type.clone(shape());
    SmallVector<Value> indices;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      indices.push_back(leaf(result.clone(element())));
    return GatherOp::create(b, loc, result, x, indices);
  }

  Value arithmetic(Value x, Value y) {
    using enum Function;
    if (pick(2))
      std::swap(x, y);
    switch (pick(7)) {
    case 0:
      return AddOp::create(b, loc, x, y);
    case 1:
      return MulOp::create(b, loc, x, y);
    case 2:
      return ModOp::create(b, loc, x, y);
    case 3:
      return CallOp::create(b, loc, Select,
                            ValueRange{LessThanOp::create(b, loc, x, y), y, x});
    case 4:
      return MulOp::create(
          b, loc, CallOp::create(b, loc, LessEqual, ValueRange{x, y}), x);
    default:
      std::array functions = {Max, Min, Sub,       Quotient,  And,
                              Or,  Xor, ShiftLeft, ShiftRight};
      return CallOp::create(b, loc, functions[pick(functions.size())],
                            ValueRange{x, y});
    }
  }

  Value step(Value x) {
    auto type = cast<RankedTensorType>(x.getType());
    int choice = pick(10);
    if (choice < 4)
      return view(x, type);
    if (choice < 5)
      return gather(x, type);
    if (choice < 7)
      return CastOp::create(b, loc, type.clone(element()), x);
    return arithmetic(x, leaf(type));
  }

  OpBuilder b;
  Location loc;
  std::mt19937 random;
};

std::vector<int64_t> run(func::FuncOp function) {
  runtime::Tensor input = *runtime::Tensor::allocate(
      toRuntimeType(function.getArgument(0).getType()));
  for (int64_t i = 0; i < input.numElements(); ++i)
    input.setInteger(i, i * 37 - 100);
  std::vector<int64_t> elements;
  for (const runtime::Tensor &result :
       runReference(function, input).value_or(std::vector<runtime::Tensor>()))
    for (int64_t i = 0; i < result.numElements(); ++i)
      elements.push_back(result.getInteger(i));
  return elements;
}

void checkPrograms(unsigned count) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect>();
  RewritePatternSet set(&context);
  context.getOrLoadDialect<LuminalDialect>()->getCanonicalizationPatterns(set);
  FrozenRewritePatternSet patterns(std::move(set));
  for (unsigned seed = 0; seed < count; ++seed) {
    OwningOpRef<func::FuncOp> function = ProgramMaker(context, seed).make();
    ASSERT_TRUE(succeeded(verify(*function))) << "seed " << seed;
    std::string source = llvm::formatv("{0}", *function->getOperation());
    std::vector<int64_t> expected = run(*function);
    ASSERT_FALSE(expected.empty());
    ASSERT_TRUE(succeeded(applyPatternsGreedily(*function, patterns)))
        << source;
    ASSERT_TRUE(succeeded(verify(*function))) << source;
    ASSERT_EQ(run(*function), expected) << source;
  }
}

TEST(Folders, KeepTheResultsOfRandomPrograms) { checkPrograms(2000); }
TEST(FullFolders, KeepTheResultsOfRandomPrograms) { checkPrograms(50000); }

} // namespace
