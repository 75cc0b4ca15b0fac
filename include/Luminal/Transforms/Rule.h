// What a rewrite rule is, and what it may ask of a region's e-graph.

#ifndef LUMINAL_TRANSFORMS_RULE_H
#define LUMINAL_TRANSFORMS_RULE_H

#include "Luminal/EGraph/EGraph.h"
#include "Luminal/Transforms/Rules.h"

namespace mlir::luminal {

/// An e-graph of terms, with the axes of its region.
class TermGraph : public EGraph {
public:
  /// `factorTypes` are the 16-bit types that the target's fragments multiply.
  explicit TermGraph(RegionOp region, ArrayRef<Type> factorTypes = {});

  ArrayRef<Axis> getAxes() const { return axes; }
  /// Another axis of the same extent, always the same one, if there is room.
  std::optional<unsigned> twin(unsigned axis);
  /// A new axis, the same one for the same arguments, if there is room.
  std::optional<unsigned> axisFor(Value owner, int64_t extent);
  /// The one spelling of a class that rules look through: its oldest node that
  /// computes, or null if it has only views.
  Operation *definition(Value eclass);
  /// If the class is made from the region's constants by pointwise ops alone,
  /// the bytes of those constants.
  std::optional<double> constantBytes(Value eclass);
  /// Whether the factors of a product should stay in `element`.
  bool keepsFactorsIn(Type element) const {
    return llvm::is_contained(factorTypes, element);
  }

private:
  RegionOp region;
  SmallVector<Axis> axes;
  DenseMap<unsigned, unsigned> twins;
  DenseMap<std::pair<Value, int64_t>, unsigned> addedAxes;
  DenseMap<Value, std::optional<double>> constants;
  SmallVector<Type, 2> factorTypes;
};

/// Rules run stage by stage, in this order.
enum class RuleStage : uint8_t {
  Views,
  Algebra,
  Rebase,
  Siblings,
  Loops,
  Global,
  Constant,
  Local
};

class RewriteRule {
public:
  RewriteRule(RuleInfo info, RuleStage stage) : info(info), stage(stage) {}
  virtual ~RewriteRule() = default;
  /// Appends classes that are equal to `node`.
  virtual void rewrite(Operation *node, TermGraph &graph,
                       SmallVectorImpl<Value> &equal) const = 0;

  RuleInfo info;
  RuleStage stage;
};

/// A rule on nodes of type `Op`. `Derived` has a `name`, a `statement`, a
/// `runsIn` stage and `apply(Op, TermGraph &, SmallVectorImpl<Value> &equal)`.
template <typename Derived, typename Op>
struct Rule : RewriteRule {
  Rule() : RewriteRule({Derived::name, Derived::statement}, Derived::runsIn) {}

  void rewrite(Operation *node, TermGraph &graph,
               SmallVectorImpl<Value> &equal) const final {
    if constexpr (std::is_same_v<Op, Operation *>) {
      Derived::apply(node, graph, equal);
    } else if constexpr (std::is_same_v<Op, ReduceOp>) {
      if (ReduceOp reduce{node})
        Derived::apply(reduce, graph, equal);
    } else if (auto op = dyn_cast<Op>(node)) {
      Derived::apply(op, graph, equal);
    }
  }
};

using RewriteRules = std::vector<std::unique_ptr<RewriteRule>>;

void populateViewRules(RewriteRules &rules);
void populateAlgebraRules(RewriteRules &rules);
void populateRebaseRules(RewriteRules &rules);
void populateSiblingRules(RewriteRules &rules);
void populateLoopRules(RewriteRules &rules);
void populateStoreRules(RewriteRules &rules);

/// Rules that rewrite nothing: each permits a choice in extraction.
namespace permit {
constexpr RuleInfo kInline{
    "inline", "A value is computed where it is used instead of being stored."};
constexpr RuleInfo kRecompute{
    "recompute", "An inlined value is computed again for each further use."};
constexpr RuleInfo kTile{"tile", "An axis is walked in blocks."};
constexpr RuleInfo kReorder{
    "reorder", "Loops, and the axes of a stored value, take any order."};
constexpr RuleInfo kShareLoops{
    "share-loops", "Independent reductions over one digit run in one loop."};
constexpr RuleInfo kThrough{
    "accumulate-through",
    "A reduction adds straight into the like reduction that uses it."};
constexpr RuleInfo kNarrow{"narrow-loops",
                           "A loop skips the steps at which a test of indices "
                           "masks all that it adds."};
constexpr RuleInfo kUpdate{"update-in-place",
                           "A result that takes the place of an argument is "
                           "written only where it may differ."};
constexpr RuleInfo kUnroll{
    "unroll", "The last digit of an axis is spread over registers."};
constexpr RuleInfo kVectorize{
    "vectorize", "The last digit of an axis is spread over vector lanes."};
constexpr RuleInfo kParallelize{
    "parallelize", "The outermost loops of a kernel are spread over cores."};
constexpr RuleInfo kFetch{
    "prefetch-lines",
    "What a loop will read or write is fetched into cache ahead of it."};
constexpr RuleInfo kThreads{
    "map-threads",
    "The last digit of an axis is spread over a workgroup's threads."};
constexpr RuleInfo kReduceThreads{
    "reduce-across-threads",
    "Threads reduce a part each, and then combine their results."};
constexpr RuleInfo kPad{
    "pad-shared",
    "A tile in shared memory has gaps that spread its rows over the banks."};
constexpr RuleInfo kMatrix{
    "matrix-unit",
    "A tile of sums of products is computed by the matrix unit."};
constexpr RuleInfo kGroupMatrix{"group-matrix",
                                "Several subgroups use the matrix unit "
                                "together, straight from shared memory."};
constexpr RuleInfo kSwizzle{"swizzle-shared",
                            "A tile in shared memory has its rows permuted, so "
                            "that a column lies in different banks."};
constexpr RuleInfo kPipeline{"pipeline-copies",
                             "A tile is copied to shared memory in the "
                             "background, some steps ahead of its use."};
constexpr RuleInfo kBulk{
    "bulk-copy",
    "The copy engine fetches a whole tile, in place of the threads."};
constexpr RuleInfo kPrefetch{"prefetch-fragments",
                             "The factors of the matrix unit are read from "
                             "shared memory one step ahead."};
constexpr RuleInfo kPersist{"persist-workgroups",
                            "A workgroup stays on its core and takes one tile "
                            "of the result after another."};
constexpr RuleInfo kRestage{"stage-store",
                            "Fragments pass through shared memory, so that "
                            "each lane stores a whole vector."};
constexpr RuleInfo kAlign{"align-rows",
                          "A copy of a tensor has zeros after each row, so "
                          "that all rows start at whole vectors."};
constexpr RuleInfo kStack{"stack-partials",
                          "The partial results of several reductions are "
                          "stored by one kernel, in one tensor."};
} // namespace permit

} // namespace mlir::luminal

#endif
