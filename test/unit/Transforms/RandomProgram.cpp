#include "RandomProgram.h"

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Target/CpuCompiler.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <random>

using namespace mlir;
using namespace mlir::luminal;
using ::luminal::runtime::Tensor;

namespace {

using Shape = SmallVector<int64_t>;
constexpr int64_t kMostElements = 6000;

class Generator {
public:
  Generator(MLIRContext &context, uint64_t seed, bool waits)
      : b(&context), loc(b.getUnknownLoc()), engine(seed),
        isFloat(waits || seed % 2 == 0), waits(waits) {
    element = isFloat ? Type(b.getF32Type())
                      : b.getIntegerType(std::array{32, 32, 8, 64}[below(4)]);
  }

  Generator(Type narrow, uint64_t seed)
      : b(narrow.getContext()), loc(b.getUnknownLoc()), engine(seed),
        isFloat(true), waits(seed % 2), isNarrow(true), element(narrow) {}

  RandomProgram run() {
    begin();
    Shape shape;
    for (int64_t rank = waits ? 2 + below(2) : 1 + below(3); rank > 0; --rank)
      shape.push_back(extent(shape));
    values.push_back(leaf(shape, element));
    for (int64_t count = waits ? 1 + below(3) : 3 + below(10); count > 0;
         --count)
      values.push_back(waits ? dependentSums(values.back()) : step(recent()));
    return finish();
  }

