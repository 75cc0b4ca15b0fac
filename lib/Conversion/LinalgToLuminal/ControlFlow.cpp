// Branches, loops, calls and globals, none of which is left after the import.

#include "Importer.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

/// The results of `yes` where `condition` holds, and elsewhere those of `no`.
static Results choose(ArrayBuilder &builder, Operation *op,
                      const Array &condition, ArrayRef<Array> yes,
                      ArrayRef<Array> no) {
  Arrays results;
  for (auto [type, a, b] : llvm::zip_equal(op->getResultTypes(), yes, no)) {
    if (!isScalar(type) && a.type != b.type)
      return refuse(op) << "its branches give " << a.type << " and " << b.type;
    results.push_back(builder.select(condition, a, b));
  }
  return results;
}

Results importing::runChosen(Importer &importer, Operation *op,
                             const Array &choice, ArrayRef<Region *> branches) {
  ArrayBuilder &b = importer.builder;
  if (std::optional<int64_t> known = choice.asInteger())
    return importer.run(
        *branches[std::min<uint64_t>(*known, branches.size() - 1)], {});
  Results results = importer.run(*branches.back(), {});
  for (auto [number, branch] : llvm::enumerate(branches.drop_back())) {
    Results taken = failed(results) ? Results() : importer.run(*branch, {});
    if (failed(taken))
      return failure();
    Array chosen = b.equal(choice, choice.integer(int64_t(number)));
    results = choose(b, op, chosen, *taken, *results);
  }
  return results;
}

Results importing::runWhile(Operation *op, Arrays state,
                            function_ref<Results(ArrayRef<Array>)> test,
                            function_ref<Results(ArrayRef<Array>)> body) {
  for (int64_t step = 0; step <= kMaxUnrolledSteps; ++step) {
    Results tested = test(state);
    if (failed(tested))
      return failure();
    std::optional<int64_t> goesOn = tested->front().asInteger();
    if (!goesOn)
      return refuse(op) << "its number of steps depends on data";
    ArrayRef<Array> forwarded = ArrayRef(*tested).drop_front();
    if (*goesOn == 0)
      return Arrays(forwarded);
    Results next = body(forwarded);
    if (failed(next))
      return failure();
    state = std::move(*next);
  }
  return refuse(op) << "it has more steps than the limit of "
                    << kMaxUnrolledSteps;
}

static Results convert(Importer &importer, scf::IfOp op) {
  auto run = [&](Region &branch) {
    return branch.empty() ? Results(Arrays()) : importer.run(branch, {});
  };
  Array condition = importer.get(op->getOperand(0));
  if (condition.constant)
    return run(condition.asInteger() == 0 ? op.getElseRegion()
                                          : op.getThenRegion());
  Results yes = run(op.getThenRegion());
  Results no = failed(yes) ? Results() : run(op.getElseRegion());
  if (failed(no))
    return failure();
  return choose(importer.builder, op, condition, *yes, *no);
}

static Results convert(Importer &importer, scf::IndexSwitchOp op) {
  ArrayBuilder &b = importer.builder;
  Array choice = b.iota({}, -1);
  SmallVector<Region *> branches;
  for (auto [label, branch] :
       llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    Array matches = b.equal(importer.get(op->getOperand(0)), b.iota({}, label));
    choice = b.select(matches, b.iota({}, int64_t(branches.size())), choice);
    branches.push_back(&branch);
  }
  branches.push_back(&op.getDefaultRegion());
  return runChosen(importer, op, choice, branches);
}

static Results convert(Importer &importer, scf::ExecuteRegionOp op) {
  return importer.run(op.getRegion(), {});
}

static Results convert(Importer &importer, scf::WhileOp op) {
  return runWhile(
      op, importer.getAll(op.getInits()),
      [&](ArrayRef<Array> state) {
        return importer.run(op.getBefore(), state);
      },
      [&](ArrayRef<Array> state) {
        return importer.run(op.getAfter(), state);
      });
}

