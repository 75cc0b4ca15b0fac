// Walks down from a kernel's root with the loops that are open at each use, and
// decides there whether a value is inlined or stored, and inside which loop.

#include "KernelBuilder.h"

#include "../Subscripts.h"

#include "Luminal/Transforms/Rule.h"
#include "Path.h"

using namespace mlir;
using namespace mlir::luminal;
using Step = KernelPlan::Step;

namespace {

/// Answers that place a value. Any other is `kInsideLoop` plus a digit's
/// number.
constexpr int64_t kInline = -1, kTop = 0, kInsideLoop = 1;

class KernelBuilder {
public:
  KernelBuilder(const RegionGraph &graph, Answers &answers, KernelPlan &plan,
                const Tiling &tiling, ScheduledKernel &kernel)
      : graph(graph), answers(answers), plan(plan), tiling(tiling),
        kernel(kernel), b(RegionOp(graph.region).getContext()) {}

  void build(const Layout &output, const Tile &tile, bool atLoad);

private:
  bool permits(const RuleInfo &rule) const {
    return graph.rules.has(rule.name);
  }
  void note(Operation *node);
  void note(ArrayRef<TileDigit> tile);
  Type typeOf(const TermClass &term) const;
  Value argument(const KernelInput &input, Type type);
  Value load(const Step &step, const KernelInput &input, Type type,
             ArrayRef<AffineExpr> subscripts, ValueRange symbols);

  Value use(const Step &step, const Step *user, const Path &loops);
  Value packed(const Step &step, const Path &loops);
  DigitSet transposedDigits(const Step &step, const Path &loops);
  Value stored(const Step &step, const Step *user, const Path &loops);
  size_t place(Topic topic, const Step &step, const Path &loops,
               std::optional<size_t> usual);
  Value compute(const Step &step, const Path &loops);
  Value reduce(const Step &step, const Path &loops);
  Value run(const Step &step, const Path &loops);
  Value copy(const Step &step, ValueRange operands,
             function_ref<void(Operation *)> adjust);

  const RegionGraph &graph;
  Answers &answers;
  KernelPlan &plan;
  const Tiling &tiling;
  ScheduledKernel &kernel;
  OpBuilder b;
  bool atLoad = false;
  /// How many reductions enclose the value at hand.
  unsigned reducing = 0;
  std::map<std::pair<const Step *, Path>, Value> computed, reductions;
  DenseMap<Operation *, Value, NodeInfo> terms;

  /// The op, or an equal one that is there already.
  Value unique(Operation *op) {
    auto [entry, isNew] = terms.try_emplace(op, op->getResult(0));
    if (!isNew)
      op->erase();
    return entry->second;
  }
};

} // namespace

static Layout layoutOf(const Packing &packing) {
  Layout layout;
  SmallVector<int64_t> shape;
  MLIRContext *context = packing.term->element.getContext();
  for (auto [loop, axis] : llvm::zip(packing.digits, packing.sizes)) {
    auto [number, level] = loop.digit;
    AffineExpr position = getAffineDimExpr(number, context);
    if (level > 0 && axis.stride(level - 1) < axis.extent)
      position = position % axis.stride(level - 1);
    layout.subscripts.push_back(position.floorDiv(axis.stride(level)));
    shape.push_back(axis.steps(level));
  }
  layout.type = RankedTensorType::get(shape, packing.term->element);
  return layout;
}

void KernelBuilder::note(Operation *node) {
  if (auto rule = node->getDiscardableAttr(kRuleAttr))
    if (auto name = dyn_cast<StringAttr>(rule))
      kernel.rules.insert(name.getValue());
}

void KernelBuilder::note(ArrayRef<TileDigit> tile) {
  if (hasLanes(tile))
    kernel.onLanes.insert(tile.back().digit);
  for (TileDigit loop : tile)
    if (loop.mapping != Mapping::Serial)
      kernel.rules.insert(
          loop.mapping == Mapping::Cores   ? permit::kParallelize.name
          : loop.mapping == Mapping::Lanes ? permit::kVectorize.name
                                           : permit::kUnroll.name);
}

