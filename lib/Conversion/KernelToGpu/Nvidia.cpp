#include "Nvidia.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::NVVM;

void nvidia::loadDialects(MLIRContext &context) {
  context.loadDialect<LLVM::LLVMDialect, NVVMDialect>();
}

static Value word(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

static Type pointerType(Builder &b, NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(b.getContext(),
                                    static_cast<unsigned>(space));
}

static Value addressOf(ImplicitLocOpBuilder &b, Value memory, Type integer) {
  return arith::IndexCastUIOp::create(
      b, integer, memref::ExtractAlignedPointerAsIndexOp::create(b, memory));
}

Value nvidia::pointerTo(ImplicitLocOpBuilder &b, Value memory, Value index,
                        int64_t constant) {
  auto type = cast<MemRefType>(memory.getType());
  Type pointer =
      pointerType(b, type.getMemorySpace() ? NVVMMemorySpace::Shared
                                           : NVVMMemorySpace::Global);
  Value at = LLVM::IntToPtrOp::create(b, pointer,
                                      addressOf(b, memory, b.getI64Type()));
  for (Value step :
       {index, Value(arith::ConstantIntOp::create(b, constant, 64))})
    at = LLVM::GEPOp::create(b, pointer, type.getElementType(), at, step);
  return at;
}

Type nvidia::tensorMapType(MLIRContext *context) {
  return LLVM::LLVMPointerType::get(context);
}

static Type structOf(Builder &b, ArrayRef<Type> members) {
  return LLVM::LLVMStructType::getLiteral(b.getContext(), members);
}

static SmallVector<Value> membersOf(ImplicitLocOpBuilder &b, Value packed) {
  SmallVector<Value> members;
  auto type = cast<LLVM::LLVMStructType>(packed.getType());
  for (int64_t i = 0; i < std::ssize(type.getBody()); ++i)
    members.push_back(LLVM::ExtractValueOp::create(b, packed, i));
  return members;
}

SmallVector<Value> nvidia::loadBlocks(ImplicitLocOpBuilder &b, Value row,
                                      bool transposed) {
  Type words = structOf(b, SmallVector<Type>(4, b.getI32Type()));
  return membersOf(
      b, LdMatrixOp::create(
             b, words, row, 4, transposed ? MMALayout::col : MMALayout::row,
             b.getAttr<LdStMatrixShapeAttr>(8, 8), LdStMatrixEltType::B16));
}

Value nvidia::roundToTf32(ImplicitLocOpBuilder &b, Value value) {
  return ConvertFloatToTF32Op::create(b, b.getI32Type(), value,
                                      FPRoundingMode::RNA);
}

SmallVector<Value> nvidia::multiply(ImplicitLocOpBuilder &b, Type element,
                                    ValueRange left, ValueRange right,
                                    ValueRange sums) {
  auto typed = [&](ValueRange words) {
    return llvm::map_to_vector(words, [&](Value bits) -> Value {
      return element.isF16()
                 ? LLVM::BitcastOp::create(b, VectorType::get(2, element), bits)
                 : bits;
    });
  };
  auto type = b.getAttr<MMATypesAttr>(element.isF16()    ? MMATypes::f16
                                      : element.isBF16() ? MMATypes::bf16
                                                         : MMATypes::tf32);
  auto depth =
      static_cast<int>(right.size() * 128 / element.getIntOrFloatBitWidth());
  SmallVector<Value> lhs = typed(left), rhs = typed(right);
  return membersOf(
      b, MmaOp::create(b, structOf(b, llvm::to_vector(sums.getTypes())),
                       b.getAttr<MMAShapeAttr>(16, 8, depth), nullptr, nullptr,
                       MMALayout::row, MMALayout::col, type, type, lhs, rhs,
                       sums));
}

Value nvidia::describe(ImplicitLocOpBuilder &b, Value tile, Value offset,
                       int64_t further, int64_t rowUnits, int64_t panelUnits) {
  // The address, and from bit 16 the distance of panels. From bit 32 that of 8
  // rows, and from bit 62 the swizzle: 1 for 128 bytes, 2 for 64, 3 for 32.
  constexpr int64_t kAddressMask = (1 << 18) - 1;
  uint64_t high = (8 * rowUnits) << 32 | uint64_t{4 - llvm::Log2_64(rowUnits)}
                                             << 62;
  Value low = arith::AndIOp::create(b, addressOf(b, tile, b.getI32Type()),
                                    word(b, kAddressMask));
  low = arith::ShRUIOp::create(b, low, word(b, 4));
  low = arith::AddIOp::create(b, low, offset);
  low = arith::AddIOp::create(b, low, word(b, further + (panelUnits << 16)));
  return arith::OrIOp::create(
      b, arith::ExtUIOp::create(b, b.getI64Type(), low),
      arith::ConstantIntOp::create(b, static_cast<int64_t>(high), 64));
}

static StringRef constraintOf(Value value) {
  return value.getType().isF32()         ? "f"
         : value.getType().isInteger(32) ? "r"
                                         : "l";
}

/// Its first operands are the results, and the next the `inputs`. Unless they
/// are `fresh`, the results start as `changed`.
static SmallVector<Value> assemble(ImplicitLocOpBuilder &b, StringRef text,
                                   ValueRange changed, bool fresh,
                                   ValueRange inputs) {
  SmallVector<std::string> constraints;
  SmallVector<Value> operands(inputs);
  for (Value value : changed)
    constraints.push_back(("=" + constraintOf(value)).str());
  for (Value value : inputs)
    constraints.emplace_back(constraintOf(value));
  for (auto [i, value] : llvm::enumerate(fresh ? ValueRange() : changed)) {
    constraints.push_back(std::to_string(i));
    operands.push_back(value);
  }
  constraints.emplace_back("~{memory}");
  auto op = LLVM::InlineAsmOp::create(
      b, structOf(b, llvm::to_vector(changed.getTypes())), operands, text,
      llvm::join(constraints, ","), /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr,
      nullptr);
  return membersOf(b, op.getRes());
}

/// `nvvm.wgmma.mma_async` cannot take a factor from registers.
SmallVector<Value> nvidia::startGroupProduct(ImplicitLocOpBuilder &b,
                                             Type element,
                                             const GroupFactor &left,
                                             const GroupFactor &right,
                                             ValueRange sums, bool fresh) {
  size_t next = 0;
  auto operands = [&](size_t count) {
    SmallVector<std::string> names;
    while (names.size() < count)
      names.push_back("$" + std::to_string(next++));
    return count == 1 ? names.front() : "{" + llvm::join(names, ", ") + "}";
  };
  std::string text =
      llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} ",
                    2 * sums.size(), element.isF16() ? "f16" : "bf16");
  for (size_t count : {sums.size(), left.values.size(), right.values.size()})
    text += operands(count) + ", ";
  text += fresh ? "0, 1, 1, " : "1, 1, 1, ";
  if (left.values.size() == 1)
    text += left.isTransposed ? "1, " : "0, ";
  text += right.isTransposed ? "1;" : "0;";
  SmallVector<Value> inputs(left.values);
  inputs.append(right.values);
  return assemble(b, text, sums, fresh, inputs);
}

