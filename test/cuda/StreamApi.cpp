// The driver's entry points for memory, streams and events.

#include "Device.h"

#include <algorithm>
#include <cstring>

using namespace ptx;

namespace {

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

ENTRY_POINT cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes,
                                 Stream *handle) {
  return inContext([&](Context &context) {
    Stream &stream = context.getUncaptured(handle);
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
    finish(context, context.getUncaptured(handle));
    if (bytes)
      context.heap.read(to, from, bytes);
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
    finish(context, context.getUncaptured(stream));
  });
}

/// Asking starts the work, so that a loop of queries ends.
ENTRY_POINT cuStreamQuery(Stream *handle) {
  return inContext([&](Context &context) {
    Stream &stream = context.getUncaptured(handle);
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

// NOLINTEND(readability-identifier-naming)