Type KernelBuilder::typeOf(const TermClass &term) const {
  return TermType::get(term.element, tiling.renumber(term.digits));
}

Value KernelBuilder::argument(const KernelInput &input, Type type) {
  Block *body = kernel.op->getBody();
  if (auto *found = llvm::find(kernel.inputs, input);
      found != kernel.inputs.end())
    return body->getArgument(found - kernel.inputs.begin());
  kernel.inputs.push_back(input);
  return body->addArgument(type, b.getUnknownLoc());
}

Value KernelBuilder::load(const Step &step, const KernelInput &input, Type type,
                          ArrayRef<AffineExpr> subscripts, ValueRange symbols) {
  return unique(LoadOp::create(
      b, b.getUnknownLoc(), typeOf(*step.term), argument(input, type),
      tiling.renumber(b.getContext(), subscripts), symbols));
}

/// How many of `loops` stay outside the value; all and one more for inline.
size_t KernelBuilder::place(Topic topic, const Step &step, const Path &loops,
                            std::optional<size_t> usual) {
  // A reduction cannot hold earlier digits of its own axis.
  size_t least = 0, most = deepestHome(loops);
  if (topic == Topic::Accumulate)
    for (auto [i, open] : llvm::enumerate(loops))
      if (!open.hidden && open.loop.digit.axis == ReduceOp(step.node).getAxis())
        least = i + 1;
  auto answerFor = [&](size_t kept) -> int64_t {
    while (kept && loops[kept - 1].hidden)
      --kept;
    if (!kept)
      return kTop;
    auto [axis, level] = loops[kept - 1].loop.digit;
    return kInsideLoop + axis * kDigits + level;
  };
  Options options{usual ? answerFor(std::min(*usual, most)) : kInline};
  auto offer = [&](int64_t answer) {
    if (!llvm::is_contained(options, answer))
      options.push_back(answer);
  };
  if (topic == Topic::Store)
    offer(kInline);
  for (size_t kept = least; kept <= most; ++kept)
    if (topic == Topic::Accumulate || kept < loops.size())
      offer(answerFor(kept));

  int64_t answer = answers.ask(topic, step.term->number, options);
  size_t kept = 0;
  while (kept <= loops.size() && answerFor(kept) != answer)
    ++kept;
  return kept;
}

/// Arithmetic on indices is quicker to repeat than to read, and narrowing has
/// to see it.
static bool isCheapMask(const Step &step) {
  return step.readsNothing && step.weight < KernelPlan::kHeavy;
}

Value KernelBuilder::packed(const Step &step, const Path &loops) {
  Operation *offer = step.term->offer(Memory::Constant);
  if (atLoad || !offer || !step.isConstant || step.term->partialAxis())
    return {};
  bool inVectors =
      !loops.empty() && loops.back().loop.mapping == Mapping::Lanes;
  bool usual =
      !isCheapMask(step) &&
      (!isLeaf(step.node) || (reducing && step.term->digits.axes().size() > 1 &&
                              (inVectors || repeats(loops))));
  if (!answers.askWhether(Topic::Pack, step.term->number, usual))
    return {};
  note(offer);
  Packing packing{step.term, tileAfter(loops, 0), {}};
  for (TileDigit &loop : packing.digits) {
    loop.mapping = Mapping::Serial;
    packing.sizes.push_back(tiling.axis(loop.digit.axis));
  }
  Layout layout = layoutOf(packing);
  return load(step, packing, layout.type, layout.subscripts, {});
}

