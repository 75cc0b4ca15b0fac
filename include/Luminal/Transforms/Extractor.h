// From a saturated region to scheduled candidates.

#ifndef LUMINAL_TRANSFORMS_EXTRACTOR_H
#define LUMINAL_TRANSFORMS_EXTRACTOR_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/Rules.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <random>

namespace mlir::luminal {

/// Answers to extraction's questions. A question that is missing, or an answer
/// that is not on offer, takes the default, so any value is a valid schedule.
using Choices = std::map<std::string, int64_t, std::less<>>;

struct Candidate {
  Choices choices;
  /// A scheduled region with the source's name and signature, in no module.
  OwningOpRef<RegionOp> region;
  /// Modelled seconds of each kernel, in order; 0 for one that runs at load.
  std::vector<double> kernelSeconds;
  /// Modelled seconds of one run.
  double seconds = 0;
  /// The most that all cores keep in their own memory during one kernel.
  double scratchBytes = 0;
};

/// A program that is modelled, but not assembled.
struct Outline {
  Choices choices;
  /// For each kernel of a run: a number that stands for its answers in every
  /// process, and its modelled seconds.
  std::vector<uint32_t> kernels;
  std::vector<double> kernelSeconds;
  double seconds = 0;
};

/// How much of a program a move changes, from most to least.
enum class MoveLevel : uint8_t {
  /// A joint choice for the region, which decides what kernels it has.
  Structure,
  /// A kernel starts anew: from another register tile, layout or cut.
  Start,
  /// A few of one kernel's nodes, stores and knobs.
  Knob
};

struct Move {
  MoveLevel level = MoveLevel::Knob;
  /// Equal for moves that bring in the same kernels, from whatever program.
  uint32_t id = 0;
  Outline result;
};

struct MoveRequest {
  /// Any level if none.
  std::optional<MoveLevel> level;
  /// A kernel of the run is changed with a chance in proportion to its entry.
  ArrayRef<double> weights;
  unsigned count = 1;
  /// Whether to leave out what the cost model finds far slower.
  bool usesModel = true;
  /// If given, says which ids to leave out.
  function_ref<bool(uint32_t)> isKnown;
};

/// Draws candidates from one saturated region, which must outlive it. All its
/// answers follow from its arguments and the state of `random`.
class Extractor {
public:
  Extractor(RegionOp saturated, const Target &target, const RuleSet &rules);
  ~Extractor();

  /// The cost model's pick.
  Candidate pick();
  /// The program as it was written, cut wherever fusing would repeat work.
  Candidate start();
  Candidate replay(const Choices &choices);
  /// The program of `base`, with each kernel scheduled anew by `knobs` and by
  /// defaults. A knob is a question's name with its subject, as in `columns0`,
  /// or without one for all subjects. It is an error if a knob is not on offer.
  llvm::Expected<Candidate> withKnobs(const Choices &base,
                                      const Choices &knobs);
  Outline outline(const Choices &choices);
  /// Any program of the e-graph.
  Candidate random(std::mt19937_64 &random);
  /// Up to `count` distinct programs near `parent`, lowest modelled time first.
  /// A kernel is changed with a chance in proportion to its `weights` entry.
  std::vector<Candidate> neighbours(const Candidate &parent,
                                    ArrayRef<double> weights, unsigned count,
                                    std::mt19937_64 &random);

  /// Distinct moves from the program of `from`, in the order of their drawing.
  std::vector<Move> moves(const Choices &from, const MoveRequest &request,
                          std::mt19937_64 &random);
  /// `program`, with the knobs of each kernel but those of `keep` set by the
  /// cost model as carefully as in its pick.
  Outline refine(const Outline &program, ArrayRef<uint32_t> keep);

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

/// Of `values`, one for each kernel, those of kernels that do not run at load.
std::vector<double> keepRunKernels(const Candidate &candidate,
                                   ArrayRef<double> values);

/// Replaces the body of `region` with a copy of that of `scheduled`.
void adoptSchedule(RegionOp region, RegionOp scheduled);

} // namespace mlir::luminal

#endif
