#include "RegionText.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::luminal;

static std::string printAnonymously(OwningOpRef<RegionOp> copy) {
  copy->setSymName("region");
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, OpPrintingFlags()
                          .enableDebugInfo(false)
                          .printGenericOpForm(false)
                          .printValueUsers(false)
                          .printUniqueSSAIDs(false)
                          .printNameLocAsPrefix(false)
                          .skipRegions(false)
                          .useLocalScope()
                          .assumeVerified());
  return text;
}

std::string mlir::luminal::printRegion(RegionOp region) {
  return printAnonymously(region.clone());
}

std::string mlir::luminal::printReference(RegionOp region, const RuleSet &rules,
                                          const Target &target) {
  OwningOpRef<RegionOp> copy = region.clone();
  dropRoundings(*copy, rules, target);
  return printAnonymously(std::move(copy));
}

OwningOpRef<RegionOp> mlir::luminal::parseRegion(StringRef text,
                                                 MLIRContext *context) {
  Block block;
  // The lexer needs a terminating zero.
  if (failed(parseSourceString(text.str(), &block, ParserConfig(context))))
    return nullptr;
  if (!llvm::hasSingleElement(block) || !isa<RegionOp>(block.front())) {
    emitError(UnknownLoc::get(context), "expected one luminal.region");
    return nullptr;
  }
  auto region = cast<RegionOp>(block.front());
  region->remove();
  return region;
}

std::string mlir::luminal::fingerprint(RegionOp scheduled) {
  OwningOpRef<RegionOp> copy = scheduled.clone();
  for (KernelOp kernel : copy->getOps<KernelOp>()) {
    kernel.removeRulesAttr();
    kernel.removeSourcesAttr();
    kernel.removeDerivationAttr();
  }
  return hashText(printAnonymously(std::move(copy)));
}

std::string mlir::luminal::hashText(StringRef text) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(text)),
                     /*LowerCase=*/true);
}

bool mlir::luminal::haveSameSignature(RegionOp a, RegionOp b) {
  return llvm::equal(a.getBody()->getArgumentTypes(),
                     b.getBody()->getArgumentTypes()) &&
         llvm::equal(a.getYielded().getTypes(), b.getYielded().getTypes()) &&
         a.getConstants() == b.getConstants() &&
         a.getUpdates() == b.getUpdates();
}

std::set<std::string> mlir::luminal::rulesOf(RegionOp scheduled) {
  std::set<std::string> names;
  for (KernelOp kernel : scheduled.getOps<KernelOp>())
    if (ArrayAttr rules = kernel.getRulesAttr())
      for (StringRef name : rules.getAsValueRange<StringAttr>())
        names.insert(name.str());
  return names;
}
