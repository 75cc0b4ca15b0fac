// The state behind the driver's entry points.

#ifndef LUMINAL_TEST_CUDA_DEVICE_H
#define LUMINAL_TEST_CUDA_DEVICE_H

#include "Machine.h"

#include <mutex>

namespace ptx {

struct Card {
  const char *name;
  /// 90 for compute capability 9.0.
  unsigned capability;
  int cores, kilohertz, memoryKilohertz, busBits, l2Bytes;
  int coreThreads, coreBlocks, coreSharedBytes, reservedSharedBytes;
  uint64_t bytes;

  unsigned getBlockSharedBytes() const {
    return coreSharedBytes - reservedSharedBytes;
  }
};

/// The objects of one kind that the caller has handles to.
template <typename T>
class Handles {
public:
  T *add(std::shared_ptr<T> object = std::make_shared<T>()) {
    return objects.emplace(object.get(), object).first->second.get();
  }
  std::shared_ptr<T> get(const T *handle) const {
    auto found = objects.find(handle);
    if (found == objects.end())
      throw Error{InvalidHandle, "a handle is null or was destroyed"};
    return found->second;
  }
  void remove(const T *handle) { objects.erase(get(handle).get()); }

  std::map<const T *, std::shared_ptr<T>> objects;
};

struct Function {
  Kernel kernel;
  unsigned dynamicSharedLimit;
};

struct Module {
  std::string text;
  Source source;
  Addresses globals;
  std::map<std::string_view, Function *> functions;
};

struct Stream;
struct Graph;

/// Puts work into a stream. A node of a graph does so at each launch.
using Submission = std::function<void(Stream &)>;

struct Node {
  std::vector<Node *> dependencies;
  Submission submit;
};

struct Graph {
  Node *add(std::vector<Node *> dependencies, Submission submit);
  std::vector<std::shared_ptr<Node>> nodes;
};

/// Nodes in the order in which they run.
using GraphExec = std::vector<std::pair<std::shared_ptr<Node>, Submission>>;

struct Capture {
  enum Mode { Global, ThreadLocal, Relaxed } mode;
  uint64_t id;
  const void *thread;
  Stream *origin;
  Graph *graph;
  bool isInvalid = false;
};

/// Work is put off until something waits for it, so a missing wait shows.
struct Stream : std::enable_shared_from_this<Stream> {
  /// Runs or captures.
  void submit(const Submission &submission);
  /// `task` returns the nanoseconds that it is said to take.
  void enqueue(std::function<double()> task);
  void waitFor(Stream &other, uint64_t count);
  /// Runs until `count` tasks are done.
  void drain(uint64_t count);
  uint64_t countTasks() const { return done + tasks.size(); }

  bool isBlocking = true;
  std::deque<std::function<double()>> tasks;
  uint64_t done = 0;
  double nanoseconds = 0;

  std::shared_ptr<Capture> capture;
  /// What the next captured node depends on.
  std::vector<Node *> frontier;
};

struct Event {
  bool isTimed;
  /// Where it was recorded last, and when that was reached.
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
  std::shared_ptr<double> nanoseconds;
  /// Or else in which capture.
  std::shared_ptr<Capture> capture;
  std::vector<Node *> frontier;
};

Submission recordEvent(const std::shared_ptr<Event> &event);

/// The primary context.
struct Context {
  Heap heap;
  Handles<Module> modules;
  Handles<Function> functions;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<GraphExec> execs;
  std::shared_ptr<Stream> legacyStream = std::make_shared<Stream>();
  /// The first fault of a kernel, which every later call returns.
  std::optional<Error> fault;
  uint64_t launches = 0, captures = 0;

  std::shared_ptr<Stream> getStream(Stream *handle) const;
  /// For a call that cannot be captured.
  Stream &getUncaptured(Stream *handle) const;
  void synchronise();
  void throwFault() const {
    if (fault)
      throw Error{fault->result};
  }
  /// For a call that waits or allocates, which a capture may forbid.
  void refuseWhileCapturing();
};

struct Device {
  static Device &get();
  /// Reads the environment, and forgets all that the context held.
  void reset();
  void expectStarted() const;
  /// Throws unless the context is current and sound.
  Context &enter();

  std::mutex mutex;
  /// The process that called `cuInit`.
  int process = 0;
  Card card;
  uint64_t seed;
  std::string countsPath;
  unsigned retains = 0;
  std::unique_ptr<Context> context;
};

/// The contexts of the calling thread; the last is current.
std::vector<void *> &getContextStack();

/// Checks a launch as the driver does, and copies its parameters.
Submission prepareLaunch(Function *function, Extents grid, Extents threads,
                         unsigned sharedBytes, void **parameters, void **extra);
unsigned getMaxThreads(const Entry &entry);

/// Runs the body of an entry point under the lock. The message of an error goes
/// to the standard error stream.
Result guard(const std::function<void(Device &)> &body);
inline Result inContext(const std::function<void(Context &)> &body) {
  return guard([&](Device &device) { body(device.enter()); });
}
void report(const Error &error);

inline void expect(bool isValid, const char *otherwise) {
  if (!isValid)
    throw Error{InvalidValue, otherwise};
}

} // namespace ptx

#define ENTRY_POINT                                                            \
  extern "C" __attribute__((visibility("default"))) ptx::Result

#endif // LUMINAL_TEST_CUDA_DEVICE_H
