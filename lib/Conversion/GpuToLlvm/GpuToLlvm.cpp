// Gives each kernel its signature and its memory, picks the instructions that
// matter, and leaves the rest to upstream's patterns.

#include "Luminal/Conversion/GpuToLlvm.h"

#include "../ScalarEmitterLanes.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Vendor.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::luminal;
using LLVM::LLVMDialect;

namespace {

constexpr int64_t kOperandAlignment = 16, kSharedAlignment = 1024;
constexpr int64_t kMapBytes = 128, kMapAlignment = 64;

Type tensorMapType(MLIRContext *context) {
  return LLVM::LLVMArrayType::get(IntegerType::get(context, 8), kMapBytes);
}

int64_t bytesOf(ShapedType type) {
  return type.getNumElements() * type.getElementTypeBitWidth() / 8;
}

/// Replaces one `gpu.func` by an `llvm.func` that holds ops of many dialects.
class KernelRewriter {
public:
  KernelRewriter(gpu::GPUFuncOp source, const LLVMTypeConverter &converter,
                 const Vendor &vendor, const Gpu &gpu, LLVM::GlobalOp shared)
      : source(source), b(source.getLoc(), source), converter(converter),
        vendor(vendor), subgroupSize(gpu.subgroupSize), shared(shared),
        threads(source.getKnownBlockSize()->front()) {}

  void run() {
    SmallVector<Operation *> ops;
    source.getBody().walk([&](Operation *op) { ops.push_back(op); });
    LLVM::LLVMFuncOp function = createFunction();
    Block *entry = function.addEntryBlock(b);
    b.setInsertionPointToStart(entry);
    for (auto [from, to] :
         llvm::zip(source.getArguments(), entry->getArguments()))
      bind(from, to);
    placeSharedMemory();
    defineThread();
    entry->getOperations().splice(entry->end(), source.front().getOperations());
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      rewrite(op);
    }
    source.erase();
    // Upstream's patterns cannot lower all of what is no longer needed.
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
        op->erase();
    });
  }

