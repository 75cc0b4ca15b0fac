// The types of results, which builders give and verifiers expect.

#include "Luminal/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::luminal;

Type luminal::elementType(Value value) {
  if (auto term = dyn_cast<TermType>(value.getType()))
    return term.getElementType();
  return cast<ShapedType>(value.getType()).getElementType();
}

bool luminal::isSizeTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getNumElements() == 1 &&
         tensor.getElementType().isSignlessInteger(32);
}

BlockArgument luminal::loadedSize(Value term) {
  auto load = term.getDefiningOp<LoadOp>();
  return load && isSizeTensor(load.getSource().getType()) &&
                 digitsOf(term).empty()
             ? dyn_cast<BlockArgument>(load.getSource())
             : nullptr;
}

Type luminal::productElementType(Value lhs, Value rhs) {
  return elementType(elementType(lhs).isInteger(1) ? rhs : lhs);
}

Type luminal::pointwiseType(Type element, ValueRange operands) {
  if (auto tensor = dyn_cast<RankedTensorType>(operands.front().getType()))
    return tensor.clone(element);
  DigitSet digits;
  for (Value operand : operands)
    digits |= digitsOf(operand);
  return TermType::get(element, digits);
}

Type luminal::reducedType(Type tensor, ArrayRef<int64_t> dims) {
  auto type = cast<RankedTensorType>(tensor);
  SmallVector<int64_t> shape;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (!llvm::is_contained(dims, dim))
      shape.push_back(type.getDimSize(dim));
  return type.clone(shape);
}

Type luminal::reducedType(Type term, TileAttr over) {
  auto type = cast<TermType>(term);
  auto [axis, level] = over.getLoops().front().digit;
  return TermType::get(type.getElementType(),
                       (type.getDigits() - DigitSet::of(axis)) |
                           DigitSet::of(axis, 0, level));
}

Type luminal::constantType(TypedAttr value) {
  Type type = value.getType();
  return isa<ShapedType>(type) ? type : TermType::get(type, DigitSet());
}

DigitSet DigitSet::of(ArrayRef<AffineExpr> expressions) {
  DigitSet digits;
  for (AffineExpr expr : expressions)
    expr.walk([&](AffineExpr leaf) {
      if (auto dim = dyn_cast<AffineDimExpr>(leaf))
        digits |= of(dim.getPosition());
    });
  return digits;
}

AffineMap luminal::subscriptMap(ArrayRef<AffineExpr> subscripts,
                                MLIRContext *context) {
  return AffineMap::inferFromExprList({subscripts}, context).front();
}

TileAttr luminal::serialTile(MLIRContext *context, unsigned axis,
                             unsigned begin, unsigned end) {
  SmallVector<TileDigit> loops;
  for (unsigned level = begin; level < end; ++level)
    loops.push_back({{axis, level}});
  return TileAttr::get(context, loops);
}

void CallOp::build(OpBuilder &builder, OperationState &state, Function callee,
                   ValueRange inputs) {
  bool compares = callee == Function::Equal || callee == Function::LessEqual;
  Type element = compares                  ? builder.getI1Type()
                 : callee == Function::Dot ? builder.getI32Type()
                                           : elementType(inputs.back());
  build(builder, state, pointwiseType(element, inputs), callee, inputs);
}

void SumReduceOp::build(OpBuilder &builder, OperationState &state, Value input,
                        TileAttr over, ValueRange repair) {
  SmallVector<Value, 3> operands{input};
  llvm::append_range(operands, repair);
  build(builder, state,
        reducedType(pointwiseType(elementType(input), operands), over), input,
        repair, DenseI64ArrayAttr(), over, TileAttr(), MemoryAttr(),
        UnitAttr());
}

static DigitSet indexDigits(ArrayRef<AffineExpr> indices, ValueRange symbols) {
  DigitSet digits = DigitSet::of(indices);
  for (Value symbol : symbols)
    digits |= digitsOf(symbol);
  return digits;
}

void LoadOp::build(OpBuilder &builder, OperationState &state, Value source,
                   ArrayRef<AffineExpr> subscripts, ValueRange symbols) {
  build(builder, state,
        TermType::get(elementType(source), indexDigits(subscripts, symbols)),
        source, subscriptMap(subscripts, builder.getContext()), symbols);
}

void IndexOp::build(OpBuilder &builder, OperationState &state, Type element,
                    AffineExpr index) {
  build(builder, state, TermType::get(element, indexDigits(index, {})),
        subscriptMap(index, builder.getContext()));
}

void ReindexOp::build(OpBuilder &builder, OperationState &state, Value input,
                      const Substitution &substitution, ValueRange symbols) {
  SmallVector<AffineExpr> replaced, subscripts;
  for (auto [axis, index] : substitution) {
    replaced.push_back(builder.getAffineDimExpr(axis));
    subscripts.push_back(index);
  }
  DigitSet digits = (digitsOf(input) - DigitSet::of(replaced)) |
                    indexDigits(subscripts, symbols);
  MLIRContext *context = builder.getContext();
  build(builder, state, TermType::get(elementType(input), digits), input,
        subscriptMap(replaced, context), subscriptMap(subscripts, context),
        symbols);
}

Substitution ReindexOp::getSubstitution() {
  Substitution substitution;
  for (auto [axis, index] :
       llvm::zip(getReplaced().getResults(), getSubscripts().getResults()))
    substitution[cast<AffineDimExpr>(axis).getPosition()] = index;
  return substitution;
}