/// If `step` reads memory against the grain of the lanes, the digits along
/// which that memory is contiguous.
DigitSet KernelBuilder::transposedDigits(const Step &step, const Path &loops) {
  SmallVector<AffineExpr> subscripts = plan.subscriptsOf(step);
  if (subscripts.empty() || loops.back().loop.mapping != Mapping::Lanes)
    return {};
  DigitSet grain = DigitSet::of(subscripts.back());
  return grain.contains(loops.back().loop.digit) ? DigitSet() : grain;
}

/// By default a value is stored if it would be computed again, in the innermost
/// loop where that repeats no work. So is a load that vectors reread in a sum,
/// and a block of a transposed load.
Value KernelBuilder::stored(const Step &step, const Step *user,
                            const Path &loops) {
  const TermClass &term = *step.term;
  if (atLoad || loops.empty() ||
      (!term.offer(Memory::Cache) && !term.offer(Memory::Register)))
    return {};
  size_t fit = countUntil(loops, [&](OpenLoop open) {
    return open.hidden ||
           (step.sharedAcross && step.sharedAcross->contains(open.loop.digit));
  });
  // What the loops of one step share is stored once for that step.
  if (size_t inStep = countThrough(loops, plan.running);
      inStep && step.sharedAcross)
    fit = std::min(fit, inStep);
  Tile rest = tileAfter(loops, std::min(fit, deepestHome(loops)));
  bool usual = false;
  if (step.runs() || plan.walksSteps(step) ||
      (isCheapMask(step) && !onlyFlat(rest)))
    usual = false;
  else if (step.stored || isLeaf(step.node))
    usual =
        reducing && repeats(loops) && hasLanes(rest) && !onlyFlat(rest) && fit;
  else if (step.reduces())
    usual = (step.sharedAcross || repeats(loops)) && !onlyFlat(rest);
  else
    usual = step.sharedAcross || repeats(loops);

  DigitSet grain = transposedDigits(step, loops);
  auto isBlock = [](OpenLoop open) { return open.loop.digit.level == 1; };
  if (!usual && llvm::any_of(loops, [&](OpenLoop open) {
        return isBlock(open) && !open.hidden && grain.contains(open.loop.digit);
      })) {
    usual = true;
    fit = countUntil(loops, isBlock);
  }

  size_t kept = place(Topic::Store, step, loops,
                      usual ? std::optional(fit) : std::nullopt);
  if (kept >= loops.size() ||
      (user && step.users.size() > 1 &&
       answers.askWhether(
           Topic::Leave,
           term.number + user->term->number * graph.classes.size(), false)))
    return {};

  Tile tile = tileAfter(loops, kept);
  if (step.users.size() > 1 || step.sharedAcross)
    tile = tiling.order(digitsIn(tile));
  // Each line of a transposed load is used up before the next is fetched.
  std::ranges::stable_partition(
      tile, [&](TileDigit loop) { return !grain.contains(loop.digit); });
  tiling.mapToRegisters(tile);
  Operation *offer = onlyFlat(tile) ? term.offer(Memory::Register) : nullptr;
  offer = offer ? offer : term.offer(Memory::Cache);
  if (!offer)
    return {};

  Path inner = extended(Path(loops.begin(), loops.begin() + kept), tile);
  Value input = compute(step, inner);
  note(offer);
  note(tile);
  return unique(ContiguousOp::create(
      b, input.getLoc(), input, tiling.tileAttr(b.getContext(), tile),
      cast<ContiguousOp>(offer).getMemoryAttr()));
}

Value KernelBuilder::use(const Step &step, const Step *user,
                         const Path &around) {
  Path loops = visible(around, step.term->digits);
  if (user && step.node && !isa<ConstantOp, IndexOp>(step.node))
    if (Value value = packed(step, loops))
      return value;
  if (Value value = stored(step, user, loops))
    return value;
  if (user && step.node && !isLeaf(step.node) && !atLoad &&
      permits(permit::kInline)) {
    kernel.rules.insert(permit::kInline.name);
    if (repeats(loops) && permits(permit::kRecompute))
      kernel.rules.insert(permit::kRecompute.name);
  }
  return compute(step, loops);
}

