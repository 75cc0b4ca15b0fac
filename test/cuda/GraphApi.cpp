// The driver's entry points for graphs, and for capturing streams into them.

#include "Device.h"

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

} // namespace

// NOLINTBEGIN(readability-identifier-naming)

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
    context.getUncaptured(stream).submit([&](Stream &to) {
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
