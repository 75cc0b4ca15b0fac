#include "Luminal/Search/TestInputs.h"

#include "Luminal/Search/Evaluator.h"
#include "Luminal/Target/CpuCompiler.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::ElementType;
using runtime::Tensor;

/// Hostile copies of larger tensors would cost too much time and memory.
constexpr size_t kLargestHostileBytes = size_t{24} << 20;

namespace {

/// What the program does with one argument.
struct Use {
  /// The most products that a sum adds in which it is the weight.
  double fanIn = 1;
  /// The extent that it gives subscripts into, or 0.
  int64_t indexedExtent = 0;
  /// If it is the size of an axis or a position along one, the largest.
  int64_t bound = 0;
  bool isSize = false;
};

} // namespace

static unsigned argumentOf(LoadOp load) {
  return cast<BlockArgument>(load.getSource()).getArgNumber();
}

/// The argument that `term` merely reads, if any.
static std::optional<unsigned> readArgument(Value term) {
  Operation *op = sourceNode(term);
  while (isa<CastOp, ReindexOp>(op))
    op = sourceNode(op->getOperand(0));
  auto load = dyn_cast<LoadOp>(op);
  return load ? std::optional(argumentOf(load)) : std::nullopt;
}

static void noteWeight(RegionOp region, Operation *op,
                       MutableArrayRef<Use> uses) {
  double fanIn = 1;
  for (; isa<SumReduceOp>(op); op = sourceNode(op->getOperand(0)))
    fanIn *= static_cast<double>(
        region.getAxes().getAxes()[ReduceOp(op).getAxis()].extent);
  auto product = dyn_cast<MulOp>(op);
  if (!product)
    return;
  std::optional<unsigned> lhs = readArgument(product.getLhs());
  std::optional<unsigned> rhs = readArgument(product.getRhs());
  if (std::optional<unsigned> weight = std::max(lhs, rhs); weight && lhs != rhs)
    uses[*weight].fanIn = std::max(uses[*weight].fanIn, fanIn);
}

/// Loops are bounded by a size that is clamped to a constant.
static void noteClamp(Operation *op, MutableArrayRef<Use> uses) {
  auto calls = [](Operation *node, Function callee) {
    return isa<CallOp>(node) && cast<CallOp>(node).getCallee() == callee;
  };
  for (unsigned side = 0; calls(op, Function::Min) && side < 2; ++side) {
    auto most = dyn_cast<ConstantOp>(sourceNode(op->getOperand(side)));
    Operation *other = sourceNode(op->getOperand(1 - side));
    SmallVector<Operation *, 2> clamped{other};
    if (calls(other, Function::Max))
      clamped = llvm::map_to_vector<2>(other->getOperands(), sourceNode);
    for (Operation *load : clamped)
      if (BlockArgument size = loadedSize(load->getResult(0));
          most && size && !uses[size.getArgNumber()].isSize)
        uses[size.getArgNumber()].bound =
            cast<IntegerAttr>(most.getValue()).getInt();
  }
}

static std::vector<Use> findUses(RegionOp region) {
  std::vector<Use> uses(region.getBody()->getNumArguments());
  // The extent that each term gives subscripts into, from users to operands.
  DenseMap<Operation *, int64_t> indexed;
  auto notify = [&](Value term, int64_t extent) {
    int64_t &known = indexed[sourceNode(term)];
    known = std::max(known, extent);
  };
  auto notifySymbols = [&](AffineMap map, ValueRange symbols, auto extentOf) {
    for (auto [dim, subscript] : llvm::enumerate(map.getResults()))
      for (auto [position, symbol] : llvm::enumerate(symbols))
        if (subscript.isFunctionOfSymbol(position))
          notify(symbol, extentOf(dim));
  };
  for (const Axis &axis : region.getAxes().getAxes()) {
    if (!axis.dynamic)
      continue;
    Use &use = uses[axis.sizeArgument];
    use.bound = std::max(use.bound, axis.extent);
    use.isSize = true;
  }
  std::vector<Operation *> program = sourceProgram(region);
  for (Operation *op : program)
    noteClamp(op, uses);
  for (Operation *op : llvm::reverse(program)) {
    int64_t extent = indexed.lookup(op);
    if (auto load = dyn_cast<LoadOp>(op)) {
      Use &use = uses[argumentOf(load)];
      use.indexedExtent = std::max(use.indexedExtent, extent);
      notifySymbols(load.getSubscripts(), load.getSymbols(), [&](size_t dim) {
        return load.getSource().getType().getDimSize(dim);
      });
    } else if (auto reindex = dyn_cast<ReindexOp>(op)) {
      notifySymbols(reindex.getSubscripts(), reindex.getSymbols(),
                    [&](size_t dim) {
                      unsigned axis = reindex.getReplaced().getDimPosition(dim);
                      return region.getAxes().getAxes()[axis].extent;
                    });
    } else if (isa<SumReduceOp>(op)) {
      noteWeight(region, op, uses);
    } else if (extent) {
      for (Value operand : op->getOperands())
        notify(operand, extent);
    }
  }
  return uses;
}

