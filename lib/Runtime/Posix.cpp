// The parts of OS.h that are the same on Linux and macOS.

#include "Luminal/Runtime/OS.h"
#include "Platform.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace luminal::runtime::os {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
/// Where a spawned process finds its channel.
constexpr int kParentDescriptor = 3;

class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() { close(); }
  operator int() const { return number; }
  bool close() { return number < 0 || ::close(std::exchange(number, -1)) == 0; }

private:
  int number;
};

class Deadline {
public:
  explicit Deadline(double seconds) : seconds(seconds) {}
  /// As `poll` takes it: -1 is no limit.
  int millisecondsLeft() const {
    if (seconds < 0)
      return -1;
    std::chrono::duration<double> spent = Clock::now() - start;
    return static_cast<int>(
        std::clamp(std::ceil((seconds - spent.count()) * 1e3), 0.0, 2e9));
  }

private:
  using Clock = std::chrono::steady_clock;
  double seconds;
  Clock::time_point start = Clock::now();
};

Error systemError(std::string_view action, const std::string &path) {
  int code = errno;
  return {"cannot " + std::string(action) + " '" + path +
          "': " + std::generic_category().message(code)};
}

size_t pageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

size_t roundUp(size_t value, size_t unit) {
  return (value + unit - 1) / unit * unit;
}

Result<MappedFile> readToEnd(int descriptor, const std::string &path) {
  auto contents = std::make_shared<std::vector<std::byte>>();
  std::array<std::byte, 1 << 16> block;
  size_t limit = platform::memoryLimit() / 4;
  while (ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      return systemError("read", path);
    if (contents->size() > limit)
      return Error{"cannot read '" + path + "': it does not fit in memory"};
    contents->insert(contents->end(), block.begin(), block.begin() + count);
  }
  return MappedFile{{contents, contents->data()}, contents->size()};
}

bool writeAll(int descriptor, std::string_view piece) {
  // macOS refuses to write more than 2 GiB at once.
  constexpr size_t kMostBytes = size_t{1} << 30;
  while (!piece.empty()) {
    ssize_t count =
        write(descriptor, piece.data(), std::min(piece.size(), kMostBytes));
    if (count < 0 && errno != EINTR)
      return false;
    piece.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

/// Standard output or error, if it is the file that `status` describes.
std::optional<int> standardStreamOf(const struct stat &status) {
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    if (struct stat other = {}; fstat(stream, &other) == 0 &&
                                other.st_dev == status.st_dev &&
                                other.st_ino == status.st_ino)
      return stream;
  return std::nullopt;
}

/// Where the symbolic links from `path` end. No file need be there.
std::filesystem::path followLinks(std::filesystem::path path) {
  std::error_code error;
  for (int depth = 0; depth < 40; ++depth) {
    std::filesystem::path target = std::filesystem::read_symlink(path, error);
    if (error)
      break;
    path = path.parent_path() / target;
  }
  return path;
}

/// Opens a new file beside `path`, and gives its name in `name`.
int createBeside(const std::filesystem::path &path, std::string &name) {
  static std::atomic<uint64_t> counter = 0;
  while (true) {
    name = path.parent_path() / (".luminal-" + std::to_string(getpid()) + "-" +
                                 std::to_string(counter++) + ".tmp");
    int file =
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0 || errno != EEXIST)
      return file;
  }
}

/// Moves all of `bytes` through the socket, in the direction of `event`.
Channel::Outcome transfer(int socket, short event, void *data, size_t bytes,
                          const Deadline &deadline) {
  auto *next = static_cast<char *>(data);
  while (bytes) {
    ssize_t count = event == POLLIN
                        ? recv(socket, next, bytes, MSG_DONTWAIT)
                        : send(socket, next, bytes, platform::sendFlags());
    if (count > 0) {
      next += count;
      bytes -= count;
      continue;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR))
      return Channel::Outcome::Closed;
    pollfd request = {socket, event, 0};
    if (poll(&request, 1, deadline.millisecondsLeft()) == 0)
      return Channel::Outcome::TimedOut;
  }
  return Channel::Outcome::Done;
}

std::string describeEnding(int status) {
  if (WIFEXITED(status))
    return "exit status " + std::to_string(WEXITSTATUS(status));
  return "signal " + std::to_string(WTERMSIG(status)) + " (" +
         strsignal(WTERMSIG(status)) + ")";
}

