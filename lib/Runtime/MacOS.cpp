// The parts of OS.h that POSIX leaves open, for macOS.

#ifdef __APPLE__

#include "Luminal/Runtime/OS.h"
#include "Platform.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/sysctl.h>
#include <unistd.h>

namespace luminal::runtime::os {
namespace {

/// A number of 32 or 64 bits, or 0 if the system has none of that name.
int64_t readSetting(const std::string &name) {
  int64_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
}

} // namespace

size_t platform::memoryLimit() {
  int64_t bytes = readSetting("hw.memsize");
  return bytes > 0 ? bytes : SIZE_MAX / 2;
}

void platform::preferHugePages(void *, size_t) {}

bool platform::hasArmExtension(const ArmExtension &extension) {
  return readSetting(std::string("hw.optional.arm.") + extension.setting) != 0;
}

bool platform::createSockets(std::array<int, 2> &sockets) {
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) != 0)
    return false;
  int on = 1;
  for (int socket : sockets) {
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    setsockopt(socket, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof(on));
  }
  // The parent's sends have deadlines, and `MSG_DONTWAIT` may not stop a wait.
  fcntl(sockets[0], F_SETFL, O_NONBLOCK);
  return true;
}

int platform::sendFlags() { return MSG_DONTWAIT; }

void platform::dieWithParentAfterFork() {}

void platform::closeDescriptorsFrom(int first) {
  for (int number = std::min(getdtablesize(), 1 << 16); number > first;)
    close(--number);
}

void platform::dieWithParentAfterExec() {
  std::thread([parent = getppid()] {
    while (getppid() == parent)
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    _exit(127);
  }).detach();
}

int64_t usableCpus() {
  return std::max<int64_t>(readSetting("hw.activecpu"), 1);
}

std::vector<CacheInfo> dataCaches() {
  std::vector<CacheInfo> caches;
  for (std::string level : {"l1dcachesize", "l2cachesize", "l3cachesize"}) {
    // The first level of performance has the fastest cores.
    int64_t bytes = readSetting("hw.perflevel0." + level);
    if (bytes == 0)
      bytes = readSetting("hw." + level);
    if (bytes > 0)
      caches.push_back({bytes, readSetting("hw.cachelinesize")});
  }
  return caches;
}

void sleepWhileEqual(std::atomic<uint32_t> &word, uint32_t value) {
  word.wait(value);
}

void wakeAll(std::atomic<uint32_t> &word) { word.notify_all(); }

std::string currentBinaryPath() {
  Dl_info info = {};
  if (!dladdr(reinterpret_cast<void *>(&readSetting), &info))
    return "";
  std::error_code error;
  return std::filesystem::canonical(info.dli_fname, error);
}

} // namespace luminal::runtime::os

#endif
