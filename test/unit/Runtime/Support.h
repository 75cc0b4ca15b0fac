// What the runtime's tests share.

#ifndef LUMINAL_TEST_RUNTIME_SUPPORT_H
#define LUMINAL_TEST_RUNTIME_SUPPORT_H

#include "Luminal/Runtime/Tensor.h"

#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>
#include <sstream>

namespace luminal::runtime::testing {

/// The value of a result that must have one.
template <typename T>
T must(Result<T> result) {
  if (!result) {
    ADD_FAILURE() << result.error().message;
    std::abort();
  }
  return std::move(*result);
}

/// The message of a `Result` or `Status`, which is empty on success.
template <typename Outcome>
std::string errorOf(const Outcome &outcome) {
  return outcome ? "" : outcome.error().message;
}

inline Tensor tensorOf(TensorType type, const std::vector<double> &values) {
  Tensor tensor = must(Tensor::allocate(std::move(type)));
  for (int64_t i = 0; i < tensor.numElements(); ++i) {
    double value = values[i % values.size()];
    if (isFloat(tensor.element()))
      tensor.setFloat(i, value);
    else
      tensor.setInteger(i, static_cast<int64_t>(value));
  }
  return tensor;
}

inline std::vector<double> valuesOf(const Tensor &tensor) {
  std::vector<double> values(tensor.numElements());
  for (int64_t i = 0; i < tensor.numElements(); ++i)
    values[i] = tensor.getFloat(i);
  return values;
}

inline std::string contentsOf(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// A test with an empty folder of its own.
class FolderTest : public ::testing::Test {
protected:
  void SetUp() override {
    folder = std::filesystem::temp_directory_path() / "luminal-XXXXXX";
    ASSERT_TRUE(mkdtemp(folder.data()));
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string path(const std::string &name) const {
    return folder + "/" + name;
  }
  /// Gives the new file's path.
  std::string write(const std::string &name,
                    const std::string &contents) const {
    std::filesystem::create_directories(
        std::filesystem::path(path(name)).parent_path());
    std::ofstream(path(name), std::ios::binary) << contents;
    return path(name);
  }

  std::string folder;
};

} // namespace luminal::runtime::testing

#endif