/// The child's side of `spawn`, where only async-signal-safe calls are allowed.
[[noreturn]] void becomeChild(pid_t parent, int socket, char *const *argv) {
  platform::dieWithParentAfterFork();
  if (getppid() != parent)
    _exit(127);
  setsid();
  dup2(socket, kParentDescriptor);
  fcntl(kParentDescriptor, F_SETFD, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  platform::closeDescriptorsFrom(kParentDescriptor + 1);
  execv(argv[0], argv);
  _exit(127);
}

} // namespace

uint32_t forkCount() {
  static std::atomic<uint32_t> count = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

std::shared_ptr<std::byte> allocateZeros(size_t bytes) {
  if (bytes < kHugePage) {
    size_t size = roundUp(std::max<size_t>(bytes, 1), 64);
    void *memory = std::aligned_alloc(64, size);
    if (!memory)
      return nullptr;
    return {static_cast<std::byte *>(std::memset(memory, 0, size)), std::free};
  }
  static const size_t limit = platform::memoryLimit();
  static std::atomic<size_t> inUse = 0;
  if (bytes > limit)
    return nullptr;
  size_t size = bytes + kHugePage;
  void *mapping = (inUse += bytes) > limit
                      ? MAP_FAILED
                      : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    inUse -= bytes;
    return nullptr;
  }
  auto address = reinterpret_cast<uintptr_t>(mapping);
  std::byte *aligned = static_cast<std::byte *>(mapping) +
                       (roundUp(address, kHugePage) - address);
  platform::preferHugePages(aligned, bytes);
  return {aligned, [=](std::byte *) {
            munmap(mapping, size);
            inUse -= bytes;
          }};
}

Result<std::shared_ptr<const std::byte>> mapCode(std::string_view code) {
  size_t size = std::max<size_t>(code.size(), 1);
  auto refuse = [] {
    return Error{"cannot map a kernel's code: " +
                 std::generic_category().message(errno)};
  };
  void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return refuse();
  std::shared_ptr<const std::byte> owner(
      static_cast<const std::byte *>(mapping),
      [=](const std::byte *) { munmap(mapping, size); });
  auto *start = static_cast<char *>(mapping);
  std::ranges::copy(code, start);
  if (mprotect(mapping, size, PROT_READ | PROT_EXEC) != 0)
    return refuse();
  __builtin___clear_cache(start, start + size);
  return owner;
}

Result<MappedFile> mapFile(const std::string &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (file < 0 || fstat(file, &status) != 0)
    return systemError("read", path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0)
    return readToEnd(file, path);
  auto size = static_cast<size_t>(status.st_size);
  void *mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (mapping == MAP_FAILED)
    return systemError("map", path);
  return MappedFile{{static_cast<const std::byte *>(mapping),
                     [=](const std::byte *) { munmap(mapping, size); }},
                    size,
                    true};
}

void releasePages(const MappedFile &file, size_t offset, size_t bytes) {
  size_t page = pageSize();
  size_t begin = roundUp(offset, page), end = (offset + bytes) / page * page;
  if (file.isMapped && begin < end)
    madvise(const_cast<std::byte *>(file.data.get()) + begin, end - begin,
            MADV_DONTNEED);
}

