// A pool numbers all the tasks that it ever runs in one sequence. Its counters
// only grow, so nothing is reset between steps or runs, and a thread that comes
// late to a step finds all its tasks taken.

#include "ThreadPool.h"

#include "HostThreads.h"
#include "Luminal/Runtime/OS.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <map>
#include <thread>

#include <pthread.h>

namespace luminal::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// A few times what it costs to fall asleep and be woken.
constexpr std::chrono::microseconds kSpinTime(200);
/// Two cache lines, because CPUs fetch them in pairs.
constexpr size_t kApart = 128;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Where threads wait for a condition on sequentially consistent atomics.
class alignas(kApart) Signal {
public:
  template <typename Condition>
  void wait(Condition holds) {
    if (spin(holds))
      return;
    ++sleepers;
    for (uint32_t seen = word; !holds(); seen = word)
      os::sleepWhileEqual(word, seen);
    --sleepers;
  }

  void notify() {
    if (sleepers == 0)
      return;
    ++word;
    os::wakeAll(word);
  }

private:
  template <typename Condition>
  static bool spin(Condition holds) {
    Clock::time_point end;
    for (unsigned round = 1; !holds(); ++round) {
      relax();
      if (round == 64)
        end = Clock::now() + kSpinTime;
      else if (round % 64 == 0 && Clock::now() > end)
        return false;
    }
    return true;
  }

  std::atomic<uint32_t> word = 0, sleepers = 0;
};

/// Kernels round to nearest and keep subnormals, whatever mode the host is in.
class DefaultFloatMode {
public:
  DefaultFloatMode() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace

class ThreadPool::Team {
public:
  explicit Team(int64_t threads) : members(threads) {}

  ~Team() {
    stopping = true;
    newRun.notify();
    for (Member &member : members)
      if (member.started)
        pthread_join(member.thread, nullptr);
  }

  bool isInThisProcess() const { return forks == os::forkCount(); }
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex); }

  void run(Job &job, std::span<double> seconds) {
    auto size = static_cast<int64_t>(members.size());
    if (size == 1 || std::ranges::none_of(job.steps, &Step::isParallel)) {
      conduct(job, seconds, /*alone=*/true);
    } else if (const HostThreads *host = HostThreads::find(size)) {
      runOnHost(*host, job, seconds);
    } else {
      startMembers();
      job.base = done.load();
      current = &job;
      ++runs;
      newRun.notify();
      conduct(job, seconds, /*alone=*/false);
    }
  }

  void forgetJobs() {
    current = nullptr;
    // Whoever still waits for a step of the last run is released by `done`.
    while (std::ranges::any_of(
        members, [](const Member &member) { return member.busy.load(); }))
      std::this_thread::yield();
  }

