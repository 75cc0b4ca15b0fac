// The part of the lowering to LLVM that differs between NVIDIA and AMD.

#ifndef LUMINAL_LIB_CONVERSION_GPUTOLLVM_VENDOR_H
#define LUMINAL_LIB_CONVERSION_GPUTOLLVM_VENDOR_H

#include "Luminal/Dialect/Target.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::luminal {

/// Both vendors give them these numbers.
constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

class Vendor {
public:
  virtual ~Vendor() = default;

  /// The address space of an `alloca`.
  virtual unsigned stackSpace() const = 0;
  virtual void markKernel(LLVM::LLVMFuncOp function, int32_t threads) const = 0;
  /// An `i32` that all lanes agree on, in a form that shows it.
  virtual Value uniform(ImplicitLocOpBuilder &b, Value value) const = 0;
  /// Two `f32` rounded to `element` in one `i32`, or null if no one instruction
  /// does that.
  virtual Value roundPair(ImplicitLocOpBuilder &b, Type element, Value low,
                          Value high) const = 0;
  /// Emits `op` in a form of the vendor's own, if it has one, and gives what
  /// replaces its results.
  virtual std::optional<SmallVector<Value>> emit(ImplicitLocOpBuilder &b,
                                                 Operation *op) const = 0;
  /// Upstream's patterns for the ops of the gpu dialect and of the vendor's.
  virtual void populatePatterns(const LLVMTypeConverter &converter,
                                RewritePatternSet &patterns,
                                ConversionTarget &legal) const = 0;
};

void loadNvvm(MLIRContext &context);
void loadRocdl(MLIRContext &context);
/// Each borrows `target`.
std::unique_ptr<Vendor> createNvidia(const Target &target);
std::unique_ptr<Vendor> createAmd(const Target &target);

inline Value callIntrinsic(ImplicitLocOpBuilder &b, StringRef name, Type result,
                           ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                       operands)
      .getResult(0);
}

/// What replaces an op that widens a `bf16` or builds a vector of 16-bit
/// elements, in terms of whole words. Else null.
Value emitWithWords(ImplicitLocOpBuilder &b, Operation *op,
                    const Vendor &vendor);

} // namespace mlir::luminal

#endif
