#include "Runtime/Support.h"
#include "llvm/ADT/APFloat.h"

namespace luminal::runtime::testing {
namespace {

using ::testing::HasSubstr;

TEST(Tensor, IsAlignedAndZero) {
  for (int64_t count : {0, 1, 1000, 3 << 20}) {
    Tensor tensor = must(Tensor::allocate({ElementType::UI8, {count}}));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % kAlignment, 0U);
    EXPECT_EQ(std::ranges::count(tensor.as<uint8_t>(), 0), count);
  }
}

TEST(Tensor, TooLargeIsAnErrorWithItsSize) {
  EXPECT_THAT(errorOf(Tensor::allocate({ElementType::F32, {1 << 24, 1 << 24}})),
              HasSubstr("1125899906842624 bytes"));
  int64_t huge = int64_t{1} << 40;
  EXPECT_THAT(errorOf(Tensor::allocate({ElementType::F32, {huge, huge}})),
              HasSubstr("limit of 2^62"));
  EXPECT_FALSE(Tensor::allocate({ElementType::F32, {-1}}));
}

TEST(Tensor, TensorsThatFitOnlyOneByOneAreRefused) {
  // They are never touched, so they take no memory.
  TensorType type{ElementType::I8, {int64_t{1} << 29}};
  std::vector<Tensor> held;
  for (auto next = Tensor::allocate(type); next;
       next = Tensor::allocate(type)) {
    held.push_back(*next);
    ASSERT_LT(held.size(), 1U << 15);
  }
  held.pop_back();
  EXPECT_TRUE(Tensor::allocate(type));
}

TEST(Tensor, IntegersWrapToTheirType) {
  EXPECT_EQ(tensorOf({ElementType::I8, {}}, {200}).getInteger(0), -56);
  EXPECT_EQ(tensorOf({ElementType::UI8, {}}, {-1}).getInteger(0), 255);
  EXPECT_EQ(tensorOf({ElementType::I1, {}}, {256}).getInteger(0), 1);
  EXPECT_EQ(tensorOf({ElementType::UI64, {}}, {-1}).getFloat(0), 0x1p64);
}

/// Tries every value, each midpoint between two, and the doubles beside that.
void checkNarrowFloat(const llvm::fltSemantics &format,
                      uint16_t (*narrow)(double), float (*widen)(uint16_t)) {
  auto rounded = [&](double value) {
    llvm::APFloat number(value);
    bool inexact = false;
    number.convert(format, llvm::APFloat::rmNearestTiesToEven, &inexact);
    return number.bitcastToAPInt().getZExtValue();
  };
  for (unsigned bits = 0; bits < 1 << 16; ++bits) {
    llvm::APFloat exact(format, llvm::APInt(16, bits));
    double value = widen(bits);
    if (exact.isNaN()) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(widen(narrow(value))));
      continue;
    }
    ASSERT_EQ(value, exact.convertToDouble());
    ASSERT_EQ(narrow(value), bits);
    double next = widen(bits + 1);
    double middle = std::isinf(next) ? value + (value - widen(bits - 1)) / 2
                                     : (value + next) / 2;
    if (std::isnan(middle))
      continue;
    for (double near : {middle, std::nextafter(middle, 0.0),
                        std::nextafter(middle, 2 * middle), middle * 1e30})
      ASSERT_EQ(narrow(near), rounded(near)) << near;
  }
}

TEST(Tensor, NarrowFloatsRoundAsLLVMDoes) {
  checkNarrowFloat(llvm::APFloat::IEEEhalf(), toF16Bits, fromF16Bits);
  checkNarrowFloat(llvm::APFloat::BFloat(), toBF16Bits, fromBF16Bits);
}

} // namespace
} // namespace luminal::runtime::testing
