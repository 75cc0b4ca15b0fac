#include "TermBuilder.h"

using namespace mlir;
using namespace mlir::luminal;

/// Answers that place a value. Any other is `kInsideLoop` plus a digit's
/// number.
static constexpr int64_t kInline = -1, kTop = 0, kInsideLoop = 1;

Layout luminal::layoutOf(const Packing &packing) {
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
  layout.isPadded = packing.row > 0;
  if (layout.isPadded)
    shape.back() = packing.row;
  layout.type = RankedTensorType::get(shape, packing.term->element);
  return layout;
}

void TermBuilder::note(Operation *node) {
  if (auto rule = node->getDiscardableAttr(kRuleAttr))
    if (auto name = dyn_cast<StringAttr>(rule))
      kernel.rules.insert(name.getValue());
}

static const RuleInfo &permitOf(Mapping mapping) {
  switch (mapping) {
  case Mapping::Cores:
    return permit::kParallelize;
  case Mapping::Unrolled:
    return permit::kUnroll;
  case Mapping::Lanes:
    return permit::kVectorize;
  case Mapping::Matrix:
    return permit::kMatrix;
  default:
    return permit::kThreads;
  }
}

void TermBuilder::note(ArrayRef<TileDigit> tile) {
  for (TileDigit loop : tile) {
    if (loop.mapping == Mapping::Lanes || loop.isOnThreads())
      kernel.onLanes.insert(loop.digit);
    if (loop.mapping != Mapping::Serial)
      kernel.rules.insert(permitOf(loop.mapping).name);
  }
}

Type TermBuilder::typeOf(const TermClass &term) const {
  return TermType::get(term.element, tiling.renumber(term.digits));
}

Value TermBuilder::argument(const KernelInput &input, Type type) {
  Block *body = kernel.op->getBody();
  if (auto *found = llvm::find(kernel.inputs, input);
      found != kernel.inputs.end())
    return body->getArgument(found - kernel.inputs.begin());
  kernel.inputs.push_back(input);
  return body->addArgument(type, b.getUnknownLoc());
}

Value TermBuilder::load(const Step &step, const KernelInput &input, Type type,
                        ArrayRef<AffineExpr> subscripts, ValueRange symbols) {
  auto stored = TermType::get(cast<ShapedType>(type).getElementType(),
                              tiling.renumber(step.term->digits));
  return converted(unique(LoadOp::create(
                       b, b.getUnknownLoc(), stored, argument(input, type),
                       tiling.renumber(b.getContext(), subscripts), symbols)),
                   step.term->element);
}

Value TermBuilder::converted(Value value, Type element) {
  if (elementType(value) == element)
    return value;
  return unique(
      CastOp::create(b, value.getLoc(), pointwiseType(element, value), value));
}

Value TermBuilder::below(unsigned slot, int64_t limit, Value value,
                         Value other) {
  Location loc = value.getLoc();
  Type index = b.getIntegerType(limit < INT32_MAX / 2 ? 32 : 64);
  Value position =
      unique(IndexOp::create(b, loc, index, b.getAffineDimExpr(slot)));
  Value border = unique(
      ConstantOp::create(b, loc, TypedAttr(b.getIntegerAttr(index, limit))));
  Value test = unique(LessThanOp::create(b, loc, position, border));
  return unique(
      CallOp::create(b, loc, Function::Select, ValueRange{test, value, other}));
}

