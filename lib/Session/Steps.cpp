// The choices are read from the kernel's own ops, so they stay true of a
// schedule that was edited.

#include "Luminal/Session/Steps.h"

#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/DerivationStep.h"
#include "Luminal/Transforms/Notation.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::luminal::session {
namespace {

class Choices {
public:
  Choices(KernelOp kernel, const DenseMap<Operation *, size_t> &numbers)
      : kernel(kernel), numbers(numbers), axes(kernel.getAxes().getAxes()) {
    for (Value input : kernel.getInputs())
      noteInput(input);
    for (auto [number, axis] : llvm::enumerate(axes))
      if (axis.sizes[0] > 1)
        note(permit::kTile.name,
             llvm::formatv("{0} = {1} in blocks of {2}", axisName(number),
                           axis.extent, axis.stride(0)));
    for (Operation &op : *kernel.getBody())
      noteOp(&op);
    if (kernel.getNarrowed())
      note(permit::kNarrow.name, permit::kNarrow.statement.str());
    if (kernel.getSharedLoops())
      note(permit::kShareLoops.name, permit::kShareLoops.statement.str());
    if (kernel.getGroupMatrix())
      note(permit::kGroupMatrix.name, permit::kGroupMatrix.statement.str());
    if (const RuleInfo &rule =
            kernel.getThreads() ? permit::kPrefetch : permit::kFetch;
        kernel.getPrefetched())
      note(rule.name, rule.statement.str());
    if (kernel.getPersistent())
      note(permit::kPersist.name, permit::kPersist.statement.str());
  }

  /// What each rule chose.
  std::map<std::string, std::vector<std::string>, std::less<>> lines;

private:
  void note(const Twine &rule, const std::string &line) {
    std::vector<std::string> &own = lines[rule.str()];
    if (!llvm::is_contained(own, line))
      own.push_back(line);
  }

  std::string nameOfTensor(Value tensor) const {
    auto number = numbers.find(tensor.getDefiningOp());
    return number == numbers.end() ? Notation::spellArgument(tensor).text
                                   : "kernel" + std::to_string(number->second);
  }

  Phrase spell(Value value, unsigned depth = 3) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return {nameOfTensor(kernel.getInputs()[argument.getArgNumber()])};
    Operation *op = value.getDefiningOp();
    if (isa<ContiguousOp>(op))
      return spell(op->getOperand(0), depth);
    if (depth == 0 &&
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TermType>))
      return {"..."};
    return Notation().spell(
        op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
          return spell(operand, depth ? depth - 1 : 0);
        }));
  }

  void noteInput(Value tensor) {
    auto producer = tensor.getDefiningOp<KernelOp>();
    if (!producer)
      return;
    if (producer.getAtLoad())
      note("store-constant",
           "reads " + nameOfTensor(tensor) + ", made at load");
    else if (!llvm::is_contained(
                 kernel->getParentOfType<RegionOp>().getYielded(), tensor))
      note("store-global", "reads " + nameOfTensor(tensor));
  }

  void noteMapping(TileDigit loop) {
    if (loop.mapping == Mapping::Serial || loop.mapping == Mapping::Dealt)
      return;
    std::string steps = llvm::formatv(
        "{0}.{1}, {2}", axisName(loop.digit.axis), loop.digit.level,
        countOf(axes[loop.digit.axis].steps(loop.digit.level), "step"));
    if (loop.mapping == Mapping::Cores)
      note(permit::kParallelize.name,
           steps + (kernel.getWorkgroup() ? " on workgroups" : " on cores"));
    else if (loop.isOnThreads())
      note(permit::kThreads.name,
           steps + " on threads along " + "xyz"[loop.dimension()]);
    else if (loop.mapping == Mapping::Matrix)
      note(permit::kMatrix.name, steps + " on the matrix unit");
    else if (loop.mapping == Mapping::Lanes)
      note(permit::kVectorize.name, steps + " on lanes");
    else
      note(permit::kUnroll.name, steps + " in registers");
  }

  void noteCopy(ContiguousOp tile) {
    std::string value = spell(tile.getInput()).text;
    if (tile.getSwizzled())
      note(permit::kSwizzle.name, "permutes the rows of " + value);
    if (std::optional<uint64_t> stages = tile.getStages())
      note(permit::kPipeline.name,
           "copies " + value + " in " +
               countOf(static_cast<int64_t>(*stages), "stage"));
    if (tile.getBulk())
      note(permit::kBulk.name, "the copy engine fetches " + value);
  }

  void noteOp(Operation *op) {
    // An attribute from elsewhere was never checked against the axes.
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (auto tile = dyn_cast<TileAttr>(attribute.getValue());
          tile && op->getInherentAttr(attribute.getName()))
        for (TileDigit loop : tile.getLoops())
          noteMapping(loop);
    if (auto store = dyn_cast<ContiguousOp>(op);
        store && store.getMemory() && store.getTile())
      note("store-" + stringifyMemory(store.getMemory() == Memory::Shared
                                          ? Memory::Cache
                                          : *store.getMemory()),
           "keeps " + Notation().spell(store.getTileAttr()) + " of " +
               spell(store.getInput()).text);
    if (auto tile = dyn_cast<ContiguousOp>(op))
      noteCopy(tile);
    if (auto store = dyn_cast<StoreOp>(op); store && store.getStaged())
      note(permit::kRestage.name, permit::kRestage.statement.str());
    if (ReduceOp reduce{op}; reduce && reduce.getThrough())
      note(permit::kThrough.name,
           spell(op->getResult(0), 2).text + " has no accumulators");
  }

  KernelOp kernel;
  const DenseMap<Operation *, size_t> &numbers;
  ArrayRef<Axis> axes;
};

Step describe(const DerivationStep &rewrite) {
  Step step{rewrite.rule, {rewrite.before, "=> " + rewrite.after}};
  for (auto [i, definition] : llvm::enumerate(rewrite.where))
    step.lines.push_back((i ? "      " : "where ") + definition);
  return step;
}

} // namespace

std::vector<Step> stepsOf(KernelOp kernel,
                          const DenseMap<Operation *, size_t> &numbers) {
  std::vector<Step> steps;
  if (ArrayAttr derivation = kernel.getDerivationAttr())
    for (auto entry : derivation.getAsRange<DictionaryAttr>())
      steps.push_back(describe(DerivationStep::fromAttribute(entry)));

  Choices choices(kernel, numbers);
  ArrayAttr used = kernel.getRulesAttr();
  for (RuleInfo rule : listRules()) {
    if (auto found = choices.lines.find(rule.name);
        found != choices.lines.end())
      steps.push_back({rule.name.str(), std::move(found->second)});
    else if (used && !findRewriteRule(rule.name) &&
             llvm::is_contained(used.getAsValueRange<StringAttr>(), rule.name))
      steps.push_back({rule.name.str(), {rule.statement.str()}});
  }
  return steps;
}

} // namespace mlir::luminal::session
