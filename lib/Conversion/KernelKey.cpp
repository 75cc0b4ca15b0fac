#include "Luminal/Conversion/KernelKey.h"

#include "mlir/IR/AsmState.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

std::string mlir::luminal::kernelKey(KernelOp kernel, StringRef salt) {
  std::string text = salt.str();
  llvm::raw_string_ostream out(text);
  AsmState state(kernel.getContext());
  DenseMap<Value, size_t> numbers;
  auto define = [&](ValueRange values) {
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      value.getType().print(out, state);
    }
    out << '\n';
  };
  NamedAttrList attributes(kernel->getAttrDictionary());
  for (StringAttr name :
       {kernel.getAtLoadAttrName(), kernel.getRulesAttrName(),
        kernel.getSourcesAttrName(), kernel.getDerivationAttrName()})
    attributes.erase(name);
  attributes.getDictionary(kernel.getContext()).print(out, state);
  define(kernel.getBody()->getArguments());
  for (Operation &op : *kernel.getBody()) {
    out << op.getName();
    for (Value operand : op.getOperands())
      out << ' ' << numbers.lookup(operand);
    op.getAttrDictionary().print(out, state);
    define(op.getResults());
  }
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)),
                     /*LowerCase=*/true);
}