private:
  struct alignas(kApart) Member {
    /// No task of this thread's ranges below this number is left.
    std::atomic<int64_t> cursor = 0;
    std::atomic<bool> busy = false;
    Team *team = nullptr;
    pthread_t thread = {};
    bool started = false;
  };

  /// The others take the share of a thread that cannot be started.
  void startMembers() {
    if (std::exchange(hasStarted, true))
      return;
    for (Member &member : std::span(members).subspan(1)) {
      member.team = this;
      member.started =
          pthread_create(&member.thread, nullptr, &Team::start, &member) == 0;
    }
  }

  void runOnHost(const HostThreads &host, Job &job, std::span<double> seconds) {
    // A member that woke late would use the same scratch memory as its double.
    if (current)
      forgetJobs();
    job.base = done.load();
    auto body = [&] {
      if (int self = host.threadNumber()) {
        DefaultFloatMode mode;
        help(job, self);
      } else {
        conduct(job, seconds, /*alone=*/false);
      }
    };
    host.parallel([](void *call) { (*static_cast<decltype(body) *>(call))(); },
                  &body, members.size(), 0);
  }

  /// Thread 0's part in a run.
  void conduct(const Job &job, std::span<double> seconds, bool alone) {
    DefaultFloatMode mode;
    int64_t base = job.base;
    Clock::time_point last =
        seconds.empty() ? Clock::time_point() : Clock::now();
    for (size_t i = 0; i < job.steps.size(); ++i) {
      const Step &step = job.steps[i];
      if (alone || !step.isParallel())
        step.function(step.operands, job.scratch, 0, step.tasks);
      else
        lead(job, step, base + step.first);
      if (!seconds.empty()) {
        Clock::time_point now = Clock::now();
        seconds[i] = std::chrono::duration<double>(now - last).count();
        last = now;
      }
    }
  }

  static void *start(void *argument) {
    auto *member = static_cast<Member *>(argument);
    member->team->serve(member - member->team->members.data());
    return nullptr;
  }

  void serve(int64_t self) {
    DefaultFloatMode mode;
    for (uint64_t seen = 0;;) {
      newRun.wait([&] { return runs != seen || stopping; });
      if (stopping)
        return;
      seen = runs;
      members[self].busy = true;
      if (const Job *job = current)
        help(*job, self);
      members[self].busy = false;
    }
  }

  void help(const Job &job, int64_t self) {
    int64_t base = job.base;
    for (const Step &step : job.steps) {
      if (!step.isParallel())
        continue;
      int64_t first = base + step.first;
      progress.wait([&] { return done >= first; });
      share(job, step, first, self);
    }
  }

  /// Thread 0's part in a parallel step, up to the barrier after it.
  void lead(const Job &job, const Step &step, int64_t first) {
    // The steps that it ran alone are counted only now that others must know.
    if (done < first) {
      done = first;
      progress.notify();
    }
    share(job, step, first, 0);
    progress.wait([&] { return done >= first + step.tasks; });
  }

  /// Runs the thread's own range of the step, then what is left of the others'.
  void share(const Job &job, const Step &step, int64_t first, int64_t self) {
    auto size = static_cast<int64_t>(members.size());
    int64_t end = first + step.tasks;
    for (int64_t i = 0; i < size && done < end; ++i) {
      int64_t count = drain(job, step, first, (self + i) % size, self);
      if (count && done.fetch_add(count) + count == end)
        progress.notify();
    }
  }

  /// Takes tasks from the range of `owner` until none is left. Returns how
  /// many.
  int64_t drain(const Job &job, const Step &step, int64_t first, int64_t owner,
                int64_t self) {
    auto size = static_cast<int64_t>(members.size());
    auto border = [&](int64_t thread) {
      return first + step.tasks / size * thread +
             std::min(thread, step.tasks % size);
    };
    int64_t low = border(owner), high = border(owner + 1), count = 0;
    std::atomic<int64_t> &cursor = members[owner].cursor;
    for (int64_t seen = cursor; std::max(seen, low) < high;) {
      int64_t begin = std::max(seen, low);
      int64_t end = std::min(begin + step.grain, high);
      if (!cursor.compare_exchange_weak(seen, end))
        continue;
      step.function(step.operands, job.scratch + self * job.scratchStride,
                    begin - first, end - first);
      count += end - begin;
      seen = cursor;
    }
    return count;
  }

  const uint32_t forks = os::forkCount();
  std::vector<Member> members;
  bool hasStarted = false;
  alignas(kApart) std::mutex mutex;
  alignas(kApart) std::atomic<const Job *> current = nullptr;
  std::atomic<uint64_t> runs = 0;
  std::atomic<bool> stopping = false;
  /// How many tasks are finished.
  alignas(kApart) std::atomic<int64_t> done = 0;
  Signal newRun, progress;
};

ThreadPool::ThreadPool(int64_t threads)
    : threads(threads), team(new Team(threads)) {}

std::shared_ptr<ThreadPool> ThreadPool::share(int64_t threads, int64_t cpus) {
  if (threads == 1)
    return std::make_shared<ThreadPool>(1);
  static std::mutex mutex;
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static std::map<int64_t, std::vector<std::weak_ptr<ThreadPool>>> bySize;
  std::scoped_lock lock(mutex);
  std::vector<std::weak_ptr<ThreadPool>> &pools = bySize[threads];
  pools.resize(std::max<int64_t>(cpus / threads, 1));
  std::weak_ptr<ThreadPool> &leastUsed = *std::ranges::min_element(
      pools, {}, [](const auto &pool) { return pool.use_count(); });
  std::shared_ptr<ThreadPool> pool = leastUsed.lock();
  if (!pool)
    leastUsed = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

ThreadPool::~ThreadPool() {
  if (team.load()->isInThisProcess())
    delete team;
}

std::unique_lock<std::mutex> ThreadPool::lock() {
  // The parent's team is abandoned: its mutex may be held for ever.
  if (Team *old = team; !old->isInThisProcess()) {
    auto *fresh = new Team(threads);
    if (!team.compare_exchange_strong(old, fresh))
      delete fresh;
  }
  return team.load()->lock();
}

void ThreadPool::run(Job &job, std::span<double> seconds) {
  team.load()->run(job, seconds);
}

void ThreadPool::forgetJobs() { team.load()->forgetJobs(); }

} // namespace luminal::runtime
