// The driver's entry points for memory, streams, events and graphs.

#include "Device.h"

#include <algorithm>
#include <cstring>
#include <set>

using namespace ptx;

/// Its address also tells threads apart.
static thread_local Capture::Mode threadMode = Capture::Global;

void Context::refuseWhileCapturing() {
  for (auto &[handle, stream] : streams.objects) {
    Capture *capture = stream->capture.get();
    if (!capture || capture->mode == Capture::Relaxed ||
        threadMode == Capture::Relaxed)
      continue;
    if (capture->thread == &threadMode ||
        (capture->mode == Capture::Global && threadMode == Capture::Global)) {
      capture->isInvalid = true;
      throw Error{CaptureUnsupported,
                  "a call that waits or allocates came during a capture"};
    }
  }
}

namespace {

/// CUDA_KERNEL_NODE_PARAMS.
struct KernelNode {
  Submission prepare() const {
    return prepareLaunch(function, grid, threads, sharedBytes, parameters,
                         extra);
  }
  Function *function;
  Extents grid, threads;
  unsigned sharedBytes;
  void **parameters, **extra;
};

Stream &getUncaptured(Context &context, Stream *handle) {
  Stream &stream = *context.getStream(handle);
  if (!stream.capture)
    return stream;
  stream.capture->isInvalid = true;
  throw Error{CaptureUnsupported, "this call cannot be captured"};
}

void finish(Context &context, Stream &stream) {
  stream.submit([](Stream &) {});
  stream.drain(stream.countTasks());
  context.throwFault();
}

/// Submits work on `bytes` of memory.
void submitCopy(Stream &stream, uint64_t bytes,
                const std::function<void()> &copy) {
  if (bytes)
    stream.submit([=](Stream &to) {
      to.enqueue([=] { return copy(), 1000 + bytes / 1000.0; });
    });
}

Submission recordEvent(const std::shared_ptr<Event> &event) {
  return [=](Stream &stream) {
    auto time = std::make_shared<double>();
    stream.enqueue([time, &stream] { return *time = stream.nanoseconds, 0; });
    *event = {event->isTimed, stream.shared_from_this(), stream.countTasks(),
              time};
  };
}

void expectReached(const Event &event) {
  if (event.stream && event.stream->done < event.count)
    throw Error{NotReady};
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)

//===----------------------------------------------------------------------===//
// Memory. That of the host is always pageable.
//===----------------------------------------------------------------------===//

ENTRY_POINT cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return inContext([&](Context &context) {
    context.refuseWhileCapturing();
    expect(bytes, "an allocation is empty");
    if (bytes > Device::get().card.bytes - context.heap.getUsed())
      throw Error{OutOfMemory};
    *address = context.heap.allocate(bytes);
  });
}

ENTRY_POINT cuMemFree_v2(uint64_t address) {
  return inContext([&](Context &context) {
    context.refuseWhileCapturing();
    context.synchronise();
    if (address)
      context.heap.free(address);
  });
}

ENTRY_POINT cuMemGetInfo_v2(size_t *free, size_t *total) {
  return inContext([&](Context &context) {
    *total = Device::get().card.bytes;
    *free = *total - context.heap.getUsed();
  });
}

ENTRY_POINT cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes,
                                 Stream *handle) {
  return inContext([&](Context &context) {
    Stream &stream = getUncaptured(context, handle);
    if (bytes)
      context.heap.check(to, bytes);
    auto staged =
        std::make_shared<std::string>(static_cast<const char *>(from), bytes);
    submitCopy(stream, bytes, [=, &context] {
      context.heap.write(to, staged->data(), bytes);
    });
  });
}

ENTRY_POINT cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes,
                                 Stream *handle) {
  return inContext([&](Context &context) {
    finish(context, getUncaptured(context, handle));
    if (bytes)
      context.heap.read(to, from, bytes);
  });
}

ENTRY_POINT cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes,
                                 Stream *stream) {
  return inContext([&](Context &context) {
    for (uint64_t address : {to, from})
      if (bytes)
        context.heap.check(address, bytes);
    submitCopy(*context.getStream(stream), bytes, [=, &context] {
      Region source = context.heap.get(from, bytes),
             target = context.heap.get(to, bytes);
      std::memmove(target.data, source.data, bytes);
      std::memmove(target.defined, source.defined, bytes);
    });
  });
}

ENTRY_POINT cuMemsetD8Async(uint64_t to, uint8_t value, size_t bytes,
                            Stream *stream) {
  return inContext([&](Context &context) {
    if (bytes)
      context.heap.check(to, bytes);
    submitCopy(*context.getStream(stream), bytes,
               [=, &context] { context.heap.fill(to, value, bytes); });
  });
}

ENTRY_POINT cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
  Result result = cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr);
  return result ? result : cuMemcpyDtoHAsync_v2(nullptr, 0, 0, nullptr);
}

ENTRY_POINT cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
  return cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr);
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

