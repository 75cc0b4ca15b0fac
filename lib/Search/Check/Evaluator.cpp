// Terms are evaluated in runs along one axis, which spreads the cost of
// interpreting them over many elements.

#include "Luminal/Search/Evaluator.h"

#include "../Clock.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;

constexpr int64_t kLongestRun = 128;
constexpr int64_t kPageSize = 32;
/// With more pages than this, 256 MiB, all are forgotten.
constexpr size_t kMostPages = 1 << 19;
/// Evaluation recurses through the terms.
constexpr unsigned kDeepest = 4000;
/// Marks an element of a page that is not yet computed.
constexpr double kMissing = -1;
/// An axis that no term varies along.
constexpr unsigned kNoAxis = kMaxAxes;

Operation *mlir::luminal::sourceNode(Value term) {
  while (true) {
    Operation *op = term.getDefiningOp();
    if (auto graph = dyn_cast_or_null<EGraphOp>(op))
      term = graph.getBody()->back().getOperand(
          cast<OpResult>(term).getResultNumber());
    else if (isa_and_nonnull<EClassOp, ContiguousOp>(op))
      term = op->getOperand(0);
    else
      return op;
  }
}

static SmallVector<Operation *> termOperands(Operation *op) {
  SmallVector<Operation *> nodes;
  for (Value operand : op->getOperands())
    if (isa<TermType>(operand.getType()))
      nodes.push_back(sourceNode(operand));
  return nodes;
}

std::vector<Operation *> mlir::luminal::sourceProgram(RegionOp region) {
  std::vector<Operation *> order;
  DenseSet<Operation *> entered;
  SmallVector<std::pair<Operation *, bool>> stack;
  for (StoreOp store : region.getOps<StoreOp>())
    stack.emplace_back(sourceNode(store.getInput()), false);
  while (!stack.empty()) {
    auto [op, isReady] = stack.pop_back_val();
    if (isReady) {
      order.push_back(op);
    } else if (entered.insert(op).second) {
      stack.emplace_back(op, true);
      for (Operation *operand : termOperands(op))
        stack.emplace_back(operand, false);
    }
  }
  return order;
}

Products mlir::luminal::productsOf(const Target &target) {
  if (!target.gpu ||
      (target.gpu->matrices.empty() && !target.gpu->fragmentDepth))
    return Products::Rounded;
  return target.gpu->tf32Fragments ? Products::Tf32 : Products::Truncated;
}

namespace {

struct Node {
  enum class Kind : uint8_t {
    Constant,
    Index,
    Load,
    Reindex,
    Pointwise,
    Reduce
  };
  using Page = std::array<Estimate, kPageSize>;

  explicit Node(Operation *op)
      : op(op), type(elementType(op->getResult(0))),
        axes(digitsOf(op->getResult(0)).axes()) {}
  bool variesAlong(unsigned axis) const {
    return llvm::is_contained(axes, axis);
  }

  Operation *op;
  Kind kind = Kind::Constant;
  ScalarType type;
  SmallVector<unsigned, 8> axes;
  SmallVector<Node *, 3> operands;
  unsigned depth = 0, users = 0;
  /// Whether it, or a term below it, has jumps.
  bool hasJumps = false;
  /// Whether it, or a term below it, has 16 bits.
  bool isFromHalves = false;
  /// The digits that pair up two matrices in a product that it is made from.
  DigitSet paired;

  Scalar constant;
  const Tensor *tensor = nullptr;
  ArrayRef<AffineExpr> subscripts;
  /// Whether the subscripts have neither symbols nor divisions.
  bool isLinear = false;
  std::optional<EstimateFunction> function;
  /// A reduction before its first term, and how many terms it adds in all.
  std::optional<EstimateReduction> reduction;
  double terms = 1;

  bool isRemembered = false;
  DenseMap<int64_t, std::unique_ptr<Page>> pages;
  /// A run for each operand. No term is its own operand, so one set is enough.
  std::vector<Estimate> scratch;
};

using Run = MutableArrayRef<Estimate>;

} // namespace

