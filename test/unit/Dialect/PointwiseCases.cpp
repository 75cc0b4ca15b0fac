#include "Dialect/PointwiseCases.h"

#include "mlir/IR/Verifier.h"

#include <cmath>
#include <numbers>
#include <random>

using namespace mlir;
using namespace mlir::luminal;
using test::Row;

static SmallVector<Type> allElements(Builder b) {
  SmallVector<Type> types = {b.getF16Type(), b.getBF16Type(), b.getF32Type(),
                             b.getF64Type(), b.getI1Type()};
  for (unsigned width : {8, 16, 32, 64})
    types.append({b.getIntegerType(width), b.getIntegerType(width, false)});
  return types;
}

/// Adds a case, unless the verifier refuses it.
template <typename Op>
static void addCase(ModuleOp module, ArrayRef<Type> inputs, Type result,
                    ArrayRef<NamedAttribute> attributes = {}) {
  auto b = OpBuilder::atBlockEnd(module.getBody());
  auto term = [](Type element) -> Type {
    return TermType::get(element, DigitSet::of(0));
  };
  auto function = func::FuncOp::create(
      b, module.getLoc(),
      "case" + std::to_string(module.getBody()->getOperations().size()),
      b.getFunctionType(llvm::map_to_vector(inputs, term), term(result)));
  b.setInsertionPointToStart(function.addEntryBlock());
  Operation *op = Op::create(b, module.getLoc(), function.getResultTypes(),
                             function.getArguments(), attributes);
  func::ReturnOp::create(b, module.getLoc(), op->getResults());
  if (failed(verify(op)))
    function.erase();
}

static void addCalls(ModuleOp module, Type type) {
  Builder b(module);
  Type i1 = b.getI1Type();
  for (unsigned i = 0; i <= getMaxEnumValForFunction(); ++i) {
    NamedAttribute callee("callee",
                          FunctionAttr::get(b.getContext(), Function(i)));
    addCase<CallOp>(module, {i1, type, type}, type, callee);
    for (Type result : allElements(b)) {
      addCase<CallOp>(module, {type}, result, callee);
      addCase<CallOp>(module, {type, type}, result, callee);
    }
  }
}

OwningOpRef<ModuleOp> test::buildPointwiseCases(MLIRContext &context) {
  context.loadDialect<LuminalDialect, func::FuncDialect>();
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  context.printOpOnDiagnostic(false);
  Builder b(&context);
  auto module = ModuleOp::create(b.getUnknownLoc());
  for (Type type : allElements(b)) {
    addCase<Exp2Op>(module, {type}, type);
    addCase<Log2Op>(module, {type}, type);
    addCase<SinOp>(module, {type}, type);
    addCase<RecipOp>(module, {type}, type);
    addCase<SqrtOp>(module, {type}, type);
    addCase<AddOp>(module, {type, type}, type);
    addCase<MulOp>(module, {type, type}, type);
    addCase<MulOp>(module, {b.getI1Type(), type}, type);
    addCase<MulOp>(module, {type, b.getI1Type()}, type);
    addCase<ModOp>(module, {type, type}, type);
    addCase<LessThanOp>(module, {type, type}, b.getI1Type());
    for (Type result : allElements(b))
      addCase<CastOp>(module, {type}, result);
    addCalls(module, type);
  }
  return module;
}

std::optional<Function> test::calleeOf(Operation *op) {
  auto call = dyn_cast<CallOp>(op);
  return call ? std::optional(call.getCallee()) : std::nullopt;
}

static std::vector<Scalar> floatEdges(const ScalarType &type) {
  std::vector<Scalar> edges = {Scalar::ofReal(NAN)};
  uint64_t infinity = type.toBits(type.highest()),
           half = type.toBits(Scalar::ofReal(0.5));
  uint64_t smallestNormal = infinity & -infinity;
  std::vector<double> sizes = {
      0, 1e-20, 1e-6, 0.3, 1, 1.0001, 1.5, 2, 2.5, 3, 9, 41, 88.5, 100, 128,
      256, 8191.5, 65520, 1e6, 0x1p23 + 1, 0x1p31, 0x1p32, 0x1p63, 0x1p64, 1e30,
      std::numbers::pi / 2,
      // Ties of the narrow floats, and values that a first rounding makes ties.
      1 + 0x1p-8, 1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-11, 1 + 0x1p-11 + 0x1p-40};
  for (uint64_t bits : {uint64_t{1}, smallestNormal - 1, smallestNormal,
                        half - 1, half, infinity - 1, infinity})
    sizes.push_back(type.fromBits(bits).real());
  for (double size : sizes)
    for (double value : {size, -size})
      edges.push_back(type.round(Scalar::ofReal(value)));
  return edges;
}