SmallVector<Value> nvidia::pin(ImplicitLocOpBuilder &b, ValueRange values) {
  return assemble(b, "", values, /*fresh=*/false, {});
}

void nvidia::fenceGroupProducts(ImplicitLocOpBuilder &b) {
  WgmmaFenceAlignedOp::create(b);
}

void nvidia::commitGroupProducts(ImplicitLocOpBuilder &b) {
  WgmmaGroupSyncAlignedOp::create(b);
}

void nvidia::awaitGroupProducts(ImplicitLocOpBuilder &b, int64_t pending) {
  WgmmaWaitGroupSyncOp::create(b, pending);
}

void nvidia::publishShared(ImplicitLocOpBuilder &b) {
  FenceProxyOp::create(b, ProxyKind::async_shared,
                       b.getAttr<SharedSpaceAttr>(SharedSpace::shared_cta));
}

void nvidia::startCopy(ImplicitLocOpBuilder &b, Value to, Value from,
                       int64_t bytes, Value live) {
  Value count;
  if (live)
    count = arith::SelectOp::create(b, live, word(b, bytes), word(b, 0));
  // Only whole 16 bytes can pass the first cache by.
  CpAsyncOp::create(b, to, from, bytes,
                    bytes == 16 ? LoadCacheModifierKind::CG
                                : LoadCacheModifierKind::CA,
                    count);
}