ENTRY_POINT cuLaunchKernel(Function *function, unsigned gridX, unsigned gridY,
                           unsigned gridZ, unsigned x, unsigned y, unsigned z,
                           unsigned sharedBytes, Stream *stream,
                           void **parameters, void **extra) {
  return inContext([&](Context &context) {
    context.getStream(stream)->submit(
        prepareLaunch(function, {gridX, gridY, gridZ}, {x, y, z}, sharedBytes,
                      parameters, extra));
  });
}

ENTRY_POINT cuCtxSynchronize() {
  return inContext([](Context &context) {
    context.refuseWhileCapturing();
    context.synchronise();
  });
}

ENTRY_POINT cuStreamCreate(Stream **stream, unsigned flags) {
  return inContext([&](Context &context) {
    (*stream = context.streams.add())->isBlocking = !(flags & 1);
  });
}

ENTRY_POINT cuStreamDestroy_v2(Stream *stream) {
  return inContext([&](Context &context) {
    context.streams.get(stream)->drain(stream->countTasks());
    context.streams.remove(stream);
  });
}

ENTRY_POINT cuStreamSynchronize(Stream *stream) {
  return inContext([&](Context &context) {
    context.refuseWhileCapturing();
    finish(context, getUncaptured(context, stream));
  });
}

/// Asking starts the work, so that a loop of queries ends.
ENTRY_POINT cuStreamQuery(Stream *handle) {
  return inContext([&](Context &context) {
    Stream &stream = getUncaptured(context, handle);
    if (stream.tasks.empty())
      return;
    stream.drain(stream.countTasks());
    throw Error{NotReady};
  });
}

ENTRY_POINT cuStreamWaitEvent(Stream *handle, Event *event, unsigned flags) {
  return inContext([&](Context &context) {
    Stream &stream = *context.getStream(handle);
    if (context.events.get(event)->capture) {
      if (stream.capture && stream.capture != event->capture)
        throw Error{IllegalState, "the event is of another capture"};
      stream.capture = event->capture;
      for (Node *node : event->frontier)
        if (!std::count(stream.frontier.begin(), stream.frontier.end(), node))
          stream.frontier.push_back(node);
    } else if (event->stream && stream.capture && !flags) {
      stream.capture->isInvalid = true;
      throw Error{CaptureIsolation,
                  "a capture waits for work that is not captured"};
    } else {
      stream.submit([awaited = context.events.get(event)](Stream &to) {
        if (awaited->stream)
          to.waitFor(*awaited->stream, awaited->count);
      });
    }
  });
}

ENTRY_POINT cuEventCreate(Event **event, unsigned flags) {
  return inContext([&](Context &context) {
    (*event = context.events.add())->isTimed = !(flags & 2);
  });
}

ENTRY_POINT cuEventDestroy_v2(Event *event) {
  return inContext([&](Context &context) { context.events.remove(event); });
}

ENTRY_POINT cuEventRecord(Event *handle, Stream *streamHandle) {
  return inContext([&](Context &context) {
    std::shared_ptr<Event> event = context.events.get(handle);
    Stream &stream = *context.getStream(streamHandle);
    if (stream.capture)
      *event = {.isTimed = event->isTimed,
                .capture = stream.capture,
                .frontier = stream.frontier};
    else
      stream.submit(recordEvent(event));
  });
}

ENTRY_POINT cuEventSynchronize(Event *event) {
  return inContext([&](Context &context) {
    context.refuseWhileCapturing();
    if (context.events.get(event)->stream)
      event->stream->drain(event->count);
    context.throwFault();
  });
}

ENTRY_POINT cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  return inContext([&](Context &context) {
    for (Event *event : {start, end}) {
      if (!context.events.get(event)->isTimed || !event->stream)
        throw Error{InvalidHandle, "an event is untimed, or was not recorded"};
      expectReached(*event);
    }
    *milliseconds = (*end->nanoseconds - *start->nanoseconds) * 1e-6;
  });
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

ENTRY_POINT cuGraphCreate(Graph **graph, unsigned) {
  return inContext([&](Context &context) { *graph = context.graphs.add(); });
}

ENTRY_POINT cuGraphDestroy(Graph *graph) {
  return inContext([&](Context &context) { context.graphs.remove(graph); });
}

ENTRY_POINT cuGraphAddKernelNode_v2(Node **node, Graph *graph, Node **after,
                                    size_t count, const KernelNode *kernel) {
  return inContext([&](Context &context) {
    *node = context.graphs.get(graph)->add({after, after + count},
                                           kernel->prepare());
  });
}

ENTRY_POINT cuGraphAddEventRecordNode(Node **node, Graph *graph, Node **after,
                                      size_t count, Event *event) {
  return inContext([&](Context &context) {
    *node = context.graphs.get(graph)->add(
        {after, after + count}, recordEvent(context.events.get(event)));
  });
}

