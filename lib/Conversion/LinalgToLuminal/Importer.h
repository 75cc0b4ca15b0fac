// The importer runs a function on arrays in place of data. What the run appends
// to a block is the function in `luminal` ops, with calls and loops unfolded.

#ifndef LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_IMPORTER_H
#define LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_IMPORTER_H

#include "Array.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::luminal::importing {

/// The most steps of one loop or reduction that are unrolled.
constexpr int64_t kMaxUnrolledSteps = 1024;
/// The most ops that inlining and unrolling may add to a function.
constexpr int64_t kMaxAddedOps = 500'000;
/// The deepest nest of calls and regions.
constexpr unsigned kMaxDepth = 256;

/// An op's results, or a failure that has been reported.
using Results = FailureOr<Arrays>;

/// The element type that stands for that of `type`, or null if none does.
Type convertElementType(Type type);
/// Whether `type` holds one element. The array of such a value has the shape of
/// the loops around it, if it varies along them.
bool isScalar(Type type);
/// Reports at `loc` why no array stands for `type`, which `subject` has. Sizes
/// may be dynamic, since they can turn out to be known.
LogicalResult checkType(Type type, Location loc, const Twine &subject);
/// Starts the error that `op` cannot be converted. The caller adds the reason.
InFlightDiagnostic refuse(Operation *op);
/// The error for an op that the importer does not know.
LogicalResult refuseUnknown(Operation *op);

class Importer {
public:
  /// Appends to `block`, and gives up after running `opLimit` ops.
  Importer(Block &block, Location loc, SymbolTable &symbols, int64_t opLimit);

  ArrayBuilder builder;
  /// The index of each loop of the innermost `linalg` op that is running.
  std::optional<Arrays> loops;

  Array get(Value value) const { return values.lookup(value); }
  Arrays getAll(ValueRange range) const;
  Array getIndex(OpFoldResult index);
  void bind(Value value, const Array &array) { values[value] = array; }

  /// Runs one op, and binds its results.
  LogicalResult run(Operation *op);
  /// Runs a region of one block, and gives the operands of its terminator.
  Results run(Region &region, ArrayRef<Array> arguments);
  Results call(Operation *caller, func::FuncOp callee,
               ArrayRef<Array> arguments);

  /// The values of sizes or steps, which `op` needs at compile time.
  FailureOr<SmallVector<int64_t>>
  constants(Operation *op, ArrayRef<OpFoldResult> sizes, StringRef what);
  /// The array that `value`, an attribute of `op`, describes.
  FailureOr<Array> constant(Operation *op, Attribute value);
  /// The trailing argument that is bound to the weight `name`.
  FailureOr<Array> parameter(Operation *op, StringAttr name, Type type);
  const llvm::MapVector<StringAttr, BlockArgument> &getParameters() const {
    return parameters;
  }
  const SymbolTable &getSymbols() const { return symbols; }

private:
  Results dispatch(Operation *op);
  LogicalResult checkOp(Operation *op);
  LogicalResult bindAll(Operation *op, ValueRange values,
                        ArrayRef<Array> arrays);
  LogicalResult countStep(Operation *op);

  Block &block;
  SymbolTable &symbols;
  int64_t opsLeft;
  unsigned depth = 0;
  DenseMap<Value, Array> values;
  llvm::MapVector<StringAttr, BlockArgument> parameters;
  /// The results of finished calls, by callee and arguments.
  std::map<std::vector<const void *>, Arrays> calls;
  DenseSet<Operation *> running;
};

/// An integer as the signed or the unsigned number that its bits spell, in a
/// type whose arithmetic treats it so.
Array asSigned(ArrayBuilder &builder, const Array &array);
Array asUnsigned(ArrayBuilder &builder, const Array &array);
/// The low bits of an integer.
Array truncate(ArrayBuilder &builder, const Array &array, Type element);

/// The results of the one of `branches` that `choice` numbers. A number that is
/// out of range chooses the last.
Results runChosen(Importer &importer, Operation *op, const Array &choice,
                  ArrayRef<Region *> branches);
/// Unrolls a loop whose condition is known at each step. `test` gives that
/// condition and then the values for `body`, which gives the next state.
Results runWhile(Operation *op, Arrays state,
                 function_ref<Results(ArrayRef<Array>)> test,
                 function_ref<Results(ArrayRef<Array>)> body);

// One entry for each group of dialects, in the file of its name. Only that file
// includes the dialect's header, which takes long to compile.
bool isMathOp(Operation *op);
bool isTensorOp(Operation *op);
bool isLinalgOp(Operation *op);
bool isStableHloOp(Operation *op);
bool isTmTensorOp(Operation *op);
Results importArith(Importer &importer, Operation *op);
Results importMath(Importer &importer, Operation *op);
Results importTensor(Importer &importer, Operation *op);
Results importLinalg(Importer &importer, Operation *op);
Results importStableHlo(Importer &importer, Operation *op);
Results importTmTensor(Importer &importer, Operation *op);
Results importNative(Importer &importer, Operation *op);
Results importControlFlow(Importer &importer, Operation *op);

} // namespace mlir::luminal::importing

#endif
