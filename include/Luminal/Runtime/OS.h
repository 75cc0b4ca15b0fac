// Everything that differs between operating systems.

#ifndef LUMINAL_RUNTIME_OS_H
#define LUMINAL_RUNTIME_OS_H

#include "Luminal/Runtime/Result.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace luminal::runtime::os {

// CPUs and threads.

/// The CPUs that this process may use, by its affinity and its cgroup's quota.
int64_t usableCpus();
/// The least CPU quota, rounded up, of the cgroups that `membership` lists in
/// the form of /proc/self/cgroup, and of their parents, up to the folder
/// `root`.
std::optional<int64_t> cgroupCpus(std::string_view membership,
                                  const std::string &root);

struct CacheInfo {
  int64_t bytes = 0;
  int64_t lineBytes = 0;
};
/// The data caches from the nearest outward. Empty if they are not known.
std::vector<CacheInfo> dataCaches();

/// Sleeps while `word` holds `value`. It may return early.
void sleepWhileEqual(std::atomic<uint32_t> &word, uint32_t value);
void wakeAll(std::atomic<uint32_t> &word);
/// A number that differs in the child after a `fork`.
uint32_t forkCount();

// Memory.

/// Zeros, aligned to 64 bytes, in huge pages if large. Null if they do not fit
/// beside what was allocated before.
std::shared_ptr<std::byte> allocateZeros(size_t bytes);

/// A copy of `code` that can be executed and not written. It starts at a
/// multiple of 4096.
Result<std::shared_ptr<const std::byte>> mapCode(std::string_view code);

// Files. Each error names its file.

/// A whole file, read-only.
struct MappedFile {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;
  /// Whether the pages are the file's own, not a copy.
  bool isMapped = false;
  std::string_view text() const {
    return {reinterpret_cast<const char *>(data.get()), size};
  }
};
/// Maps a regular file, and reads anything else, such as a pipe, to its end.
Result<MappedFile> mapFile(const std::string &path);
/// Lets the system drop the pages of this part of a mapped file until they are
/// next read.
void releasePages(const MappedFile &file, size_t offset, size_t bytes);

/// Writes the pieces in order. A regular file is replaced whole or not at all.
Status writeFileAtomically(const std::string &path,
                           std::span<const std::string_view> pieces);
Status writeFileAtomically(const std::string &path, std::string_view contents);
/// The same for the pieces that `produce` gives to its argument, one at a time.
using PieceWriter = std::function<Status(std::string_view)>;
Status
streamFileAtomically(const std::string &path,
                     const std::function<Status(const PieceWriter &)> &produce);

/// The program or shared library that holds this code.
std::string currentBinaryPath();
/// The user's cache folder, or empty if there is none.
std::string userCacheDirectory();

// Processes.

/// Makes a closed pipe or a file size limit fail a write, not end the process.
void reportWriteFailuresAsErrors();

/// One end of a two-way stream of messages between processes.
class Channel {
public:
  Channel() = default;
  explicit Channel(int descriptor) : descriptor(descriptor) {}
  Channel(Channel &&other) noexcept
      : descriptor(std::exchange(other.descriptor, -1)) {}
  Channel &operator=(Channel &&other) noexcept {
    std::swap(descriptor, other.descriptor);
    return *this;
  }
  ~Channel();
  /// In a process started by `Process::spawn`, the channel to its parent.
  static Result<Channel> toParent();

  enum class Outcome : uint8_t { Done, TimedOut, Closed };
  /// These wait for at most `seconds`, or without limit if that is negative.
  /// After a time-out the channel is of no further use. Neither raises a
  /// signal.
  Outcome send(std::string_view message, double seconds = -1) const;
  Outcome receive(std::string &message, double seconds = -1) const;
  /// Whether a message begins, or the channel closes, within `seconds`. It
  /// takes nothing from the channel.
  bool awaitMessage(double seconds) const;

private:
  int descriptor = -1;
};

/// A child process. It is killed when this object is destroyed, and when the
/// thread that started it ends in any way.
class Process {
public:
  /// The child shares standard error, and its standard output goes there too.
  /// It gets no signals from the terminal.
  static Result<std::unique_ptr<Process>>
  spawn(const std::string &path,
        const std::vector<std::string> &arguments = {});
  Process(const Process &) = delete;
  Process &operator=(const Process &) = delete;
  ~Process() { kill(); }

  const Channel &channel() const { return toChild; }
  int id() const { return pid; }
  /// Waits for at most `seconds`. If the child has ended, says how: `exit
  /// status 1`, or `signal 11 (Segmentation fault)`.
  std::optional<std::string> wait(double seconds);
  /// Ends the child and waits for that.
  void kill();

private:
  Process(int pid, Channel channel) : pid(pid), toChild(std::move(channel)) {}
  int pid;
  Channel toChild;
  std::optional<std::string> ending;
};

} // namespace luminal::runtime::os

#endif
