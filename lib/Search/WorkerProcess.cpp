#include "WorkerProcess.h"

#include "Clock.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::os::Channel;

/// How long an interrupt may go unnoticed while the worker is busy.
constexpr double kInterruptSeconds = 0.05;

llvm::Expected<WorkerProcess>
WorkerProcess::find(const SearchOptions &options) {
  SmallVector<std::string> places = {options.worker};
  if (options.worker.empty()) {
    std::string binary = runtime::os::currentBinaryPath();
    StringRef folder = llvm::sys::path::parent_path(binary);
    places = {(folder + "/luminal-worker").str(),
              (folder + "/../bin/luminal-worker").str()};
  }
  for (const std::string &place : places)
    if (llvm::sys::fs::can_execute(place))
      return WorkerProcess(place, options.interrupt);
  return llvm::createStringError("cannot find the search's worker program at " +
                                 llvm::join(places, " or "));
}

Reply WorkerProcess::call(const Request &request, double seconds) {
  auto fail = [&](Outcome::Kind kind, std::string reason) {
    stop();
    return Reply{Outcome::failure(kind, std::move(reason)), {}};
  };
  constexpr const char *kInterrupted = "the search was interrupted";
  if (interrupt && *interrupt)
    return fail(Outcome::Kind::Unavailable, kInterrupted);
  if (seconds <= 0)
    return fail(Outcome::Kind::CutOff, "there was no time left");
  if (!process) {
    auto started = runtime::os::Process::spawn(path);
    if (!started)
      return fail(Outcome::Kind::Unavailable, started.error().message);
    process = std::move(*started);
  }

  double end = now() + seconds;
  std::string text;
  Channel::Outcome outcome = process->channel().send(request.encode(), seconds);
  while (interrupt && outcome == Channel::Outcome::Done &&
         end - now() > kInterruptSeconds &&
         !process->channel().awaitMessage(kInterruptSeconds))
    if (*interrupt)
      return fail(Outcome::Kind::Unavailable, kInterrupted);
  if (outcome == Channel::Outcome::Done)
    outcome = process->channel().receive(text, std::max(0.0, end - now()));
  if (outcome == Channel::Outcome::TimedOut)
    return fail(Outcome::Kind::CutOff, "it ran out of time");
  if (outcome == Channel::Outcome::Closed)
    return fail(Outcome::Kind::Rejected,
                "the worker ended with " +
                    process->wait(1).value_or("its channel closed"));
  llvm::Expected<Reply> reply = Reply::decode(text);
  if (!reply)
    return fail(Outcome::Kind::Rejected, "the worker's reply is garbled: " +
                                             toString(reply.takeError()));
  return std::move(*reply);
}