ENTRY_POINT cuGraphGetEdges(Graph *graph, Node **from, Node **to,
                            size_t *count) {
  return inContext([&](Context &context) {
    size_t edges = 0;
    for (const auto &node : context.graphs.get(graph)->nodes)
      for (Node *dependency : node->dependencies) {
        if (from && edges < *count) {
          from[edges] = dependency;
          to[edges] = node.get();
        }
        ++edges;
      }
    *count = from ? std::min(edges, *count) : edges;
  });
}

/// Of the nodes that are ready the newest runs first, so a missing edge shows.
ENTRY_POINT cuGraphInstantiateWithFlags(GraphExec **exec, Graph *graph,
                                        uint64_t) {
  return inContext([&](Context &context) {
    const auto &nodes = context.graphs.get(graph)->nodes;
    std::map<Node *, std::vector<size_t>> dependents;
    std::vector<size_t> awaited;
    std::set<size_t> ready;
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (Node *dependency : nodes[i]->dependencies)
        dependents[dependency].push_back(i);
      if (!awaited.emplace_back(nodes[i]->dependencies.size()))
        ready.insert(i);
    }
    for (*exec = context.execs.add(); !ready.empty();) {
      const auto &node = nodes[ready.extract(*ready.rbegin()).value()];
      (*exec)->emplace_back(node, node->submit);
      for (size_t dependent : dependents[node.get()])
        if (!--awaited[dependent])
          ready.insert(dependent);
    }
  });
}

ENTRY_POINT cuGraphExecKernelNodeSetParams_v2(GraphExec *exec, Node *node,
                                              const KernelNode *kernel) {
  return inContext([&](Context &context) {
    for (auto &[original, submit] : *context.execs.get(exec))
      if (original.get() == node && original.use_count() > 1)
        return void(submit = kernel->prepare());
    throw Error{InvalidValue,
                "the node is not of this graph, or was destroyed"};
  });
}

ENTRY_POINT cuGraphLaunch(GraphExec *exec, Stream *stream) {
  return inContext([&](Context &context) {
    getUncaptured(context, stream).submit([&](Stream &to) {
      for (auto &[node, submit] : *context.execs.get(exec))
        submit(to);
    });
  });
}

ENTRY_POINT cuGraphExecDestroy(GraphExec *exec) {
  return inContext([&](Context &context) { context.execs.remove(exec); });
}

ENTRY_POINT cuThreadExchangeStreamCaptureMode(Capture::Mode *mode) {
  std::swap(*mode, threadMode);
  return Success;
}

ENTRY_POINT cuStreamBeginCapture_v2(Stream *stream, Capture::Mode mode) {
  return inContext([&](Context &context) {
    if (context.getStream(stream) == context.legacyStream)
      throw Error{CaptureUnsupported, "the legacy stream cannot be captured"};
    if (stream->capture)
      throw Error{IllegalState, "the stream is being captured already"};
    stream->capture = std::make_shared<Capture>(Capture{
        mode, ++context.captures, &threadMode, stream, context.graphs.add()});
  });
}

ENTRY_POINT cuStreamEndCapture(Stream *stream, Graph **graph) {
  return inContext([&](Context &context) {
    std::shared_ptr<Capture> capture = context.getStream(stream)->capture;
    if (!capture || capture->origin != stream)
      throw Error{IllegalState, "no capture began in this stream"};
    for (auto &[handle, each] : context.streams.objects)
      if (each->capture == capture) {
        each->capture.reset();
        each->frontier.clear();
      }
    for (auto &[handle, event] : context.events.objects)
      if (event->capture == capture)
        *event = {event->isTimed};
    *graph = capture->isInvalid ? nullptr : capture->graph;
    if (capture->isInvalid)
      throw Error{CaptureInvalidated};
  });
}

ENTRY_POINT cuStreamGetCaptureInfo_v2(Stream *handle, int *status, uint64_t *id,
                                      Graph **graph, Node ***frontier,
                                      size_t *count) {
  return inContext([&](Context &context) {
    Stream &stream = *context.getStream(handle);
    *status = !stream.capture ? 0 : stream.capture->isInvalid ? 2 : 1;
    if (*status != 1)
      return;
    auto give = [](auto *to, auto value) { to && (*to = value); };
    give(id, stream.capture->id);
    give(graph, stream.capture->graph);
    give(frontier, stream.frontier.data());
    give(count, stream.frontier.size());
  });
}

ENTRY_POINT cuStreamUpdateCaptureDependencies(Stream *handle, Node **nodes,
                                              size_t count, unsigned replaces) {
  return inContext([&](Context &context) {
    Stream &stream = *context.getStream(handle);
    if (!stream.capture)
      throw Error{IllegalState, "the stream is not being captured"};
    std::vector<Node *> frontier(nodes, nodes + count);
    if (!replaces)
      frontier.insert(frontier.end(), stream.frontier.begin(),
                      stream.frontier.end());
    stream.frontier = frontier;
  });
}

// NOLINTEND(readability-identifier-naming)