Status streamFileAtomically(
    const std::string &path,
    const std::function<Status(const PieceWriter &)> &produce) {
  auto writeTo = [&](int file) {
    return produce([&](std::string_view piece) {
      return writeAll(file, piece) ? Status() : systemError("write", path);
    });
  };
  struct stat old = {};
  bool exists = stat(path.c_str(), &old) == 0;
  std::optional<int> stream = exists ? standardStreamOf(old) : std::nullopt;
  if (stream || (exists && !S_ISREG(old.st_mode))) {
    Descriptor file(stream ? dup(*stream)
                           : open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file < 0 ? systemError("write", path) : writeTo(file);
  }
  if (exists && access(path.c_str(), W_OK) != 0)
    return systemError("write", path);

  std::filesystem::path target = followLinks(path);
  std::string temporary;
  Descriptor file(createBeside(target, temporary));
  if (file < 0)
    return systemError("write", path);
  if (exists)
    fchmod(file, old.st_mode & 0777);
  Status status = writeTo(file);
  if (status &&
      (!file.close() || rename(temporary.c_str(), target.c_str()) != 0))
    status = systemError("write", path);
  if (!status)
    unlink(temporary.c_str());
  return status;
}

Status writeFileAtomically(const std::string &path,
                           std::span<const std::string_view> pieces) {
  return streamFileAtomically(path, [&](const PieceWriter &write) {
    for (std::string_view piece : pieces)
      if (Status status = write(piece); !status)
        return status;
    return Status();
  });
}

Status writeFileAtomically(const std::string &path, std::string_view contents) {
  return writeFileAtomically(path, std::span(&contents, 1));
}

std::string userCacheDirectory() {
  const char *cache = std::getenv("XDG_CACHE_HOME");
  if (cache && cache[0] == '/')
    return cache;
  const char *home = std::getenv("HOME");
  if (!home || !home[0]) {
    const passwd *user = getpwuid(getuid());
    home = user ? user->pw_dir : nullptr;
  }
  return home ? std::string(home) + "/.cache" : "";
}

void reportWriteFailuresAsErrors() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

Channel::~Channel() {
  if (descriptor >= 0)
    close(descriptor);
}

Result<Channel> Channel::toParent() {
  struct stat status = {};
  if (fstat(kParentDescriptor, &status) != 0 || !S_ISSOCK(status.st_mode))
    return Error{"this program is started by the compiler, not by hand"};
  platform::dieWithParentAfterExec();
  return Channel(kParentDescriptor);
}

Channel::Outcome Channel::send(std::string_view message, double seconds) const {
  Deadline deadline(seconds);
  uint64_t size = message.size();
  Outcome header = transfer(descriptor, POLLOUT, &size, sizeof(size), deadline);
  if (header != Outcome::Done)
    return header;
  return transfer(descriptor, POLLOUT, const_cast<char *>(message.data()), size,
                  deadline);
}

bool Channel::awaitMessage(double seconds) const {
  pollfd request = {descriptor, POLLIN, 0};
  return poll(&request, 1, Deadline(seconds).millisecondsLeft()) > 0;
}

Channel::Outcome Channel::receive(std::string &message, double seconds) const {
  Deadline deadline(seconds);
  uint64_t size = 0;
  Outcome outcome = transfer(descriptor, POLLIN, &size, sizeof(size), deadline);
  // The message grows as it arrives, since a faulty peer may claim any size.
  message.clear();
  while (outcome == Outcome::Done && message.size() < size) {
    size_t have = message.size();
    size_t more = std::min<size_t>(size - have, kHugePage);
    message.resize(have + more);
    outcome = transfer(descriptor, POLLIN, &message[have], more, deadline);
  }
  return outcome;
}

Result<std::unique_ptr<Process>>
Process::spawn(const std::string &path,
               const std::vector<std::string> &arguments) {
  std::vector<char *> argv = {const_cast<char *>(path.c_str())};
  for (const std::string &argument : arguments)
    argv.push_back(const_cast<char *>(argument.c_str()));
  argv.push_back(nullptr);

  std::array<int, 2> sockets = {};
  if (access(path.c_str(), X_OK) != 0 || !platform::createSockets(sockets))
    return systemError("start", path);
  Channel channel(sockets[0]);
  Descriptor childEnd(sockets[1]);
  pid_t parent = getpid(), child = fork();
  if (child < 0)
    return systemError("start", path);
  if (child == 0)
    becomeChild(parent, childEnd, argv.data());
  return std::unique_ptr<Process>(new Process(child, std::move(channel)));
}

std::optional<std::string> Process::wait(double seconds) {
  Deadline deadline(seconds);
  while (!ending) {
    int status = 0;
    pid_t ended = waitpid(pid, &status, seconds < 0 ? 0 : WNOHANG);
    if (ended == pid)
      ending = describeEnding(status);
    else if (ended < 0 && errno != EINTR)
      ending = "an unknown status";
    else if (deadline.millisecondsLeft() == 0)
      break;
    else
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return ending;
}

void Process::kill() {
  if (wait(0))
    return;
  ::kill(pid, SIGKILL);
  wait(-1);
}

} // namespace luminal::runtime::os
