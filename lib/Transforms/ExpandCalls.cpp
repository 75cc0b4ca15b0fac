#include "Luminal/Dialect/Library.h"
#include "Luminal/Transforms/Passes.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::luminal {

#define GEN_PASS_DEF_EXPANDCALLSPASS
#include "Luminal/Transforms/Passes.h.inc"

namespace {
struct ExpandCalls : impl::ExpandCallsPassBase<ExpandCalls> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    WalkResult walk = getOperation()->walk([&](CallOp call) -> WalkResult {
      if (isa<EGraphOp>(call->getParentOp()))
        return call.emitOpError("cannot be expanded in an e-graph: expand "
                                "before saturation or after extraction");
      rewriter.setInsertionPoint(call);
      rewriter.replaceOp(call, expandCall(rewriter, call));
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace

} // namespace mlir::luminal
