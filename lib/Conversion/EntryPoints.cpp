#include "EntryPoints.h"

#include "Luminal/Conversion/KernelKey.h"
#include "Luminal/Conversion/ScalarEmitter.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = PlannedBuffer::Kind;

static MemRefType flatType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get({type.getNumElements()},
                         storageType(type.getElementType()));
}

static int64_t aligned(int64_t bytes) {
  return llvm::alignToPowerOf2(bytes, runtime::kAlignment);
}

namespace {

/// The kernels and constants that all functions of a module share.
class Library {
public:
  Library(ModuleOp module, KernelLowering lower)
      : module(module), lower(lower) {}

  LogicalResult add(const BufferPlan &plan) {
    for (const PlannedLaunch &launch :
         llvm::concat<const PlannedLaunch>(plan.loadLaunches, plan.launches))
      if (!kernelOf.contains(launch.kernel) && failed(add(launch.kernel)))
        return failure();
    for (const PlannedBuffer &buffer : plan.buffers)
      if (buffer.kind == Kind::Constant &&
          failed(add(buffer.value.getDefiningOp<ConstantOp>())))
        return failure();
    return success();
  }

  const Launcher &get(KernelOp kernel) const { return *kernelOf.at(kernel); }
  memref::GlobalOp get(ConstantOp constant) const {
    return globalOf.lookup(constant.getValue());
  }

  memref::GlobalOp addGlobal(Location loc, const Twine &name,
                             DenseElementsAttr value, StringRef visibility) {
    auto b = OpBuilder::atBlockEnd(module.getBody());
    ShapedType type = value.getType();
    return memref::GlobalOp::create(
        b, loc, name.str(), b.getStringAttr(visibility),
        MemRefType::get(type.getShape(), type.getElementType()), value,
        /*constant=*/true, b.getI64IntegerAttr(runtime::kAlignment));
  }

private:
  LogicalResult add(KernelOp kernel) {
    auto [entry, isNew] = kernelByKey.try_emplace(kernelKey(kernel));
    if (isNew) {
      FailureOr<Launcher> lowered = lower(
          module, kernel, "kernel" + std::to_string(kernelByKey.size() - 1));
      if (failed(lowered))
        return failure();
      entry->second = *lowered;
    }
    kernelOf[kernel] = &entry->second;
    return success();
  }

  LogicalResult add(ConstantOp constant) {
    if (get(constant))
      return success();
    FailureOr<runtime::Tensor> tensor = toRuntimeTensor(constant);
    if (failed(tensor))
      return failure();
    std::span<int8_t> bytes = tensor->as<int8_t>();
    auto type = RankedTensorType::get({static_cast<int64_t>(bytes.size())},
                                      IntegerType::get(module.getContext(), 8));
    memref::GlobalOp global = addGlobal(
        constant.getLoc(), "constant" + Twine(globalOf.size()),
        DenseElementsAttr::get(type, ArrayRef(bytes.data(), bytes.size())),
        "private");
    globalOf[constant.getValue()] = global;
    return success();
  }

  ModuleOp module;
  KernelLowering lower;
  llvm::StringMap<Launcher> kernelByKey;
  DenseMap<KernelOp, const Launcher *> kernelOf;
  DenseMap<Attribute, memref::GlobalOp> globalOf;
};

/// Writes the entry points of one function. Their arena holds the plan's own,
/// then the packed constants, then the scratch memory and copies of slices.
class EntryEmitter {
public:
  EntryEmitter(ModuleOp module, func::FuncOp source, const BufferPlan &plan,
               Library &library)
      : b(OpBuilder::atBlockEnd(module.getBody())), loc(source.getLoc()),
        source(source), plan(plan), library(library) {}

  void emit() {
    scratchOffset = plan.arenaBytes;
    for (const PlannedBuffer &buffer : plan.buffers) {
      offsets.push_back(buffer.kind == Kind::Packed ? scratchOffset
                                                    : buffer.place);
      scratchOffset += buffer.kind == Kind::Packed ? aligned(buffer.bytes) : 0;
    }
    arenaBytes = scratchOffset;
    for (const PlannedLaunch &launch :
         llvm::concat<const PlannedLaunch>(plan.loadLaunches, plan.launches))
      arenaBytes =
          std::max(arenaBytes, scratchOffset + countScratchBytes(launch));
    library.addGlobal(
        loc, "luminal_arena_bytes_" + source.getName(),
        DenseElementsAttr::get(RankedTensorType::get({}, b.getI64Type()),
                               arenaBytes),
        "public");
    emitEntry("luminal_load_", plan.loadLaunches, {});
    emitEntry("luminal_run_", plan.launches, plan.resultTypes);
  }

private:
  bool needsCopy(const Launcher &launcher, unsigned operand) const {
    const PlannedBuffer &buffer = plan.buffers[operand];
    return buffer.kind == Kind::Slice && buffer.place % launcher.alignment;
  }