private:
  LLVM::LLVMFuncOp createFunction() {
    SmallVector<Type> types(source.getArgumentTypes());
    size_t operands = llvm::count_if(types, llvm::IsaPred<MemRefType>);
    std::fill_n(types.begin(), operands, pointerType(kGlobalSpace));
    auto function = LLVM::LLVMFuncOp::create(
        b, source.getName(),
        LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
    for (NamedAttribute attribute : source->getDiscardableAttrs())
      if (attribute.getNameDialect())
        function->setAttr(attribute.getName(), attribute.getValue());
    for (size_t i = 0; i < types.size(); ++i) {
      bool isMap = i >= operands;
      function.setArgAttr(
          i, LLVMDialect::getAlignAttrName(),
          b.getI64IntegerAttr(isMap ? kMapAlignment : kOperandAlignment));
      if (isMap)
        function.setArgAttr(i, LLVMDialect::getByValAttrName(),
                            TypeAttr::get(tensorMapType(b.getContext())));
      else
        function.setArgAttr(i, LLVMDialect::getNoAliasAttrName(),
                            b.getUnitAttr());
      if (i + 1 < operands)
        function.setArgAttr(i, LLVMDialect::getReadonlyAttrName(),
                            b.getUnitAttr());
    }
    vendor.markKernel(function, threads);
    return function;
  }

  Type pointerType(unsigned space) {
    return b.getType<LLVM::LLVMPointerType>(space);
  }

  /// Has the users of `value`, a memref or a pointer, use `pointer`.
  void bind(Value value, Value pointer) {
    auto type = dyn_cast<MemRefType>(value.getType());
    if (!type)
      return value.replaceAllUsesWith(pointer);
    type = MemRefType::Builder(type).setMemorySpace(b.getI64IntegerAttr(
        cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace()));
    Value descriptor = MemRefDescriptor::fromStaticShape(
        b, b.getLoc(), converter, type, pointer);
    value.replaceAllUsesWith(
        UnrealizedConversionCastOp::create(b, type, descriptor).getResult(0));
  }

  void placeSharedMemory() {
    int64_t offset = 0;
    for (auto [i, tile] : llvm::enumerate(source.getWorkgroupAttributions())) {
      auto alignment =
          dyn_cast_or_null<IntegerAttr>(source.getWorkgroupAttributionAttr(
              i, LLVMDialect::getAlignAttrName()));
      offset = llvm::alignToPowerOf2(offset, alignment ? alignment.getInt()
                                                       : kOperandAlignment);
      Value start = LLVM::AddressOfOp::create(b, shared);
      bind(tile, LLVM::GEPOp::create(
                     b, start.getType(), b.getI8Type(), start,
                     ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(offset)}));
      offset += bytesOf(cast<MemRefType>(tile.getType()));
    }
  }

  void defineThread() {
    Value id =
        gpu::ThreadIdOp::create(b, gpu::Dimension::x, b.getIndexAttr(threads));
    Lanes thread(b, b.getLoc(),
                 arith::IndexCastUIOp::create(b, b.getI32Type(), id));
    lane = thread & (subgroupSize - 1);
    Lanes number = thread.with<arith::ShRUIOp>(llvm::Log2_64(subgroupSize));
    // The mask tells LLVM the range again.
    subgroup = thread.holding(vendor.uniform(b, number)) &
               (llvm::PowerOf2Ceil(threads / subgroupSize) - 1);
  }

  /// Adds an index's constant after widening it, so that it can become the
  /// offset of an instruction. The sum is in range, so the rest cannot wrap.
  void splitOffset(MemRefType type, MutableOperandRange indices) {
    if (indices.size() != 1 || !llvm::isInt<32>(type.getNumElements()))
      return;
    auto cast = indices[0].get().getDefiningOp<arith::IndexCastUIOp>();
    auto sum = cast ? cast.getIn().getDefiningOp<arith::AddIOp>() : nullptr;
    APInt offset;
    if (!sum || !matchPattern(sum.getRhs(), m_ConstantInt(&offset)) ||
        offset.isNegative())
      return;
    indices.assign(arith::AddIOp::create(
        b, arith::IndexCastOp::create(b, b.getIndexType(), sum.getLhs()),
        arith::ConstantIndexOp::create(b, offset.getSExtValue())));
  }

  void rewrite(Operation *op) {
    auto replace = [&](ValueRange values) {
      op->replaceAllUsesWith(values);
      op->erase();
    };
    auto replaceByIndex = [&](Value number) {
      replace(Value(arith::IndexCastUIOp::create(b, b.getIndexType(), number)));
    };
    TypeSwitch<Operation *>(op)
        .Case([&](gpu::LaneIdOp) { replaceByIndex(lane); })
        .Case([&](gpu::SubgroupIdOp) { replaceByIndex(subgroup); })
        .Case([&](gpu::BlockIdOp id) {
          if (std::optional<ArrayRef<int32_t>> grid = source.getKnownGridSize())
            id.setUpperBoundAttr(b.getIndexAttr(
                (*grid)[llvm::to_underlying(id.getDimension())]));
        })
        .Case([&](gpu::ReturnOp) {
          LLVM::ReturnOp::create(b, ValueRange());
          op->erase();
        })
        .Case([&](memref::AllocaOp tile) {
          MemRefType type = tile.getType();
          bind(tile, LLVM::AllocaOp::create(
                         b, pointerType(vendor.stackSpace()),
                         LLVM::LLVMArrayType::get(type.getElementType(),
                                                  type.getNumElements()),
                         arith::ConstantOp::create(b, b.getI32IntegerAttr(1)),
                         kOperandAlignment));
          op->erase();
        })
        .Case<memref::LoadOp, memref::StoreOp>([&](auto access) {
          splitOffset(access.getMemRefType(), access.getIndicesMutable());
        })
        .Case<vector::LoadOp, vector::StoreOp>([&](auto access) {
          splitOffset(access.getMemRefType(), access.getIndicesMutable());
          if (!access.getAlignment())
            access.setAlignment(llvm::MinAlign(bytesOf(access.getVectorType()),
                                               kOperandAlignment));
        })
        .Default([&](Operation *) {
          if (Value value = emitWithWords(b, op, vendor))
            replace(value);
          else if (std::optional<SmallVector<Value>> values =
                       vendor.emit(b, op))
            replace(*values);
        });
  }

  gpu::GPUFuncOp source;
  ImplicitLocOpBuilder b;
  const LLVMTypeConverter &converter;
  const Vendor &vendor;
  int64_t subgroupSize;
  LLVM::GlobalOp shared;
  int32_t threads;
  Value lane, subgroup;
};

} // namespace

