#include "Precision.h"

using namespace mlir;
using namespace mlir::luminal;

TermEditor::TermEditor(RegionOp region, RuleInfo rule)
    : body(*region.getBody()),
      source(llvm::make_pointer_range(body.without_terminator())),
      builder(region.getContext()), loc(region.getLoc()),
      rule(builder.getStringAttr(rule.name)) {}

TermEditor::~TermEditor() {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !isa<YieldOp, StoreOp>(op))
      op.erase();
}

void TermEditor::workOn(Operation *op) {
  builder.setInsertionPoint(op);
  loc = op->getLoc();
}

Value TermEditor::credit(Operation *op) {
  op->setDiscardableAttr(kRuleAttr, rule);
  return op->getResult(0);
}

Value TermEditor::remake(Operation *model, ValueRange operands, Type element) {
  Operation *op = builder.clone(*model);
  op->setOperands(operands);
  op->getResult(0).setType(
      TermType::get(element, digitsOf(model->getResult(0))));
  return credit(op);
}

Value TermEditor::constant(double value) {
  return make<ConstantOp>(
      TypedAttr(builder.getFloatAttr(builder.getF32Type(), value)));
}

std::optional<double> TermEditor::valueOf(Value term) {
  auto number = term.getDefiningOp<ConstantOp>();
  auto real = number ? dyn_cast<FloatAttr>(number.getValue()) : nullptr;
  return real ? std::optional(real.getValueAsDouble()) : std::nullopt;
}
