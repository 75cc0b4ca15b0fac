// The process in which the search compiles, runs and checks its candidates.

#include "Luminal/Search/Worker.h"

int main() { return mlir::luminal::runWorker(); }