/// How many of `loops` stay outside the value; all and one more for inline.
size_t TermBuilder::place(Topic topic, const Step &step, const Path &loops,
                          std::optional<size_t> usual) {
  size_t least = 0, most = deepestHome(loops);
  // A reduction cannot hold earlier digits of its own axis.
  if (topic == Topic::Accumulate)
    for (auto [i, open] : llvm::enumerate(loops))
      if (!open.hidden && open.loop.digit.axis == ReduceOp(step.node).getAxis())
        least = i + 1;
  if (tiling.workgroup) {
    least = std::max(least, countGroupLoops(loops));
    usual = usual ? std::optional(std::max(*usual, least)) : usual;
  }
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

Value TermBuilder::packed(const Step &step, const Path &loops) {
  Operation *offer = step.term->offer(Memory::Constant);
  if (atLoad || !offer || !step.isConstant || step.term->partialAxis() ||
      isa<ConstantOp, IndexOp>(step.node) || graph.storesNarrow(step.node) ||
      (tiling.workgroup && &step == &plan.top()))
    return {};
  bool inVectors =
      !loops.empty() && loops.back().loop.mapping == Mapping::Lanes;
  bool isReordered = tiling.workgroup ? isAgainstGrain(step, loops)
                                      : inVectors || repeats(loops);
  bool usual =
      !isCheapMask(step) &&
      (!isLeaf(step.node) ||
       (reducing && step.term->digits.axes().size() > 1 && isReordered));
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
DigitSet TermBuilder::transposedDigits(const Step &step, const Path &loops) {
  SmallVector<AffineExpr> subscripts = plan.subscriptsOf(step);
  if (subscripts.empty() || loops.back().loop.mapping != Mapping::Lanes)
    return {};
  DigitSet grain = DigitSet::of(subscripts.back());
  return grain.contains(loops.back().loop.digit) ? DigitSet() : grain;
}

/// Whether `user` computes `step` itself, though others read it from a tile.
bool TermBuilder::leaves(const Step &step, const Step *user) {
  return user && step.users.size() > 1 &&
         answers.askWhether(Topic::Leave,
                            step.term->number +
                                user->term->number * graph.classes.size(),
                            false);
}

Value TermBuilder::keep(Operation *offer, Value input, ArrayRef<TileDigit> tile,
                        Memory memory, ArrayRef<int64_t> padding,
                        function_ref<void(ContiguousOp)> adjust) {
  note(offer);
  note(tile);
  auto op = ContiguousOp::create(
      b, input.getLoc(), input.getType(), input,
      tiling.tileAttr(b.getContext(), tile),
      MemoryAttr::get(b.getContext(), memory),
      padding.empty() ? nullptr : b.getDenseI64ArrayAttr(padding));
  if (adjust)
    adjust(op);
  return unique(op);
}

/// By default a value is stored if it would be computed again, in the innermost
/// loop where that repeats no work. So is a load that vectors reread in a sum,
/// and a block of a transposed load.
Value TermBuilder::stored(const Step &step, const Step *user,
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
  if (kept >= loops.size() || leaves(step, user))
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
  return keep(offer, compute(step, inner), tile,
              offer == term.offer(Memory::Register) ? Memory::Register
                                                    : Memory::Cache);
}

Value TermBuilder::use(const Step &step, const Step *user, const Path &around) {
  Path loops = visible(around, step.term->digits);
  if (Value value =
          tiling.workgroup ? storedOnGpu(step, user, around) : Value())
    return value;
  if (Value value = user ? packed(step, loops) : Value())
    return value;
  if (Value value = tiling.workgroup ? Value() : stored(step, user, loops))
    return value;
  if (user && step.node && !isLeaf(step.node) && !atLoad &&
      permits(permit::kInline)) {
    kernel.rules.insert(permit::kInline.name);
    if (repeats(loops) && permits(permit::kRecompute))
      kernel.rules.insert(permit::kRecompute.name);
  }
  return compute(step, loops);
}

Value TermBuilder::compute(const Step &step, const Path &loops) {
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
    value = load(step, plan.holderOf(step.stored), layout.type, at.indices,
                 at.symbols);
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
Value TermBuilder::copy(const Step &step, ValueRange operands,
                        function_ref<void(Operation *)> adjust) {
  Operation *op = b.clone(*step.node);
  op->setDiscardableAttrs(b.getDictionaryAttr({}));
  op->setOperands(operands);
  op->getResult(0).setType(typeOf(*step.term));
  adjust(op);
  return unique(op);
}

/// A scan or a `previous` holds every digit inside the loop of its steps.
Value TermBuilder::run(const Step &step, const Path &loops) {
  auto over = step.node->getAttrOfType<TileAttr>("over");
  size_t kept = countThrough(loops, over.getDigits());
  Tile tile = kept ? tiling.arrange(tileAfter(loops, kept)) : Tile();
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

Value TermBuilder::reduce(const Step &step, const Path &loops) {
  // The reductions of one walk share its loop if they have the same home.
  size_t usual = loops.size();
  if (plan.walksSteps(step)) {
    DigitSet common = plan.common.lookup(ReduceOp(step.node).getAxis());
    usual = countUntil(loops, [&](OpenLoop open) {
      return open.loop.digit.level > 0 || !common.contains(open.loop.digit);
    });
  }
  size_t kept = place(Topic::Accumulate, step, loops, usual);
  Tile tile = tiling.arrange(tileAfter(loops, kept));
  DigitSet held = digitsIn(tile);
  Path inner(loops.begin(), loops.begin() + kept);
  Value &result = reductions[{&step, extended(inner, tile)}];
  if (result)
    return result;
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

  // The matrix unit takes the innermost of them.
  const Step &innermost = *chain.back();
  if (tiling.fragments && innermost.factors[0] && permits(permit::kReorder)) {
    std::ranges::stable_partition(chain, [&](const Step *link) {
      return ReduceOp(link->node).getAxis() != innermost.depth;
    });
    if (chain.back() != &innermost)
      kernel.rules.insert(permit::kReorder.name);
  }

  SmallVector<Tile> overs;
  for (const Step *link : chain) {
    Tile &over = overs.emplace_back(ReduceOp(link->node).getOver().getLoops());
    if (link == chain.back() && onlyFlat(tile) && tiling.workgroup)
      mapReduced(innermost, over, tile);
    else if (link == chain.back() && onlyFlat(tile))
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
  DigitSet outer = std::exchange(reduced, {});
  for (const Tile &over : overs)
    reduced |= digitsIn(over);
  auto operands =
      llvm::map_to_vector(innermost.operands, [&](const Step *operand) {
        return overs.back().back().mapping == Mapping::Matrix
                   ? matrixProduct(innermost, extended(inner, tile))
                   : use(*operand, &innermost, extended(inner, tile));
      });
  // Only the innermost of a chain can have digits that are not serial.
  operands.front() =
      masked(ReduceOp(chain.back()->node), overs.back(), operands.front());
  reduced = outer;
  --reducing;
  for (auto [link, over] : llvm::reverse(llvm::zip(chain, overs))) {
    TileAttr digits = tiling.tileAttr(b.getContext(), over);
    bool through = link != chain.front();
    Type type = through ? reducedType(TermType::get(step.term->element,
                                                    digitsOf(operands.front())),
                                      digits)
                        : typeOf(*step.term);
    auto schedule = [&](auto op) {
      op->getResult(0).setType(type);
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

void TermBuilder::build(const Layout &output, const Tile &tile, bool isAtLoad) {
  atLoad = isAtLoad;
  Location loc = plan.top().term->nodes.front()->getLoc();
  OperationState state(loc, KernelOp::getOperationName());
  state.addTypes(output.type);
  state.addRegion()->emplaceBlock();
  kernel.op = cast<KernelOp>(Operation::create(state));
  kernel.op->setAxesAttr(tiling.axesAttr(b.getContext()));
  kernel.op->setAtLoad(atLoad);
  if (tiling.workgroup)
    kernel.op->setWorkgroup(*tiling.workgroup);
  b.setInsertionPointToStart(kernel.op->getBody());

  note(tile);
  StoreOp store;
  if (plan.stack.empty()) {
    Value value = use(plan.top(), nullptr, extended({}, tile));
    if (output.isPadded) {
      unsigned axis = output.padding().first;
      Value zero =
          unique(ConstantOp::create(b, loc, b.getZeroAttr(elementType(value))));
      value = below(tiling.slot(axis), graph.axes[axis].extent, value, zero);
      kernel.rules.insert(permit::kAlign.name);
    }
    store = StoreOp::create(b, loc, output.type, value,
                            tiling.renumber(b.getContext(), output.subscripts),
                            tiling.tileAttr(b.getContext(), tile));
  } else {
    store = storeStack(output, tile);
  }
  YieldOp::create(b, loc, store.getResult());
  bindSizes();
  if (tiling.fragments)
    finishFragments(store, *tiling.fragments);

  // Sharing is asked about only where two reductions have loops of one digit.
  DigitSet walked;
  bool overlap = false;
  for (Operation &op : *kernel.op->getBody()) {
    if (ReduceOp reduction{&op}) {
      overlap |= !(walked & reduction.getOver().getDigits()).empty();
      walked |= reduction.getOver().getDigits();
    }
  }
  if (overlap && permits(permit::kShareLoops) &&
      answers.askWhether(Topic::ShareLoops, 0, true)) {
    kernel.op->setSharedLoops(true);
    kernel.rules.insert(permit::kShareLoops.name);
  }
}
