// Running CPU programs on the threads that the host already has.

#ifndef LUMINAL_RUNTIME_OPENMP_H
#define LUMINAL_RUNTIME_OPENMP_H

#include <string>

namespace luminal::runtime {

/// Has programs run on the OpenMP runtime that `library`, which is loaded,
/// depends on. Its threads spin for milliseconds after each of the host's
/// loops, and would take the CPUs from any others. False if there is none.
///
/// A program keeps to threads of its own while the two sides have different
/// numbers of them, and after a `fork`, which GNU's runtime does not survive.
bool shareThreadsWithOpenMP(const std::string &library);

} // namespace luminal::runtime

#endif
