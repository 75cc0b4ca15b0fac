// Measurements in a file, so that a search can be replayed anywhere.

#ifndef LUMINAL_SEARCH_TIMINGS_H
#define LUMINAL_SEARCH_TIMINGS_H

#include "Bench.h"

namespace mlir::luminal {

class Timings {
public:
  static llvm::Expected<Timings> read(StringRef path);
  llvm::Error write(StringRef path) const;

  void record(StringRef region, int64_t ordinal, Step step,
              const Outcome &outcome);
  /// A bench that answers from these timings, which must outlive it.
  std::unique_ptr<Bench> replay(StringRef region) const;

  using Table = std::map<std::pair<int64_t, Step>, Outcome>;

private:
  llvm::Error parseLine(StringRef line);

  std::map<std::string, Table, std::less<>> regions;
};

} // namespace mlir::luminal

#endif