void nvidia::commitCopies(ImplicitLocOpBuilder &b) {
  CpAsyncCommitGroupOp::create(b);
}

void nvidia::awaitCopies(ImplicitLocOpBuilder &b, int64_t pending) {
  CpAsyncWaitGroupOp::create(b, pending);
}

void nvidia::startBulkCopy(ImplicitLocOpBuilder &b, Value to, Value map,
                           ValueRange corner, Value barrier) {
  Value inCluster = LLVM::AddrSpaceCastOp::create(
      b, pointerType(b, NVVMMemorySpace::SharedCluster), to);
  CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, inCluster, map, corner, barrier, ValueRange(), Value(), Value(),
      TMALoadMode::TILE, /*isCTAOnly=*/false, nullptr, Value());
}

void nvidia::initBarrier(ImplicitLocOpBuilder &b, Value barrier,
                         Value arrivals) {
  MBarrierInitOp::create(b, barrier, arrivals, Value());
}

void nvidia::publishBarriers(ImplicitLocOpBuilder &b) {
  FenceMbarrierInitOp::create(b);
}

void nvidia::arrive(ImplicitLocOpBuilder &b, Value barrier, Value bytes) {
  if (bytes)
    MBarrierArriveExpectTxOp::create(b, Type(), barrier, bytes,
                                     MemScopeKind::CTA, false, Value());
  else
    MBarrierArriveOp::create(b, Type(), barrier, Value());
}

/// After the loop of `nvvm.mbarrier.try_wait.parity`, ptxas would treat the
/// subgroup as divergent.
void nvidia::awaitPhase(ImplicitLocOpBuilder &b, Value barrier, Value parity) {
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        Value done = MBarrierTryWaitOp::create(inner, loc, inner.getI1Type(),
                                               barrier, parity, Value());
        Value yes = arith::ConstantIntOp::create(inner, loc, 1, 1);
        scf::ConditionOp::create(inner, loc,
                                 arith::XOrIOp::create(inner, loc, done, yes),
                                 ValueRange());
      },
      [](OpBuilder &inner, Location loc, ValueRange) {
        scf::YieldOp::create(inner, loc);
      });
}

void nvidia::syncSubgroup(ImplicitLocOpBuilder &b) {
  SyncWarpOp::create(b, word(b, -1));
}

void nvidia::syncThreads(ImplicitLocOpBuilder &b, int64_t threads) {
  BarrierOp::create(b, Type(), word(b, 1), word(b, threads), nullptr, Value());
}

Value nvidia::elect(ImplicitLocOpBuilder &b) {
  return ElectSyncOp::create(b, b.getI1Type(), Value());
}

void nvidia::allowAllRegisters(Operation *function) {
  function->setAttr(NVVMDialect::getMinctasmAttrName(),
                    Builder(function).getI32IntegerAttr(1));
}

void nvidia::setRegisters(ImplicitLocOpBuilder &b, Operation *function,
                          int64_t count, bool isMore) {
  // With this, ptxas launches the kernel with all the registers of a core.
  allowAllRegisters(function);
  SetMaxRegisterOp::create(b, count,
                           isMore ? SetMaxRegisterAction::increase
                                  : SetMaxRegisterAction::decrease);
}
