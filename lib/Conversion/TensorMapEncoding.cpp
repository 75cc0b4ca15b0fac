#include "TensorMapEncoding.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

Value mlir::luminal::encodeTensorMap(OpBuilder &builder, Location loc,
                                     ModuleOp module,
                                     const ::luminal::runtime::TensorMap &map,
                                     Value operand) {
  ImplicitLocOpBuilder b(loc, builder);
  b.getContext()->loadDialect<LLVM::LLVMDialect>();
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  auto number = [&](uint64_t value, unsigned width = 32) -> Value {
    return LLVM::ConstantOp::create(b, b.getIntegerType(width),
                                    static_cast<int64_t>(value));
  };
  auto list = [&]<typename T>(const std::vector<T> &values) {
    Type element = b.getIntegerType(8 * sizeof(T));
    Value array =
        LLVM::AllocaOp::create(b, pointer, element, number(values.size()));
    for (auto [i, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(
          b, number(value, 8 * sizeof(T)),
          LLVM::GEPOp::create(b, pointer, element, array,
                              ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(i)}));
    return array;
  };
  Value start = arith::IndexCastUIOp::create(
      b, b.getI64Type(),
      memref::ExtractAlignedPointerAsIndexOp::create(b, operand));
  Value result = LLVM::AllocaOp::create(b, pointer, b.getI8Type(), number(128),
                                        /*alignment=*/64);
  // The enumerations of cuda.h: unsigned elements of 1, 2 and 4 bytes are 0 to
  // 2 and those of 8 are 4. Swizzles of 32 to 128 bytes are 1 to 3.
  SmallVector<Value> arguments = {
      result,
      number(map.elementBytes / 2),
      number(map.sizes.size()),
      LLVM::IntToPtrOp::create(
          b, pointer,
          Value(arith::AddIOp::create(b, start, number(map.offset, 64)))),
      list(map.sizes),
      list(map.strides),
      list(map.box),
      list(std::vector<uint32_t>(map.sizes.size(), 1)),
      /*interleave=*/number(0),
      number(llvm::bit_width(map.swizzleBytes / 32)),
      /*l2Promotion=*/number(0),
      /*oobFill=*/number(0)};

  constexpr StringLiteral kName = "cuTensorMapEncodeTiled";
  auto encode = module.lookupSymbol<LLVM::LLVMFuncOp>(kName);
  if (!encode) {
    auto start = OpBuilder::atBlockBegin(module.getBody());
    encode = LLVM::LLVMFuncOp::create(
        start, loc, kName,
        LLVM::LLVMFunctionType::get(
            b.getI32Type(), llvm::to_vector(ValueRange(arguments).getTypes())));
  }
  LLVM::CallOp::create(b, encode, arguments);
  return result;
}
