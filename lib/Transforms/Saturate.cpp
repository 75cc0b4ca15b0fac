// The rule set, and the pass that applies it to each region.

#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/Passes.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "Luminal/Transforms/Stages.h"
#include "Rules/Precision.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::luminal;

static RewriteRules builtInRules() {
  RewriteRules rules;
  populateViewRules(rules);
  populateAlgebraRules(rules);
  populateRebaseRules(rules);
  populateSiblingRules(rules);
  populateLoopRules(rules);
  populateStoreRules(rules);
  return rules;
}

/// Never destroyed, since a plugin's code may be unloaded first.
static RewriteRules &rewriteRules() {
  static auto *rules = new RewriteRules(builtInRules());
  return *rules;
}

SmallVector<RuleInfo> luminal::listRules() {
  SmallVector<RuleInfo> all{kExcessPrecision, kUseReciprocal, kFoldScales};
  for (const auto &rule : rewriteRules())
    all.push_back(rule->info);
  using namespace permit;
  all.append({kInline,  kRecompute,     kTile,   kReorder,   kShareLoops,
              kThrough, kNarrow,        kUnroll, kVectorize, kParallelize,
              kThreads, kReduceThreads, kPad,    kMatrix,    kGroupMatrix,
              kSwizzle, kPipeline,      kBulk,   kPrefetch,  kPersist,
              kRestage, kAlign,         kStack,  kFetch,     kUpdate});
  return all;
}

const RewriteRule *luminal::findRewriteRule(StringRef name) {
  for (const auto &rule : rewriteRules())
    if (rule->info.name == name)
      return rule.get();
  return nullptr;
}

llvm::Error luminal::addRewriteRule(std::unique_ptr<RewriteRule> rule) {
  auto [name, statement] = rule->info;
  if (!llvm::Regex("^[a-z][a-z0-9-]*$").match(name))
    return llvm::createStringError(
        "a rule's name has only lower-case letters, digits and hyphens, "
        "and starts with a letter, unlike '" +
        name + "'");
  if (statement.empty() || statement.contains('\n'))
    return llvm::createStringError("the rule '" + name +
                                   "' needs a statement of one line");
  if (llvm::any_of(listRules(), [&](RuleInfo r) { return r.name == name; }))
    return llvm::createStringError("there is already a rule '" + name + "'");
  auto later = llvm::find_if(rewriteRules(), [&](const auto &other) {
    return other->stage > rule->stage;
  });
  rewriteRules().insert(later, std::move(rule));
  return llvm::Error::success();
}

llvm::Expected<RuleSet> RuleSet::without(ArrayRef<std::string> names) {
  auto known =
      llvm::map_to_vector(listRules(), [](RuleInfo r) { return r.name; });
  RuleSet rules;
  for (const std::string &name : names) {
    if (!llvm::is_contained(known, name))
      return llvm::createStringError("unknown rule '" + name +
                                     "'; the rules are " +
                                     llvm::join(known, ", "));
    rules.disabled.insert(name);
  }
  return rules;
}

/// Beside the products of fragments, a rounding or a division at each point
/// would take most of the time.
static bool hasFragments(const Target &target) {
  return target.gpu && target.gpu->fragmentDepth != 0;
}

static bool isSource(RegionOp region) {
  return !region.isScheduled() && !region.getEGraph();
}

void luminal::dropRoundings(RegionOp region, const RuleSet &rules,
                            const Target &target) {
  if (isSource(region) && hasFragments(target) &&
      rules.has(kExcessPrecision.name))
    keepExcessPrecision(region);
}

static void simplifyNarrowTerms(RegionOp region, const RuleSet &rules) {
  WidenedOps widened;
  if (rules.has(kExcessPrecision.name))
    widened = keepExcessPrecision(region);
  if (rules.has(kUseReciprocal.name))
    useReciprocals(region, widened);
  if (rules.has(kFoldScales.name))
    foldScales(region);
}

void luminal::saturate(RegionOp region, const RuleSet &rules,
                       SaturationLimits limits) {
  saturate(region, rules, Target(), limits);
}

void luminal::saturate(RegionOp region, const RuleSet &rules,
                       const Target &target, SaturationLimits limits) {
  if (!isSource(region))
    return;
  if (rules.has(permit::kMatrix.name))
    useDotProducts(region);
  SmallVector<Type, 2> factorTypes;
  if (hasFragments(target)) {
    simplifyNarrowTerms(region, rules);
    factorTypes.push_back(Float16Type::get(region.getContext()));
    if (target.gpu->bf16Fragments)
      factorTypes.push_back(BFloat16Type::get(region.getContext()));
  }
  TermGraph graph(region, factorTypes);
  std::map<RuleStage, Stage> stages;
  for (const auto &rule : rewriteRules())
    if (rules.has(rule->info.name))
      stages[rule->stage].push_back(
          {rule->info.name,
           [&](Operation *node, SmallVectorImpl<Value> &equal) {
             rule->rewrite(node, graph, equal);
           }});
  runStages(graph, llvm::to_vector(llvm::make_second_range(stages)), limits);
  region.setAxesAttr(AxesAttr::get(region.getContext(), graph.getAxes()));
}

namespace mlir::luminal {
#define GEN_PASS_DEF_SATURATEPASS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace mlir::luminal

namespace {

struct SaturatePass : luminal::impl::SaturatePassBase<SaturatePass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<RuleSet> rules = RuleSet::without(disabledRules);
    if (!rules) {
      emitError(getOperation().getLoc(), toString(rules.takeError()));
      return signalPassFailure();
    }
    const std::string &name = target.empty() ? device : target;
    llvm::Expected<Target> described =
        name.empty() ? Target() : Target::lookup(name);
    if (!described) {
      emitError(getOperation().getLoc(), toString(described.takeError()));
      return signalPassFailure();
    }
    for (RegionOp region : getOperation().getOps<RegionOp>())
      saturate(region, *rules, *described,
               {maxNodes, maxIterations, maxSeconds});
  }
};

} // namespace