  RandomProgram runWide() {
    begin();
    Shape wide{12 + below(20), 130 + below(40), 130 + below(70)};
    Value lhs = view(leaf({wide[0], wide[1]}, element), wide, {dim(0), dim(1)});
    Value rhs = view(leaf({wide[1], wide[2]}, element), wide, {dim(1), dim(2)});
    Value sum = SumReduceOp::create(b, loc, mul(lhs, rhs), Shape{1});
    values.push_back(unary(scaled(sum, wide[1])));
    return finish();
  }

private:
  void begin() {
    program.module = ModuleOp::create(loc);
    b.setInsertionPointToStart(program.module->getBody());
    function = func::FuncOp::create(b, loc, "main", b.getFunctionType({}, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
  }

  RandomProgram finish() {
    SmallVector<Value> results{values.back()};
    while (below(3) == 0)
      results.push_back(values[below(std::ssize(values))]);
    func::ReturnOp::create(b, loc, results);
    function.setFunctionType(b.getFunctionType(
        function.front().getArgumentTypes(), ValueRange(results).getTypes()));
    return std::move(program);
  }

  int64_t below(int64_t count) {
    return static_cast<int64_t>(engine() % count);
  }
  static Shape shapeOf(Value value) {
    return Shape(cast<ShapedType>(value.getType()).getShape());
  }
  /// An extent that keeps a tensor small when it joins `others`.
  int64_t extent(ArrayRef<int64_t> others) {
    constexpr std::array kExtents{1, 2,  3,  4,  5,  6,  7,
                                  8, 12, 17, 24, 33, 50, 71};
    return std::clamp<int64_t>(kMostElements / llvm::product_of(others), 1,
                               kExtents[waits ? kExtents.size() - 1 - below(8)
                                              : below(kExtents.size())]);
  }
  Value recent() {
    return values[values.size() - 1 - below(4) / 3 % values.size()];
  }
  AffineExpr dim(int64_t position) { return b.getAffineDimExpr(position); }
  SmallVector<AffineExpr> dims(size_t rank) {
    return llvm::to_vector(b.getMultiDimIdentityMap(rank).getResults());
  }
  TypedAttr scalar(double value) {
    return isFloat ? TypedAttr(b.getFloatAttr(element, value))
                   : b.getIntegerAttr(element, static_cast<int64_t>(value));
  }
  Value splat(Value like, double value) {
    return ConstantOp::create(
        b, loc,
        DenseElementsAttr::get(cast<ShapedType>(like.getType()),
                               Attribute(scalar(value))));
  }

  /// An argument or a constant, with elements in [-1, 1] or in [-9, 9].
  Value leaf(const Shape &shape, Type of) {
    auto type = RankedTensorType::get(shape, of);
    Tensor data = *Tensor::allocate(toRuntimeType(type));
    for (int64_t i = 0; i < data.numElements(); ++i) {
      if (isa<FloatType>(of))
        data.setFloat(i, static_cast<double>(below(2001) - 1000) / 1000);
      else
        data.setInteger(i, below(19) - 9);
    }
    if (below(3) == 0)
      return ConstantOp::create(
          b, loc,
          DenseElementsAttr::getFromRawBuffer(
              type,
              {reinterpret_cast<const char *>(data.data()), data.bytes()}));
    program.inputs.push_back(data);
    return function.front().addArgument(type, loc);
  }

  Value view(Value x, const Shape &shape, ArrayRef<AffineExpr> at,
             IntegerSetAttr valid = {}) {
    return ViewOp::create(
        b, loc, RankedTensorType::get(shape, elementType(x)), x,
        AffineMap::get(shape.size(), 0, at, b.getContext()), valid,
        elementType(x) == element ? scalar(static_cast<double>(below(3) - 1))
                                  : nullptr);
  }

  /// `x` over `shape`, by matching extents where possible and wrapping
  /// otherwise.
  Value fitted(Value x, const Shape &shape) {
    SmallVector<AffineExpr> at;
    for (int64_t own : shapeOf(x)) {
      AffineExpr index = b.getAffineConstantExpr(below(own));
      int64_t first = shape.empty() ? 0 : below(std::ssize(shape));
      if (!shape.empty() && below(4) == 0)
        index = dim(first) % own;
      for (int64_t i = 0; i < std::ssize(shape); ++i)
        if (int64_t d = (first + i) % std::ssize(shape);
            shape[d] == own && !llvm::is_contained(at, dim(d)))
          index = dim(d);
      at.push_back(index);
    }
    return view(x, shape, at);
  }

  Value partner(Value x) {
    return below(3) ? fitted(values[below(std::ssize(values))], shapeOf(x))
                    : leaf(shapeOf(x), element);
  }

  Value add(Value x, Value y) { return AddOp::create(b, loc, x, y); }
  Value mul(Value x, Value y) { return MulOp::create(b, loc, x, y); }
  /// Keeps floats from growing.
  Value scaled(Value x, int64_t terms) {
    return isFloat ? mul(x, splat(x, 1 / static_cast<double>(terms))) : x;
  }

  Value call(Function callee, ArrayRef<Value> operands) {
    return CallOp::create(b, loc, callee, ValueRange(operands));
  }
  Value convert(Value x, Type to) {
    return elementType(x) == to
               ? x
               : CastOp::create(b, loc, pointwiseType(to, x), x);
  }

  /// A tanh, a quotient or an op between casts.
  Value activated(Value x) {
    Value one = splat(x, 1);
    switch (below(4)) {
    case 0:
      return call(Function::Tanh,
                  call(Function::Div, {x, splat(x, below(2) ? 0.3 : 70)}));
    case 1:
      return mul(x, scaled(add(call(Function::Tanh, x), one), 2));
    case 2:
      return call(Function::Div,
                  {x, add(call(Function::Exp, call(Function::Neg, x)), one)});
    default:
      return convert(SinOp::create(b, loc, convert(x, b.getF32Type())),
                     element);
    }
  }

  Value unary(Value x) {
    if (isNarrow && below(3))
      return activated(x);
    if (!isFloat)
      return ModOp::create(b, loc, x, partner(x));
    Value positive = add(mul(x, x), splat(x, 1));
    switch (below(6)) {
    case 0:
      return scaled(Exp2Op::create(b, loc, x), 2);
    case 1:
      return Log2Op::create(b, loc, positive);
    case 2:
      return SinOp::create(b, loc, x);
    case 3:
      return RecipOp::create(b, loc, positive);
    case 4:
      return scaled(SqrtOp::create(b, loc, positive), 2);
    default:
      return add(scaled(x, 2), ModOp::create(b, loc, leaf(shapeOf(x), element),
                                             splat(x, 0.375)));
    }
  }

  Value masked(Value x) {
    Value lhs = isFloat ? leaf(shapeOf(x), element) : x;
    Value rhs = isFloat ? splat(x, 0.25) : partner(x);
    if (size_t rank = shapeOf(x).size(); rank && below(2)) {
      auto iota = [&] {
        return IotaOp::create(
            b, loc, RankedTensorType::get(shapeOf(x), b.getI32Type()),
            AffineMap::get(rank, 0,
                           dim(below(static_cast<int64_t>(rank))) + below(3)));
      };
      lhs = iota();
      rhs = iota();
    }
    Value mask = LessThanOp::create(b, loc, lhs, rhs);
    return below(2) ? mul(mask, x)
                    : CallOp::create(b, loc, Function::Select,
                                     ValueRange{mask, x, partner(x)});
  }

  Value reduced(Value x) {
    Shape shape = shapeOf(x), over;
    int64_t terms = 1;
    for (int64_t d = 0, sure = below(std::ssize(shape)); d < std::ssize(shape);
         ++d) {
      if (d == sure || below(4) == 0) {
        over.push_back(d);
        terms *= shape[d];
      }
    }
    Value result = below(3)
                       ? scaled(SumReduceOp::create(b, loc, x, over), terms)
                       : MaxReduceOp::create(b, loc, x, over);
    return below(2) ? result : scaled(add(x, fitted(result, shape)), 2);
  }

  /// Sums a product over one dimension of `x`, which a new one replaces.
  Value contracted(Value x) {
    return contracted(x, below(std::ssize(shapeOf(x))));
  }
  Value contracted(Value x, int64_t d) {
    Shape shape = shapeOf(x), wide = shape;
    int64_t rank = std::ssize(shape);
    Shape others = shape;
    others[d] = 1;
    wide.push_back(extent(others));
    SmallVector<AffineExpr> at{dim(d), dim(rank)};
    Shape own{shape[d], wide.back()};
    if (below(2)) {
      std::swap(at[0], at[1]);
      std::swap(own[0], own[1]);
    }
    Value weights = below(3) ? leaf(own, element) : fitted(recent(), own);
    Value lhs = view(x, wide, dims(rank));
    Value rhs = view(weights, wide, at);
    if (isNarrow && below(4)) {
      lhs = convert(lhs, b.getF32Type());
      Value product = mul(lhs, convert(rhs, b.getF32Type()));
      return scaled(
          convert(SumReduceOp::create(b, loc, product, Shape{d}), element),
          shape[d]);
    }
    Value product = mul(lhs, rhs);
    return scaled(SumReduceOp::create(b, loc, product, Shape{d}), shape[d]);
  }

  Value reshaped(Value x) {
    Shape old = shapeOf(x), shape;
    for (int64_t rest = llvm::product_of(old); rest > 1; rest /= shape.back()) {
      int64_t factor = 2 + below(12);
      shape.push_back(shape.size() < 3 && rest % factor == 0 ? factor : rest);
    }
    AffineExpr flat = b.getAffineConstantExpr(0);
    for (int64_t d = 0; d < std::ssize(shape); ++d)
      flat = flat * shape[d] + dim(d);
    SmallVector<AffineExpr> at(old.size());
    for (size_t d = old.size(); d-- > 0; flat = flat.floorDiv(old[d]))
      at[d] = flat % old[d];
    return view(x, shape, at);
  }

  Value viewed(Value x) {
    Shape shape = shapeOf(x);
    int64_t rank = std::ssize(shape), d = below(rank), other = below(rank);
    SmallVector<AffineExpr> at = dims(rank);
    IntegerSetAttr valid;
    bool mayGrow = llvm::product_of(shape) * 3 < kMostElements && rank < 4;
    switch (below(mayGrow ? 8 : 4)) {
    case 0:
      std::swap(shape[d], shape[other]);
      std::swap(at[d], at[other]);
      break;
    case 1:
      at[d] = shape[d] - 1 - dim(d);
      break;
    case 2:
      at[d] = dim(d) * (1 + below(2)) + below(3);
      shape[d] = (shape[d] + 1) / 2;
      break;
    case 3:
      return reshaped(x);
    case 4:
      at[d] = dim(d) - below(3);
      shape[d] += below(4);
      break;
    case 5:
      at[d] = dim(d) + dim(rank) - below(2);
      shape.push_back(3);
      break;
    case 6:
      valid =
          IntegerSetAttr::get(IntegerSet::get(rank, 0, {dim(d) % 2}, {true}));
      [[fallthrough]];
    default:
      at[d] = dim(d).floorDiv(2);
      shape[d] = 2 * shape[d] - below(2);
    }
    return view(x, shape, at, valid);
  }

  /// A gather or a scatter along one dimension, with some indices out of range.
  Value indexed(Value x) {
    Shape shape = shapeOf(x), moved = shape;
    int64_t d = below(std::ssize(shape));
    moved[d] = 1;
    moved[d] = extent(moved);
    bool gathers = below(4) || llvm::product_of(shape) > 200;
    const Shape &each = gathers ? moved : shape;
    SmallVector<Value> indices;
    for (int64_t i = 0; i < std::ssize(shape); ++i)
      indices.push_back(
          i == d ? view(leaf({each[d]}, b.getI32Type()), each, dim(d))
                 : IotaOp::create(b, loc,
                                  RankedTensorType::get(each, b.getI32Type()),
                                  AffineMap::get(each.size(), 0, dim(i))));
    auto type = RankedTensorType::get(moved, element);
    return gathers
               ? GatherOp::create(b, loc, type, x, indices)
               : scaled(ScatterOp::create(b, loc, type, x, indices), shape[d]);
  }

  /// The reduction of `x` along `d`, at each point of `x`.
  template <typename Op>
  Value along(Value x, int64_t d) {
    SmallVector<AffineExpr> at = dims(shapeOf(x).size());
    at.erase(at.begin() + d);
    return view(Op::create(b, loc, x, Shape{d}), shapeOf(x), at);
  }
  Value minus(Value x, Value y) { return add(x, mul(y, splat(y, -1))); }

  /// `fill` outside a band along `d`, which holds some point of every row.
  Value banded(Value x, int64_t d, double fill) {
    Shape shape = shapeOf(x);
    int64_t row = (d + 1) % std::ssize(shape), width = 1 + below(20);
    auto type = RankedTensorType::get(shape, b.getI32Type());
    auto iota = [&](AffineExpr at) -> Value {
      return IotaOp::create(b, loc, type, AffineMap::get(shape.size(), 0, at));
    };
    AffineExpr centre =
        dim(row).floorDiv(llvm::divideCeilSigned(shape[row], shape[d]));
    Value live =
        LessThanOp::create(b, loc, iota(dim(d)), iota(centre + 1 + below(3)));
    if (below(2))
      live = mul(
          live, LessThanOp::create(b, loc, iota(centre), iota(dim(d) + width)));
    return CallOp::create(b, loc, Function::Select,
                          ValueRange{live, x, splat(x, fill)});
  }

  /// Weights that sum to 1 along `d`.
  Value normalised(Value x, int64_t d) {
    x = mul(x, splat(x, 4));
    if (isNarrow && below(2))
      x = call(Function::Div, {x, splat(x, below(4) ? 1.7 : -1.7)});
    x = below(2) ? banded(x, d, -INFINITY) : x;
    if (isNarrow && below(4)) {
      x = below(2) ? x : convert(x, b.getF32Type());
      Value e = call(Function::Exp,
                     call(Function::Sub, {x, along<MaxReduceOp>(x, d)}));
      return convert(call(Function::Div, {e, along<SumReduceOp>(e, d)}),
                     element);
    }
    Value power = Exp2Op::create(b, loc, minus(x, along<MaxReduceOp>(x, d)));
    return mul(power, RecipOp::create(b, loc, along<SumReduceOp>(power, d)));
  }

  /// Each point's sum of those up to it, as a window over padding.
  Value cumulated(Value x, int64_t d) {
    Shape shape = shapeOf(x), padded = shape, windows = shape;
    SmallVector<AffineExpr> shifted = dims(shape.size()), slid = shifted;
    int64_t rank = std::ssize(shape);
    padded[d] = 2 * shape[d] - 1;
    shifted[d] = dim(d) - (shape[d] - 1);
    windows.push_back(shape[d]);
    slid[d] = dim(d) + dim(rank);
    x = ViewOp::create(b, loc, RankedTensorType::get(padded, element), x,
                       AffineMap::get(rank, 0, shifted, b.getContext()),
                       IntegerSetAttr(), scalar(0));
    return scaled(
        SumReduceOp::create(b, loc, view(x, windows, slid), Shape{rank}),
        shape[d]);
  }

  /// Sums that wait for other reductions, or that can be taken in other orders.
  Value dependentSums(Value x) {
    Shape shape = shapeOf(x);
    int64_t d = below(std::ssize(shape)), last = std::ssize(shape) - 1;
    auto averaged = [&](Value weights) {
      Value sum = contracted(weights, d);
      return mul(sum, splat(sum, static_cast<double>(shape[d])));
    };
    switch (below(8)) {
    case 0:
    case 1:
      return averaged(normalised(x, d));
    case 2: {
      Value first = normalised(x, d);
      return scaled(averaged(minus(first, normalised(leaf(shape, element), d))),
                    2);
    }
    case 3:
    case 4: {
      Value centred =
          scaled(minus(x, scaled(along<SumReduceOp>(x, d), shape[d])), 2);
      Value power = centred;
      for (int64_t degree = below(4); degree > 0; --degree)
        power = mul(power, centred);
      return below(2) ? contracted(power, d)
                      : scaled(along<SumReduceOp>(power, d), shape[d]);
    }
    case 5:
      return contracted(contracted(x, d), last);
    case 6:
      return contracted(banded(x, d, 0), d);
    default:
      return cumulated(x, d);
    }
  }

  Value step(Value x) {
    switch (below(shapeOf(x).empty() ? 5 : 16)) {
    case 0:
      return unary(x);
    case 1:
      return scaled(add(x, partner(x)), 2);
    case 2:
      return mul(x, partner(x));
    case 3:
      return masked(x);
    case 4:
      return below(4) ? fitted(x, shapeOf(values.front()))
                      : ContiguousOp::create(b, loc, x);
    case 5:
    case 6:
    case 7:
      return reduced(x);
    case 8:
    case 9:
    case 10:
      return contracted(x);
    case 11:
      return indexed(x);
    default:
      return viewed(x);
    }
  }

  OpBuilder b;
  Location loc;
  std::mt19937_64 engine;
  bool isFloat, waits, isNarrow = false;
  Type element;
  func::FuncOp function;
  SmallVector<Value> values;
  RandomProgram program;
};

} // namespace

RandomProgram mlir::luminal::randomProgram(MLIRContext &context,
                                           uint64_t seed) {
  Generator generator(context, seed, seed >= kFirstDependentSeed);
  return seed >= kFirstWideSeed ? generator.runWide() : generator.run();
}

RandomProgram mlir::luminal::randomNarrowProgram(Type element, uint64_t seed) {
  return Generator(element, seed).run();
}