Value KernelBuilder::compute(const Step &step, const Path &loops) {
  if (auto known = computed.find({&step, loops}); known != computed.end())
    return known->second;
  if (step.reduces())
    return computed[{&step, loops}] = reduce(step, loops);
  if (step.runs())
    return computed[{&step, loops}] = run(step, loops);

  SmallVector<Value, 3> operands;
  for (const Step *operand : step.operands)
    operands.push_back(use(*operand, &step, loops));
  Value value;
  if (step.node)
    note(step.node);
  if (step.stored) {
    if (Operation *offer = step.stored->offer(Memory::Global);
        offer && !step.stored->result)
      note(offer);
    Layout layout = plan.layoutOf(*step.stored);
    Subscripts at{layout.subscripts};
    if (auto view = dyn_cast_or_null<ReindexOp>(step.node))
      at = at.substitute(view.getSubstitution(), operands, graph.axes);
    value = load(step, step.stored, layout.type, at.indices, at.symbols);
  } else if (auto leaf = dyn_cast<LoadOp>(step.node)) {
    auto source = cast<BlockArgument>(leaf.getSource());
    value = load(step, source.getArgNumber(), source.getType(),
                 leaf.getSubscripts().getResults(), operands);
  } else if (isa<ContiguousOp>(step.node)) {
    value = operands.front();
  } else {
    value = copy(step, operands, [&](Operation *op) {
      if (auto index = dyn_cast<IndexOp>(op))
        index.setSubscripts(tiling.renumber(
            b.getContext(), index.getSubscripts().getResults()));
      else if (auto stretch = dyn_cast<StretchOp>(op))
        stretch.setOverAttr(
            tiling.tileAttr(b.getContext(), stretch.getOver().getLoops()));
    });
  }
  return computed[{&step, loops}] = value;
}

/// The step's node as a term of the kernel.
Value KernelBuilder::copy(const Step &step, ValueRange operands,
                          function_ref<void(Operation *)> adjust) {
  Operation *op = b.clone(*step.node);
  op->setDiscardableAttrs(b.getDictionaryAttr({}));
  op->setOperands(operands);
  op->getResult(0).setType(typeOf(*step.term));
  adjust(op);
  return unique(op);
}

/// A scan or a `previous` holds every digit inside the loop of its steps.
Value KernelBuilder::run(const Step &step, const Path &loops) {
  auto over = step.node->getAttrOfType<TileAttr>("over");
  size_t kept = countThrough(loops, over.getDigits());
  Tile tile = kept ? tiling.order(digitsIn(tileAfter(loops, kept))) : Tile();
  Path inner =
      kept ? extended(Path(loops.begin(), loops.begin() + kept), tile) : loops;
  auto operands = llvm::map_to_vector(step.operands, [&](const Step *operand) {
    return use(*operand, &step, inner);
  });
  note(step.node);
  note(tile);
  return copy(step, operands, [&](Operation *made) {
    TypeSwitch<Operation *>(made).Case<ScanOp, PreviousOp>([&](auto op) {
      op.setOverAttr(tiling.tileAttr(b.getContext(), over.getLoops()));
      if (!tile.empty())
        op.setTileAttr(tiling.tileAttr(b.getContext(), tile));
      op.setMemory(onlyFlat(tile) ? Memory::Register : Memory::Cache);
    });
  });
}

