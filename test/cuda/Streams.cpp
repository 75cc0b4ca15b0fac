// The order of work in streams and graphs.

#include "Device.h"

#include <algorithm>

using namespace ptx;

Node *Graph::add(std::vector<Node *> dependencies, Submission submit) {
  for (Node *node : dependencies)
    expect(std::count(dependencies.begin(), dependencies.end(), node) == 1 &&
               std::any_of(nodes.rbegin(), nodes.rend(),
                           [&](auto &own) { return own.get() == node; }),
           "a dependency is repeated, or is not of this graph");
  nodes.push_back(
      std::make_shared<Node>(Node{std::move(dependencies), std::move(submit)}));
  return nodes.back().get();
}

void Stream::submit(const Submission &submission) {
  if (capture && capture->isInvalid)
    throw Error{CaptureInvalidated};
  if (capture) {
    frontier = {capture->graph->add(frontier, submission)};
    return;
  }
  // The legacy stream and the blocking ones wait for each other.
  Context &context = *Device::get().context;
  Stream &legacy = *context.legacyStream;
  if (this == &legacy) {
    for (auto &[handle, other] : context.streams.objects)
      if (other->isBlocking && !other->tasks.empty())
        waitFor(*other, other->countTasks());
  } else if (isBlocking && !legacy.tasks.empty()) {
    waitFor(legacy, legacy.countTasks());
  }
  submission(*this);
}

void Stream::enqueue(std::function<double()> task) {
  tasks.push_back(std::move(task));
}

void Stream::waitFor(Stream &other, uint64_t count) {
  enqueue([stream = other.shared_from_this(), count] {
    stream->drain(count);
    return 0;
  });
}

void Stream::drain(uint64_t count) {
  std::optional<Error> &fault = Device::get().context->fault;
  for (; done < count; ++done) {
    std::function<double()> task = std::move(tasks.front());
    tasks.pop_front();
    try {
      nanoseconds += fault ? 0 : task();
    } catch (const Error &error) {
      report(error);
      fault = error;
    }
  }
}

std::shared_ptr<Stream> Context::getStream(Stream *handle) const {
  // Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD are all one stream here.
  return uintptr_t(handle) <= 2 ? legacyStream : streams.get(handle);
}

void Context::synchronise() {
  legacyStream->drain(legacyStream->countTasks());
  for (auto &[handle, stream] : streams.objects)
    stream->drain(stream->countTasks());
  throwFault();
}

Stream &Context::getUncaptured(Stream *handle) const {
  Stream &stream = *getStream(handle);
  if (!stream.capture)
    return stream;
  stream.capture->isInvalid = true;
  throw Error{CaptureUnsupported, "this call cannot be captured"};
}

Submission ptx::recordEvent(const std::shared_ptr<Event> &event) {
  return [=](Stream &stream) {
    auto time = std::make_shared<double>();
    stream.enqueue([time, &stream] { return *time = stream.nanoseconds, 0; });
    *event = {event->isTimed, stream.shared_from_this(), stream.countTasks(),
              time};
  };
}
