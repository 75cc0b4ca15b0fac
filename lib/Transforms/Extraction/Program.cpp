#include "Program.h"

#include "Derivation.h"
#include "Luminal/Transforms/Room.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/RuleRegistry.h"

using namespace mlir;
using namespace mlir::luminal;

const ScheduledKernel *Program::find(KernelRoot root) const {
  auto found = llvm::find_if(entries, [&](const Entry &entry) {
    return entry.root.term == root.term && entry.root.result == root.result;
  });
  return found == entries.end() ? nullptr : found->kernel.get();
}

static bool stillHolds(const ScheduledKernel &kernel, const Choices &choices) {
  return llvm::all_of(kernel.questions, [&](const Question &question) {
    auto found = choices.find(question.key);
    return found == choices.end() ? !question.given
                                  : question.given == found->second;
  });
}

Program Program::build(const RegionGraph &graph, Choices &choices,
                       const Program *earlier, const Answers::Dice *dice) {
  Program program;
  SmallVector<KernelRoot> waiting;
  bool isCircular = false;
  auto visit = [&](auto &self, KernelRoot root) -> void {
    if (isCircular || program.find(root))
      return;
    // One part of a stack may need a tensor that is made from another part.
    auto differs = [&](KernelRoot other) {
      return other.term != root.term || other.result != root.result;
    };
    for (KernelRoot open : ArrayRef(waiting).drop_while(differs)) {
      isCircular = true;
      if (!open.term->stack.empty())
        choices[choiceKey(Topic::Stack, open.term->stack.front()->number)] = 0;
    }
    if (isCircular)
      return;
    waiting.push_back(root);
    std::shared_ptr<const ScheduledKernel> kernel;
    if (const ScheduledKernel *old = earlier ? earlier->find(root) : nullptr;
        old && stillHolds(*old, choices))
      kernel = llvm::find_if(earlier->entries, [&](const Entry &entry) {
                 return entry.kernel.get() == old;
               })->kernel;
    else
      kernel = std::make_shared<ScheduledKernel>(
          buildKernel(graph, root, choices, dice));
    for (const KernelInput &input : kernel->inputs)
      if (const auto *term = std::get_if<const TermClass *>(&input))
        self(self, KernelRoot::of(**term));
    waiting.pop_back();
    program.seconds += kernel->seconds;
    program.entries.push_back({root, kernel});
  };
  for (StoreOp result : graph.results)
    visit(visit, {&graph.classOf(result.getInput()), result});
  if (isCircular)
    return build(graph, choices, earlier, dice);
  return program;
}

llvm::hash_code Program::fingerprint() const {
  llvm::hash_code hash(0);
  for (const Entry &entry : entries) {
    KernelOp kernel = entry.kernel->op.get();
    hash = llvm::hash_combine(hash, kernel->hashProperties());
    for (Operation &op : kernel.getBody()->without_terminator())
      hash = llvm::hash_combine(hash, op.getName(), op.hashProperties(),
                                op.getResult(0).getType());
  }
  return hash;
}

/// The importer names each location after the op that it came from.
static ArrayAttr sourcesOf(KernelOp kernel) {
  llvm::SetVector<Attribute> names;
  for (Operation &op : *kernel.getBody())
    if (op.hasTrait<Pointwise>() || op.hasTrait<Reduction>() ||
        isa<StoreOp>(op))
      if (auto named = op.getLoc()->findInstanceOf<NameLoc>())
        names.insert(named.getName());
  return names.empty()
             ? nullptr
             : ArrayAttr::get(kernel.getContext(), names.getArrayRef());
}

static void recordRules(KernelOp kernel, std::set<StringRef> rules,
                        ArrayRef<DerivationStep> derivation) {
  Builder b(kernel.getContext());
  // Each form of rebasing makes terms that other rules make too, so only the
  // derivation tells which form was needed.
  std::erase_if(rules, [](StringRef name) {
    const RewriteRule *rule = findRewriteRule(name);
    return rule && rule->stage == RuleStage::Rebase;
  });
  SmallVector<Attribute> steps;
  for (const DerivationStep &step : derivation) {
    rules.insert(step.rule);
    steps.push_back(step.toAttribute(b.getContext()));
  }
  if (!rules.empty())
    kernel.setRulesAttr(b.getStrArrayAttr(llvm::to_vector(rules)));
  if (!steps.empty())
    kernel.setDerivationAttr(b.getArrayAttr(steps));
}

Candidate Program::assemble(const RegionGraph &graph, Choices choices) const {
  RegionOp source = graph.region;
  OpBuilder b(source.getContext());
  Candidate candidate{std::move(choices),
                      RegionOp::create(b, source.getLoc(), source.getSymName(),
                                       AxesAttr::get(b.getContext(), {}),
                                       source.getConstants(),
                                       source.getUpdates()),
                      {},
                      seconds};
  if (Attribute room = source->getAttr(kRoomAttr))
    candidate.region.get()->setAttr(kRoomAttr, room);
  Block *body = b.createBlock(&candidate.region->getBodyRegion());
  for (BlockArgument argument : source.getBody()->getArguments())
    body->addArgument(argument.getType(), argument.getLoc());

  std::vector<std::pair<KernelInput, Value>> tensors;
  auto place = [&](auto &self, const ScheduledKernel &kernel) -> Value {
    SmallVector<Value> inputs;
    for (const KernelInput &input : kernel.inputs) {
      auto known =
          llvm::find_if(tensors, [&](auto &t) { return t.first == input; });
      if (const auto *position = std::get_if<unsigned>(&input)) {
        inputs.push_back(body->getArgument(*position));
      } else if (known != tensors.end()) {
        inputs.push_back(known->second);
      } else {
        inputs.push_back(
            self(self, buildPacking(graph, std::get<Packing>(input))));
        tensors.emplace_back(input, inputs.back());
      }
    }
    auto op = cast<KernelOp>(b.clone(*kernel.op.get()));
    op->setOperands(inputs);
    if (!op.getAtLoad())
      recordRules(op, kernel.rules, derive(graph, *this, kernel));
    op.setSourcesAttr(sourcesOf(op));
    candidate.kernelSeconds.push_back(kernel.seconds);
    candidate.scratchBytes =
        std::max(candidate.scratchBytes, kernel.scratchBytes);
    return op;
  };

  DenseMap<Operation *, Value> results;
  for (const Entry &entry : entries) {
    Value tensor = place(place, *entry.kernel);
    results[entry.root.result] = tensor;
    if (entry.root.result == entry.root.term->result)
      tensors.emplace_back(entry.root.term, tensor);
  }
  YieldOp::create(b, source.getLoc(),
                  llvm::map_to_vector(graph.results, [&](StoreOp result) {
                    return results.at(result);
                  }));
  return candidate;
}