Value KernelBuilder::reduce(const Step &step, const Path &loops) {
  // The reductions of one walk share its loop if they have the same home.
  size_t usual = loops.size();
  if (plan.walksSteps(step)) {
    DigitSet common = plan.common.lookup(ReduceOp(step.node).getAxis());
    usual = countUntil(loops, [&](OpenLoop open) {
      return open.loop.digit.level > 0 || !common.contains(open.loop.digit);
    });
  }
  size_t kept = place(Topic::Accumulate, step, loops, usual);
  DigitSet held = digitsIn(tileAfter(loops, kept));
  Tile tile = tiling.order(held);
  Path inner(loops.begin(), loops.begin() + kept);
  if (auto known = reductions.find({&step, inner}); known != reductions.end())
    return known->second;
  Value &result = reductions[{&step, inner}];
  for (unsigned axis : step.term->digits.axes())
    if (!llvm::is_contained(kernel.heldAxes, axis))
      kernel.heldAxes.push_back(axis);

  // The reductions that add into this one's tile. Those of one axis were split
  // in order to have accumulators of their own.
  SmallVector<const Step *> chain{&step};
  while (permits(permit::kThrough) && step.operands.size() == 1) {
    const Step &below = *chain.back()->operands.front();
    if (!below.reduces() || below.operands.size() > 1 ||
        below.node->getName() != step.node->getName() ||
        held.depth(ReduceOp(below.node).getAxis()) ||
        !answers.askWhether(Topic::Through, below.term->number,
                            ReduceOp(below.node).getAxis() !=
                                    ReduceOp(chain.back()->node).getAxis() &&
                                below.users.size() == 1))
      break;
    chain.push_back(&below);
    kernel.rules.insert(permit::kThrough.name);
  }

  SmallVector<Tile> overs;
  for (const Step *link : chain) {
    Tile &over = overs.emplace_back(ReduceOp(link->node).getOver().getLoops());
    if (link == chain.back() && onlyFlat(tile))
      tiling.mapToRegisters(over, !hasLanes(tile));
    for (TileDigit &loop : over) {
      // A digit of the operand's is this reduction's from here on.
      for (OpenLoop &open : inner)
        open.hidden |= open.loop.digit == loop.digit;
      if (tiling.axis(loop.digit.axis).steps(loop.digit.level) > 1)
        inner.push_back({loop});
      else
        loop.mapping = Mapping::Serial;
    }
    note(over);
    note(link->node);
  }
  note(tile);

  ++reducing;
  auto operands =
      llvm::map_to_vector(chain.back()->operands, [&](const Step *operand) {
        return use(*operand, chain.back(), extended(inner, tile));
      });
  --reducing;
  for (auto [link, over] : llvm::reverse(llvm::zip(chain, overs))) {
    TileAttr digits = tiling.tileAttr(b.getContext(), over);
    bool through = link != &step;
    auto schedule = [&](auto op) {
      op.setOverAttr(digits);
      op.setThrough(through);
      if (!through && !tile.empty())
        op.setTileAttr(tiling.tileAttr(b.getContext(), tile));
      if (!through)
        op.setMemory(onlyFlat(tile) ? Memory::Register : Memory::Cache);
    };
    operands = {copy(*link, operands, [&](Operation *made) {
      TypeSwitch<Operation *>(made).Case<SumReduceOp, MaxReduceOp>(schedule);
    })};
  }
  return result = operands.front();
}

void KernelBuilder::build(const Layout &output, const Tile &tile,
                          bool isAtLoad) {
  atLoad = isAtLoad;
  Location loc = plan.top().term->nodes.front()->getLoc();
  OperationState state(loc, KernelOp::getOperationName());
  state.addTypes(output.type);
  state.addRegion()->emplaceBlock();
  kernel.op = cast<KernelOp>(Operation::create(state));
  kernel.op->setAxesAttr(tiling.axesAttr(b.getContext()));
  kernel.op->setAtLoad(atLoad);
  b.setInsertionPointToStart(kernel.op->getBody());

  note(tile);
  Value value = use(plan.top(), nullptr, extended({}, tile));
  Value result =
      StoreOp::create(b, loc, output.type, value,
                      tiling.renumber(b.getContext(), output.subscripts),
                      tiling.tileAttr(b.getContext(), tile));
  YieldOp::create(b, loc, result);

  // Sharing is asked about only where two reductions have loops of one digit.
  DigitSet reduced;
  bool overlap = false;
  for (Operation &op : *kernel.op->getBody()) {
    if (ReduceOp reduction{&op}) {
      overlap |= !(reduced & reduction.getOver().getDigits()).empty();
      reduced |= reduction.getOver().getDigits();
    }
  }
  if (overlap && permits(permit::kShareLoops) &&
      answers.askWhether(Topic::ShareLoops, 0, true)) {
    kernel.op->setSharedLoops(true);
    kernel.rules.insert(permit::kShareLoops.name);
  }
}

