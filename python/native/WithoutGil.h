// Letting other Python threads run.

#ifndef LUMINAL_PYTHON_WITHOUTGIL_H
#define LUMINAL_PYTHON_WITHOUTGIL_H

#include <thread>

#include <nanobind/nanobind.h>

namespace luminal::python {

/// Releases the GIL while it lives.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;

  /// Before 3.14, an interpreter that is shutting down unwinds a daemon thread
  /// that asks for the GIL, which aborts in C++. Later ones park the thread.
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state);
    } catch (...) {
      while (true)
        std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

private:
  PyThreadState *state;
};

} // namespace luminal::python

#endif
