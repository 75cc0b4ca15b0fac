// Steps as CUDA graphs.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_GRAPHS_H
#define LUMINAL_LIB_RUNTIME_CUDA_GRAPHS_H

#include "Steps.h"

namespace luminal::runtime::cuda {

/// It serves one thread at a time. `given` holds the addresses of a call's
/// inputs, then of its results.
class Graphs {
public:
  Graphs(std::shared_ptr<Connection> connection, Steps steps)
      : connection(std::move(connection)), steps(std::move(steps)) {}
  Graphs(const Graphs &) = delete;
  Graphs &operator=(const Graphs &) = delete;
  ~Graphs();

  /// Makes what `enqueue` needs, so that it creates nothing under a capture.
  Status prepare();
  /// See `CudaProgram::enqueue`.
  Status enqueue(Stream stream, std::span<const Address> given);

  // These return when the run is done.
  Status run(std::span<const Address> given);
  /// From a flushed cache, one launch after another, with events between them.
  Status timeLaunches(std::span<const Address> given,
                      std::span<double> seconds);
  Result<double> timeColdRun(std::span<const Address> given);

  Status poison();
  size_t temporaryBytes() const;
  size_t launches() const { return steps.launches; }

private:
  struct Instance {
    Owned<Graph> graph;
    Owned<GraphExec> executable;
    /// One for each step.
    std::vector<Node> nodes;
    /// The addresses that the nodes have. Empty after a failed update.
    std::vector<Address> given;
  };

  Status addNode(Graph graph, const Step &step, std::span<const Node> after,
                 Node &node);
  Status addSteps(Graph graph, std::span<const Node> after,
                  std::vector<Node> &nodes);
  Status addTimedSteps(Graph graph, std::vector<Node> &nodes);
  Status joinCapture(Stream stream, Graph graph, std::span<const Node> after);
  /// Creates the instance at its first use, and later updates the nodes whose
  /// operands have moved.
  Status bind(Instance &instance, std::span<const Address> given);
  Status instantiate(Instance &instance);
  Status launch(const Instance &instance, Stream stream);
  Status makeTicks(size_t count);
  /// After the last run, on whichever stream that is.
  Status flushCache();
  Result<double> secondsAfter(size_t tick) const;

  std::shared_ptr<Connection> connection;
  const Api &api = connection->api;
  Steps steps;
  Arguments arguments;
  /// The end of the last run that was not captured.
  Owned<Event> done;
  std::vector<Owned<Event>> ticks;
  Instance plain, timed;
};

} // namespace luminal::runtime::cuda

#endif
