// Acts as luminal-worker when started by that name, and else as luminal-runner.

#include "Luminal/Search/Worker.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the
// linker's --wrap gives these names.
extern "C" int __real_main(int argc, char **argv);

extern "C" int __wrap_main(int argc, char **argv) {
  if (argc > 0 && std::string_view(argv[0]).ends_with("luminal-worker"))
    return mlir::luminal::runWorker();
  return __real_main(argc, argv);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