/// By default, the fewest outer loops that give every core several tasks.
static void dealToCores(const RegionGraph &graph, Answers &answers,
                        const Tiling &tiling, DigitSet serial, Tile &tile) {
  constexpr int64_t kTasksPerCore = 8;
  if (graph.target.cores == 1 || !graph.rules.has(permit::kParallelize.name))
    return;
  Options options{0};
  int64_t tasks = 1;
  for (auto [i, loop] : llvm::enumerate(tile)) {
    if (loop.isFlat() || serial.contains(loop.digit))
      break;
    options.insert(tasks < kTasksPerCore * graph.target.cores ? options.begin()
                                                              : options.end(),
                   static_cast<int64_t>(i + 1));
    tasks *= tiling.axis(loop.digit.axis).steps(loop.digit.level);
  }
  for (TileDigit &loop :
       MutableArrayRef(tile).take_front(answers.ask(Topic::Cores, 0, options)))
    loop.mapping = Mapping::Cores;
}

ScheduledKernel luminal::buildKernel(const RegionGraph &graph, KernelRoot root,
                                     Choices &choices,
                                     const Answers::Dice *dice) {
  Answers answers(choices, root.number(graph), dice);
  KernelPlan plan(graph, answers, root);
  Tiling::Needs needs = plan.needs();
  Tiling tiling(graph, answers, needs);
  Layout output = plan.output();
  Tile tile = tiling.order(root.result ? DigitSet::of(output.subscripts)
                                       : root.term->digits);
  dealToCores(graph, answers, tiling, needs.serial, tile);

  ScheduledKernel kernel;
  KernelBuilder(graph, answers, plan, tiling, kernel)
      .build(output, tile, false);
  if (tiling.usesBlocks())
    kernel.rules.insert(permit::kTile.name);
  if (tiling.reorders())
    kernel.rules.insert(permit::kReorder.name);
  for (const Step *step : plan.order)
    if (step->node)
      kernel.nodes.emplace_back(step->term, step->node);
  kernel.axes = needs.axes;
  kernel.running = plan.running;
  kernel.contractions = plan.contractions();
  kernel.hasIdleKnob = kernel.onLanes.axes().size() < tiling.countLanesAxes();
  kernel.questions = std::move(answers.questions);
  priceKernel(graph, root, kernel);
  return kernel;
}

ScheduledKernel luminal::buildPacking(const RegionGraph &graph,
                                      const Packing &packing) {
  Choices none;
  Answers answers(none, 0, nullptr);
  KernelPlan plan(graph, answers, {packing.term, nullptr}, /*atLoad=*/true);
  llvm::SmallDenseMap<unsigned, Axis> sizes;
  for (auto [loop, axis] : llvm::zip(packing.digits, packing.sizes))
    sizes[loop.digit.axis] = axis;
  Tiling tiling(sizes);
  Tile tile = packing.digits;
  if (!tile.empty() && graph.target.cores > 1 &&
      graph.rules.has(permit::kParallelize.name))
    tile.front().mapping = Mapping::Cores;

  ScheduledKernel kernel;
  KernelBuilder(graph, answers, plan, tiling, kernel)
      .build(layoutOf(packing), tile, true);
  return kernel;
}
