// Files that NumPy and safetensors really write are in test/python.

#include "Luminal/Runtime/TensorFiles.h"
#include "Runtime/Support.h"

namespace luminal::runtime::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using TensorFiles = FolderTest;

std::string littleEndian(uint64_t number, size_t bytes) {
  return {reinterpret_cast<const char *>(&number), bytes};
}

std::string npy(const std::string &header, const std::string &data = "") {
  return "\x93NUMPY\x01" + littleEndian(header.size() << 8, 3) + header + data;
}

std::string npyOf(const std::string &descriptor, const std::string &shape,
                  const std::string &data = "") {
  return npy("{'descr': " + descriptor +
                 ", 'fortran_order': False, 'shape': " + shape + "}",
             data);
}

std::string safetensors(const std::string &header, const std::string &data) {
  return littleEndian(header.size(), 8) + header + data;
}

std::string entry(const std::string &type, const std::string &shape,
                  const std::string &offsets) {
  return R"({"w": {"dtype": ")" + type + R"(", "shape": )" + shape +
         R"(, "data_offsets": )" + offsets + "}}";
}

NamedTensors everyKindOfTensor() {
  NamedTensors tensors;
  for (int element = 0; element <= static_cast<int>(ElementType::UI64);
       ++element)
    for (const std::vector<int64_t> &shape :
         {std::vector<int64_t>{}, {3}, {2, 0}, {2, 1, 3}}) {
      TensorType type{static_cast<ElementType>(element), shape};
      tensors[type.toString()] = tensorOf(type, {1, 0, -3, 100});
    }
  return tensors;
}

TEST_F(TensorFiles, NpyReadsWhatItWrote) {
  for (const auto &[name, tensor] : everyKindOfTensor()) {
    ASSERT_EQ(errorOf(writeNpy(path("x.npy"), tensor)), "");
    Tensor read = must(readNpy(path("x.npy")));
    EXPECT_EQ(read.type(), tensor.type()) << name;
    EXPECT_EQ(valuesOf(read), valuesOf(tensor)) << name;
  }
}

TEST_F(TensorFiles, SafetensorsReadsWhatItWrote) {
  NamedTensors written = everyKindOfTensor();
  ASSERT_EQ(errorOf(writeSafetensors(path("w"), written)), "");
  NamedTensors read = must(readSafetensors(path("w")));
  ASSERT_EQ(read.size(), written.size());
  for (const auto &[name, tensor] : written) {
    EXPECT_EQ(read[name].type(), tensor.type()) << name;
    EXPECT_EQ(valuesOf(read[name]), valuesOf(tensor)) << name;
  }
}

TEST_F(TensorFiles, AnyByteButZeroIsTrue) {
  std::string bytes("\0\2\xff", 3);
  EXPECT_THAT(
      valuesOf(must(readNpy(write("x", npyOf("'|b1'", "(3,)", bytes))))),
      ElementsAre(0, 1, 1));
  std::string file = safetensors(entry("BOOL", "[3]", "[0, 3]"), bytes);
  EXPECT_THAT(valuesOf(must(readSafetensors(write("w", file)))["w"]),
              ElementsAre(0, 1, 1));
}

TEST_F(TensorFiles, UnalignedSafetensorsGiveAlignedTensors) {
  for (size_t padding = 0; padding < 8; ++padding) {
    std::string header = entry("I64", "[1]", "[0, 8]").append(padding, ' ');
    Tensor tensor = must(readSafetensors(
        write("w", safetensors(header, littleEndian(77, 8)))))["w"];
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 8, 0U);
    EXPECT_EQ(tensor.getInteger(0), 77);
  }
}

TEST_F(TensorFiles, DroppingOneMappedTensorLeavesTheOthers) {
  TensorType type{ElementType::F32, {5000}};
  ASSERT_TRUE(writeSafetensors(
      path("w"), {{"a", tensorOf(type, {1})}, {"b", tensorOf(type, {2})}}));
  Tensor kept = must(readSafetensors(path("w")))["b"];
  EXPECT_THAT(valuesOf(kept), ::testing::Each(2));
}

