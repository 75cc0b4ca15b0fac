// Schedules that outlive the process.

#ifndef LUMINAL_SEARCH_CACHE_H
#define LUMINAL_SEARCH_CACHE_H

#include "Luminal/Search/Search.h"
#include "Luminal/Transforms/Extractor.h"

namespace mlir::luminal {

class Strategy;

/// The best that is known for one region.
struct Schedule {
  OwningOpRef<RegionOp> region;
  Choices choices;
  /// The build that last checked it or, if it was never measured, picked it.
  std::string build;
  /// Modelled seconds of the first pick, which fix the region's share of a
  /// budget for good.
  double weight = 0;
  /// The seconds of search that the region has been given, used or not.
  double allowance = 0;
  /// Measured seconds of this schedule and of the first pick, or 0.
  double seconds = 0, pickSeconds = 0;

  bool isMeasured() const { return seconds > 0; }
};

/// Names a region, given as `printRegion` writes it, under these options.
std::string scheduleKey(StringRef regionText, const SearchOptions &options);

class ScheduleCache {
public:
  /// Holds nothing if `folder` is empty.
  ScheduleCache(StringRef folder, MLIRContext *context)
      : folder(folder), context(context) {}

  /// Anything but an intact schedule with the signature of `source` is a miss.
  std::optional<Schedule> load(StringRef key, RegionOp source) const;
  /// Keeps a file that another process has meanwhile given more time.
  /// The first write that fails is a warning.
  void store(StringRef key, const Schedule &schedule);
  void remove(StringRef key) const;

  /// What a strategy of this build saved for the region, or nothing.
  std::string loadTree(StringRef key) const;
  void storeTree(StringRef key, const Strategy &strategy);

  /// The size of regions that was chosen for a whole program, in percent.
  std::optional<int64_t> loadBorders(StringRef key) const;
  void storeBorders(StringRef key, int64_t percent);

private:
  std::string pathOf(StringRef key) const;
  std::string treePathOf(StringRef key) const;
  std::string bordersPathOf(StringRef key) const;
  void write(const std::string &path, StringRef format, StringRef body);

  std::string folder;
  MLIRContext *context;
  bool warned = false;
};

} // namespace mlir::luminal

#endif