/// The pass may be given any function.
static LogicalResult checkKernel(gpu::GPUFuncOp function, const Gpu &gpu) {
  auto isFlat = [](Type type) {
    auto memory = dyn_cast<MemRefType>(type);
    return memory && memory.hasStaticShape() && memory.getRank() == 1 &&
           memory.getLayout().isIdentity() &&
           memory.getElementType().isIntOrFloat();
  };
  std::optional<ArrayRef<int32_t>> block = function.getKnownBlockSize();
  bool isValid =
      function.isKernel() && function.getBody().hasOneBlock() &&
      function.getNumPrivateAttributions() == 0 && block && (*block)[0] > 0 &&
      (*block)[0] % gpu.subgroupSize == 0 && (*block)[1] == 1 &&
      (*block)[2] == 1 &&
      llvm::all_of(function.getArgumentTypes().drop_while(isFlat),
                   llvm::IsaPred<LLVM::LLVMPointerType>) &&
      llvm::all_of(TypeRange(ValueRange(function.getWorkgroupAttributions())),
                   isFlat);
  function.walk(
      [&](memref::AllocaOp tile) { isValid &= isFlat(tile.getType()); });
  if (isValid)
    return success();
  return function.emitOpError(
      "must be a kernel of one block on flat static memrefs, "
      "with a known_block_size of whole subgroups along x");
}

static LogicalResult applyUpstreamPatterns(gpu::GPUModuleOp module,
                                           const LLVMTypeConverter &converter,
                                           const Vendor &vendor) {
  MLIRContext *context = module.getContext();
  ConversionTarget target(*context);
  target.addLegalDialect<LLVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
  target.addIllegalDialect<arith::ArithDialect, cf::ControlFlowDialect,
                           math::MathDialect, memref::MemRefDialect,
                           scf::SCFDialect, vector::VectorDialect>();
  RewritePatternSet common(context);
  populateSCFToControlFlowConversionPatterns(common);
  cf::populateControlFlowToLLVMConversionPatterns(converter, common);
  arith::populateCeilFloorDivExpandOpsPatterns(common);
  arith::populateArithToLLVMConversionPatterns(converter, common);
  populateMathToLLVMConversionPatterns(converter, common);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, common);
  populateVectorToLLVMConversionPatterns(converter, common);
  ub::populateUBToLLVMConversionPatterns(converter, common);
  if (failed(applyPartialConversion(module, target, std::move(common))))
    return failure();

  // These come second, since they would call the vendor's library for math.
  RewritePatternSet own(context);
  vendor.populatePatterns(converter, own, target);
  target.addIllegalDialect<gpu::GPUDialect>();

  if (failed(applyPartialConversion(module, target, std::move(own))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  return success();
}

static void passMapsByValue(gpu::LaunchFuncOp launch) {
  OpBuilder b(launch);
  for (OpOperand &operand : launch.getKernelOperandsMutable())
    if (isa<LLVM::LLVMPointerType>(operand.get().getType()))
      operand.set(LLVM::LoadOp::create(
          b, launch.getLoc(), tensorMapType(b.getContext()), operand.get()));
}

void luminal::loadGpuLlvmDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                      gpu::GPUDialect, LLVMDialect, math::MathDialect,
                      ub::UBDialect, vector::VectorDialect>();
  loadNvvm(context);
  loadRocdl(context);
}

LogicalResult luminal::convertGpuToLlvm(ModuleOp module, const Target &target) {
  loadGpuLlvmDialects(*module.getContext());
  std::unique_ptr<Vendor> vendor = kindOf(target) == TargetKind::Cuda
                                       ? createNvidia(target)
                                       : createAmd(target);
  LLVMTypeConverter converter(module.getContext());
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    auto b = OpBuilder::atBlockBegin(kernels.getBody());
    auto shared = LLVM::GlobalOp::create(
        b, kernels.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, "luminal_shared",
        Attribute(), kSharedAlignment, kSharedSpace);
    for (auto function :
         llvm::make_early_inc_range(kernels.getOps<gpu::GPUFuncOp>())) {
      if (failed(checkKernel(function, *target.gpu)))
        return failure();
      KernelRewriter(function, converter, *vendor, *target.gpu, shared).run();
    }

    if (failed(applyUpstreamPatterns(kernels, converter, *vendor)))
      return failure();
  }
  for (auto function : module.getOps<func::FuncOp>())
    function.walk(passMapsByValue);
  return success();
}
