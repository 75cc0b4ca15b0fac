#include "Graphs.h"

namespace luminal::runtime::cuda {

constexpr std::string_view kBuild = "build the plan's graph",
                           kRun = "run the plan", kTime = "time the plan";
/// Events may not tell the two ends of a short launch apart.
constexpr double kLeastSeconds = 1e-9;

Graphs::~Graphs() {
  if (done)
    (void)connection->call("", api.cuEventSynchronize, done.get());
}

Status Graphs::prepare() {
  return connection->create(kBuild, done, api.cuEventDestroy_v2,
                            api.cuEventCreate, kUntimedEvent);
}

Status Graphs::addNode(Graph graph, const Step &step,
                       std::span<const Node> after, Node &node) {
  Result<const KernelNode *> bound =
      arguments.bind(*connection, step, steps.places);
  if (!bound)
    return bound.error();
  return connection->call(kBuild, api.cuGraphAddKernelNode_v2, &node, graph,
                          after.empty() ? nullptr : after.data(), after.size(),
                          *bound);
}

/// The steps that wait for no other wait for `after`.
Status Graphs::addSteps(Graph graph, std::span<const Node> after,
                        std::vector<Node> &nodes) {
  Status status;
  std::vector<Node> awaited;
  nodes.assign(steps.list.size(), nullptr);
  for (size_t i = 0; status && i < nodes.size(); ++i) {
    awaited.clear();
    for (size_t predecessor : steps.list[i].predecessors)
      awaited.push_back(nodes[predecessor]);
    status = addNode(graph, steps.list[i], awaited.empty() ? after : awaited,
                     nodes[i]);
  }
  return status;
}

/// The events are nodes, so the times hold nothing of the host's.
Status Graphs::addTimedSteps(Graph graph, std::vector<Node> &nodes) {
  Status status = makeTicks(steps.launches + 1);
  nodes.assign(steps.list.size(), nullptr);
  Node last = nullptr;
  for (size_t launch = 0, i = 0; status && launch <= steps.launches; ++launch) {
    Node before = last;
    status = connection->call(kBuild, api.cuGraphAddEventRecordNode, &last,
                              graph, before ? &before : nullptr, before ? 1 : 0,
                              ticks[launch].get());
    for (; status && i < nodes.size() && steps.list[i].launch == launch; ++i) {
      status = addNode(graph, steps.list[i], {&last, 1}, nodes[i]);
      last = nodes[i];
    }
  }
  return status;
}

Status Graphs::instantiate(Instance &instance) {
  Status status = connection->create(kBuild, instance.graph, api.cuGraphDestroy,
                                     api.cuGraphCreate, 0);
  Graph graph = instance.graph.get();
  if (status)
    status = &instance == &timed ? addTimedSteps(graph, instance.nodes)
                                 : addSteps(graph, {}, instance.nodes);
  if (!status)
    return status;
  return connection->create(kBuild, instance.executable, api.cuGraphExecDestroy,
                            api.cuGraphInstantiateWithFlags, graph, 0);
}

Status Graphs::bind(Instance &instance, std::span<const Address> given) {
  if (instance.executable && std::ranges::equal(instance.given, given))
    return {};
  std::ranges::copy(given, steps.places.begin());
  std::vector<Address> old = std::exchange(instance.given, {});
  auto hasMoved = [&](const Range &range) {
    return range.memory < given.size() &&
           (old.empty() || old[range.memory] != given[range.memory]);
  };
  bool isNew = !instance.executable;
  Status status = isNew ? instantiate(instance) : Status();
  // Runs that are already on a stream keep the parameters that they had.
  for (size_t i = 0; !isNew && status && i < steps.list.size(); ++i) {
    if (std::ranges::none_of(steps.list[i].ranges, hasMoved))
      continue;
    Result<const KernelNode *> bound =
        arguments.bind(*connection, steps.list[i], steps.places);
    if (!bound)
      return bound.error();
    status =
        connection->call(kBuild, api.cuGraphExecKernelNodeSetParams_v2,
                         instance.executable.get(), instance.nodes[i], *bound);
  }
  if (status)
    instance.given.assign(given.begin(), given.end());
  return status;
}

Status Graphs::launch(const Instance &instance, Stream stream) {
  return connection->call(kRun, [&] {
    Code code = api.cuStreamWaitEvent(stream, done.get(), 0);
    if (code == Code::Success)
      code = api.cuGraphLaunch(instance.executable.get(), stream);
    return code == Code::Success ? api.cuEventRecord(done.get(), stream) : code;
  });
}

Status Graphs::joinCapture(Stream stream, Graph graph,
                           std::span<const Node> after) {
  // The driver's list is valid only until the next call on the stream.
  std::vector<Node> roots(after.begin(), after.end()), nodes;
  if (Status status = addSteps(graph, roots, nodes); !status || nodes.empty())
    return status;
  for (const Step &step : steps.list)
    for (size_t predecessor : step.predecessors)
      nodes[predecessor] = nullptr;
  std::erase(nodes, nullptr);
  return connection->call(kBuild, api.cuStreamUpdateCaptureDependencies, stream,
                          nodes.data(), nodes.size(), kSetCaptureDependencies);
}

Status Graphs::enqueue(Stream stream, std::span<const Address> given) {
  Capture capture = Capture::None;
  uint64_t id = 0;
  Graph graph = nullptr;
  const Node *after = nullptr;
  size_t count = 0;
  Status status = connection->call(kRun, api.cuStreamGetCaptureInfo_v2, stream,
                                   &capture, &id, &graph, &after, &count);
  if (!status)
    return status;
  if (capture == Capture::Invalidated)
    return Error{
        "cannot run the plan: the stream's capture has already failed"};
  if (capture == Capture::Active) {
    std::ranges::copy(given, steps.places.begin());
    return joinCapture(stream, graph, {after, count});
  }
  status = bind(plain, given);
  return status ? launch(plain, stream) : status;
}

Status Graphs::run(std::span<const Address> given) {
  Status status = bind(plain, given);
  if (status)
    status = launch(plain, connection->stream);
  return status ? connection->finish(kRun) : status;
}

Status Graphs::makeTicks(size_t count) {
  while (ticks.size() < count) {
    Owned<Event> tick;
    if (Status status = connection->create(kTime, tick, api.cuEventDestroy_v2,
                                           api.cuEventCreate, 0);
        !status)
      return status;
    ticks.push_back(std::move(tick));
  }
  return {};
}

Status Graphs::flushCache() {
  Status status = connection->call(kTime, api.cuStreamWaitEvent,
                                   connection->stream, done.get(), 0);
  return status ? connection->flushCache() : status;
}

Result<double> Graphs::secondsAfter(size_t tick) const {
  float milliseconds = 0;
  if (Status status =
          connection->call(kTime, api.cuEventElapsedTime, &milliseconds,
                           ticks[tick].get(), ticks[tick + 1].get());
      !status)
    return status.error();
  return std::max(milliseconds * 1e-3, kLeastSeconds);
}

Status Graphs::timeLaunches(std::span<const Address> given,
                            std::span<double> seconds) {
  Status status = bind(timed, given);
  if (status)
    status = flushCache();
  if (status)
    status = launch(timed, connection->stream);
  if (status)
    status = connection->finish(kRun);
  for (size_t i = 0; status && i < seconds.size(); ++i) {
    Result<double> elapsed = secondsAfter(i);
    if (!elapsed)
      return elapsed.error();
    seconds[i] = *elapsed;
  }
  return status;
}

Result<double> Graphs::timeColdRun(std::span<const Address> given) {
  Stream stream = connection->stream;
  Status status = makeTicks(2);
  if (status)
    status = bind(plain, given);
  // While the device flushes, the host has time to enqueue all that follows.
  if (status)
    status = flushCache();
  if (status)
    status = connection->call(kTime, [&] {
      Code code = api.cuEventRecord(ticks[0].get(), stream);
      if (code == Code::Success)
        code = api.cuGraphLaunch(plain.executable.get(), stream);
      return code == Code::Success ? api.cuEventRecord(ticks[1].get(), stream)
                                   : code;
    });
  if (status)
    status = connection->finish(kRun);
  if (!status)
    return status.error();
  return secondsAfter(0);
}

Status Graphs::poison() {
  Status status = connection->call(kRun, api.cuEventSynchronize, done.get());
  for (const Range &range : steps.temporaries)
    if (status)
      status = connection->fill(steps.places[range.memory], range.bytes, 0xff);
  return status;
}

size_t Graphs::temporaryBytes() const {
  size_t bytes = 0;
  for (const Range &range : steps.temporaries)
    bytes += range.bytes;
  return bytes;
}

} // namespace luminal::runtime::cuda
