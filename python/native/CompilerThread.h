// The thread on which the compiler works.

#ifndef LUMINAL_PYTHON_COMPILERTHREAD_H
#define LUMINAL_PYTHON_COMPILERTHREAD_H

#include <atomic>
#include <functional>

namespace luminal::python {

/// Runs `work`, which must not take the GIL, on a deep stack, and throws what
/// it throws. Sets `interrupt` if one of Python's signal handlers raises, and
/// then throws that; or if the process exits, which then waits for `work`.
void runOnCompilerThread(const std::function<void()> &work,
                         std::atomic<bool> &interrupt);

} // namespace luminal::python

#endif
