// Threads that run a whole list of kernels on one wake-up.

#ifndef LUMINAL_LIB_RUNTIME_THREADPOOL_H
#define LUMINAL_LIB_RUNTIME_THREADPOOL_H

#include "Luminal/Runtime/Driver.h"

#include <atomic>
#include <mutex>

namespace luminal::runtime {

struct Step {
  CpuFunction function = nullptr;
  void *const *operands = nullptr;
  int64_t tasks = 0, grain = 1;
  /// How many tasks the job's earlier steps have.
  int64_t first = 0;

  bool isParallel() const { return tasks > grain; }
};

/// Steps that run in order. They stay as they are while a pool knows the job.
struct Job {
  std::vector<Step> steps;
  /// Thread n has its scratch memory at `scratch + n * scratchStride`. Steps
  /// that are not parallel run on thread 0.
  std::byte *scratch = nullptr;
  size_t scratchStride = 0;
  /// How many tasks the pool had done before the job's latest run.
  std::atomic<int64_t> base = 0;

  void append(Step step) {
    step.first = steps.empty() ? 0 : steps.back().first + steps.back().tasks;
    steps.push_back(step);
  }
};

/// The caller is thread 0. A barrier counts finished tasks, not threads, so a
/// thread that is asleep or has no CPU holds nobody up unless it has a task.
class ThreadPool {
public:
  explicit ThreadPool(int64_t threads);
  /// The process has as many pools of each size as fit on its `cpus`, and gives
  /// the least used. One thread is the caller's own, so nobody waits for it.
  static std::shared_ptr<ThreadPool> share(int64_t threads, int64_t cpus);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int64_t size() const { return threads; }
  /// The caller must hold this for the methods below.
  std::unique_lock<std::mutex> lock();
  /// Unless empty, `seconds` gets the time of each step.
  void run(Job &job, std::span<double> seconds = {});
  /// Returns when no thread looks at any job, so that one can be destroyed.
  void forgetJobs();

private:
  class Team;
  int64_t threads;
  /// A child process replaces it, since `fork` copies no threads.
  std::atomic<Team *> team;
};

} // namespace luminal::runtime

#endif
