// How the factors of products in fragments reach the matrix unit, and how tiles
// are copied to shared memory.

#include "TermBuilder.h"

#include "Luminal/Dialect/Index.h"

using namespace mlir;
using namespace mlir::luminal;

/// Whether `load` reads whole, aligned vectors along one of the axes of `tile`.
static bool readsVectors(const RegionGraph &graph, LoadOp load,
                         ArrayRef<TileDigit> tile) {
  RankedTensorType type = load.getSource().getType();
  int64_t vector =
      graph.target.vectorBytes / elementBytes(type.getElementType());
  Index address;
  for (auto [subscript, size] :
       llvm::zip(load.getSubscripts().getResults(), type.getShape()))
    address = address * size + Index::from(subscript, graph.axes);
  DigitSet held = digitsIn(tile);
  unsigned rows = 0;
  for (const Index::Part &part : address.parts()) {
    if (!part.inner && part.scale == 1 && part.value < kMaxAxes &&
        held.depth(part.value))
      ++rows;
    else if (part.scale % vector)
      return false;
  }
  return rows == 1 && address.constant() % vector == 0;
}

/// A load would be copied, and a view such as a window would have its operand
/// stored, with rows along an axis of `tile`.
void TermBuilder::suggestCopy(const Step &step, ArrayRef<TileDigit> tile) {
  const auto *view = llvm::find_if(step.term->nodes, llvm::IsaPred<ReindexOp>);
  const TermClass *source = step.term;
  unsigned rows = tile.back().digit.axis;
  if (view != step.term->nodes.end())
    source = graph.operandsOf(*view).front();
  else if (!isa_and_nonnull<LoadOp>(step.node))
    return;
  else if (grainOf(step).contains(tile.front().digit))
    rows = tile.front().digit.axis;
  if (source->digits.depth(rows))
    kernel.alignments.append(
        {{choiceKey(Topic::Global, source->number), true},
         {choiceKey(Topic::Layout, source->number), rows}});
}

/// A factor made of constants is laid out at load, as rows along the last digit
/// of `tile`, unless it lies like that already.
Value TermBuilder::packedInRows(const Step &step, ArrayRef<TileDigit> tile) {
  const TermClass &term = *step.term;
  Operation *offer = term.offer(Memory::Constant);
  auto leaf = dyn_cast_or_null<LoadOp>(step.node);
  bool isReady = leaf && readsVectors(graph, leaf, tile);
  if (!offer || !step.isConstant || term.partialAxis() || step.readsNothing) {
    if (!isReady && !step.hasLoops)
      suggestCopy(step, tile);
    return {};
  }
  if (!answers.askWhether(Topic::Pack, term.number, !isReady))
    return {};
  note(offer);
  SmallVector<unsigned, 8> axes = term.digits.axes();
  for (TileDigit loop : tile) {
    llvm::erase(axes, loop.digit.axis);
    axes.push_back(loop.digit.axis);
  }
  Packing packing{&term};
  for (unsigned axis : axes) {
    packing.digits.push_back({{axis, 0}});
    packing.sizes.push_back({graph.axes[axis].extent});
  }
  packing.row = alignedRow(graph, term, axes.back());
  if (packing.row)
    kernel.rules.insert(permit::kAlign.name);
  Layout layout = layoutOf(packing);
  return load(step, packing, layout.type, layout.subscripts, {});
}

/// By default the factors of fragments are copied in the background, by the
/// copy engine where subgroups multiply together.
void TermBuilder::askCopy(ContiguousOp tile, const Path &outer) {
  const std::optional<Gpu> &gpu = graph.target.gpu;
  auto source = tile.getInput().getDefiningOp<LoadOp>();
  if (!gpu || !gpu->asyncCopies || !permits(permit::kPipeline) || !source ||
      !source.getSymbols().empty() ||
      llvm::any_of(tile.getTileAttr().getLoops(), [](TileDigit loop) {
        return loop.mapping != Mapping::Dealt || loop.digit.level + 1 < kDigits;
      }))
    return;
  Options options{tiling.fragments ? tiling.fragments->stages : 0};
  for (int64_t stages : {0, 1, 2, 3, 4, 5, 6, 8})
    if (stages != options.front())
      options.push_back(stages);
  int64_t stages = answers.ask(Topic::Stages, 0, options);
  if (!stages)
    return;
  Path home = visible(outer, digitsIn(tileAfter(outer, 0)));
  bool isRefilled =
      !home.empty() && home.back().loop.mapping == Mapping::Serial;
  tile.setStages(isRefilled ? stages : 1);
  tile.setBulk(gpu->bulkCopies && permits(permit::kBulk) && tiling.fragments &&
               answers.askWhether(Topic::Bulk, 0, tiling.fragments->inGroups));
}