  int64_t countScratchBytes(const PlannedLaunch &launch) const {
    const Launcher &launcher = library.get(launch.kernel);
    int64_t bytes =
        launcher.scratch ? aligned(launcher.scratch.getNumElements()) : 0;
    for (unsigned operand : launch.operands)
      if (needsCopy(launcher, operand))
        bytes += aligned(plan.buffers[operand].bytes);
    return bytes;
  }

  void emitEntry(StringRef prefix, ArrayRef<PlannedLaunch> launches,
                 ArrayRef<Type> results) {
    SmallVector<Type> types;
    for (ArrayRef<Type> list : {source.getArgumentTypes(), results})
      llvm::append_range(types, llvm::map_range(list, flatType));
    // Only a memref of bytes can be viewed from an offset.
    for (const PlannedBuffer &buffer : plan.buffers)
      if (buffer.kind == Kind::Slice && buffer.whole < source.getNumArguments())
        types[buffer.whole] =
            MemRefType::get({plan.buffers[buffer.whole].bytes}, b.getI8Type());
    types.push_back(MemRefType::get({arenaBytes}, b.getI8Type()));
    auto entry = func::FuncOp::create(b, loc, (prefix + source.getName()).str(),
                                      b.getFunctionType(types, {}));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(entry.addEntryBlock());
    for (const PlannedLaunch &launch : launches)
      emitLaunch(launch, entry.getArguments());
    func::ReturnOp::create(b, loc);
  }

  void emitLaunch(const PlannedLaunch &launch, ValueRange arguments) {
    const Launcher &launcher = library.get(launch.kernel);
    SmallVector<Value> operands;
    int64_t offset = scratchOffset;
    for (unsigned operand : launch.operands) {
      Value value = access(operand, arguments);
      if (needsCopy(launcher, operand)) {
        Value copy = view(value.getType(), arguments.back(), offset);
        memref::CopyOp::create(b, loc, std::exchange(value, copy), copy);
        offset += aligned(plan.buffers[operand].bytes);
      }
      operands.push_back(value);
    }
    if (launcher.scratch)
      operands.push_back(view(launcher.scratch, arguments.back(), offset));
    launcher.emit(b, loc, std::move(operands));
  }

  Value access(unsigned position, ValueRange arguments) {
    const PlannedBuffer &part = plan.buffers[position];
    bool isSlice = part.kind == Kind::Slice;
    const PlannedBuffer &buffer = isSlice ? plan.buffers[part.whole] : part;
    int64_t offset = isSlice ? part.place : 0;
    Type type = flatType(part.value.getType());
    if (buffer.kind == Kind::Input || buffer.kind == Kind::Parameter) {
      Value argument = arguments[buffer.place];
      return argument.getType() == type ? argument
                                        : view(type, argument, offset);
    }
    if (buffer.kind == Kind::Result || buffer.kind == Kind::State)
      return arguments[source.getNumArguments() + buffer.place];
    if (buffer.kind != Kind::Constant)
      return view(type, arguments.back(), offsets[position]);
    memref::GlobalOp global =
        library.get(buffer.value.getDefiningOp<ConstantOp>());
    return view(
        type,
        memref::GetGlobalOp::create(b, loc, global.getType(), global.getName()),
        offset);
  }

  Value view(Type type, Value bytes, int64_t offset) {
    return memref::ViewOp::create(b, loc, type, bytes, index(offset),
                                  ValueRange());
  }
  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, loc, value);
  }

  OpBuilder b;
  Location loc;
  func::FuncOp source;
  const BufferPlan &plan;
  Library &library;
  std::vector<int64_t> offsets;
  int64_t scratchOffset = 0, arenaBytes = 0;
};

} // namespace

LogicalResult mlir::luminal::convertToEntryPoints(ModuleOp module,
                                                  KernelLowering lower) {
  OwningOpRef<ModuleOp> output = ModuleOp::create(module.getLoc());
  Library library(*output, lower);
  SymbolTableCollection symbols;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isDeclaration())
      continue;
    FailureOr<BufferPlan> plan = planBuffers(function, symbols);
    if (failed(plan) || failed(library.add(*plan)))
      return failure();
    EntryEmitter(*output, function, *plan, library).emit();
  }
  module.getBodyRegion().takeBody(output->getBodyRegion());
  module->removeAttr(LuminalDialect::kVersionAttr);
  return success();
}
