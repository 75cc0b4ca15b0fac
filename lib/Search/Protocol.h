// What the search and its worker say to each other.
//
// Each message is a JSON object, and each request gets one reply. The worker
// keeps no clock on a candidate: the search ends the process instead.

#ifndef LUMINAL_SEARCH_PROTOCOL_H
#define LUMINAL_SEARCH_PROTOCOL_H

#include "Bench.h"

namespace mlir::luminal {

struct Request {
  enum class Kind : uint8_t {
    /// Forget everything, and take `regions[0]` as the source program.
    Open,
    /// Make the input set `inputs`, and sample its reference for about
    /// `seconds`. Give up if there is no sample after `limit`.
    Reference,
    /// Compile the kernels of `regions`, for `Load` to find.
    Build,
    /// Drop every program but that in `keep`, and put `regions[0]` in `slot`.
    Load,
    /// Run `slot` once on `inputs`, with its results and arena poisoned.
    Run,
    /// Compare the last run with the reference, for about `seconds` at most.
    Check,
    /// Time `slot` over `runs` runs, after `warmUps` more.
    Time
  };
  Kind kind = Kind::Open;
  std::vector<std::string> regions;
  int64_t slot = 0, keep = -1, inputs = 0, runs = 1, warmUps = 0;
  double seconds = 0, limit = 0;

  /// For `Open`. `evictBytes` of other data are read before each timed run.
  std::string build, target, device;
  uint64_t seed = 0;
  int64_t evictBytes = 0;
  /// The libraries of devices to load first.
  std::vector<std::string> plugins;

  std::string encode() const;
  static llvm::Expected<Request> decode(StringRef text);
};

struct Reply {
  Outcome outcome;
  /// For `Load`: a number for each kernel, the same for the same code.
  std::vector<int64_t> kernels;
  /// For `Load`: the memory that it shares with no other candidate.
  int64_t ownBytes = 0;

  std::string encode() const;
  static llvm::Expected<Reply> decode(StringRef text);
};

} // namespace mlir::luminal

#endif