static Results convert(Importer &importer, scf::ForOp op) {
  ArrayBuilder &b = importer.builder;
  auto ordered = [&](const Array &counter) {
    return op.getUnsignedCmp() ? asUnsigned(b, counter) : asSigned(b, counter);
  };
  Array end = ordered(importer.get(op.getUpperBound()));
  Arrays state{importer.get(op.getLowerBound())};
  state.append(importer.getAll(op.getInitArgs()));
  auto test = [&](ArrayRef<Array> state) -> Results {
    Arrays tested{b.less(ordered(state.front()), end)};
    llvm::append_range(tested, state);
    return tested;
  };
  auto body = [&](ArrayRef<Array> state) {
    Results next = importer.run(op.getRegion(), state);
    if (succeeded(next))
      next->insert(next->begin(),
                   b.add(state.front(), importer.get(op.getStep())));
    return next;
  };
  Results results = runWhile(op, state, test, body);
  if (succeeded(results))
    results->erase(results->begin());
  return results;
}

static Results convert(Importer &importer, func::CallOp op) {
  return importer.call(
      op, importer.getSymbols().lookup<func::FuncOp>(op.getCallee()),
      importer.getAll(op.getOperands()));
}

/// Frontends assert that subscripts are in range. A compiled program cannot
/// stop, and clamps them.
static Results convert(Importer &importer, cf::AssertOp op) {
  if (importer.get(op->getOperand(0)).asInteger() == 0)
    return refuse(op) << "it always fails: " << op.getMsg();
  return Arrays();
}

static Results convert(Importer &, ub::PoisonOp op) {
  auto tensor = dyn_cast<TensorType>(op.getType());
  if (tensor && !tensor.hasStaticShape())
    return refuse(op) << "it has a dynamic size";
  return Arrays{Array::zeros(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                             convertElementType(op.getType()))};
}

/// JAX casts between its unsigned integers and the signless ones of `arith`.
static Results convert(Importer &importer, UnrealizedConversionCastOp op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return refuseUnknown(op);
  Array input = importer.get(op->getOperand(0));
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  Type element = convertElementType(to);
  if (isa<TensorType>(from) != isa<TensorType>(to) ||
      (element != input.element() &&
       (input.isFloat() || !element.isInteger(input.width()))))
    return refuse(op) << "it changes more than the signedness of integers";
  return Arrays{importer.builder.convert(input, element)};
}

static Results loadGlobal(Importer &importer, Operation *op,
                          SymbolRefAttr name) {
  auto global = importer.getSymbols().lookup<ml_program::GlobalOp>(
      name.getRootReference());
  if (!global)
    return refuse(op) << name << " is not a global of this module";
  if (global.getIsMutable())
    return refuse(op) << name << " is mutable, and programs keep no state";
  Attribute value = global.getValueAttr();
  FailureOr<Array> array =
      !value || isa<ml_program::ExternAttr>(value)
          ? importer.parameter(op, global.getSymNameAttr(), global.getType())
          : importer.constant(op, value);
  return failed(array) ? Results(failure()) : Arrays{*array};
}

template <typename Op>
static Results applyMap(Importer &importer, Op op) {
  ArrayBuilder &b = importer.builder;
  Arrays operands = importer.getAll(op->getOperands());
  std::optional<Array> result;
  for (AffineExpr expr : op.getMap().getResults()) {
    Array next = b.evaluate(expr, op.getMap().getNumDims(), operands);
    if (result)
      next = isa<affine::AffineMinOp>(op) ? b.min(*result, next)
                                          : b.max(*result, next);
    result = next;
  }
  if (!result)
    return refuseUnknown(op);
  return Arrays{*result};
}

Results importing::importControlFlow(Importer &importer, Operation *op) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp, scf::WhileOp,
            scf::ForOp, func::CallOp, cf::AssertOp, ub::PoisonOp,
            UnrealizedConversionCastOp>(
          [&](auto typed) { return convert(importer, typed); })
      .Case<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(
          [&](auto load) { return loadGlobal(importer, op, load.getGlobal()); })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto typed) { return applyMap(importer, typed); })
      .Default([](Operation *op) -> Results { return refuseUnknown(op); });
}