class Evaluator::Impl {
public:
  Impl(RegionOp region, std::vector<Tensor> inputs, Products products)
      : region(region), inputs(std::move(inputs)), products(products) {
    for (const Axis &axis : region.getAxes().getAxes()) {
      extents.push_back(axis.extent);
      sizes.push_back(axis.dynamic
                          ? std::clamp<int64_t>(
                                this->inputs[axis.sizeArgument].getInteger(0),
                                0, axis.extent)
                          : axis.extent);
    }
  }
  llvm::Error build(Errors errors);
  std::optional<Estimate> evaluate(unsigned result, int64_t position,
                                   double seconds);

private:
  llvm::Error describe(Node &node, Errors errors);
  bool locate(StoreOp store, int64_t position);
  int64_t indexAt(AffineExpr expr, ArrayRef<int64_t> symbols = {}) const;

  /// The values of `node` from the current point onward along `axis`.
  void fetch(Node &node, unsigned axis, Run run);
  void recall(Node &node, unsigned axis, Run run);
  void remember(Node &node, int64_t key, Estimate value);
  void compute(Node &node, unsigned axis, Run run);
  bool loadStrided(Node &node, unsigned axis, Run run);
  Estimate computeAtPoint(Node &node, size_t step);
  Estimate reindex(Node &node, ArrayRef<int64_t> subscripts);
  Estimate reduce(Node &node);

  RegionOp region;
  std::vector<Tensor> inputs;
  Products products;
  /// A dynamic axis ends at its size.
  SmallVector<int64_t> extents, sizes;
  std::vector<std::unique_ptr<Node>> nodes;
  DenseMap<Operation *, Node *> nodeOf;
  std::array<int64_t, kMaxAxes + 1> point = {};
  size_t pageCount = 0;

  double deadline = 0;
  int64_t workSinceClock = 0;
  /// Once set, values are meaningless and nothing is remembered.
  bool expired = false;
};

static bool isLinear(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return !isa<AffineSymbolExpr>(expr);
  return (expr.getKind() == AffineExprKind::Add ||
          expr.getKind() == AffineExprKind::Mul) &&
         isLinear(binary.getLHS()) && isLinear(binary.getRHS());
}

/// What may happen to the sum `node` on a device whose worst is `device`.
static Products productsIn(const Node &node, Products device) {
  const Node &input = *node.operands.front();
  if (node.type.width() == 64 ||
      !input.paired.depth(ReduceOp(node.op).getAxis()) ||
      (device == Products::Truncated && !input.isFromHalves))
    return Products::Rounded;
  // The factors of a chain of sums are cut only once.
  return isa<SumReduceOp>(input.op) &&
                 productsIn(input, device) != Products::Rounded
             ? Products::Truncated
             : device;
}

llvm::Error Evaluator::Impl::describe(Node &node, Errors errors) {
  Operation *op = node.op;
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    node.constant = Scalar::of(constant.getValue());
  } else if (auto index = dyn_cast<IndexOp>(op)) {
    node.kind = Node::Kind::Index;
    node.subscripts = index.getSubscripts().getResults();
  } else if (auto load = dyn_cast<LoadOp>(op)) {
    node.kind = Node::Kind::Load;
    node.subscripts = load.getSubscripts().getResults();
    node.isLinear = llvm::all_of(node.subscripts, isLinear);
    node.tensor = &inputs[cast<BlockArgument>(load.getSource()).getArgNumber()];
  } else if (auto reindex = dyn_cast<ReindexOp>(op)) {
    node.kind = Node::Kind::Reindex;
    node.subscripts = reindex.getSubscripts().getResults();
  } else if (op->hasTrait<Pointwise>()) {
    node.kind = Node::Kind::Pointwise;
    node.function.emplace(op, errors);
    node.hasJumps |= node.function->hasJumps();
    for (Node *operand : node.operands)
      node.paired |= operand->paired;
    if (auto product = dyn_cast<MulOp>(op);
        product && digitsOf(product.getLhs()) != digitsOf(product.getRhs()))
      node.paired |= digitsOf(product.getLhs()) & digitsOf(product.getRhs());
  } else if (ReduceOp reduce(op);
             reduce && reduce.getOver().getLoops().size() == kDigits) {
    node.kind = Node::Kind::Reduce;
    Node &input = *node.operands.front();
    double inner = isa<SumReduceOp>(input.op) ? input.terms : 1;
    if (node.hasJumps && errors == Errors::Independent)
      errors = Errors::Jumpy;
    node.reduction.emplace(reduce.isSum(), elementType(op->getResult(0)), inner,
                           errors, productsIn(node, products));
    node.paired = input.paired & digitsOf(op->getResult(0));
    node.terms = inner * static_cast<double>(extents[reduce.getAxis()]);
  } else {
    return llvm::createStringError("the reference cannot evaluate this " +
                                   op->getName().getStringRef());
  }
  return llvm::Error::success();
}

