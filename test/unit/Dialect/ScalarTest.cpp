// The documented answers at the edges. Other tests compare with
// `ScalarFunction`, so these are written out.

#include "Dialect/PointwiseCases.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// Expects that `op`, which reads %0, %1, ..., gives `result` of `operands`.
void expectMeaning(StringRef op, ArrayRef<StringRef> operands,
                   StringRef result) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<LuminalDialect>();
  auto parse = [](StringRef text) {
    return cast<TypedAttr>(parseAttribute(text, &context));
  };
  std::string text;
  llvm::raw_string_ostream out(text);
  test::Row row;
  SmallVector<Type> types;
  for (auto [i, operand] : llvm::enumerate(operands)) {
    out << "%" << i << " = luminal.constant " << operand << "\n";
    row.push_back(Scalar::of(parse(operand)));
    types.push_back(constantType(parse(operand)));
  }
  out << "%result = luminal." << op << " : ";
  if (op.starts_with("cast"))
    out << types.front() << " -> " << constantType(parse(result));
  else
    out << FunctionType::get(&context, types, constantType(parse(result)));
  auto module = parseSourceString<ModuleOp>(text, &context);
  ASSERT_TRUE(module);
  Scalar got = ScalarFunction(&module->getBody()->back())(row);
  ScalarType type(parse(result).getType());
  EXPECT_EQ(type.toBits(got), type.toBits(Scalar::of(parse(result)))) << text;
}

constexpr StringRef kNan = "0x7FC00000 : f32", kInf = "0x7F800000 : f32";

TEST(Scalar, IntegerDivisionIsTotal) {
  expectMeaning("call quotient(%0, %1)", {"-7 : i32", "2 : i32"}, "-3 : i32");
  expectMeaning("call quotient(%0, %1)", {"7 : i32", "0 : i32"}, "-1 : i32");
  expectMeaning("call quotient(%0, %1)", {"7 : ui8", "0 : ui8"}, "255 : ui8");
  expectMeaning("call quotient(%0, %1)", {"-128 : i8", "-1 : i8"}, "-128 : i8");
  expectMeaning("call quotient(%0, %1)",
                {"18446744073709551615 : ui64", "2 : ui64"},
                "9223372036854775807 : ui64");
  expectMeaning("mod %0, %1", {"-7 : i32", "3 : i32"}, "-1 : i32");
  expectMeaning("mod %0, %1", {"-7 : i32", "0 : i32"}, "-7 : i32");
  expectMeaning("mod %0, %1", {"-9223372036854775808", "-1"}, "0");
}

TEST(Scalar, LongShiftsEmptyTheValue) {
  expectMeaning("call shift_left(%0, %1)", {"1 : i32", "32 : i32"}, "0 : i32");
  expectMeaning("call shift_left(%0, %1)", {"1 : i32", "-1 : i32"}, "0 : i32");
  expectMeaning("call shift_right(%0, %1)", {"-77 : i32", "4 : i32"},
                "-5 : i32");
  expectMeaning("call shift_right(%0, %1)", {"-77 : i32", "99 : i32"},
                "-1 : i32");
  expectMeaning("call shift_right(%0, %1)", {"200 : ui8", "4 : ui8"},
                "12 : ui8");
}

TEST(Scalar, NanPropagatesUnlessMasked) {
  expectMeaning("call max(%0, %1)", {"1.0 : f32", kNan}, kNan);
  expectMeaning("call min(%0, %1)", {kNan, "1.0 : f32"}, kNan);
  expectMeaning("call equal(%0, %1)", {kNan, kNan}, "false");
  expectMeaning("call less_equal(%0, %1)", {kNan, kInf}, "false");
  expectMeaning("mul %0, %1", {"false", kNan}, "0.0 : f32");
  expectMeaning("call select(%0, %1, %2)", {"false", kNan, kInf}, kInf);
}

TEST(Scalar, MasksAreZeroOrOne) {
  expectMeaning("add %0, %1", {"true", "true"}, "true");
  expectMeaning("less_than %0, %1", {"false", "true"}, "true");
  expectMeaning("cast %0", {"true"}, "1 : i32");
  expectMeaning("cast %0", {"256 : i32"}, "true");
  expectMeaning("cast %0", {kNan}, "true");
  expectMeaning("cast %0", {"-0.0 : f32"}, "false");
}

TEST(Scalar, CastsSaturateOrRoundOnce) {
  expectMeaning("cast %0", {kNan}, "0 : i32");
  expectMeaning("cast %0", {kInf}, "2147483647 : i32");
  expectMeaning("cast %0", {"-2.9 : f32"}, "-2 : i8");
  expectMeaning("cast %0", {"-2.9 : f32"}, "0 : ui8");
  expectMeaning("cast %0", {"-1 : i8"}, "65535 : ui16");
  expectMeaning("cast %0", {"257 : i32"}, "256.0 : bf16");
  expectMeaning("cast %0", {"257.000000001 : f64"}, "258.0 : bf16");
  expectMeaning("call bitcast(%0)", {"1.0 : f32"}, "0x3F800000 : i32");
}

TEST(Scalar, HalvesRoundAsNamed) {
  expectMeaning("call round(%0)", {"-2.5 : f32"}, "-3.0 : f32");
  expectMeaning("call round_even(%0)", {"-2.5 : f32"}, "-2.0 : f32");
  expectMeaning("call ceil(%0)", {"-0.5 : f32"}, "-0.0 : f32");
}

} // namespace
