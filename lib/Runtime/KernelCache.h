// Kernels that a GPU's own driver has compiled.

#ifndef LUMINAL_LIB_RUNTIME_KERNELCACHE_H
#define LUMINAL_LIB_RUNTIME_KERNELCACHE_H

#include "Luminal/Runtime/Driver.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

namespace luminal::runtime {

/// Compiles kernels on several threads, and keeps those last used, since the
/// candidates of a search have most of their kernels in common. `Code` is what
/// `Kernel::code` points to.
template <typename Code, typename Compiled>
class KernelCache {
public:
  using Shared = std::shared_ptr<const Compiled>;

  explicit KernelCache(size_t threads) : threads(threads) {}
  virtual ~KernelCache() = default;

  static const Code &codeOf(const Kernel &kernel) {
    return *static_cast<const Code *>(kernel.code.get());
  }

  /// Whether the launch writes nothing, so that it need not run.
  static bool isEmpty(const Plan &plan, const Launch &launch) {
    return launch.operands.back().bytes == 0 ||
           std::ranges::count(codeOf(plan.kernels[launch.kernel]).groups, 0) !=
               0;
  }

  /// Names the first limit of the device that a launch of the plan breaks.
  Status checkLimits(const Plan &plan) const {
    for (const auto *launches : {&plan.loadLaunches, &plan.launches}) {
      for (const Launch &launch : *launches) {
        if (isEmpty(plan, launch))
          continue;
        const Kernel &kernel = plan.kernels[launch.kernel];
        if (std::string fault = findFault(codeOf(kernel), launch);
            !fault.empty())
          return Error{"the kernel '" + kernel.name + "' " + fault};
      }
    }
    return {};
  }

  /// One for each launch, and null for an empty one.
  Result<std::vector<Shared>> get(const Plan &plan,
                                  std::span<const Launch> launches) {
    std::scoped_lock lock(mutex);
    std::map<std::pair<size_t, size_t>, Entry *> known;
    std::vector<Entry *> entryOf(launches.size());
    std::vector<Wanted> missing;
    ++uses;
    for (size_t i = 0; i < launches.size(); ++i) {
      if (isEmpty(plan, launches[i]))
        continue;
      const Kernel &kernel = plan.kernels[launches[i].kernel];
      size_t operands = launches[i].operands.size();
      Entry *&entry = known[{launches[i].kernel, operands}];
      if (!entry)
        entry = &entries[std::to_string(operands) + " " + kernel.name + '\0' +
                         keyOf(codeOf(kernel))];
      if (std::exchange(entry->lastUse, uses) != uses && !entry->compiled)
        missing.push_back({&kernel, operands, entry});
      entryOf[i] = entry;
    }

    compileAll(missing);
    std::vector<Shared> compiled;
    compiled.reserve(launches.size());
    for (const Entry *entry : entryOf)
      compiled.push_back(entry ? entry->compiled : nullptr);
    evict();
    for (const Wanted &wanted : missing)
      if (!wanted.status)
        return wanted.status.error();
    return compiled;
  }

  /// Serves `Device::compileAhead`.
  void compileAhead(const Plan &plan) {
    if (!plan.verify())
      return;
    std::vector<Launch> launches = plan.loadLaunches;
    launches.insert(launches.end(), plan.launches.begin(), plan.launches.end());
    std::erase_if(launches, [&](const Launch &launch) {
      return !findFault(codeOf(plan.kernels[launch.kernel]), launch).empty();
    });
    (void)get(plan, launches);
  }

protected:
  struct Limit {
    const char *what;
    uint64_t needed, most;
  };
  static std::string findBroken(std::initializer_list<Limit> limits) {
    for (auto [what, needed, most] : limits)
      if (needed > most)
        return "needs " + std::to_string(needed) + " " + what +
               ", and the device's limit is " + std::to_string(most);
    return {};
  }

  /// Why the device cannot run the launch, or nothing.
  virtual std::string findFault(const Code &code,
                                const Launch &launch) const = 0;
  /// All of `code` that `compile` reads.
  virtual std::string keyOf(const Code &code) const = 0;
  /// Several threads call it at once.
  virtual Result<Shared> compile(const Kernel &kernel,
                                 size_t operands) const = 0;

private:
  static constexpr size_t kKept = 256;

  struct Entry {
    Shared compiled;
    uint64_t lastUse = 0;
  };
  struct Wanted {
    const Kernel *kernel;
    size_t operands;
    Entry *entry;
    Status status;
  };

  void compileAll(std::span<Wanted> missing) const {
    std::atomic<size_t> next = 0;
    auto work = [&] {
      for (size_t i = next++; i < missing.size(); i = next++) {
        Wanted &wanted = missing[i];
        if (Result<Shared> compiled = compile(*wanted.kernel, wanted.operands))
          wanted.entry->compiled = std::move(*compiled);
        else
          wanted.status = compiled.error();
      }
    };
    std::vector<std::thread> helpers;
    for (size_t i = 1; i < std::min(missing.size(), threads); ++i)
      helpers.emplace_back(work);
    work();
    for (std::thread &helper : helpers)
      helper.join();
  }

  void evict() {
    if (entries.size() <= kKept)
      return;
    std::vector<uint64_t> times;
    times.reserve(entries.size());
    for (const auto &[key, entry] : entries)
      times.push_back(entry.lastUse);
    auto oldestKept = times.end() - kKept;
    std::ranges::nth_element(times, oldestKept);
    std::erase_if(entries, [&](const auto &item) {
      return item.second.lastUse < *oldestKept;
    });
  }

  size_t threads;
  std::mutex mutex;
  std::unordered_map<std::string, Entry> entries;
  uint64_t uses = 0;
};

} // namespace luminal::runtime

#endif