/// The left factor stays in registers by default if a product has left it
/// there. Any other is a tile in shared memory, with rows along its grain.
Value TermBuilder::fragmentFactor(const Step &step, const Path &around,
                                  const Fragments &fragments) {
  const TermClass &term = *step.term;
  Path loops = visible(around, term.digits);
  size_t kept = deepestHome(loops);
  Path outer(loops.begin(), loops.begin() + kept);
  Tile tile = tileAfter(loops, kept);
  std::swap(tile.front(), tile.back());
  TileDigit own = tile.front();
  Digit depth = tile.back().digit;
  Tile computed = tiling.order(digitsIn(tile));
  int64_t bytes = elementBytes(term.element);
  auto fill = [&] {
    llvm::SaveAndRestore<DigitSet> scope(reduced, {});
    return compute(step, extended(outer, tile));
  };

  if (own.mapping == Mapping::ThreadsY && fragments.across == 1 && bytes == 2 &&
      answers.askWhether(Topic::Held, term.number,
                         step.hasLoops &&
                             computed.back().mapping == Mapping::ThreadsX)) {
    tile.back().mapping = Mapping::ThreadsX;
    Operation *offer = term.offer(Memory::Register);
    return keep(offer ? offer : term.offer(Memory::Cache), fill(), tile,
                Memory::Register);
  }

  Value input = packedInRows(step, tile);
  if (step.hasLoops) {
    tile = computed;
  } else {
    if (DigitSet grain = input ? DigitSet() : grainOf(step);
        grain.contains(own.digit) && !grain.contains(depth))
      std::swap(tile.front(), tile.back());
    for (TileDigit &loop : tile)
      loop.mapping = Mapping::Dealt;
  }
  auto rowBytes = [&] {
    return tiling.axis(tile.back().digit.axis).sizes.back() * bytes;
  };
  constexpr int64_t kLeastSwizzled = 32;
  if (fragments.inGroups && rowBytes() % kLeastSwizzled)
    std::swap(tile.front(), tile.back());
  bool swizzles =
      fragments.inGroups ||
      (permits(permit::kSwizzle) && rowBytes() % kLeastSwizzled == 0 &&
       answers.askWhether(Topic::Swizzle, 0, true));

  // Rows of an odd number of vectors start in different banks as they are.
  SmallVector<int64_t> gaps;
  int64_t vector = graph.target.vectorBytes;
  if (!swizzles && permits(permit::kPad) && rowBytes() / vector % 2 == 0 &&
      answers.ask(Topic::Pad, term.number, {vector / bytes, 0})) {
    gaps = {vector / bytes, 0};
    kernel.rules.insert(permit::kPad.name);
  }
  if (swizzles)
    kernel.rules.insert(permit::kSwizzle.name);
  Value shared = keep(term.offer(Memory::Cache), input ? input : fill(), tile,
                      Memory::Shared, gaps, [&](ContiguousOp op) {
                        op.setSwizzled(swizzles);
                        askCopy(op, outer);
                      });
  staged[{&step, outer}] =
      countHeld(tile, /*isShared=*/true) * bytes *
      static_cast<int64_t>(
          shared.getDefiningOp<ContiguousOp>().getStages().value_or(1));
  return shared;
}

/// The choices that concern a kernel with fragments as a whole.
void TermBuilder::finishFragments(StoreOp store, const Fragments &fragments) {
  KernelOp op = *kernel.op;
  if (!kernel.rules.contains(permit::kMatrix.name))
    return;
  auto ask = [&](Topic topic, const RuleInfo &rule, bool applies) {
    bool answer =
        applies && permits(rule) && answers.askWhether(topic, 0, false);
    if (answer)
      kernel.rules.insert(rule.name);
    return answer;
  };
  op.setGroupMatrix(fragments.inGroups);
  if (fragments.inGroups)
    kernel.rules.insert(permit::kGroupMatrix.name);

  auto isAhead = [](ContiguousOp tile) {
    return tile.getStages().value_or(0) > 1 && !tile.getBulk();
  };
  op.setPrefetched(
      ask(Topic::Prefetch, permit::kPrefetch,
          !fragments.inGroups && plan.running.empty() &&
              llvm::count_if(op.getOps<ContiguousOp>(), isAhead) > 1));
  op.setPersistent(ask(Topic::Persist, permit::kPersist,
                       kernel.rules.contains(permit::kParallelize.name)));

  ArrayRef<TileDigit> tile = store.getTileAttr().getLoops();
  RankedTensorType type = store.getType();
  store.setStaged(
      ask(Topic::Restage, permit::kRestage,
          tile.size() > 1 && tile.back().mapping == Mapping::ThreadsX &&
              tile.end()[-2].mapping == Mapping::ThreadsY &&
              elementBytes(type.getElementType()) == 2 &&
              type.getShape().back() * 2 % graph.target.vectorBytes == 0 &&
              store.getSubscripts().getResults().back().isFunctionOfDim(
                  tile.back().digit.axis)));
}