TEST_F(TensorFiles, EveryTruncationNamesTheFile) {
  Tensor tensor = tensorOf({ElementType::F32, {2, 3}}, {1});
  ASSERT_TRUE(writeNpy(path("x"), tensor));
  ASSERT_TRUE(writeSafetensors(path("w"), {{"w", tensor}}));
  std::string array = contentsOf(path("x")), weights = contentsOf(path("w"));
  for (size_t size = 0; size < array.size(); ++size)
    EXPECT_THAT(errorOf(readNpy(write("cut", array.substr(0, size)))),
                HasSubstr(path("cut")));
  for (size_t size = 0; size < weights.size(); ++size)
    EXPECT_THAT(errorOf(readSafetensors(write("cut", weights.substr(0, size)))),
                HasSubstr(path("cut")));
  EXPECT_THAT(errorOf(readNpy(path("w"))), HasSubstr("is not a .npy file"));
  EXPECT_THAT(errorOf(readSafetensors(path("x"))),
              HasSubstr("is not a safetensors file"));
  EXPECT_THAT(errorOf(readNpy(folder)), HasSubstr("Is a directory"));
  EXPECT_THAT(errorOf(readNpy(path("absent"))), HasSubstr("No such file"));
}

TEST_F(TensorFiles, BadNpyHeaders) {
  const std::pair<std::string, std::string> cases[] = {
      {npyOf("'<f4'", "(1000000, 1000000)"), "claims 4000000000000"},
      {npyOf("'<f4'", "(1,)", "12345678"), "holds 8 bytes of data"},
      {npyOf("'<f4'", "(4294967296, 4294967296)"), "impossible shape"},
      {npyOf("'<f4'", "(-1,)"), "impossible shape"},
      {npyOf("'<f4'", "(99999999999999999999,)"), "malformed header"},
      {npyOf("'<c8'", "()"), "unsupported type '<c8'"},
      {npyOf("'|O'", "()"), "unsupported type '|O'"},
      {npyOf("[('a', '<f4')]", "()"), "holds records"},
      {npy("{'descr': '<f4'}"), "malformed header"},
      {npy("{'descr"), "malformed header"},
      {"\x93NUMPY\x07" + std::string(9, ' '), "unknown .npy format 7"}};
  for (const auto &[contents, message] : cases)
    EXPECT_THAT(errorOf(readNpy(write("x", contents))),
                AllOf(HasSubstr(path("x")), HasSubstr(message)));
}

TEST_F(TensorFiles, BadSafetensorsHeaders) {
  const std::pair<std::string, std::string> cases[] = {
      {entry("F32", "[1000000000000]", "[0, 4000000000000]"), "beyond the end"},
      {entry("F32", "[2]", "[0, 4]"), "do not match 2xf32"},
      {entry("F32", "[1]", "[4, 0]"), "do not match 1xf32"},
      {entry("F32", "[4294967296, 4294967296]", "[0, 0]"), "do not match"},
      {entry("F32", "[-1]", "[0, 4]"), "needs a dtype, a shape"},
      {entry("F8_E4M3", "[4]", "[0, 4]"), "'F8_E4M3' is not supported"},
      {R"({"w": 3})", "needs a dtype, a shape"},
      {std::string(100'000, '['), "malformed header"}};
  for (const auto &[header, message] : cases)
    EXPECT_THAT(
        errorOf(readSafetensors(write("w", safetensors(header, "1234")))),
        AllOf(HasSubstr(path("w")), HasSubstr(message)));
}

TEST_F(TensorFiles, BadShardIndices) {
  ASSERT_TRUE(writeSafetensors(path("shard"), {}));
  const std::pair<std::string, std::string> cases[] = {
      {R"({"weight_map": {"w": "absent"}})", "absent': No such file"},
      {R"({"weight_map": {"w": "shard"}})", "tensor 'w': the index lists it"},
      {R"({"weight_map": {"w": "index"}})", "is not a safetensors file"},
      {R"({"weight_map": {"w": 1}})", "nor a shard index"},
      {R"({"layers": 12})", "nor a shard index"}};
  for (const auto &[index, message] : cases)
    EXPECT_THAT(errorOf(readSafetensors(write("index", index))),
                HasSubstr(message));
}

} // namespace
} // namespace luminal::runtime::testing
