// The parts of OS.h that POSIX leaves open, for Linux. No other file makes a
// call that only Linux has.

#ifdef __linux__

#include "Luminal/Runtime/OS.h"
#include "Platform.h"

#include <algorithm>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

namespace luminal::runtime::os {
namespace {

constexpr const char *kCgroupRoot = "/sys/fs/cgroup";

std::string readText(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// The folders, of either cgroup version, whose limits for `controller` apply.
std::vector<std::string> cgroupFolders(std::string_view membership,
                                       const std::string &root,
                                       const std::string &controller) {
  std::vector<std::string> folders;
  std::istringstream lines{std::string(membership)};
  std::string id, controllers, path;
  while (std::getline(lines, id, ':') &&
         std::getline(lines, controllers, ':') && std::getline(lines, path)) {
    std::string mount = root;
    if (!controllers.empty()) {
      if (("," + controllers + ",").find("," + controller + ",") ==
          std::string::npos)
        continue;
      mount += "/" + controller;
    }
    for (; path.starts_with('/'); path.resize(path.rfind('/')))
      folders.push_back(mount + path);
    folders.push_back(mount);
  }
  return folders;
}

int64_t affinityCpus() {
  std::array<cpu_set_t, 16> sets = {};
  if (sched_getaffinity(0, sizeof(sets), sets.data()) != 0)
    return std::max(1U, std::thread::hardware_concurrency());
  return CPU_COUNT_S(sizeof(sets), sets.data());
}

} // namespace

size_t platform::memoryLimit() {
  struct sysinfo info = {};
  if (sysinfo(&info) != 0)
    return SIZE_MAX / 2;
  size_t limit = info.totalram * info.mem_unit;
  for (const std::string &folder :
       cgroupFolders(readText("/proc/self/cgroup"), kCgroupRoot, "memory"))
    for (const char *file : {"/memory.max", "/memory.limit_in_bytes"})
      if (size_t bytes = 0; std::ifstream(folder + file) >> bytes)
        limit = std::min(limit, bytes);
  return limit + info.totalswap * info.mem_unit;
}

void platform::preferHugePages(void *memory, size_t bytes) {
  madvise(memory, bytes, MADV_HUGEPAGE);
}

bool platform::hasArmExtension(const ArmExtension &extension) {
  return getauxval(extension.word == 1 ? AT_HWCAP : AT_HWCAP2) >>
             extension.bit &
         1;
}

bool platform::createSockets(std::array<int, 2> &sockets) {
  return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) ==
         0;
}

int platform::sendFlags() { return MSG_DONTWAIT | MSG_NOSIGNAL; }

void platform::dieWithParentAfterFork() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void platform::closeDescriptorsFrom(int first) {
  syscall(SYS_close_range, first, ~0U, 0);
}

void platform::dieWithParentAfterExec() {}

std::optional<int64_t> cgroupCpus(std::string_view membership,
                                  const std::string &root) {
  std::optional<int64_t> least;
  for (const std::string &folder : cgroupFolders(membership, root, "cpu")) {
    int64_t quota = 0, period = 0;
    if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0)
      least = std::min(least.value_or(INT64_MAX), (quota - 1) / period + 1);
  }
  return least;
}

int64_t usableCpus() {
  return std::min(affinityCpus(),
                  cgroupCpus(readText("/proc/self/cgroup"), kCgroupRoot)
                      .value_or(INT64_MAX));
}

std::vector<CacheInfo> dataCaches() {
  std::vector<CacheInfo> caches;
  for (int index = 0;; ++index) {
    std::string folder =
        "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    std::string type;
    int64_t kibibytes = 0, line = 0;
    if (!(std::ifstream(folder + "/type") >> type) ||
        !(std::ifstream(folder + "/size") >> kibibytes))
      return caches;
    std::ifstream(folder + "/coherency_line_size") >> line;
    if (type != "Instruction" && kibibytes > 0)
      caches.push_back({kibibytes << 10, line});
  }
}

void sleepWhileEqual(std::atomic<uint32_t> &word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wakeAll(std::atomic<uint32_t> &word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

std::string currentBinaryPath() {
  Dl_info info = {};
  link_map *map = nullptr;
  // The main program has no name in the link map.
  bool inLibrary = dladdr1(reinterpret_cast<void *>(&affinityCpus), &info,
                           reinterpret_cast<void **>(&map), RTLD_DL_LINKMAP) &&
                   map->l_name[0];
  std::error_code error;
  return std::filesystem::canonical(inLibrary ? map->l_name : "/proc/self/exe",
                                    error);
}

} // namespace luminal::runtime::os

#endif