llvm::Error Evaluator::Impl::build(Errors errors) {
  for (Operation *op : sourceProgram(region)) {
    Node &node = *nodes.emplace_back(std::make_unique<Node>(op));
    nodeOf[op] = &node;
    node.isFromHalves = node.type.isFloat() && node.type.width() == 16;
    for (Operation *operand : termOperands(op)) {
      node.operands.push_back(nodeOf.lookup(operand));
      node.depth = std::max(node.depth, node.operands.back()->depth + 1);
      node.hasJumps |= node.operands.back()->hasJumps;
      node.isFromHalves |= node.operands.back()->isFromHalves;
    }
    if (node.depth > kDeepest)
      return llvm::createStringError("the region is more than " +
                                     Twine(kDeepest) + " terms deep");
    if (llvm::Error error = describe(node, errors))
      return error;
    node.scratch.resize(node.operands.size() * kLongestRun);
    node.isRemembered = node.kind == Node::Kind::Reduce;
    for (Node *operand : node.operands) {
      bool isReused = ++operand->users > 1 ||
                      node.kind == Node::Kind::Reindex ||
                      operand->axes.size() < node.axes.size();
      // Widened weights would push out of the pages all that is dear.
      bool isCheap = operand->depth <= (isa<CastOp>(operand->op) ? 1 : 0);
      operand->isRemembered |= isReused && !isCheap;
    }
  }
  return llvm::Error::success();
}

int64_t Evaluator::Impl::indexAt(AffineExpr expr,
                                 ArrayRef<int64_t> symbols) const {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return point[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t a = indexAt(binary.getLHS(), symbols);
  int64_t b = indexAt(binary.getRHS(), symbols);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
  case AffineExprKind::Mul:
    return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
  case AffineExprKind::Mod:
    return llvm::mod(a, b);
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(a, b);
  default:
    return llvm::divideCeilSigned(a, b);
  }
}

/// The row-major position of an element, unless it is out of range.
static std::optional<int64_t> flatten(ArrayRef<int64_t> subscripts,
                                      ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (subscripts[i] < 0 || subscripts[i] >= shape[i])
      return std::nullopt;
    position = position * shape[i] + subscripts[i];
  }
  return position;
}

static Estimate readElement(const Tensor &tensor, int64_t position) {
  return {isFloat(tensor.element())
              ? Scalar::ofReal(tensor.getFloat(position))
              : Scalar::ofInteger(tensor.getInteger(position))};
}

bool Evaluator::Impl::loadStrided(Node &node, unsigned axis, Run run) {
  auto positionAfter = [&](int64_t steps) {
    SmallVector<int64_t> subscripts;
    point[axis] += steps;
    for (AffineExpr subscript : node.subscripts)
      subscripts.push_back(indexAt(subscript));
    point[axis] -= steps;
    return flatten(subscripts, node.tensor->shape());
  };
  int64_t steps = std::ssize(run) - 1;
  std::optional<int64_t> first = positionAfter(0), last = positionAfter(steps);
  if (!first || !last)
    return false;
  int64_t stride = (*last - *first) / steps;
  Estimate *out = run.data();
  if (node.tensor->element() == runtime::ElementType::F32) {
    const float *data = node.tensor->as<float>().data() + *first;
    for (int64_t i = 0; i <= steps; ++i)
      out[i] = Estimate::ofReal(data[i * stride]);
  } else if (node.tensor->element() == runtime::ElementType::BF16) {
    const uint16_t *data = node.tensor->as<uint16_t>().data() + *first;
    for (int64_t i = 0; i <= steps; ++i)
      out[i] = Estimate::ofReal(std::bit_cast<float>(data[i * stride] << 16));
  } else {
    for (int64_t i = 0; i <= steps; ++i)
      out[i] = readElement(*node.tensor, *first + i * stride);
  }
  return true;
}

