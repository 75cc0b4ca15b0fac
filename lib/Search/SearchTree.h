// The programs that a tree search has tried, and what became of them.

#ifndef LUMINAL_SEARCH_SEARCHTREE_H
#define LUMINAL_SEARCH_SEARCHTREE_H

#include "Luminal/Transforms/Extractor.h"

namespace mlir::luminal {

/// What turns one set of choices into another. No value erases an answer.
using Change = std::map<std::string, std::optional<int64_t>>;

Change findChange(const Choices &from, const Choices &to);
void applyChange(const Change &change, Choices &choices);

/// Each node is a whole program, and each edge a move. Structures are the top
/// level, starts lie below a structure, and knobs below anything.
class SearchTree {
public:
  /// In place of a node's position.
  static constexpr int64_t kNone = -1;
  /// The score of a program that did not pass.
  static constexpr double kFailed = 1e9;

  struct Node {
    int64_t parent = kNone;
    /// The program that the move was made from: the parent or, for a structure
    /// or a start, the best of its kind at that time.
    int64_t base = kNone;
    MoveLevel level = MoveLevel::Structure;
    Change change;
    /// `Move::id`, and a hash of the scheduled region.
    uint32_t move = 0, program = 0;
    /// `Outline::kernels`, and the seconds of each: measured if that is known.
    std::vector<uint32_t> kernels;
    std::vector<double> kernelSeconds;
    /// About its measured seconds, or 0 until it has been measured.
    double score = 0;

    bool isMeasured() const { return score > 0; }
    bool passed() const { return isMeasured() && score < kFailed; }
  };

  /// What is backed up from a node and all below it.
  struct Summary {
    std::vector<int64_t> children;
    int64_t visits = 1;
    /// The node with the lowest score. Noise is rare next to the differences
    /// between programs, and only the best is kept, so a mean would mislead.
    int64_t best = kNone;
  };

  /// Anything but what `print` wrote gives an empty tree.
  static SearchTree parse(StringRef text);
  /// Leaves out the last nodes if they are not measured yet.
  std::string print() const;

  int64_t size() const { return std::ssize(nodes); }
  const Node &operator[](int64_t position) const { return nodes[position]; }
  /// Of the whole tree for `kNone`.
  const Summary &below(int64_t position) const {
    return summaries[position + 1];
  }
  Choices getChoices(int64_t position) const;
  /// The latest program that both were made from, or `kNone`.
  int64_t findCommonBase(int64_t a, int64_t b) const;
  /// The part of a node's time that lies in kernels which `other` lacks.
  double getOwnShare(int64_t position, int64_t other) const;

  int64_t add(Node node);
  void setScore(int64_t position, double score,
                std::vector<double> kernelSeconds);
  /// Multiplies all times, as when the machine is now faster or slower.
  void rescale(double factor);

private:
  void backUp(int64_t position);

  /// A node comes after its parent and its base.
  std::vector<Node> nodes;
  std::vector<Summary> summaries{Summary{.visits = 0}};
};

} // namespace mlir::luminal

#endif
