#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_ANSWERS_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_ANSWERS_H

#include "Luminal/Transforms/Extractor.h"

namespace mlir::luminal {

/// What a question decides. Those up to `Chunk` hold for a whole region, and
/// the rest for one kernel.
enum class Topic : uint8_t {
  /// Whether a class has a kernel of its own.
  Global,
  /// Which axis of a class lies innermost in global memory.
  Layout,
  /// The `Form` of a family of reductions.
  Form,
  /// Whether a class takes its node of less work.
  Shortcut,
  /// Whether a family's partial results are stored by one kernel.
  Stack,
  /// How many points of an axis make one stored partial result.
  Chunk,
  /// Which node computes a class.
  Node,
  /// The size of an axis's last digit: unrolled steps, or if negative, vectors.
  Flat,
  /// The size of an axis's middle digit.
  Block,
  /// Where an axis stands among the first digits, and among the later ones.
  OuterOrder,
  InnerOrder,
  /// How many of the outermost loops are dealt to cores.
  Cores,
  ShareLoops,
  /// Whether a class made of constants is stored at load.
  Pack,
  /// Inside which loop a class is stored, and whether one user leaves that.
  Store,
  Leave,
  /// Inside which loop a reduction keeps its accumulators.
  Accumulate,
  Through,
  /// On a GPU: the dimension of the workgroup that an axis lies on, from 1.
  /// `Flat` then counts the steps of each thread.
  Threads,
  /// A dimension's threads, its lanes and its run.
  Group,
  Lanes,
  Run,
  /// Whether tiles that several threads read go through shared memory, as a
  /// rule and for one class.
  Stage,
  Share,
  /// The gap after each row of a shared tile.
  Pad,
  /// Which shape of the matrix unit is used, from 1.
  Matrix,
  /// Whether products lie in fragments: see `kNoFragments`. The next seven then
  /// stand in for `Flat` and the questions about threads.
  Fragments,
  /// Which axis pairs with the common one, where a factor has several.
  Pair,
  /// Whether the axis that the products have in common gives their columns.
  Transpose,
  /// The subgroups along the rows, and along the columns.
  Down,
  Across,
  /// The size of the last digit of each such axis, counted from 0.
  Rows,
  Columns,
  Depth,
  /// Whether a class is a left factor in registers.
  Held,
  Swizzle,
  /// The buffers of a tile that is copied in the background, or 0.
  Stages,
  Bulk,
  Prefetch,
  Persist,
  /// Whether the result is stored through shared memory.
  Restage,
};

/// The answers to `Topic::Fragments`.
constexpr int64_t kNoFragments = 0, kFragments = 1, kGroupFragments = 2;

StringRef topicName(Topic topic);
bool isTopicName(StringRef name);

using Options = SmallVector<int64_t, 8>;

/// No option has this value, so it takes the default.
constexpr int64_t kDefaultAnswer = INT32_MAX;

struct Question {
  Topic topic;
  /// The class or the axis that it is about.
  unsigned subject;
  std::string key;
  Options options;
  int64_t answer;
  /// What the choices held under the key, if anything.
  std::optional<int64_t> given;

  bool isRegionWide() const { return topic <= Topic::Chunk; }
};

/// A question that had only one option.
using Settled = std::tuple<Topic, unsigned, int64_t>;

/// The key of a question in `Choices`.
std::string choiceKey(Topic topic, unsigned subject, unsigned kernel = 0);

/// Answers the questions of one kernel from `Choices`, and remembers them.
class Answers {
public:
  /// Draws missing answers: each is random with probability `boldness`.
  struct Dice {
    std::mt19937_64 &engine;
    double boldness;
  };

  Answers(Choices &choices, unsigned kernel, const Dice *dice)
      : choices(choices), kernel(kernel), dice(dice) {}

  /// The first option is the default.
  int64_t ask(Topic topic, unsigned subject, const Options &options);
  bool askWhether(Topic topic, unsigned subject, bool byDefault) {
    return ask(topic, subject, {byDefault, !byDefault});
  }

  std::vector<Question> questions;
  std::vector<Settled> settled;

private:
  Choices &choices;
  unsigned kernel;
  const Dice *dice;
  llvm::SmallDenseMap<std::pair<unsigned, unsigned>, unsigned, 64> asked;
};

/// A number below `count`, the same with every standard library.
inline size_t draw(std::mt19937_64 &engine, size_t count) {
  return engine() % count;
}

/// A number in [0, 1).
inline double drawFraction(std::mt19937_64 &engine) {
  return static_cast<double>(engine() >> 11) * 0x1p-53;
}

} // namespace mlir::luminal

#endif