Estimate Evaluator::Impl::reindex(Node &node, ArrayRef<int64_t> subscripts) {
  SmallVector<unsigned> axes;
  for (AffineExpr axis : cast<ReindexOp>(node.op).getReplaced().getResults())
    axes.push_back(cast<AffineDimExpr>(axis).getPosition());
  for (auto [axis, subscript] : llvm::zip(axes, subscripts))
    if (subscript < 0 || subscript >= std::max<int64_t>(sizes[axis], 1))
      return Estimate::undecided();
  SmallVector<int64_t> saved;
  for (auto [axis, subscript] : llvm::zip(axes, subscripts))
    saved.push_back(std::exchange(point[axis], subscript));
  Estimate value;
  fetch(*node.operands.front(), kNoAxis, value);
  for (auto [axis, coordinate] : llvm::zip(axes, saved))
    point[axis] = coordinate;
  return value;
}

/// An index, a load or a reindex, whose symbols are at `step` of the scratch.
Estimate Evaluator::Impl::computeAtPoint(Node &node, size_t step) {
  SmallVector<int64_t> symbols, subscripts;
  for (size_t i = node.kind == Node::Kind::Reindex; i < node.operands.size();
       ++i) {
    Estimate symbol = node.scratch[i * kLongestRun + step];
    if (symbol.isUndecided())
      return symbol;
    symbols.push_back(symbol.value.integer());
  }
  for (AffineExpr subscript : node.subscripts)
    subscripts.push_back(indexAt(subscript, symbols));
  if (node.kind == Node::Kind::Index)
    return {node.type.wrap(subscripts.front())};
  if (node.kind == Node::Kind::Reindex)
    return reindex(node, subscripts);
  std::optional<int64_t> position = flatten(subscripts, node.tensor->shape());
  return position ? readElement(*node.tensor, *position)
                  : Estimate::undecided();
}

Estimate Evaluator::Impl::reduce(Node &node) {
  unsigned axis = ReduceOp(node.op).getAxis();
  EstimateReduction reduction = *node.reduction;
  int64_t saved = point[axis];
  for (int64_t i = 0; i < sizes[axis] && !expired; i += kLongestRun) {
    point[axis] = i;
    Run run(node.scratch.data(), std::min(kLongestRun, sizes[axis] - i));
    fetch(*node.operands.front(), axis, run);
    reduction.add(run);
  }
  point[axis] = saved;
  return reduction.finish();
}

void Evaluator::Impl::compute(Node &node, unsigned axis, Run run) {
  workSinceClock += std::ssize(run) + 8;
  if (workSinceClock > 1 << 15) {
    workSinceClock = 0;
    expired = now() > deadline;
  }
  if (node.kind == Node::Kind::Constant) {
    llvm::fill(run, Estimate{node.constant});
    return;
  }
  if (node.kind == Node::Kind::Reduce) {
    run.front() = reduce(node);
    return;
  }
  if (node.isLinear && run.size() > 1 && loadStrided(node, axis, run))
    return;

  SmallVector<const Estimate *, 3> operands;
  for (size_t i = node.kind == Node::Kind::Reindex; i < node.operands.size();
       ++i) {
    Run values(&node.scratch[i * kLongestRun], run.size());
    fetch(*node.operands[i], axis, values);
    operands.push_back(values.data());
  }
  if (node.kind == Node::Kind::Pointwise)
    return node.function->apply(operands, run);
  for (size_t step = 0; step < run.size(); ++step, ++point[axis])
    run[step] = computeAtPoint(node, step);
  point[axis] -= std::ssize(run);
}

void Evaluator::Impl::remember(Node &node, int64_t key, Estimate value) {
  if (expired)
    return;
  if (pageCount >= kMostPages) {
    for (std::unique_ptr<Node> &other : nodes)
      other->pages.clear();
    pageCount = 0;
  }
  std::unique_ptr<Node::Page> &page = node.pages[key / kPageSize];
  if (!page) {
    page = std::make_unique<Node::Page>();
    page->fill({Scalar(), kMissing});
    ++pageCount;
  }
  (*page)[key % kPageSize] = value;
}

