// The unit tests of every layer. Suites whose name starts with `Full` are slow,
// and `make test` leaves them to `make test-full`.

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdlib>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <unistd.h>

/// Makes the PTX simulator the device `cuda`, here and in every child.
static bool useSimulator() {
  if (!dlopen(LUMINAL_SIMULATOR_FOLDER "/libcuda.so.1", RTLD_NOW)) {
    llvm::errs() << "cannot open the PTX simulator: " << dlerror() << "\n";
    return false;
  }
  std::string libraries = LUMINAL_SIMULATOR_FOLDER;
  if (const char *others = std::getenv("LD_LIBRARY_PATH"))
    libraries += std::string(":") + others;
  setenv("LD_LIBRARY_PATH", libraries.c_str(), /*overwrite=*/1);
  return true;
}

int main(int argc, char **argv) {
  // The dynamic linker reads some of the variables, so it takes a new process.
  if (!std::getenv("LUMINAL_TEST_VULKAN")) {
    std::vector<const char *> command = {LUMINAL_PYTHON, LUMINAL_WITH_VULKAN};
    command.insert(command.end(), argv, argv + argc + 1);
    execvp(command[0], const_cast<char *const *>(command.data()));
    llvm::errs() << "cannot start " << command[0]
                 << ": run `make test-tools`\n";
    return 1;
  }
  if (!std::getenv("LUMINAL_TEST_CARD") && !useSimulator())
    return 1;
  testing::InitGoogleMock(&argc, argv);

  // No test may read or fill the user's cache.
  llvm::SmallString<128> cache;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("luminal-test", cache)) {
    llvm::errs() << "cannot make a temporary folder: " << error.message()
                 << "\n";
    return 1;
  }
  setenv("XDG_CACHE_HOME", cache.c_str(), /*overwrite=*/1);

  int status = RUN_ALL_TESTS();
  if (llvm::sys::fs::remove_directories(cache))
    llvm::errs() << "cannot remove " << cache << "\n";
  return status;
}
