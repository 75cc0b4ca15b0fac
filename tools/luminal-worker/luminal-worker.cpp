// The process in which the search compiles, runs and checks its candidates.

#include "Luminal/Search/Worker.h"

#include <cstdio>

int main() {
  auto channel = luminal::runtime::os::Channel::toParent();
  if (!channel) {
    std::fputs("luminal-worker is started by the search, not by hand\n",
               stderr);
    return 1;
  }
  mlir::luminal::serveSearch(*channel);
  return 0;
}