static std::vector<Scalar> edgeValues(const ScalarType &type) {
  if (type.isFloat())
    return floatEdges(type);
  std::vector<Scalar> edges = {type.lowest(), type.highest()};
  if (type.isBool())
    return edges;
  for (uint64_t size : std::initializer_list<uint64_t>{
           0, 1, 2, 3, 41, type.width() - 1, type.width(), 0x1000001,
           0x40400001, 0x4040000000000001, uint64_t{1} << (type.width() - 1)})
    for (uint64_t value : {size, -size})
      edges.push_back(type.wrap(value));
  return edges;
}

/// Any bits at all, or a value of moderate size.
static Scalar randomValue(const ScalarType &type, std::mt19937_64 &random) {
  if (random() % 3 == 0)
    return type.fromBits(random());
  if (!type.isFloat()) {
    uint64_t bits = random();
    return type.wrap(static_cast<int64_t>(bits) >> (random() % 64));
  }
  double unit = std::uniform_real_distribution<>(-1, 1)(random);
  return type.round(
      Scalar::ofReal(std::ldexp(unit, static_cast<int>(random() % 10) - 2)));
}

std::vector<Row> test::sampleRows(Operation *op, int count) {
  std::vector<Row> rows(1);
  for (Value operand : op->getOperands()) {
    std::vector<Row> longer;
    for (Scalar edge : edgeValues(ScalarType(elementType(operand))))
      for (const Row &row : rows)
        longer.emplace_back(row).push_back(edge);
    rows = std::move(longer);
  }
  std::mt19937_64 random(count);
  for (int i = 0; i < count; ++i) {
    Row &row = rows.emplace_back();
    for (Value operand : op->getOperands())
      row.push_back(randomValue(ScalarType(elementType(operand)), random));
  }
  return rows;
}

bool test::isExact(Operation *op) {
  using enum Function;
  return !isa<Exp2Op, Log2Op, SinOp>(op) &&
         !llvm::is_contained({Exp, Expm1, Log, Log1p, Pow, Rsqrt, Cos, Tan,
                              Tanh, Erf, Erfc, Atan2},
                             calleeOf(op));
}

static bool isNanOperand(Operation *op, const Row &row) {
  return isa<FloatType>(elementType(op->getOperands().back())) &&
         std::isnan(row.back().real());
}

bool test::agrees(Operation *op, const Row &row, Scalar got, double tolerance) {
  ScalarType type(elementType(op->getResult(0)));
  Scalar exact = ScalarFunction(op)(row), rounded = type.round(exact);
  std::optional<Function> callee = calleeOf(op);
  if (got == rounded || (callee == Function::Bitcast && isNanOperand(op, row)))
    return true;
  if (!type.isFloat())
    return false;
  double want = exact.real(), value = got.real();
  if (std::isnan(want) || std::isnan(value))
    return std::isnan(want) && std::isnan(value);
  if (value == 0 && want == 0)
    return callee == Function::Max || callee == Function::Min;
  if (tolerance == 0 || std::isinf(want))
    return false;
  // Subnormals have an absolute precision.
  double slack = std::abs(want) * tolerance + type.fromBits(1).real();
  return type.round(Scalar::ofReal(want - slack)).real() <= value &&
         value <= type.round(Scalar::ofReal(want + slack)).real();
}

std::string test::describe(Operation *op, const Row &row, Scalar got) {
  std::string text;
  llvm::raw_string_ostream out(text);
  ScalarType result(elementType(op->getResult(0)));
  out << *op << " of";
  for (auto [operand, value] : llvm::zip(op->getOperands(), row))
    out << " " << ScalarType(elementType(operand)).toAttribute(value);
  out << " gave " << result.toAttribute(got) << ", not "
      << result.toAttribute(ScalarFunction(op)(row));
  return text;
}