/// SplitMix64: random bits for each number.
static uint64_t scramble(uint64_t x) {
  x *= 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

template <typename Make>
static void fillFloats(const Tensor &tensor, Make make) {
  constexpr int64_t kChunk = 1 << 20;
  int64_t count = tensor.numElements();
  llvm::parallelFor(0, llvm::divideCeil(count, kChunk), [&](size_t chunk) {
    int64_t begin = static_cast<int64_t>(chunk) * kChunk,
            end = std::min(begin + kChunk, count);
    if (tensor.element() == ElementType::F32) {
      float *data = tensor.as<float>().data();
      for (int64_t i = begin; i < end; ++i)
        data[i] = static_cast<float>(make(i));
    } else {
      for (int64_t i = begin; i < end; ++i)
        tensor.setFloat(i, make(i));
    }
  });
}

static void fillRandom(const Tensor &tensor, const Use &use, uint64_t start,
                       bool positive) {
  if (isFloat(tensor.element())) {
    // The sum of two uniform numbers, with a variance or a mean of 1.
    double scale = positive ? 0.75 / use.fanIn : std::sqrt(6 / use.fanIn);
    double centre = positive ? 1 / use.fanIn : 0;
    fillFloats(tensor, [&](int64_t i) {
      uint64_t bits = scramble(start + i);
      auto sum = static_cast<int64_t>((bits >> 32) + (bits & UINT32_MAX));
      return centre + scale * (static_cast<double>(sum) * 0x1p-32 - 1);
    });
    return;
  }
  // As the cost model assumes.
  if (use.bound > 0)
    return tensor.setInteger(0, use.isSize ? use.bound : (use.bound + 1) / 2);
  // Small integers are often equal to each other and to positions.
  int64_t lowest = positive ? 1 : isUnsigned(tensor.element()) ? 0 : -4;
  uint64_t count = 16;
  if (tensor.element() == ElementType::I1 || use.indexedExtent) {
    lowest = 0;
    count = tensor.element() == ElementType::I1 ? 2 : use.indexedExtent;
  }
  for (int64_t i = 0, end = tensor.numElements(); i < end; ++i)
    tensor.setInteger(i, lowest +
                             static_cast<int64_t>(scramble(start + i) % count));
}

runtime::Result<std::vector<Tensor>>
mlir::luminal::makeRandomInputs(RegionOp region, uint64_t seed, bool positive) {
  std::vector<Use> uses = findUses(region);
  std::vector<Tensor> inputs;
  for (BlockArgument argument : region.getBody()->getArguments()) {
    auto tensor = Tensor::allocate(toRuntimeType(argument.getType()));
    if (!tensor)
      return tensor.error();
    seed = scramble(seed + 1);
    fillRandom(*tensor, uses[argument.getArgNumber()], seed, positive);
    inputs.push_back(*tensor);
  }
  return inputs;
}

/// `tame` keeps values within what a program in f16 can add up.
static void fillHostile(const Tensor &tensor, const Tensor &random,
                        InputSet set, bool tame) {
  ArrayRef<int64_t> shape = tensor.shape();
  int64_t columns = shape.empty() ? 1 : shape.back();
  int64_t rows = shape.size() < 2 ? 1 : shape[shape.size() - 2];
  double large = tame ? 2 : 100, huge = tame ? 2 : 1e4;
  auto ramp = [&](int64_t i) {
    auto along = [](int64_t at, int64_t size) {
      return static_cast<double>(at % size) / static_cast<double>(size) - 0.5;
    };
    return 2 * large * (along(i, columns) + along(i / columns, rows));
  };
  fillFloats(tensor, [&](int64_t i) {
    double x = random.getFloat(i);
    switch (set) {
    case InputSet::Scaled:
      return x * large;
    case InputSet::Rising:
      return x + ramp(i);
    case InputSet::Falling:
      return x - ramp(i);
    case InputSet::Spike:
      return (i + 1) % columns == 0 ? x + 4 * large : x;
    case InputSet::Constant:
      return 0.1;
    case InputSet::Offset:
      return x - huge;
    case InputSet::Random:
      break;
    }
    return x;
  });
}

runtime::Result<std::vector<Tensor>>
mlir::luminal::makeHostileInputs(RegionOp region, ArrayRef<Tensor> random,
                                 InputSet set) {
  bool tame = llvm::any_of(sourceProgram(region), [](Operation *op) {
    return elementType(op->getResult(0)).isF16();
  });
  std::vector<Use> uses = findUses(region);
  std::vector<Tensor> inputs = random;
  for (auto [position, input] : llvm::enumerate(inputs)) {
    bool isReal = isFloat(input.element());
    // Integers have one hostile set, which spans their whole range.
    // A size has another value in each, mostly near the end of its axis, where
    // most samples lie.
    int64_t bound = uses[position].bound;
    bool changes =
        isReal || bound > 0 ||
        (set == InputSet::Scaled && input.element() != ElementType::I1);
    if (!changes || input.bytes() > kLargestHostileBytes ||
        llvm::is_contained(region.getConstants(), position))
      continue;
    auto tensor = Tensor::allocate(input.type());
    if (!tensor)
      return tensor.error();
    if (isReal)
      fillHostile(*tensor, input, set, tame);
    else if (uint64_t bits = scramble(position * kInputSets + uint64_t(set));
             bound > 0)
      tensor->setInteger(
          0, bound - static_cast<int64_t>(bits % (set == InputSet::Falling
                                                      ? bound
                                                      : (bound + 1) / 2)));
    else
      for (int64_t i = 0, end = input.numElements(); i < end; ++i)
        tensor->setInteger(
            i, static_cast<int64_t>(scramble((position << 40) + i + 1)));
    input = *tensor;
  }
  return inputs;
}
