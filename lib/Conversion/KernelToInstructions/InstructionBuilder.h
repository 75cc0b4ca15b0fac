// Scalars and indices as the instructions of luminal-c/Device.h.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOINSTRUCTIONS_INSTRUCTIONBUILDER_H
#define LUMINAL_LIB_CONVERSION_KERNELTOINSTRUCTIONS_INSTRUCTIONBUILDER_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Runtime/Plugin.h"

#include <map>

namespace mlir::luminal {

/// A scalar of `f16` or `bf16` is held as the same value in `f32`. What is
/// already computed at a place is not computed again.
class InstructionBuilder {
public:
  /// The position of an instruction.
  using Id = uint32_t;

  explicit InstructionBuilder(Location loc) : loc(loc) {}
  runtime::PluginKernel take() { return std::move(kernel); }

  // Memories. A tile of narrow floats holds them as `f32` too.
  Id operand(int64_t position, Type element);
  Id tile(int64_t size, Type element);
  Id load(Id memory, Id index);
  /// `op` stores `value`, or is a step of a reduction.
  void write(LuminalOp op, Id memory, Id index, Id value);

  /// Calls `body` with the step, to fill a loop.
  void loop(Id begin, Id end, LuminalMapping mapping,
            function_ref<void(Id)> body);

  // Scalars.
  Id constant(TypedAttr value);
  Id convert(Id value, Type element);
  /// The pointwise `op` of `operands`, rounded to its element type.
  Id pointwise(Operation *op, ArrayRef<Id> operands);
  /// The same for a function of the library, of operands of `elements`.
  Id call(Function function, ArrayRef<Id> operands, TypeRange elements);
  Id add(Id lhs, Id rhs);
  /// Either may be a mask.
  Id multiply(Id lhs, Id rhs);
  Id less(Id lhs, Id rhs);

  // Indices.
  Id index(int64_t value);
  Id scale(Id value, int64_t factor) { return multiply(value, index(factor)); }
  Id quotient(Id value, int64_t divisor);
  Id least(Id lhs, Id rhs);
  Id greatest(Id lhs, Id rhs);

private:
  Id append(LuminalOp op, LuminalElement element, ArrayRef<Id> uses = {},
            int64_t bits = 0);
  Id pure(LuminalOp op, LuminalElement element, ArrayRef<Id> uses = {},
          int64_t bits = 0);
  Id cast(Id value, LuminalElement element);
  Id expand(CallOp call, ArrayRef<Id> operands);
  LuminalElement elementOf(Id value) const;
  std::optional<int64_t> knownIndex(Id value) const;

  Location loc;
  runtime::PluginKernel kernel;
  std::map<std::tuple<LuminalOp, LuminalElement, Id, Id, int64_t>, Id> known;
  /// The entries of `known` in the order of their making.
  std::vector<decltype(known)::iterator> made;
};

} // namespace mlir::luminal

#endif