void Evaluator::Impl::recall(Node &node, unsigned axis, Run run) {
  int64_t key = 0, stride = 0, count = std::ssize(run);
  for (unsigned own : node.axes) {
    key = key * extents[own] + point[own];
    stride = stride * extents[own] + (own == axis);
  }
  int64_t number = -1;
  const Node::Page *page = nullptr;
  for (int64_t i = 0; i < count; ++i, key += stride) {
    if (key / kPageSize != number) {
      number = key / kPageSize;
      auto found = node.pages.find(number);
      page = found == node.pages.end() ? nullptr : found->second.get();
    }
    if (page && (*page)[key % kPageSize].error != kMissing) {
      run[i] = (*page)[key % kPageSize];
      continue;
    }
    // A reduction is computed element by element, and all else to the end.
    int64_t length = node.kind == Node::Kind::Reduce ? 1 : count - i;
    point[axis] += i;
    compute(node, axis, run.slice(i, length));
    point[axis] -= i;
    for (int64_t step = 0; step < length; ++step)
      remember(node, key + step * stride, run[i + step]);
    if (i + length == count)
      return;
    number = -1;
  }
}

void Evaluator::Impl::fetch(Node &node, unsigned axis, Run run) {
  if (expired) {
    llvm::fill(run, Estimate::undecided());
  } else if (run.size() > 1 && !node.variesAlong(axis)) {
    fetch(node, kNoAxis, run.take_front());
    llvm::fill(run, Estimate(run.front()));
  } else if (node.isRemembered) {
    recall(node, axis, run);
  } else {
    compute(node, axis, run);
  }
}

/// Moves to the point that `store` writes to `position`, if there is one.
bool Evaluator::Impl::locate(StoreOp store, int64_t position) {
  ArrayRef<AffineExpr> subscripts = store.getSubscripts().getResults();
  auto current = [&] {
    int64_t flat = 0;
    for (auto [subscript, size] :
         llvm::zip(subscripts, store.getType().getShape()))
      flat = flat * size + indexAt(subscript);
    return flat;
  };
  SmallVector<unsigned, 8> axes = DigitSet::of(subscripts).axes();
  point = {};
  int64_t origin = current(), rest = position - origin;
  SmallVector<std::pair<int64_t, unsigned>> strides;
  for (unsigned axis : axes) {
    point[axis] = 1;
    if (int64_t stride = current() - origin; stride > 0 && extents[axis] > 1)
      strides.emplace_back(stride, axis);
    point[axis] = 0;
  }
  llvm::sort(strides, std::greater());
  for (auto [stride, axis] : strides) {
    point[axis] = std::clamp<int64_t>(rest / stride, 0, extents[axis] - 1);
    rest -= point[axis] * stride;
  }
  if (current() == position)
    return true;

  // The store is no mere permutation, so every point is tried.
  point = {};
  while (current() != position) {
    const auto *carry = llvm::find_if(axes, [&](unsigned axis) {
      point[axis] = (point[axis] + 1) % extents[axis];
      return point[axis] != 0;
    });
    if (carry == axes.end())
      return false;
  }
  return true;
}

std::optional<Estimate>
Evaluator::Impl::evaluate(unsigned result, int64_t position, double seconds) {
  auto store = region.getYielded()[result].getDefiningOp<StoreOp>();
  deadline = now() + seconds;
  expired = false;
  Estimate value = Estimate::undecided();
  auto isLive = [&](unsigned axis) {
    return point[axis] == 0 || point[axis] < sizes[axis];
  };
  if (locate(store, position) &&
      llvm::all_of(DigitSet::of(store.getSubscripts().getResults()).axes(),
                   isLive))
    fetch(*nodeOf[sourceNode(store.getInput())], kNoAxis, value);
  return expired ? std::nullopt : std::optional(value);
}

llvm::Expected<Evaluator> Evaluator::create(RegionOp region,
                                            std::vector<Tensor> inputs,
                                            Errors errors, Products products) {
  auto impl = std::make_unique<Impl>(region, std::move(inputs), products);
  if (llvm::Error error = impl->build(errors))
    return error;
  return Evaluator(std::move(impl));
}

Evaluator::Evaluator(std::unique_ptr<Impl> impl) : impl(std::move(impl)) {}
Evaluator::Evaluator(Evaluator &&) noexcept = default;
Evaluator &Evaluator::operator=(Evaluator &&) noexcept = default;
Evaluator::~Evaluator() = default;

std::optional<Estimate> Evaluator::evaluate(unsigned result, int64_t position,
                                            double seconds) {
  return impl->evaluate(result, position, seconds);
}
